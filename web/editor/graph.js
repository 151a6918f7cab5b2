// What the editor needs to know of the graph around its node.
import { app } from "../../../scripts/app.js";
import { shownNodes } from "../results/screen.js";
import { widgetOf } from "../shared.js";

export const captionSlot = (node) => node.inputs.findIndex((input) => input.name === "caption");
export const tracker = () => app.extensionManager.workflow.activeWorkflow.changeTracker;
const claimed = new WeakSet();

/** ComfyUI sees every key before the editor can stop it, and acts on undo a frame later. It must ignore this one. */
export function claimUndo(event) {
  const history = tracker();
  claimed.add(event);
  if (Object.hasOwn(history, "undoRedo")) return;
  const { undoRedo } = history;
  history.undoRedo = async (key) => claimed.has(key) || undoRedo.call(history, key);
}

/**
 * @param {() => any} current gives the editor's node
 * @returns {Graph}
 */
export function graphAround(current) {
  /** The first node of a kind that is switched on, beside the editor or else anywhere. */
  function nearby(kind) {
    const found = shownNodes().filter(({ node, active }) => active && node.comfyClass === kind);
    return (found.find(({ node }) => node.graph === current().graph) ?? found[0])?.node;
  }
  return {
    encoder() {
      const [single, whole] = [nearby("FiboTextEncoderLoader"), nearby("FiboLoader")];
      return String(
        single ? widgetOf(single, "clip_name").value : whole ? `${widgetOf(whole, "model").value}/text_encoder` : "",
      );
    },
    aspect() {
      const latent = nearby("FiboEmptyLatent");
      if (!latent || latent.inputs.some((input) => input.link != null && input.name !== "batch_size")) return null;
      const [size, ...sides] = ["size", "width", "height"].map((name) => widgetOf(latent, name).value);
      const [width, height] = size === "custom" ? sides : size.split("x");
      return width / height;
    },
    redraws: () => Boolean(current().outputs.find((output) => output.name.startsWith("hold"))?.links?.length),
    disconnect: () => current().disconnectInput(captionSlot(current())),
    claimUndo,
  };
}

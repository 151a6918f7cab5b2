// Puts Review on FIBO Dataset, and tells it what it needs of the graph.
import { app } from "../../../scripts/app.js";
import { tracker } from "../editor/graph.js";
import { shownNodes } from "../results/screen.js";
import { loadStyles, widgetOf } from "../shared.js";
import { openReview } from "./review.js";

const SETTINGS = ["trigger", "constants", "subject", "alpha_masks"];
const DEMO_SIZE = 256;

/** @returns {DatasetNode} */
function around(node) {
  const slot = node.inputs.findIndex((input) => input.name === "folder");
  // The folder may come from FIBO Inspire Folder.
  const folder = widgetOf(slot >= 0 && node.inputs[slot].link != null ? node.getInputNode(slot) : node, "folder");
  const exclude = widgetOf(node, "exclude");
  const valueOf = (kind, name) =>
    shownNodes()
      .filter((each) => each.active && each.node.comfyClass === kind)
      .map((each) => widgetOf(each.node, name).value)[0];
  const change = (widget, value) => {
    widget.value = value;
    tracker().captureCanvasState();
    node.setDirtyCanvas(true, true);
  };
  return {
    folder: () => (folder && folder.value !== "none" ? String(folder.value) : null),
    useFolder(name) {
      if (!folder.options.values.includes(name)) folder.options.values.push(name);
      change(folder, name);
    },
    settings: Object.fromEntries(SETTINGS.map((name) => [name, widgetOf(node, name).value])),
    size: valueOf("FiboTrain", "size") || (valueOf("FiboLoader", "model") === "demo" ? DEMO_SIZE : 1024),
    excluded: () => exclude.value.split(/\r?\n/).filter(Boolean),
    exclude: (names) => change(exclude, names.join("\n")),
  };
}

app.registerExtension({
  name: "fibo.dataset",
  init: () => loadStyles("dataset/review.css"),
  nodeCreated(node) {
    if (node.comfyClass !== "FiboDataset") return;
    const exclude = widgetOf(node, "exclude");
    exclude.hidden = exclude.options.hidden = true;
    const open = (files = []) => openReview(around(node), files);
    node.addWidget("button", "Review…", null, () => open(), { serialize: false }).serialize = false;
    node.onDragOver = (event) => event.dataTransfer.types.includes("Files");
    node.onDragDrop = ({ dataTransfer: { files } }) => files.length > 0 && (open([...files]), true);
  },
});

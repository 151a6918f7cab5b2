// The order of our templates in ComfyUI's list, and the size of their notes' text.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

// ComfyUI lists a pack's templates in the order of the disk. By name, the editor's comes first.
const { getWorkflowTemplates } = api;
api.getWorkflowTemplates = async function (...args) {
  const packs = await getWorkflowTemplates.apply(this, args);
  for (const names of Object.values(packs)) if (names.includes("fibo_editor")) names.sort();
  return packs;
};

app.registerExtension({
  name: "fibo.templates",
  // A template opens zoomed out, where a note's usual 10 pixels are hard to read.
  loadedGraphNode(node) {
    if (node.properties.fibo_note) node.widgets[0].element?.style.setProperty("--comfy-textarea-font-size", "14px");
  },
});

// Expands %Node.widget% in the filename_prefix of our save nodes, which ComfyUI does only for a fixed list of its own.
import { app } from "../../scripts/app.js";
import { widgetOf } from "./shared.js";

app.registerExtension({
  name: "fibo.prefix",
  nodeCreated(node) {
    if (!["FiboSaveImage", "FiboSaveCaption"].includes(node.comfyClass)) return;
    const widget = widgetOf(node, "filename_prefix");
    widget.serializeValue = () => window.comfyAPI?.utils?.applyTextReplacements?.(app, widget.value) ?? widget.value;
  },
});

// A table gets into ComfyUI's input folder from FIBO Table itself: by its button, or dropped on the node.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { h } from "./dom.js";
import { widgetOf } from "./shared.js";

const SUFFIXES = [".csv", ".tsv", ".jsonl"];
const isTable = (file) => SUFFIXES.some((suffix) => file?.name.toLowerCase().endsWith(suffix));

/** A changed table with a known name gets a number, so that no file is lost. Its pictures stay in the same folder. */
async function upload(node, file) {
  const body = new FormData();
  body.append("image", file);
  const reply = await api.fetchApi("/upload/image", { method: "POST", body });
  if (!reply.ok) return app.extensionManager.toast.addAlert(`${file.name} couldn't be uploaded (${reply.status}).`);
  const [{ name }, widget] = [await reply.json(), widgetOf(node, "table")];
  if (!widget.options.values.includes(name)) widget.options.values.push(name);
  widget.value = name;
  app.extensionManager.workflow.activeWorkflow.changeTracker.captureCanvasState();
  node.setDirtyCanvas(true, true);
}

app.registerExtension({
  name: "fibo.table",
  nodeCreated(node) {
    if (node.comfyClass !== "FiboTable") return;
    const choose = () =>
      h("input", {
        type: "file",
        accept: SUFFIXES.join(),
        onchange: ({ target }) => upload(node, target.files[0]),
      }).click();
    node.addWidget("button", "Choose a table…", null, choose, { serialize: false }).serialize = false;
    node.onDragOver = (event) => event.dataTransfer.types.includes("Files");
    node.onDragDrop = ({ dataTransfer: { files } }) => isTable(files[0]) && (upload(node, files[0]), true);
  },
});

// Puts the editor on FiboCaptionEditor nodes. Its value lives in the node's ordinary `state` widget.
import { app } from "../../../scripts/app.js";
import { h } from "../dom.js";
import { watchRuns } from "../results/runs.js";
import { isLoading, onScreen, redraw, redrawNow, shownNodes } from "../results/screen.js";
import { after, loadStyles, saveInWorkflow, takeOver, widgetOf } from "../shared.js";
import { Editor } from "./editor.js";
import { collectRenders } from "./history.js";

const TYPE = "FiboCaptionEditor";
const SIZE = [780, 640];
/** @type {WeakMap<Memory, Editor>} an editor outlasts its node, which each undo and change of tab builds anew */
const editors = new WeakMap();
/** @type {WeakMap<object, Editor>} by node */
const attached = new WeakMap();

function prepare(node) {
  const widget = widgetOf(node, "state");
  for (const each of [widget, widgetOf(node, "hold")]) each.hidden = each.options.hidden = true;
  const options = { serialize: false, hideOnZoom: false, getMinHeight: () => 440 };
  Object.assign(node.addDOMWidget("editor", "fibo_editor", h("div.host"), options), {
    serialize: false,
    label: "Caption",
  });
  node.setSize([...SIZE]);

  // A run takes what is on the screen, even if the server is still reading the last keystroke.
  widget.serializeValue = async () => {
    if (!isLoading()) redrawNow();
    await attached.get(node)?.settled();
    return widget.value;
  };
  after(node, "onAdded", redraw);
  after(node, "onConnectionsChange", () => {
    if (!isLoading()) attached.get(node)?.relinked();
    redraw();
  });
}

onScreen((nodes, workflow) => {
  const seen = new Set(); // a subgraph that is used twice has one node for both
  for (const { id, node, memory } of nodes) {
    if (node.comfyClass !== TYPE || !memory || seen.has(node)) continue;
    seen.add(node);
    const editor = editors.get(memory) ?? new Editor(workflow, memory);
    editors.set(memory, editor);
    attached.set(node, editor);
    const { element } = widgetOf(node, "editor");
    takeOver(`editor ${id}`, element);
    editor.follow(node, element);
  }
});

watchRuns({
  queued(prompt, workflow) {
    const notes = {};
    for (const { id, node } of shownNodes()) {
      const editor = prompt[id]?.class_type === TYPE && attached.get(node);
      if (!editor) continue;
      notes[id] = editor.queued(prompt, id);
      saveInWorkflow(workflow, node, "hold", prompt[id].inputs.hold);
    }
    return notes;
  },
  ended: collectRenders,
});

app.registerExtension({
  name: "fibo.editor",
  init: () => loadStyles("editor/editor.css"),
  nodeCreated: (node) => node.comfyClass === TYPE && prepare(node),
});

// Puts the editor on FiboCaptionEditor nodes. Its value lives in the node's ordinary `state` widget.
import { api } from "../../../scripts/api.js";
import { app } from "../../../scripts/app.js";
import { findNode, loadStyles, widgetOf } from "../shared.js";
import { debounced, h } from "./dom.js";
import { recall } from "./memory.js";
import { ask, loadSchema } from "./server.js";
import { Store } from "./store.js";
import { editorView } from "./view.js";

const SIZE = [780, 640];
const editors = new WeakMap();
const refinements = new Map(); // this run's reports from FIBO Refine, by the caption that each gave
const hosts = new Map(); // by graph and node id, which outlast a node that ComfyUI's undo rebuilds

/** The first node of a kind that is switched on, beside this one or else in the main graph. */
const nearby = (node, kind) =>
  [...(node.graph?.nodes ?? []), ...app.rootGraph.nodes].find((each) => each.comfyClass === kind && each.mode === 0);
const captionSlot = (node) => node.inputs.findIndex((input) => input.name === "caption");

const tracker = () => app.extensionManager.workflow.activeWorkflow.changeTracker;
const claimed = new WeakSet();

/** ComfyUI sees every key before the editor can stop it, and acts on undo a frame later. It must ignore this one. */
function claimUndo(event) {
  const history = tracker();
  claimed.add(event);
  if (Object.hasOwn(history, "undoRedo")) return;
  const { undoRedo } = history;
  history.undoRedo = async (key) => claimed.has(key) || undoRedo.call(history, key);
}

/** @returns {Graph} */
const graphOf = (node) => ({
  encoder() {
    const [single, whole] = [nearby(node, "FiboTextEncoderLoader"), nearby(node, "FiboLoader")];
    return String(
      single ? widgetOf(single, "clip_name").value : whole ? `${widgetOf(whole, "model").value}/text_encoder` : "",
    );
  },
  aspect() {
    const latent = nearby(node, "FiboEmptyLatent");
    if (!latent || latent.inputs.some((input) => input.link != null && input.name !== "batch_size")) return null;
    const [size, ...sides] = ["size", "width", "height"].map((name) => widgetOf(latent, name).value);
    const [width, height] = size === "custom" ? sides : size.split("x");
    return width / height;
  },
  disconnect: () => node.disconnectInput(captionSlot(node)),
  claimUndo,
});

function attach(node) {
  const widget = widgetOf(node, "state");
  widget.hidden = widget.options.hidden = true;
  const host = h("div.host");
  node.addDOMWidget("editor", "fibo_editor", host, {
    serialize: false,
    hideOnZoom: false,
    getMinHeight: () => 440,
  }).serialize = false;
  node.setSize([...SIZE]);

  // Tell ComfyUI that the workflow has changed, so that it is marked as unsaved and survives a reload.
  const tellComfy = debounced(() => tracker().captureCanvasState(), 300);
  const store = new Store((text) => {
    widget.value = text;
    tellComfy();
  }, ask);
  /** @type {ReturnType<typeof editorView> | undefined} */
  let view;
  /** @type {Memory | undefined} */
  let memory;
  /** @type {Promise<unknown>} */
  let loading = Promise.resolve();

  async function load(schema) {
    if (!node.graph) return;
    const id = `${node.graph.id} ${node.id}`;
    // Nodes 2.0 would go on showing the element of the node that this one replaces.
    const shown = hosts.get(id)?.deref();
    if (shown?.isConnected && !host.isConnected) shown.replaceWith(host);
    hosts.set(id, new WeakRef(host));
    memory ??= recall(id);
    store.linked = node.inputs[captionSlot(node)]?.link != null;
    store.incoming = memory.incoming ?? null;
    try {
      await store.show(() => String(widget.value ?? ""));
    } catch (error) {
      // Editing would overwrite what couldn't be read.
      return host.replaceChildren(
        h("div.root", {}, h("div.notice.bad", { role: "alert" }, error.message), h("pre.input", {}, widget.value)),
      );
    }
    view ??= editorView(store, schema, memory, graphOf(node));
    if (!view.root.closest("dialog, .fe-host")) host.replaceChildren(view.root);
    store.announce();
  }
  const reload = () => (loading = loading.then(loadSchema).then(load).catch(console.error));

  // After the task that adds, configures and links the node has ended.
  const reloadSoon = debounced(reload, 0);
  for (const hook of ["onAdded", "onConfigure", "onConnectionsChange"]) {
    const before = node[hook];
    node[hook] = function (...args) {
      reloadSoon();
      return before?.apply(this, args);
    };
  }
  editors.set(node, {
    async received({ incoming }) {
      await loading;
      const refined = refinements.get(incoming);
      if (!memory || (incoming === store.incoming && (!refined || refined === memory.review))) return;
      memory.update({ incoming, review: refined });
      await reload();
    },
    addRenders: (entries) => view?.addRenders(entries),
  });
}

/** The ids of the nodes that this one feeds, directly or not, in a prompt in API format. */
function downstream(prompt, id) {
  const found = new Set([id]);
  for (const source of found) {
    for (const [other, { inputs }] of Object.entries(prompt)) {
      if (Object.values(inputs).some((input) => Array.isArray(input) && input[0] === source)) found.add(other);
    }
  }
  return [...found];
}

async function collectRenders(promptId) {
  const run = (await (await api.fetchApi(`/history/${promptId}`)).json())[promptId];
  if (!run) return false;
  const [, , prompt, extra] = run.prompt;
  if (extra.extra_pnginfo?.workflow?.id !== app.rootGraph.id) return true;
  for (const [id, output] of Object.entries(run.outputs)) {
    const [editor, report] = [editors.get(findNode(id)), output.fibo_editor?.at(-1)];
    if (!editor || !report) continue;
    await editor.received(report);
    const results = downstream(prompt, id)
      .map((each) => run.outputs[each])
      .filter((each) => each?.images?.length);
    // Of several outputs, the one with the most images: a sweep's cells rather than its grid.
    const { images = [], fibo_captions: captions = [] } =
      results.sort((a, b) => b.images.length - a.images.length)[0] ?? {};
    const several = new Set(captions).size > 1;
    editor.addRenders(
      images.map((image, index) => ({
        image,
        caption: several ? captions[index] : report.caption,
        state: several ? null : prompt[id].inputs.state,
        incoming: report.incoming,
      })),
    );
  }
  return true;
}

app.registerExtension({
  name: "fibo.editor",
  init: () => loadStyles("editor/editor.css"),
  nodeCreated: (node) => node.comfyClass === "FiboCaptionEditor" && attach(node),
  setup() {
    api.addEventListener("execution_start", () => refinements.clear());
    api.addEventListener("executed", ({ detail }) => {
      for (const refined of detail.output?.fibo_refine ?? []) refinements.set(refined.caption, refined);
      const report = detail.output?.fibo_editor?.at(-1);
      if (report) editors.get(findNode(detail.node))?.received(report);
    });
    // A run reaches the history just after it ends, and a status message follows that.
    const ended = new Set();
    api.addEventListener("execution_success", ({ detail }) => ended.add(detail.prompt_id));
    api.addEventListener("status", async () => {
      for (const id of [...ended]) if (ended.delete(id) && !(await collectRenders(id))) ended.add(id);
    });
  },
});

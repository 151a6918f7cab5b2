// The whole editor: its parts laid out, the toolbar, importing, and the large view.
import { dialView } from "./dial.js";
import { button, debounced, h, iconButton } from "./dom.js";
import { formView } from "./form.js";
import { noticesView } from "./notices.js";
import { rendersView } from "./renders.js";
import { reviewView } from "./review.js";
import { ask } from "./server.js";
import { stageView } from "./stage.js";

const isTextBox = (element) => element.matches("textarea, input:not([type=range])");

/**
 * @param {Store} store
 * @param {Graph} graph
 */
function tokenCount(store, graph) {
  const element = h("span.tokens");
  async function count() {
    const version = store.version;
    const { tokens, limit } = await ask("tokens", { state: store.text, encoder: graph.encoder() }).catch(() => ({}));
    if (version !== store.version) return;
    element.textContent =
      tokens == null ? "No token count" : `${tokens.toLocaleString("en")} / ${limit.toLocaleString("en")} tokens`;
    element.title =
      tokens == null ? "Counting needs a tokenizer: add a FIBO loader." : "As the text encoder will count them";
    element.classList.toggle("fe-over", tokens > limit);
  }
  store.addEventListener("value", debounced(count, 250));
  return element;
}

/**
 * The editor's link to the node before it.
 * @param {Store} store
 * @param {Graph} graph
 * @param {{ changes(): number }} form
 */
function upstreamBar(store, graph, form) {
  const text = h("span.phrase");
  const revert = button("Revert all", () =>
    store.edit((state) => {
      Object.assign(state, { caption: structuredClone(state.base), conflicts: [] });
      state.items = Object.fromEntries(
        Object.entries(state.items).map(([list]) => [
          list,
          (state.base?.[list] ?? []).map((_, origin) => ({ origin, muted: false, locks: [] })),
        ]),
      );
    }),
  );
  const detach = button(
    "Detach",
    () => {
      store.edit((state) => Object.assign(state, { base: null, conflicts: [] }));
      graph.disconnect();
    },
    { title: "Keep this caption as the editor's own, and cut the link" },
  );
  const element = h("span.upstream", { hidden: true }, text, revert, detach);
  store.addEventListener("value", () => {
    const count = form.changes();
    element.hidden = !store.linked;
    text.textContent = !store.tracking
      ? "Run once to load the incoming caption"
      : `${count || "No"} ${count === 1 ? "change" : "changes"} to the incoming caption`;
    revert.hidden = !count;
    detach.hidden = !store.tracking;
  });
  return element;
}

/**
 * @param {Store} store
 * @param {Schema} schema
 * @param {Memory} memory
 * @param {Graph} graph
 */
export function editorView(store, schema, memory, graph) {
  const notices = noticesView(store);
  const { report } = notices;
  const form = formView(store, schema, { memory, onTyping: notices.onTyping, report });
  const [stage, overlay] = [stageView(store, schema), h("div.overlay")];
  const renders = rendersView(store, { memory, stage, overlay, report });

  const bring = (source) =>
    report(async () => store.editOnServer({ text: source instanceof Blob ? await ask("file", source) : source }));
  const chooser = h("input", {
    type: "file",
    accept: ".json,.txt,.png",
    hidden: true,
    onchange: () => bring(chooser.files?.[0]).then(() => (chooser.value = "")),
  });
  const [undo, redo] = [iconButton("undo", "Undo", store.undo), iconButton("redo", "Redo", store.redo)];
  store.addEventListener("value", () => ([undo.disabled, redo.disabled] = [!store.past.length, !store.future.length]));

  function toggleLarge() {
    if (root.parentElement instanceof HTMLDialogElement) return root.parentElement.close();
    const home = root.parentElement;
    const dialog = h(
      "dialog.large",
      { "aria-label": "FIBO caption editor", onclick: ({ target }) => target === dialog && dialog.close() },
      root,
    );
    dialog.addEventListener("close", () => {
      home?.append(root);
      dialog.remove();
      large.focus();
    });
    document.body.append(dialog);
    dialog.showModal();
  }
  const large = iconButton("expand", "Large view", toggleLarge);

  const root = h(
    "div.root",
    { tabindex: -1, "data-capture-wheel": "true" },
    h(
      "div.columns",
      {},
      h("div.left", {}, h("div.frame", {}, stage.element), dialView(store), renders.element),
      h("div.right", {}, form.tabs, form.panel),
      overlay,
    ),
    reviewView(store, { memory, overlay }),
    notices.element,
    h(
      "div.toolbar",
      {},
      undo,
      redo,
      iconButton("open", "Import a JSON file or a FIBO PNG; or paste or drop it", () => chooser.click()),
      chooser,
      upstreamBar(store, graph, form),
      h("span.gap"),
      tokenCount(store, graph),
      large,
    ),
  );

  // What happens in the editor stays there, or ComfyUI would delete, move or replace the node. Run and Save get through.
  const listeners = {
    keydown(event) {
      const key = (event.ctrlKey || event.metaKey) && !event.altKey && event.key.toLowerCase();
      if (key !== "enter" && key !== "s") event.stopPropagation();
      if (key !== "z" && key !== "y") return;
      graph.claimUndo(event);
      if (event.target.matches(".fe-raw, input.fe-input")) return; // text that may not be in the caption has the browser's undo
      event.preventDefault();
      (key === "y" || event.shiftKey ? store.redo : store.undo)();
    },
    pointerdown: (event) => event.button !== 1 && event.stopPropagation(),
    pointerenter: () => stage.fit(graph.aspect),
    copy: (event) => event.stopPropagation(),
    dragover: (event) =>
      event.dataTransfer.types.includes("Files") && (event.preventDefault(), event.stopPropagation()),
    drop: (event) => take(event, event.dataTransfer),
    paste: (event) => take(event, event.clipboardData),
  };
  function take(event, { files }) {
    event.stopPropagation();
    const source =
      files[0] ?? (!isTextBox(event.target) && (event.clipboardData ?? event.dataTransfer).getData("text"));
    if (!source) return;
    event.preventDefault();
    bring(source);
  }
  for (const [type, listener] of Object.entries(listeners)) root.addEventListener(type, listener);
  store.addEventListener("shape", () => stage.fit(graph.aspect));
  store.announce();
  return { root, report, addRenders: renders.add };
}

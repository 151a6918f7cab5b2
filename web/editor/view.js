// The whole editor: its parts laid out, the toolbar, and the large view.
import { dialView } from "./dial.js";
import { button, debounced, h, iconButton } from "../dom.js";
import { formView } from "./form.js";
import { holdingView } from "./holding.js";
import { noticesView } from "./notices.js";
import { rendersView } from "./renders.js";
import { reviewView } from "./review.js";
import { ask } from "../server.js";
import { stageView } from "./stage.js";
import { transferView } from "./transfer.js";
import { toJson } from "./values.js";

/**
 * @param {Store} store
 * @param {Graph} graph
 */
function tokenCount(store, graph) {
  const element = h("span.tokens", { title: "As the text encoder will count them" });
  let asked = "";
  async function count() {
    const question = { state: store.text, encoder: graph.encoder() };
    if (asked === (asked = JSON.stringify(question))) return;
    const version = store.version;
    // Without a FIBO loader, the caption goes to an encoder whose tokens and limit we don't know.
    const { tokens, limit } = question.encoder ? await ask("tokens", question).catch(() => ((asked = ""), {})) : {};
    if (version !== store.version) return void (asked = "");
    element.textContent = tokens == null ? "" : `${tokens.toLocaleString("en")} / ${limit.toLocaleString("en")} tokens`;
    element.classList.toggle("fe-over", tokens > limit);
  }
  const redraw = debounced(count, 250);
  store.addEventListener("value", redraw);
  return { element, redraw };
}

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/**
 * The editor's link to the node before it.
 * @param {Store} store
 * @param {Graph} graph
 * @param {{ changes(): number }} form
 * @param {() => unknown} revertAll
 */
function upstreamBar(store, graph, form, revertAll) {
  const text = h("span.text");
  const revert = button("Revert all", revertAll);
  const detach = button("Detach", graph.disconnect, {
    title: "Keep this caption as the editor's own, and cut the link",
  });
  const element = h("div.notice.upstream", { hidden: true }, text, revert, detach);
  store.addEventListener("value", () => {
    const [changes, conflicts] = [form.changes(), store.state.conflicts.length];
    const parts = [changes && counted(changes, "change"), conflicts && counted(conflicts, "waiting conflict")];
    element.hidden = !store.linked;
    text.textContent =
      store.incoming === null
        ? "Run to load the incoming caption"
        : `Incoming caption: ${parts.filter(Boolean).join(", ") || "no changes"}`;
    revert.hidden = store.incoming === null || !(changes + conflicts);
  });
  return element;
}

/**
 * @param {Store} store
 * @param {Schema} schema
 * @param {Sources} sources
 * @param {Graph} graph
 */
export function editorView(store, schema, sources, graph) {
  const { memory, review } = sources;
  const notices = noticesView(store);
  const { report } = notices;
  /** An imported caption is of another picture, so no render is held. */
  function startAnew() {
    memory.update({ chosen: -1, corrections: {} });
    renders.redraw();
    holding.render();
  }
  const [form, transfer] = [formView(store, schema, { memory, notices }), transferView(store, notices, startAnew)];
  const [stage, overlay, tokens] = [
    stageView(store, schema, graph, form.listInUse),
    h("div.overlay"),
    tokenCount(store, graph),
  ];
  const holding = holdingView(store, sources, graph);
  stage.element.append(holding.brush);
  const renders = rendersView(store, {
    memory,
    stage,
    onChoice: holding.render,
    overlay,
    report,
    replace: transfer.replace,
  });
  const reviewing = reviewView(store, { review, overlay });
  const revertAll = () => report(() => transfer.replace(toJson(store.state.base)));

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
      h("div.left", {}, h("div.frame", {}, stage.element), holding.element, dialView(store), renders.element),
      h("div.right", {}, form.tabs, form.panel),
      overlay,
    ),
    reviewing.element,
    notices.element,
    upstreamBar(store, graph, form, revertAll),
    h("div.toolbar", {}, undo, redo, transfer.element, h("span.gap"), tokens.element, large),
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
    copy: (event) => event.stopPropagation(),
    dragover: (event) =>
      event.dataTransfer.types.includes("Files") && (event.preventDefault(), event.stopPropagation()),
    drop: transfer.take,
    paste: transfer.take,
  };
  for (const [type, listener] of Object.entries(listeners)) root.addEventListener(type, listener);
  store.announce();
  return {
    root,
    /** After the graph or the memory may have changed. */
    redraw() {
      for (const part of [stage.fit, renders.redraw, holding.render, reviewing.render, tokens.redraw]) part();
    },
    settled: () => Promise.all([form.settled(), store.asking]),
  };
}

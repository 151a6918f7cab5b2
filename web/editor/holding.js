// Hold the rest, and the tools that show and correct the region before a redraw.
import { button, h } from "../dom.js";
import { brushView } from "./brush.js";

const GROWTH = 0.02; // of the picture's width, for each click

/**
 * @param {Store} store
 * @param {Sources} sources
 * @param {Graph} graph
 */
export function holdingView(store, { memory, region, holding }, graph) {
  /** @type {"paint" | "erase" | null} */
  let tool = null;
  const corrections = () => memory.corrections ?? {};
  const correct = (changes) => (memory.update({ corrections: { ...corrections(), ...changes } }), render());
  const brush = brushView((stroke) => correct({ strokes: [...(corrections().strokes ?? []), stroke] }));
  const use = (next) => () => ((tool = next), render());
  const grow = (by) => () => correct({ grow: Math.round(((corrections().grow ?? 0) + by) * 1000) / 1000 });

  const toggle = h("input", { type: "checkbox", onchange: () => (holding.set(toggle.checked), render()) });
  const title = "The next run starts from the chosen render, and draws only what you changed";
  const label = h("label.switch", { title }, toggle, "Hold the rest");
  const open = button("Region", () => (use("paint")(), holding.preview()), {
    title: "Find what the next run will redraw, and correct it",
  });
  const [paint, erase] = [button("Paint", use("paint")), button("Erase", use("erase"))];
  const reset = button("Reset", () => correct({ strokes: [], grow: 0 }));
  const state = h("span.phrase");
  const closed = h("div.actions", {}, label, h("span.gap"), state, open);
  const growing = [button("Grow", grow(GROWTH)), button("Shrink", grow(-GROWTH))];
  const tools = h("div.actions", {}, paint, erase, growing, reset, button("Done", use(null)));
  const element = h("div.holding", {}, closed, tools);
  let start = holding.chosen();

  function render() {
    if (start !== (start = holding.chosen())) tool = null;
    const [usable, corrected] = [
      holding.isOn() && Boolean(start),
      Boolean(corrections().strokes?.length || corrections().grow),
    ];
    if (!usable) tool = null;
    element.hidden = !graph.redraws();
    toggle.checked = holding.isOn();
    [open.disabled, reset.disabled] = [!usable, !corrected];
    [closed.hidden, tools.hidden, brush.element.hidden] = [Boolean(tool), !tool, !tool];
    state.textContent = usable && corrected ? "corrected" : "";
    paint.setAttribute("aria-pressed", String(tool === "paint"));
    erase.setAttribute("aria-pressed", String(tool === "erase"));
    if (tool) brush.show(region(), corrections(), tool === "erase");
  }
  store.addEventListener("value", () => tool && render());
  return { element, brush: brush.element, render };
}

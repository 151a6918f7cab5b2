// The changes of a Refine that feeds the editor, each to accept or reject.
import { button, h, iconButton, onEscape, refill } from "../dom.js";
import { isInList } from "./store.js";
import { titleOf } from "./values.js";
import { control, kindOf } from "./verdicts.js";

const CONTEXT = 3; // words kept on each side of those that changed

/**
 * The two texts as one, with removed and added words marked, and long unchanged runs shortened.
 * @param {Change["words"]} runs
 */
function marked(runs) {
  return runs.map(([before, after], index) => {
    if (before !== after) return [before && [h("del", {}, before), " "], after && [h("ins", {}, after), " "]];
    const words = before.split(" ");
    if (words.length <= 2 * CONTEXT) return `${before} `;
    const head = index > 0 ? words.slice(0, CONTEXT) : [];
    const tail = index < runs.length - 1 ? words.slice(-CONTEXT) : [];
    return `${[...head, "…", ...tail].join(" ")} `;
  });
}

/** @param {Change} change */
function nameOf({ path }) {
  const item = `${path[0] === "objects" ? "Object" : "Text"} ${Number(path[1]) + 1}`;
  return (isInList(path) ? [item, ...path.slice(2)] : path).map(titleOf).join(" · ");
}

/**
 * @param {Store} store
 * @param {{ review: Sources["review"], overlay: HTMLElement }} parts
 */
export function reviewView(store, { review, overlay }) {
  const changes = () => (store.tracking && review()?.changes) || [];
  const [list, text] = [h("ul"), h("span.text")];
  const decide = (chosen, accept) =>
    store.edit(() => {
      for (const change of chosen) {
        const { fixed, set } = control(store, change);
        if (!fixed) set(accept);
      }
    });

  function row(change, number) {
    const { verdict, fixed } = control(store, change);
    const choice = (label, accept) =>
      button(label, () => decide([change], accept), {
        "aria-pressed": String(verdict === accept),
        disabled: fixed,
        "data-key": `${label} ${number}`,
      });
    return h(
      "li.verdict",
      { "aria-label": nameOf(change), "data-rejected": verdict === false },
      h(
        "div.text",
        {},
        h("b", {}, nameOf(change)),
        kindOf(change) && h("span.badge", {}, kindOf(change)),
        h("p", {}, marked(change.words)),
      ),
      choice("Accept", true),
      choice("Reject", false),
    );
  }

  function close() {
    panel.remove();
    open.focus();
  }
  const panel = h(
    "div.compare.review",
    { role: "group", "aria-label": "Refine's changes", onkeydown: onEscape(close) },
    h(
      "div.changes",
      {},
      h(
        "div.head",
        {},
        h("b.name", {}, "Refine's changes"),
        button("Accept all", () => decide(changes(), true)),
        button("Reject all", () => decide(changes(), false)),
        iconButton("close", "Close the review", close),
      ),
      list,
    ),
  );
  const open = button("Review", () => {
    overlay.replaceChildren(panel);
    render();
    [...list.querySelectorAll("button")].find((each) => !each.disabled)?.focus({ preventScroll: true });
  });
  const element = h("div.notice", {}, text, open);

  function render() {
    const [count, rejected] = [
      changes().length,
      changes().filter((change) => control(store, change).verdict === false).length,
    ];
    element.hidden = !count;
    text.textContent = `Refine made ${count} ${count === 1 ? "change" : "changes"}.${rejected ? ` You rejected ${rejected}.` : ""}`;
    if (!count) panel.remove();
    if (panel.isConnected) refill(list, changes().map(row));
  }
  store.addEventListener("value", render);
  return { element, render };
}

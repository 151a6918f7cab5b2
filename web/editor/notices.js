// What needs the user's attention: errors, questions, conflicts with the incoming caption, and hints.
import { button, debounced, h, iconButton, refill } from "../dom.js";
import { hints } from "./hints.js";
import { nameOf, shortened } from "./phrases.js";
import { asText, same } from "./values.js";

/** @param {Conflict} conflict */
function describeEdit({ before, after, item }) {
  if (after === null) return "removed";
  const keys = Object.keys({ ...before, ...after }).filter(
    (key) => item.locks.includes(key) || !same(before[key], after[key]),
  );
  const name = (key) => (item.locks.includes(key) ? `locked ${key}` : key);
  return [
    ...keys.map((key) => `${name(key)}: ${shortened(asText(after[key])) || "(nothing)"}`),
    ...(item.muted ? ["muted"] : []),
  ].join("; ");
}

/** @param {Store} store */
export function noticesView(store) {
  const element = h("div.notices", { "aria-live": "polite" });
  const leftBehind = hints(store, render);
  /** @type {HTMLElement | null} the latest error, question or remark */
  let message = null;

  function conflict(held, number) {
    const target = store.state.base?.[held.list]?.[held.candidate];
    const name = (value, index) => `“${shortened(nameOf(value, held.list, index))}”`;
    return h(
      "div.notice.conflict",
      {},
      h(
        "span.text",
        {},
        h("b", {}, "Conflict: "),
        `${name(held.before, held.item.origin)} has moved or gone, so your edit isn't applied (${describeEdit(held)}).`,
      ),
      target != null &&
        button(
          `Apply to ${shortened(nameOf(target, held.list, held.candidate), 22)}`,
          () => report(() => store.editOnServer("resolve", { conflict: number })),
          { title: nameOf(target, held.list, held.candidate) },
        ),
      button("Discard", () => store.edit((state) => state.conflicts.splice(number, 1))),
    );
  }

  function render() {
    refill(element, message, store.linked ? store.state.conflicts.map(conflict) : [], leftBehind.rows().slice(-2));
  }

  function dismiss() {
    message = null;
    render();
  }

  /** @param {"status" | "alert" | "alertdialog"} role */
  function say(text, role = "status", ...buttons) {
    const close = iconButton("close", "Dismiss", dismiss);
    message = h(role === "alert" ? "div.notice.bad" : "div.notice", { role }, h("span.text", {}, text), buttons, close);
    render();
  }

  /** Run something that may fail, and show why if it does. */
  async function report(task) {
    const earlier = message;
    try {
      await task();
      if (message === earlier) dismiss();
    } catch (error) {
      say(error.message, "alert");
    }
  }

  const soon = debounced(render, 400);
  store.addEventListener("shape", render);
  store.addEventListener("value", () => leftBehind.any && soon());
  return {
    element,
    report,
    say,
    /** For what no undo can take back. */
    confirm: (question, answer, then) =>
      say(
        question,
        "alertdialog",
        button(answer, () => (dismiss(), then())),
      ),
    onTyping: (path, before, after) => (leftBehind.onTyping(path, before, after), soon()),
    onLeftOut: leftBehind.onLeftOut,
  };
}

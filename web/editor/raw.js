// The JSON tab. Text that doesn't parse stays as it was typed, and the last good caption stays in force.
import { button, h } from "../dom.js";
import { toJson } from "./values.js";

/**
 * @param {Store} store
 * @param {Memory} memory
 */
export function rawView(store, memory) {
  const input = h("textarea.input.raw", { spellcheck: "false", "aria-label": "Caption as JSON", oninput: read });
  const message = h("span.text");
  const jump = button("Show me", showError);
  const error = h(
    "div.notice.bad",
    { role: "alert", hidden: true },
    message,
    jump,
    button("Discard", () => (discard(), input.focus())),
  );
  const note = h("p.empty", { hidden: true }, "Muted objects are listed here, and left out of the caption.");
  /** @type {Promise<void> | null} */
  let reading = null;
  /** @type {string | null} the caption that the text box holds, as the store would write it */
  let shown = null;
  /** The box's last valid text. What is typed is a change to this, so other edits made since then stay. */
  let was = "";
  const current = () => toJson(store.state.caption, 2);

  /** One request at a time, always ending on the latest text. */
  async function readAll() {
    for (let text; text !== input.value;) {
      text = input.value;
      const inStep = shown === current();
      try {
        await store.editOnServer("retype", { text, was }, { burst: "raw" });
        [was, shown] = [text, inStep ? current() : null];
        error.hidden = true;
      } catch (failure) {
        message.textContent = `${failure.message} The last valid caption is in use.`;
        jump.hidden = !/line \d+/.test(failure.message);
        error.hidden = false;
      }
    }
    reading = null;
    memory.update({ draft: error.hidden ? null : { text: input.value, was } });
    sync();
  }
  function read() {
    reading ??= readAll();
  }

  function showError() {
    const [line, column] = message.textContent
      .match(/line (\d+), column (\d+)/)
      ?.slice(1)
      .map(Number) ?? [1, 1];
    const position = input.value
      .split("\n")
      .slice(0, line - 1)
      .reduce((sum, each) => sum + each.length + 1, column - 1);
    input.setSelectionRange(position, position);
    input.focus();
    input.setSelectionRange(position, position + 1);
  }

  function discard() {
    error.hidden = true;
    shown = null;
    memory.update({ draft: null });
    sync();
  }

  function sync() {
    if (!reading && error.hidden && current() !== shown) {
      const caret = input.selectionStart;
      was = shown = input.value = current();
      input.setSelectionRange(caret, caret);
    }
    note.hidden = !Object.values(store.state.items)
      .flat()
      .some((item) => item.muted);
  }

  if (memory.draft) {
    ({ text: input.value, was } = memory.draft);
    read();
  }
  store.addEventListener("value", sync);
  sync();
  store.addEventListener("replace", discard);
  return { element: h("div.rawview", {}, error, input, note), settled: () => reading };
}

// The JSON tab. Text that doesn't parse stays as it was typed, and the last good caption stays in force.
import { button, h } from "./dom.js";
import { toJson } from "./values.js";

/**
 * @param {Store} store
 * @param {Memory} memory
 */
export function rawView(store, memory) {
  const input = h("textarea.input.raw", { spellcheck: "false", "aria-label": "Caption as JSON", oninput: read });
  const message = h("span.text");
  const jump = button("Show me", showError);
  const error = h("div.notice.bad", { role: "alert", hidden: true }, message, jump, button("Discard", discard));
  const note = h("p.empty", { hidden: true }, "Muted objects are listed here, and left out of the caption.");
  let reading = false;
  /** @type {string | null} the caption that the text box holds, as the store would write it */
  let shown = null;

  /** One request at a time, always ending on the latest text. */
  async function read() {
    if (reading) return;
    reading = true;
    for (let text; text !== input.value;) {
      text = input.value;
      try {
        await store.editOnServer({ text }, { burst: "raw" });
        shown = toJson(store.state.caption, 2);
        error.hidden = true;
      } catch (failure) {
        message.textContent = `${failure.message} The last valid caption is in use.`;
        jump.hidden = !/line \d+/.test(failure.message);
        error.hidden = false;
      }
    }
    reading = false;
    memory.update({ draft: error.hidden ? null : input.value });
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
    input.focus();
  }

  function sync() {
    const text = toJson(store.state.caption, 2);
    if (!reading && error.hidden && text !== shown) shown = input.value = text;
    note.hidden = !Object.values(store.state.items)
      .flat()
      .some((item) => item.muted);
  }

  if (memory.draft) {
    input.value = memory.draft;
    read();
  }
  store.addEventListener("value", sync);
  sync();
  return h("div.rawview", {}, error, input, note);
}

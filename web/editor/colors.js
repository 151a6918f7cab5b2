// For a field that holds colours: a picker, and a palette from a picture. The server gives each value its name.
import { h, iconButton } from "../dom.js";
import { ask } from "../server.js";

export const COLOR_KEYS = ["shape_and_color", "color", "color_scheme"];

/**
 * @param {Store} store
 * @param {Path} path
 * @param {HTMLTextAreaElement} input
 * @param {RunReported} report
 */
export function colorTools(store, path, input, report) {
  /** Unless the field has changed while the server was asked. */
  const write = (answer) =>
    report(async () => {
      const before = store.get(path);
      const text = await answer;
      if (store.get(path) === before) store.set(path, text);
    });
  input.addEventListener(
    "change",
    () => /#[\da-f]{6}\b/i.test(input.value) && write(ask("colors", { text: input.value })),
  );

  /** It takes the place of the selected words, or goes at the end. */
  function pick({ target }) {
    const { value, selectionStart: start, selectionEnd: end } = input;
    const hex = target.value.toUpperCase();
    const text =
      start < end
        ? value.slice(0, start) + hex + value.slice(end)
        : [value.replace(/[.,\s]+$/, ""), hex].filter(Boolean).join(", ");
    write(ask("colors", { text }));
  }
  const picker = h("input.color", {
    type: "color",
    value: "#3b82f6",
    title: "Pick a colour",
    "aria-label": "Pick a colour",
    onchange: pick,
  });
  if (path.at(-1) !== "color_scheme") return [picker];
  const chooser = h("input", {
    type: "file",
    accept: "image/*",
    hidden: true,
    onchange: () => write(ask("palette", chooser.files?.[0])).then(() => (chooser.value = "")),
  });
  return [picker, iconButton("picture", "Take the palette from a picture", () => chooser.click()), chooser];
}

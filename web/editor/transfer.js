// A whole caption into the editor and out of it: files, pasting and dropping, Copy and Export.
import { h, iconButton } from "../dom.js";
import { ask } from "../server.js";

const isTextBox = (element) => element.matches("textarea, input:not([type=range])");

/** Unlike navigator.clipboard, this also works on a ComfyUI that is reached over plain HTTP. */
function copyText(text) {
  const put = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  addEventListener("copy", put, true);
  const copied = document.execCommand("copy");
  removeEventListener("copy", put, true);
  if (!copied) throw new Error("The browser didn't allow copying. Copy the text of the JSON tab instead.");
}

/**
 * @param {Store} store
 * @param {Notices} notices
 * @param {() => void} onImport
 */
export function transferView(store, { report, say }, onImport) {
  /** @param {string} text a caption or a state. Only locks are carried over. */
  async function replace(text) {
    const kept = await store.editOnServer("replace", { text });
    store.dispatchEvent(new Event("replace"));
    store.announce();
    if (kept.length) say(`Locks kept ${kept.slice(0, 6).join(", ")}${kept.length > 6 ? " and more" : ""}.`);
  }

  const bring = (file) => report(async () => (await replace(await ask("file", file)), onImport()));
  const chooser = h("input", {
    type: "file",
    accept: ".json,.txt,.png",
    hidden: true,
    onchange: () => bring(chooser.files?.[0]).then(() => (chooser.value = "")),
  });

  /** A paste or a drop. Words alone were meant for a field. */
  function take(event) {
    const data = event.clipboardData ?? event.dataTransfer;
    const text = !isTextBox(event.target) && data.getData("text");
    event.stopPropagation();
    if (!data.files[0] && !text) return;
    event.preventDefault();
    if (data.files[0] || /\{[^]*:/.test(text)) bring(data.files[0] ?? new Blob([text]));
    else say("That is not a JSON caption. To paste words, click a field first.");
  }

  const exported = () => ask("export", { state: store.text });
  const copy = () => report(async () => (copyText(await exported()), say("The caption is on the clipboard.")));
  const save = () =>
    report(async () => {
      const href = URL.createObjectURL(new Blob([await exported()], { type: "application/json" }));
      h("a", { href, download: "caption.json" }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    });

  const buttons = [
    iconButton("open", "Import a JSON file or a FIBO PNG; or paste or drop it", () => chooser.click()),
    iconButton("copy", "Copy the caption", copy),
    iconButton("save", "Export the caption as a JSON file", save),
  ];
  for (const [index, name] of ["Import", "Copy", "Export"].entries()) buttons[index].append(h("span", {}, name));
  return { element: h("span.transfer", {}, buttons, chooser), replace, take };
}

// One field of the form: free text, with suggestions or a picker, a lock, and a way back to the incoming value.
import { drawing, h, iconButton } from "../dom.js";
import { COLOR_KEYS, colorTools } from "./colors.js";
import { colorsIn } from "./phrases.js";
import { isInList } from "./store.js";
import { asText, titleOf } from "./values.js";

const subject = "M19 9.5a1.5 1.5 0 1 0 .01 0M19 13v6";
const rays = (half) => `M${12 - half} 4 12 20 ${12 + half} 4`;
const bars = (count) => Array.from({ length: count }, (_, i) => `M${12 + 3.4 * (i - (count - 1) / 2)} 7v10`).join("");

// Pictures for the schema's suggestions, in their order.
const PICKERS = {
  camera_angle: [
    "M19 1v5m-2-2 2 2 2-2",
    "m5 2 8 7m0-3v3h-3",
    "M2 11h11m-2-2 2 2-2 2",
    "m4 19 9-5m-3-1 3 1-1 3",
    "m11 23 4-7m-3 1 3-1 .5 3",
  ].map((arrow) => arrow + subject),
  lens_focal_length: [11.5, 9, 6.5, 4, 1.8].map(rays),
  depth_of_field: [1, 2, 4, 6].map((count) => `${bars(count)}M1 20h22`),
};

function option(key, text, index, choose) {
  const swatch =
    key === "color_scheme" &&
    h(
      "span.swatch",
      {},
      colorsIn(text).map((color) => h("i", { style: `background:${color}` })),
    );
  const picture = swatch || (Object.hasOwn(PICKERS, key) && drawing(PICKERS[key][index]));
  const attributes = { type: "button", title: text, "data-value": text, onclick: () => choose(text) };
  return h(
    picture ? "button.pick" : "button.chip",
    attributes,
    picture,
    h("span", {}, swatch ? text.split(/[ ,]/)[0] : text),
  );
}

/**
 * @param {Store} store
 * @param {Path} path
 * @param {Field | undefined} field undefined for a key that FIBO doesn't have
 * @param {Notices} notices
 */
export function fieldRow(store, path, field, { onTyping, report }) {
  const [key, id] = [String(path.at(-1)), path.join(".")];
  const label = field ? titleOf(key) : String(key);
  const structured = typeof (store.get(path) ?? "") === "object";
  const typed = (text) => (field?.integer && /^\d{1,9}$/.test(text.trim()) ? Number(text) : text);
  let atFocus = "";

  const input = h("textarea.input", {
    rows: 1,
    spellcheck: "false",
    placeholder: field?.help,
    "aria-label": label,
    "data-key": id,
    title: structured ? "Change this one in the JSON tab" : null,
    onfocus: () => (atFocus = input.value),
    oninput() {
      store.set(path, typed(input.value), { kind: "value", burst: id });
      onTyping(path, atFocus, input.value);
    },
  });
  const always = Object.hasOwn(PICKERS, key) || key === "color_scheme";
  const choices = (field?.options ?? []).map((text, index) =>
    option(key, text, index, (value) => store.set(path, value)),
  );
  const options = h(
    always ? "div.picker" : "div.chips",
    { role: "group", "aria-label": `${label} suggestions`, hidden: !always || !field },
    choices,
  );
  const suggest = iconButton(
    "list",
    `Suggestions for ${label}`,
    () => {
      options.hidden = !options.hidden;
      suggest.setAttribute("aria-expanded", String(!options.hidden));
    },
    { "aria-expanded": "false" },
  );
  const revert = iconButton("revert", `Revert ${label}`, () => {
    store.set(path, structuredClone(store.baseAt(path)));
    input.focus();
  });
  const lock = iconButton("lock", `Lock ${label}`, () => store.toggleLock(path));
  revert.classList.add("fe-revert");
  lock.classList.add("fe-lock");
  lock.hidden = isInList(path) && path.length === 2; // an item that is a bare text has no fields to lock
  const unknown =
    !field &&
    h("span.badge", { title: "FIBO wasn't trained on this key. It is kept and sent as it is." }, "not a FIBO field");
  const colors = h("span.colors", {}, field && COLOR_KEYS.includes(key) && colorTools(store, path, input, report));
  const header = h(
    "div.label",
    {},
    h("span.name", { onclick: () => input.focus() }, label),
    unknown,
    h("span.gap"),
    colors,
    revert,
    lock,
    choices.length > 0 && !always && suggest,
  );
  const element = h("div.field", {}, header, always ? [options, input] : [input, options]);

  function sync() {
    const [text, locked, changed] = [asText(store.get(path)), store.isLocked(path), store.isChanged(path)];
    if (asText(typed(input.value)) !== text) atFocus = input.value = text;
    input.readOnly = locked || structured;
    element.classList.toggle("fe-changed", changed);
    colors.hidden = locked;
    revert.hidden = !changed || locked;
    if (changed) revert.title = `Revert to: ${asText(store.baseAt(path)) || "(nothing)"}`;
    lock.setAttribute("aria-pressed", String(locked));
    for (const choice of choices) {
      choice.setAttribute("aria-pressed", String(choice.dataset.value === text.toLowerCase().replace(/\.$/, "")));
      choice.disabled = locked;
    }
  }
  sync();
  return { element, sync };
}

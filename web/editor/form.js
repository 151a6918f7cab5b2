// The tabs, and the form that each shows. Fields come from the schema; this only groups them.
import { h, refill } from "../dom.js";
import { fieldRow } from "./fields.js";
import { itemList } from "./items.js";
import { presetBar } from "./presets.js";
import { rawView } from "./raw.js";
import { isInList } from "./store.js";
import { isSection } from "./values.js";

// Scene takes every key that no other tab does.
const TABS = {
  Scene: [],
  Objects: ["objects"],
  Light: ["lighting"],
  Camera: ["photographic_characteristics"],
  Style: ["style_medium", "artistic_style", "aesthetics"],
  Text: ["text_render"],
  JSON: [],
};
const PRESETS = {
  Objects: ["Character", "Product"],
  Light: ["Light"],
  Camera: ["Camera"],
  Style: ["Style", "Palette"],
};
const tabOf = (key) => Object.keys(TABS).find((tab) => TABS[tab].includes(key)) ?? "Scene";

/**
 * @param {Store} store
 * @param {Schema} schema
 * @param {{ memory: Memory, notices: Notices }} parts
 */
export function formView(store, schema, { memory, notices }) {
  const names = Object.keys(TABS);
  const panel = h("div.panel", { role: "tabpanel" });
  const raw = rawView(store, memory);
  let current = names.find((name) => name === memory.tab) ?? "Scene";
  /** @type {(() => void)[]} what must be redrawn when a value changes */
  let followers = [];

  const form = {
    follow(sync) {
      followers.push(sync);
      sync();
    },
    row(path, field) {
      const row = fieldRow(store, path, field, notices);
      followers.push(row.sync);
      return row.element;
    },
    onLeftOut: notices.onLeftOut,
    focusFirstField: () => panel.querySelector("textarea")?.focus(),
  };
  // An edit's instruction is what matters most in it, so it comes first.
  const first = () =>
    (store.get(["edit_instruction"]) || store.baseAt(["edit_instruction"])) && { edit_instruction: 0 };
  const allKeys = () =>
    Object.keys({ ...first(), ...schema, ...store.state.caption, ...(store.tracking ? store.state.base : null) });
  const keysOf = (tab) => (TABS[tab].length ? TABS[tab] : allKeys().filter((key) => tabOf(key) === tab));

  function section(key) {
    const [field, value] = [schema[key], store.get([key])];
    if (field?.many && Array.isArray(value ?? [])) return itemList(store, key, field.fields, form);
    if (!field?.fields || field.many || !isSection(value ?? {})) return form.row([key], field);
    const base = store.tracking && isSection(store.baseAt([key])) && store.baseAt([key]);
    return Object.keys({ ...field.fields, ...value, ...base }).map((inner) =>
      form.row([key, inner], field.fields?.[inner]),
    );
  }

  function render() {
    followers = [];
    if (current !== "JSON")
      refill(
        panel,
        (PRESETS[current] ?? []).map((kind) => presetBar(store, kind, notices)),
        keysOf(current).map(section),
      );
    else if (!panel.contains(raw.element)) panel.replaceChildren(raw.element);
    panel.setAttribute("aria-label", current);
    for (const tab of tabs) {
      tab.setAttribute("aria-selected", String(tab.dataset.tab === current));
      tab.tabIndex = tab.dataset.tab === current ? 0 : -1;
    }
  }

  function open(name) {
    if (name !== current) panel.scrollTop = 0;
    current = name;
    memory.update({ tab: name });
    render();
  }

  const tabs = names.map((name, index) =>
    h(
      "button.tab",
      {
        type: "button",
        role: "tab",
        "data-tab": name,
        onclick: () => open(name),
        onkeydown({ key }) {
          const next = tabs[(index + names.length + { ArrowLeft: -1, ArrowRight: 1 }[key]) % names.length];
          next?.click();
          next?.focus();
        },
      },
      name,
    ),
  );

  store.addEventListener("shape", render);
  store.addEventListener("select", () => {
    open(store.selected ? tabOf(store.selected[0]) : current);
    const opened = panel.querySelector(".fe-body")?.parentElement;
    if (opened) panel.scrollTop = Math.max(opened.offsetTop - 48, 0);
  });
  store.addEventListener("value", () => {
    for (const sync of followers) sync();
    for (const tab of tabs)
      tab.classList.toggle(
        "fe-changed",
        keysOf(tab.dataset.tab).some((key) => store.changesIn(key)),
      );
  });
  render();
  store.addEventListener("reveal", (event) => {
    const path = /** @type {CustomEvent<Path>} */ (event).detail;
    if (isInList(path)) store.select(String(path[0]), Number(path[1]));
    else open(tabOf(path[0]));
    [...panel.querySelectorAll("textarea")].find((each) => each.dataset.key === path.join("."))?.focus();
  });
  const changes = () => allKeys().reduce((sum, key) => sum + store.changesIn(key), 0);
  return {
    tabs: h("div.tabs", { role: "tablist" }, tabs),
    panel,
    changes,
    settled: raw.settled,
    listInUse: () => (current === "Text" ? "text_render" : "objects"),
  };
}

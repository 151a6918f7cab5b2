// The cards for `objects` and `text_render`.
import { button, h, iconButton } from "../dom.js";
import { colorsIn, nameOf } from "./phrases.js";
import { isSection } from "./values.js";

const NOUNS = { objects: "object", text_render: "text" };
const FRESH = {
  objects: { location: "center", relative_size: "medium" },
  text_render: { location: "bottom-center", size: "medium" },
};
const EMPTY = {
  objects: "No objects yet. Add the main things and people, most important first.",
  text_render: "No text yet. Add any words that should appear in the image.",
};

/** @param {Store} store */
function tools(store, list, index, form) {
  const entries = store.entries(list);
  const { value, item } = entries[index];
  const open = store.isSelected(list, index);
  const tool = (icon, label, run, more) =>
    iconButton(icon, `${label} ${NOUNS[list]} ${index + 1}`, run, {
      "data-key": `${label} ${item.origin ?? nameOf(value, list, 0)}`,
      ...more,
    });
  const move = (to) => () =>
    store.editList(list, (all) => all.splice(to, 0, ...all.splice(index, 1)), open ? to : null);
  const fields = isSection(value) ? Object.keys(value) : [];
  const locked = fields.length > 0 && fields.every((key) => item.locks.includes(key));
  const leavingOut = (change, selected) => () => {
    form.onLeftOut(list, store.get([list, index]));
    store.editList(list, change, selected);
  };
  return [
    tool("up", "Move up", move(index - 1), { disabled: index === 0 }),
    tool("down", "Move down", move(index + 1), { disabled: index === entries.length - 1 }),
    tool(
      "lock",
      "Lock",
      () => store.editList(list, (all) => (all[index].item.locks = locked ? [] : fields), open ? index : null),
      {
        "aria-pressed": String(locked),
        title: "Lock every field, and keep it out of a redraw's region",
      },
    ),
    tool("copy", "Duplicate", () => store.add(list, value, index + 1)),
    tool(
      item.muted ? "hidden" : "eye",
      "Mute",
      leavingOut((all) => (all[index].item.muted = !item.muted), open ? index : null),
      { "aria-pressed": String(item.muted) },
    ),
    tool(
      "remove",
      "Remove",
      leavingOut((all) => all.splice(index, 1), null),
    ),
  ];
}

/**
 * `form` makes the rows and collects what must follow the store.
 * @param {Store} store
 */
function card(store, list, index, fields, form) {
  const { value, item } = store.entries(list)[index];
  const [path, open] = [[list, index], store.isSelected(list, index)];
  const [name, dot] = [h("span.name"), h("span.number", {}, String(index + 1))];
  const toggle = h(
    "button.summary",
    {
      type: "button",
      "aria-expanded": String(open),
      "data-key": `${list} ${index}`,
      onclick: () => store.select(list, open ? null : index),
    },
    dot,
    name,
  );
  const isNew = store.tracking && item.origin === null;
  const element = h(
    "div.card",
    { "data-muted": item.muted },
    h("div.head", {}, toggle, isNew && h("span.badge", {}, "added"), tools(store, list, index, form)),
  );
  form.follow(() => {
    const now = store.get(path);
    name.textContent = nameOf(now, list, index);
    dot.style.setProperty("--tint", colorsIn(now?.shape_and_color ?? now?.color)[0] ?? "");
    element.classList.toggle(
      "fe-changed",
      store.tracking &&
        (item.muted ||
          Boolean(store.itemOf(path)?.box) ||
          Object.keys({ ...now, ...store.baseAt(path) }).some((key) => store.isChanged([...path, key]))),
    );
  });
  if (!open) return element;
  if (!isSection(value)) element.append(h("div.body", {}, form.row(path, undefined)));
  else {
    const inUse = (key) =>
      !fields[key] || fields[key].required || store.get([...path, key]) != null || store.isChanged([...path, key]);
    const keys = Object.keys({ ...fields, ...value, ...(store.tracking && store.baseAt(path)) });
    const rows = (wanted) => wanted.map((key) => form.row([...path, key], fields[key]));
    const spare = keys.filter((key) => !inUse(key));
    const more =
      spare.length > 0 &&
      h(
        "details.more",
        {},
        h("summary", {}, list === "objects" ? "More fields: texture, pose, clothing…" : "More fields"),
        rows(spare),
      );
    element.append(h("div.body", {}, rows(keys.filter(inUse)), more));
  }
  return element;
}

/**
 * @param {Store} store
 * @param {string} list
 * @param {Schema | undefined} fields
 * @param {{ follow(sync: () => void): void, row(path: Path, field?: Field): HTMLElement, focusFirstField(): void, onLeftOut: Notices["onLeftOut"] }} form
 */
export function itemList(store, list, fields, form) {
  const entries = store.entries(list);
  const restore = (value, origin) => () =>
    store.editList(list, (all) =>
      all.splice(origin, 0, { value: structuredClone(value), item: { origin, muted: false, locks: [] } }),
    );
  const removed = store
    .removed(list)
    .map(({ value, origin }) =>
      h(
        "div.card.changed.gone",
        {},
        h(
          "div.head",
          {},
          h("s.name", {}, nameOf(value, list, origin)),
          h("span.badge", {}, "removed"),
          iconButton("revert", "Restore it", restore(value, origin)),
        ),
      ),
    );
  const unorder = () =>
    store.editList(list, (all) => all.sort((a, b) => (a.item.origin ?? 1e9) - (b.item.origin ?? 1e9)));
  function add() {
    store.add(list, FRESH[list]);
    form.focusFirstField();
  }
  return [
    !entries.length && !removed.length && h("p.empty", {}, EMPTY[list]),
    entries.map((_, index) => card(store, list, index, fields, form)),
    removed,
    h(
      "div.actions",
      {},
      button(`Add ${NOUNS[list]}`, add),
      store.isReordered(list) && button("Revert the order", unorder),
    ),
  ];
}

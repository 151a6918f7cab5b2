// The editor's state (fibo_model/caption/editor.py), with undo. Paths are arrays: ["objects", 0, "location"].
import { asText } from "./dom.js";
import { ask } from "./server.js";

export const LISTS = ["objects", "text_render"];
const UNDO_STEPS = 200;
const PAUSE = 1000; // milliseconds without a key that end one undo step of typing

export const isSection = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const at = (value, path) => path.reduce((v, step) => (v && typeof v === "object" && Object.hasOwn(v, step) ? v[step] : undefined), value);
export const added = () => ({ origin: null, muted: false, locks: [] });
const blank = () => ({ fibo_editor: 1, caption: {}, base: null, items: {}, locks: [], conflicts: [] });

export class Store extends EventTarget {
  state = blank();
  incoming = null; // the caption that last came in, as text
  linked = false;
  selected = null; // [list, index]
  version = 0;
  past = [];
  future = [];

  /** `save` is given the state as text after each edit. */
  constructor(save) {
    super();
    this.save = save;
  }

  /** "shape" when fields may have come or gone, and then always "value". */
  announce(kind = "shape") {
    if (this.selected && !this.get(this.selected)) this.selected = null;
    for (const type of new Set([kind, "value"])) this.dispatchEvent(new Event(type));
  }

  get text() {
    return JSON.stringify(this.state);
  }

  get tracking() {
    return this.linked && this.state.base !== null;
  }

  /** The state that `read` gives, over the incoming caption; `more` asks the server for a change to it. */
  async computed(more = {}, read = () => this.text) {
    for (;;) {
      const version = this.version;
      const state = await ask("state", { state: read(), incoming: this.linked ? this.incoming : null, ...more });
      if (version === this.version) return state;
    }
  }

  /** Show a state without saving it: that would make ComfyUI run the graph again for the same caption. */
  async show(read) {
    const state = await this.computed({}, read);
    const same = JSON.stringify(state) === this.text;
    this.state = state;
    this.version++;
    this.announce(same ? "value" : "shape");
  }

  /** One undo step. Edits in quick succession with the same `burst` share a step. */
  edit(change, { kind = "shape", burst = null } = {}) {
    const before = this.text;
    change(this.state);
    if (this.text === before) return;
    if (!burst || burst !== this.burst || Date.now() - this.editedAt > PAUSE) this.past = [...this.past.slice(-UNDO_STEPS), before];
    Object.assign(this, { burst, editedAt: Date.now(), future: [] });
    this.commit(kind);
  }

  commit(kind) {
    this.version++;
    this.save(this.text);
    this.announce(kind);
  }

  async editOnServer(more, options, read) {
    const state = await this.computed(more, read);
    this.edit(() => (this.state = state), options);
  }

  travel(from, to) {
    if (!from.length) return;
    to.push(this.text);
    this.state = JSON.parse(from.pop());
    this.burst = null;
    this.commit("shape");
    if (this.linked) this.show();
  }

  undo = () => this.travel(this.past, this.future);
  redo = () => this.travel(this.future, this.past);

  get(path) {
    return at(this.state.caption, path);
  }

  /** A list's entries: { value, item }. */
  entries(list) {
    const values = this.get([list]);
    if (!Array.isArray(values)) return [];
    return values.map((value, index) => ({ value, item: this.state.items[list]?.[index] ?? added() }));
  }

  /** Write inside an `edit`. */
  putEntries(list, entries) {
    this.state.caption[list] = entries.map((entry) => entry.value);
    this.state.items[list] = entries.map((entry) => entry.item);
  }

  editList(list, change, selected = null) {
    this.edit(() => {
      const entries = this.entries(list);
      change(entries);
      this.putEntries(list, entries);
      this.selected = selected === null ? null : [list, selected];
    });
  }

  add(list, value, index = this.entries(list).length) {
    this.editList(list, (entries) => entries.splice(index, 0, { value: structuredClone(value), item: added() }), index);
  }

  select(list, index) {
    this.selected = index === null ? null : [list, index];
    this.dispatchEvent(new Event("select"));
  }

  /** Write inside an `edit`. Nothing or empty text removes the field. */
  put(path, value) {
    let holder = this.state.caption;
    for (const step of path.slice(0, -1)) holder = typeof at(holder, [step]) === "object" && holder[step] ? holder[step] : (holder[step] = {});
    if (value === undefined || value === "") delete holder[path.at(-1)];
    else Object.defineProperty(holder, path.at(-1), { value, enumerable: true, writable: true, configurable: true });
  }

  set(path, value, options = { kind: "value" }) {
    if (!this.isLocked(path)) this.edit(() => this.put(path, value), options);
  }

  itemOf(path) {
    return LISTS.includes(path[0]) && typeof path[1] === "number" ? this.entries(path[0])[path[1]]?.item : undefined;
  }

  baseAt(path) {
    const item = this.itemOf(path);
    return at(this.state.base, item ? [path[0], item.origin ?? -1, ...path.slice(2)] : path);
  }

  isChanged(path) {
    return this.tracking && asText(this.get(path)) !== asText(this.baseAt(path));
  }

  /** The base's items that the user removed: { value, origin }. */
  removed(list) {
    const [base, kept] = [this.tracking && this.state.base[list], this.entries(list).map(({ item }) => item.origin)];
    return Array.isArray(base) ? base.map((value, origin) => ({ value, origin })).filter(({ origin }) => !kept.includes(origin)) : [];
  }

  isReordered(list) {
    const origins = this.entries(list).map(({ item }) => item.origin).filter((origin) => origin !== null);
    return this.tracking && origins.some((origin, index) => origin < origins[index - 1]);
  }

  /** How many edits lie under a top-level key. */
  changesIn(key) {
    if (!this.tracking) return 0;
    const fields = (path) => {
      const sides = [this.get(path), this.baseAt(path)];
      if (!sides.every((side) => side == null || isSection(side))) return Number(this.isChanged(path));
      return Object.keys({ ...sides[0], ...sides[1] }).filter((name) => this.isChanged([...path, name])).length;
    };
    if (!LISTS.includes(key) || !Array.isArray(this.get([key]) ?? [])) return fields([key]);
    const each = this.entries(key).map(({ item }, index) => (item.origin === null ? 1 : fields([key, index]) + item.muted));
    return each.reduce((sum, count) => sum + count, this.removed(key).length + this.isReordered(key));
  }

  isLocked(path) {
    const item = this.itemOf(path);
    return item ? item.locks.includes(path[2]) : this.state.locks.includes(path.join("."));
  }

  toggleLock(path) {
    const toggled = (locks, name) => (locks.includes(name) ? locks.filter((each) => each !== name) : [...locks, name]);
    this.edit((state) => {
      if (!this.itemOf(path)) return (state.locks = toggled(state.locks, path.join(".")));
      const item = (state.items[path[0]] = this.entries(path[0]).map((entry) => entry.item))[path[1]];
      item.locks = toggled(item.locks, path[2]);
    }, { kind: "value" });
  }

  /** Every text in the caption: [path, text]. */
  *texts(value = this.state.caption, path = []) {
    if (typeof value === "string") yield [path, value];
    else if (value && typeof value === "object") {
      for (const [step, inner] of Array.isArray(value) ? value.entries() : Object.entries(value)) yield* this.texts(inner, [...path, step]);
    }
  }
}

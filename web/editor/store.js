// The editor's state (fibo_model/caption/editor_state.py), with undo. Paths are arrays: ["objects", 0, "location"].
import { isSection, parseJson, same, toJson } from "./values.js";

export const LISTS = ["objects", "text_render"];
export const SIZE_KEYS = { objects: "relative_size", text_render: "size" };
const UNDO_STEPS = 200;
const PAUSE = 1000; // milliseconds without a key that end one undo step of typing

/**
 * @param {any} value
 * @param {Path} path
 */
function at(value, path) {
  for (const step of path)
    value = value && typeof value === "object" && Object.hasOwn(value, step) ? value[step] : undefined;
  return value;
}

/** Unlike an assignment, this also works for a key named __proto__. */
const setOwn = (holder, key, value) =>
  Object.defineProperty(holder, key, { value, enumerable: true, writable: true, configurable: true });

/** @returns {Item} */
export const added = () => ({ origin: null, muted: false, locks: [] });

/** @returns {State} */
const blank = () => ({ fibo_editor: 2, caption: {}, base: null, items: {}, locks: [], conflicts: [], rejected: [] });

/**
 * The same caption and marks over another base, whose items `origin` finds.
 * @param {State} state
 * @param {Caption | null} base
 * @param {(item: Item, index: number) => number | null} origin
 * @returns {State}
 */
function over(state, base, origin = () => null) {
  const marks = (list) =>
    state.caption[list].map((_, index) => {
      const item = { ...added(), ...state.items[list]?.[index], restored: null };
      return { ...item, origin: origin(item, index) };
    });
  const lists = LISTS.filter((list) => Array.isArray(state.caption[list]));
  const items = Object.fromEntries(lists.map((list) => [list, marks(list)]));
  return { ...state, base: structuredClone(base), items, conflicts: [], rejected: [] };
}

/** @param {Path} path */
export const isInList = (path) => LISTS.includes(String(path[0])) && typeof path[1] === "number";

export class Store extends EventTarget {
  state = blank();
  /** @type {string | null} the caption that last came in */
  incoming = null;
  linked = false;
  /** @type {[list: string, index: number] | null} */
  selected = null;
  version = 0;
  /** @type {string[]} */
  past = [];
  /** @type {string[]} */
  future = [];
  /** @type {string | null} */
  burst = null;
  editedAt = 0;
  /** @type {Promise<unknown>} ends when the server has answered every edit so far */
  asking = Promise.resolve();

  /**
   * @param {(state: string) => void} save is called after each edit
   * @param {(route: string, body: object) => Promise<any>} ask calls a route of the server
   */
  constructor(save, ask) {
    super();
    this.save = save;
    this.ask = ask;
  }

  /** "shape" when fields may have come or gone, and then always "value". */
  announce(kind = "shape") {
    if (this.selected && !this.get(this.selected)) this.selected = null;
    for (const type of new Set([kind, "value"])) this.dispatchEvent(new Event(type));
  }

  get text() {
    return toJson(this.state);
  }

  /** The state, were the link pulled out now. */
  get detachedText() {
    return toJson(over(this.state, null));
  }

  get tracking() {
    return this.linked && this.state.base !== null;
  }

  /**
   * What a route makes of the state. If an edit overtakes the answer, the route is asked again.
   * @returns {Promise<{ state: State, kept?: string[] }>}
   */
  async computed(route, more = {}) {
    for (;;) {
      const version = this.version;
      const answer = await this.ask(route, {
        state: route === "state" ? this.text : toJson(this.editable),
        incoming: this.incoming,
        ...more,
      });
      if (version === this.version) return answer;
    }
  }

  /** @param {string} text */
  remember(text) {
    this.past = [...this.past.slice(-UNDO_STEPS), text];
  }

  /**
   * Show a state without saving it: that would make ComfyUI run the graph again for the same caption.
   * @param {State} state
   */
  show(state) {
    const unchanged = toJson(state) === this.text;
    this.state = state;
    this.version++;
    this.announce(unchanged ? "value" : "shape");
  }

  /**
   * After the saved state or the link has changed outside the editor. What was shown is an undo away.
   * @param {string} [saved]
   */
  async load(saved) {
    const { state } = await this.computed("state", { incoming: null, ...(saved !== undefined && { state: saved }) });
    if (this.version && !same(state.caption, this.state.caption)) this.remember(this.text);
    this.incoming = null;
    this.show(this.linked ? state : over(state, null));
  }

  /**
   * An incoming caption replaces the editor's own, which is then an undo away.
   * @param {string | null} incoming
   */
  async receive(incoming) {
    const { state } = await this.computed("state", { incoming });
    const own = this.state.base === null && this.state.caption;
    if (own && !same(own, null) && !same(own, state.caption)) this.remember(this.text);
    this.incoming = incoming;
    this.show(state);
  }

  /** Between a link and its first run, an edit must stand out from the caption that the incoming one will replace. */
  get editable() {
    if (!this.linked || this.state.base !== null) return this.state;
    const state = over(this.state, this.state.caption);
    for (const [list, items] of Object.entries(state.items)) {
      const heard = items.filter((item) => !item.muted);
      for (const [origin, item] of heard.entries()) item.origin = origin;
      if (state.base) state.base[list] = state.base[list].filter((_, index) => !items[index].muted);
    }
    return state;
  }

  /**
   * One undo step. Edits in quick succession with the same `burst` share a step.
   * @param {(state: State) => unknown} change
   * @param {{ kind?: string, burst?: string | null }} options
   */
  edit(change, { kind = "shape", burst = null } = {}) {
    const before = this.text;
    this.state = this.editable;
    const unchanged = this.text;
    change(this.state);
    if (this.text === unchanged) return void (this.state = before === unchanged ? this.state : parseJson(before));
    if (!burst || burst !== this.burst || Date.now() - this.editedAt > PAUSE) this.remember(before);
    Object.assign(this, { burst, editedAt: Date.now(), future: [] });
    this.commit(kind);
  }

  commit(kind) {
    this.version++;
    this.save(this.text);
    this.announce(kind);
  }

  /**
   * Gives the paths where a lock kept the edit out.
   * @param {string} route
   * @param {object} more
   * @param {{ burst?: string }} [options]
   */
  editOnServer(route, more, options) {
    const edited = this.computed(route, more).then(({ state, kept = [] }) => {
      this.edit(() => (this.state = state), options);
      return kept;
    });
    this.asking = Promise.allSettled([this.asking, edited]);
    return edited;
  }

  travel(from, to) {
    if (!from.length) return;
    to.push(this.text);
    const state = parseJson(from.pop());
    // A step from before the link, or from under one that is gone, still shows what it showed then.
    const base = this.linked ? this.state.base : null;
    this.state = toJson(state.base) === toJson(base) ? state : over(state, base);
    this.burst = null;
    this.commit("shape");
  }

  undo = () => this.travel(this.past, this.future);
  redo = () => this.travel(this.future, this.past);

  /** @param {Path} path */
  get(path) {
    return at(this.state.caption, path);
  }

  /**
   * @param {string} list
   * @returns {Entry[]}
   */
  entries(list) {
    const values = this.get([list]);
    if (!Array.isArray(values)) return [];
    return values.map((value, index) => ({ value, item: this.state.items[list]?.[index] ?? added() }));
  }

  /**
   * Write inside an `edit`.
   * @param {string} list
   * @param {Entry[]} entries
   */
  putEntries(list, entries) {
    this.state.caption[list] = entries.map((entry) => entry.value);
    this.state.items[list] = entries.map((entry) => entry.item);
  }

  /**
   * @param {string} list
   * @param {(entries: Entry[]) => unknown} change
   * @param {number | null} selected the index to select afterwards
   */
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

  /**
   * @param {string} list
   * @param {number | null} index
   */
  select(list, index) {
    this.selected = index === null ? null : [list, index];
    this.dispatchEvent(new Event("select"));
  }

  /**
   * @param {string} list
   * @param {number} index
   */
  isSelected(list, index) {
    return this.selected?.[0] === list && this.selected[1] === index;
  }

  /**
   * Write inside an `edit`. Nothing or empty text removes the field. A new place or size ends the item's box.
   * @param {Path} path
   * @param {unknown} value
   */
  put(path, value) {
    const item = this.itemOf(path);
    if (item?.box && ["location", SIZE_KEYS[path[0]]].includes(path[2])) item.box = null;
    let holder = this.state.caption;
    for (const step of path.slice(0, -1)) {
      const inner = at(holder, [step]);
      if (inner === null || typeof inner !== "object") setOwn(holder, step, {});
      holder = holder[step];
    }
    const key = path[path.length - 1];
    if (value === undefined || value === "") delete holder[key];
    else setOwn(holder, key, value);
  }

  /**
   * @param {Path} path
   * @param {unknown} value
   * @param {{ kind?: string, burst?: string }} options
   */
  set(path, value, options = { kind: "value" }) {
    if (!this.isLocked(path)) this.edit(() => this.put(path, value), options);
  }

  /** @param {Path} path */
  itemOf(path) {
    return isInList(path) ? this.entries(String(path[0]))[path[1]]?.item : undefined;
  }

  /**
   * To write inside an `edit`.
   * @param {string} list
   * @param {number} index
   */
  marks(list, index) {
    this.state.items[list] = this.entries(list).map((entry) => entry.item);
    return this.state.items[list][index];
  }

  /** @param {Path} path */
  baseAt(path) {
    const item = this.itemOf(path);
    return at(this.state.base, item ? [path[0], item.origin ?? -1, ...path.slice(2)] : path);
  }

  /** @param {Path} path */
  isChanged(path) {
    return this.tracking && !same(this.get(path), this.baseAt(path));
  }

  /** The base's items that the user removed: { value, origin }. */
  removed(list) {
    const [base, kept] = [this.tracking && this.state.base?.[list], this.entries(list).map(({ item }) => item.origin)];
    return Array.isArray(base)
      ? base.map((value, origin) => ({ value, origin })).filter(({ origin }) => !kept.includes(origin))
      : [];
  }

  isReordered(list) {
    const origins = this.entries(list)
      .map(({ item }) => item.origin)
      .filter((origin) => origin !== null);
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
    const each = this.entries(key).map(({ item }, index) =>
      item.origin === null ? 1 : fields([key, index]) + Number(item.muted) + Number(Boolean(item.box)),
    );
    return each.reduce((sum, count) => sum + count, this.removed(key).length + Number(this.isReordered(key)));
  }

  /** @param {Path} path */
  isLocked(path) {
    const item = this.itemOf(path);
    return item ? item.locks.includes(String(path[2])) : this.state.locks.includes(path.join("."));
  }

  /** @param {Path} path */
  toggleLock(path) {
    const toggled = (locks, name) => (locks.includes(name) ? locks.filter((each) => each !== name) : [...locks, name]);
    this.edit(
      (state) => {
        if (this.itemOf(path)) {
          const item = this.marks(String(path[0]), Number(path[1]));
          item.locks = toggled(item.locks, path[2]);
        } else state.locks = toggled(state.locks, path.join("."));
      },
      { kind: "value" },
    );
  }

  /**
   * Every text in the caption.
   * @param {any} value
   * @param {Path} path
   * @returns {Generator<[Path, string]>}
   */
  *texts(value = this.state.caption, path = []) {
    if (typeof value === "string") yield [path, value];
    else if (value && typeof value === "object") {
      for (const [step, inner] of Array.isArray(value) ? value.entries() : Object.entries(value))
        yield* this.texts(inner, [...path, step]);
    }
  }
}

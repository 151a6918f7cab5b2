// Accepting and rejecting one change of a Refine. A verdict is read from the caption.
// A rejection is an edit with a mark, by which the server ends it with its Refine (fibo_model/caption/rejections.py).
import { added, isInList } from "./store.js";
import { same } from "./values.js";

/**
 * @typedef {object} Control
 * @property {boolean | null} verdict true if accepted, false if rejected, null once the user has made it something else
 * @property {boolean} fixed whether it can't be changed, because it is locked or its object is gone
 * @property {(accept: boolean) => void} set to be called inside an edit
 */

/**
 * @param {Store} store
 * @param {Change} change
 * @param {boolean} accept
 */
function mark({ state }, { path, before }, accept) {
  state.rejected = state.rejected.filter((each) => !same(each.path, path));
  if (!accept) state.rejected.push({ path, before });
}

/**
 * @param {Store} store
 * @param {Change} change
 * @returns {Control}
 */
function fieldControl(store, change) {
  const { before, after } = change;
  let { path } = change;
  let gone = false;
  if (isInList(path)) {
    const [list, origin, ...rest] = path;
    const index = store.entries(String(list)).findIndex(({ item }) => item.origin === origin);
    gone = index < 0;
    path = [list, index, ...rest];
  }
  const now = store.get(path);
  const decided = !gone && (same(now, after) || same(now, before));
  return {
    verdict: decided ? same(now, after) : null,
    fixed: gone || store.isLocked(path),
    set(accept) {
      store.put(path, structuredClone(accept ? after : before) ?? undefined);
      mark(store, change, accept);
    },
  };
}

/**
 * For an object or a text that Refine added or removed.
 * @param {Store} store
 * @param {Change} change
 * @returns {Control}
 */
function itemControl(store, change) {
  const { path, before, after } = change;
  const [list, origin] = [String(path[0]), Number(path[1])];
  const wasAdded = after !== null;
  const isIt = ({ value, item }) =>
    wasAdded ? item.origin === origin : item.origin === null && same(item.restored ?? value, before);

  function set(accept) {
    const entries = store.entries(list);
    const index = entries.findIndex(isIt);
    const [present, wanted] = [index >= 0, accept === wasAdded];
    if (present === wanted) return;
    if (present) entries.splice(index, 1);
    else {
      const next = entries.findIndex(({ item }) => item.origin !== null && item.origin >= origin);
      const item = { ...added(), ...(wasAdded ? { origin } : { restored: before }) };
      entries.splice(next < 0 ? entries.length : next, 0, { value: structuredClone(after ?? before), item });
    }
    store.putEntries(list, entries);
    if (wasAdded) mark(store, change, accept);
  }
  return { verdict: store.entries(list).some(isIt) === wasAdded, fixed: false, set };
}

/**
 * @param {Store} store
 * @param {Change} change
 */
export const control = (store, change) =>
  (isInList(change.path) && change.path.length === 2 && kindOf(change) ? itemControl : fieldControl)(store, change);

/** @param {Change} change */
export const kindOf = ({ before, after }) => (before === null ? "added" : after === null ? "removed" : null);

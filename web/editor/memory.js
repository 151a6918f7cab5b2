// What one editor remembers in this browser only: recent renders, the open tab, JSON that doesn't parse yet.
// It stays out of the workflow, so that a shared file or PNG holds no earlier drafts.

const KEY = "fibo.editors";
const MAX_CHARACTERS = 1_000_000; // ComfyUI keeps its unsaved workflows in the same storage

const readAll = () => JSON.parse(localStorage.getItem(KEY) ?? "[]");

/**
 * @param {string} id
 * @returns {Memory}
 */
export function recall(id) {
  const values = readAll().find((each) => each.id === id) ?? { id };
  return Object.defineProperty(values, "update", {
    value(changes) {
      Object.assign(values, changes);
      const all = [values, ...readAll().filter((each) => each.id !== id)];
      while (JSON.stringify(all).length > MAX_CHARACTERS) all.pop();
      try {
        localStorage.setItem(KEY, JSON.stringify(all));
      } catch (error) {
        console.warn("FIBO: the browser's storage is full, so recent renders won't outlast this page.", error);
      }
    },
  });
}

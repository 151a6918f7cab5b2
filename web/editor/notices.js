// What needs the user's attention: errors, conflicts with the incoming caption, and words left behind by an edit.
import { button, debounced, h, iconButton, refill } from "./dom.js";
import { nameOf } from "./phrases.js";
import { changedWords, placesOf, replaceWord } from "./words.js";
import { asText, same, titleOf } from "./values.js";

const short = (text, length = 44) => (text.length > length ? `${text.slice(0, length).trim()}…` : text);
const placeName = (path) =>
  typeof path[1] === "number" ? `${path[0] === "objects" ? "Object" : "Text"} ${path[1] + 1}` : titleOf(path.at(-1));

/** @param {Conflict} conflict */
function describeEdit({ before, after, item }) {
  if (after === null) return "removed";
  const keys = Object.keys({ ...before, ...after }).filter((key) => !same(before[key], after[key]));
  return [
    ...keys.map((key) => `${key}: ${short(asText(after[key])) || "(nothing)"}`),
    ...(item.muted ? ["muted"] : []),
  ].join("; ");
}

/** @param {Store} store */
export function noticesView(store) {
  const element = h("div.notices", { "aria-live": "polite" });
  const edits = new Map(); // by field: its changed words
  /** @type {string | null} */
  let failure = null;

  function conflict(held, number) {
    const target = store.state.base?.[held.list]?.[held.candidate];
    const name = (value, index) => `“${short(nameOf(value, held.list, index))}”`;
    return h(
      "div.notice.conflict",
      {},
      h(
        "span.text",
        {},
        h("b", {}, "Conflict: "),
        `${name(held.before, held.item.origin)} has moved or gone, so your edit isn't applied (${describeEdit(held)}).`,
      ),
      target != null &&
        button(
          `Apply to ${short(nameOf(target, held.list, held.candidate), 22)}`,
          () => report(() => store.editOnServer({ resolve_conflict: number })),
          { title: nameOf(target, held.list, held.candidate) },
        ),
      button("Discard", () => store.edit((state) => state.conflicts.splice(number, 1))),
    );
  }

  function hint(change, places) {
    const replace = () =>
      store.edit(() =>
        placesOf(store, change.from).forEach((path) =>
          store.put(path, replaceWord(store.get(path), change.from, change.to)),
        ),
      );
    function dismiss() {
      change.dismissed = true;
      render();
    }
    return h(
      "div.notice.hint",
      {},
      h(
        "span.text",
        {},
        h("b", {}, `“${change.from}”`),
        ` still stands in ${short([...new Set(places.map(placeName))].join(", "), 90)}.`,
      ),
      change.to &&
        button(`Replace everywhere with “${short(change.to, 20)}”`, replace, { "data-key": `replace ${change.from}` }),
      iconButton("close", "Dismiss", dismiss),
    );
  }

  function dismissFailure() {
    failure = null;
    render();
  }

  function render() {
    const hints = [...edits.values()].flatMap(({ path, changes }) =>
      changes.flatMap((change) => {
        const places = change.dismissed ? [] : placesOf(store, change.from);
        const undone = places.some((place) => place.join() === path.join());
        return places.length && !undone ? hint(change, places) : [];
      }),
    );
    refill(
      element,
      failure &&
        h(
          "div.notice.bad",
          { role: "alert" },
          h("span.text", {}, failure),
          iconButton("close", "Dismiss", dismissFailure),
        ),
      store.linked ? store.state.conflicts.map(conflict) : [],
      hints.slice(-2),
    );
  }

  /** Run something that may fail, and show why if it does. */
  async function report(task) {
    try {
      await task();
      failure = null;
    } catch (error) {
      failure = error.message;
    }
    render();
  }

  const soon = debounced(render, 400);
  store.addEventListener("shape", render);
  store.addEventListener("value", () => edits.size && soon());
  function onTyping(path, before, after) {
    edits.delete(path.join());
    edits.set(path.join(), { path, changes: changedWords(path, before, after) });
    soon();
  }
  return { element, report, onTyping };
}

// Words that an edit has left behind in other fields: a changed name, or an item that was muted or removed.
import { button, h, iconButton } from "../dom.js";
import { nameOf, shortened, subjectOf } from "./phrases.js";
import { titleOf } from "./values.js";
import { changedWords, placesOf, replaceWord } from "./words.js";

const placeName = (path) =>
  typeof path[1] === "number" ? `${path[0] === "objects" ? "Object" : "Text"} ${path[1] + 1}` : titleOf(path.at(-1));

/** What other fields would call an item: a text's words, or the last word of an object's name. */
function mentionOf(list, value) {
  const name = nameOf(value, list, 0);
  return list === "objects" ? subjectOf(name).split(/\s/).at(-1)?.toLowerCase() : name;
}

/**
 * @param {Store} store
 * @param {() => void} render draws the notices again
 */
export function hints(store, render) {
  /** @type {Map<string, { changes: Hint[], holds(places: Path[]): boolean }>} the latest last */
  const edits = new Map();
  const note = (key, edit) => (edits.delete(key), edits.set(key, edit));
  store.addEventListener("replace", () => edits.clear());

  /** @param {Hint} change */
  function row(change, places) {
    const { from, to } = change;
    const replace = () =>
      store.edit(() =>
        placesOf(store, from).forEach((path) => store.put(path, replaceWord(store.get(path), from, to ?? ""))),
      );
    const names = shortened([...new Set(places.map(placeName))].join(", "), 90);
    return h(
      "div.notice.hint",
      {},
      h("span.text", {}, h("b", {}, `“${shortened(from)}”`), ` is still in ${names}.`),
      to
        ? button(`Replace everywhere with “${shortened(to, 20)}”`, replace, { "data-key": `replace ${from}` })
        : button("Show me", () => store.dispatchEvent(new CustomEvent("reveal", { detail: places[0] }))),
      iconButton("close", "Dismiss", () => ((change.dismissed = true), render())),
    );
  }

  return {
    get any() {
      return edits.size > 0;
    },
    rows: () =>
      [...edits.values()].flatMap(({ changes, holds }) =>
        changes.flatMap((change) => {
          const places = change.dismissed ? [] : placesOf(store, change.from);
          return places.length && holds(places) ? [row(change, places)] : [];
        }),
      ),
    /** It no longer holds once the word is back in its field. */
    onTyping(path, before, after) {
      const holds = (places) => !places.some((place) => place.join() === path.join());
      note(path.join(), { changes: changedWords(path, before, after), holds });
    },
    /** It doesn't hold while the caption has another item of that name. */
    onLeftOut(list, value) {
      const from = mentionOf(list, value);
      const holds = () => !store.entries(list).some((each) => !each.item.muted && mentionOf(list, each.value) === from);
      if (from) note(`without ${from}`, { changes: [{ from, to: null }], holds });
    },
  };
}

// Words that were changed in one field and still occur in others.

const MAX_WORDS = 3; // more than this is a rewrite, not a change of name
const COMMON = new Set(
  "the and with its his her their for from are was has have that this very into onto over near but not".split(" "),
);
// Words here describe a place or an amount, and mean something else in another field.
const NOT_NAMES = new Set([
  "location",
  "relative_size",
  "size",
  "direction",
  "orientation",
  "preference_score",
  "aesthetic_score",
]);

const wordsOf = (text) =>
  [...new Set(text.toLowerCase().match(/\p{L}{3,}/gu) ?? [])].filter((word) => !COMMON.has(word));
const pluralOf = (word) =>
  /(s|x|z|ch|sh|[am]ato)$/.test(word) ? `${word}es` : /[^aeiou]y$/.test(word) ? `${word.slice(0, -1)}ies` : `${word}s`;
const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
const pattern = (word) =>
  new RegExp(`(?<!\\p{L})(an? )?(?:(${escaped(word)})|(${escaped(pluralOf(word))}))(?!\\p{L})`, "giu");

/**
 * The words that an edit of one field replaced. `to` is null where it isn't clear what took a word's place.
 * @param {Path} path
 * @param {string} before
 * @param {string} after
 */
export function changedWords(path, before, after) {
  const [old, now] = [wordsOf(before), wordsOf(after)];
  const [gone, come] = [old.filter((word) => !now.includes(word)), now.filter((word) => !old.includes(word))];
  if (NOT_NAMES.has(String(path.at(-1))) || !come.length || gone.length > MAX_WORDS) return [];
  const successor = (index) =>
    gone.length === come.length ? come[index] : gone.length === 1 && come.length <= MAX_WORDS ? come.join(" ") : null;
  return gone.map((from, index) => ({ from, to: successor(index) }));
}

/**
 * Paths of the texts that hold the word. Locked fields, muted items and lettering to draw don't count.
 * @param {Store} store
 * @param {string} word
 */
export const placesOf = (store, word) =>
  [...store.texts()]
    .filter(([path]) => path.at(-1) !== "text" && !store.isLocked(path) && !store.itemOf(path)?.muted)
    .filter(([, text]) => pattern(word).test(text))
    .map(([path]) => path);

/**
 * Keeps capitals and plurals, and corrects "a" and "an".
 * @param {string} text
 * @param {string} from
 * @param {string} to
 */
export function replaceWord(text, from, to) {
  const like = (model, word) => (model[0] === model[0].toLowerCase() ? word : word[0].toUpperCase() + word.slice(1));
  return text.replace(pattern(from), (_, article, word, plural) => {
    const lead = article ? like(article, /^[aeiou]/.test(to) ? "an " : "a ") : "";
    return lead + (plural ? like(plural, pluralOf(to)) : like(word, to));
  });
}

// Between FIBO's prose and the stage. Reading is a best guess; writing happens only on the user's gesture.
import { asText } from "./values.js";

const ROWS = ["top", "center", "bottom"];
const COLUMNS = ["left", "center", "right"];
const has = (text, words) => new RegExp(`\\b(?:${words})\\b`, "i").test(asText(text));
const side = (text, low, high) => 1 + Number(has(text, high)) - Number(has(text, low));

/**
 * A cell of the 3×3 grid, and whether the phrase really names one.
 * @param {unknown} text
 */
export function readPlace(text) {
  const [column, row] = [side(text, "left", "right"), side(text, "top|upper|above|overhead", "bottom|lower|below")];
  return {
    column,
    row,
    known: column !== 1 || row !== 1 || has(text, "cent(?:er|re)\\w*|central|middle|front(?:al)?"),
  };
}

const cellName = ({ column, row }) => (column === 1 && row === 1 ? "center" : `${ROWS[row]}-${COLUMNS[column]}`);

/**
 * The stage shows no depth, so a word for it is kept.
 * @param {Cell} cell
 * @param {unknown} previous
 */
export function writePlace(cell, previous) {
  const depth = asText(previous).match(/\b(?:fore|mid-?|back)ground\b/i);
  return depth ? `${cellName(cell)} ${depth[0].toLowerCase()}` : cellName(cell);
}

/** @param {Cell} cell */
export const writeLight = (cell) =>
  cell.column === 1 && cell.row === 1 ? "from the front" : `from the ${cellName(cell).replace(/-?center-?/, "")}`;

export const isBacklit = (text) => has(text, "back-?li\\w+|behind");

/** A marker's width as a share of the stage, for each of the schema's five sizes. */
export const SPANS = [0.12, 0.17, 0.23, 0.31, 0.42];

/**
 * An index into SPANS.
 * @param {unknown} text
 */
export function readSize(text) {
  const step = has(text, "very|extremely|tiny|huge|dominant|fills") ? 2 : 1;
  return 2 + step * (side(text, "small|tiny|little", "large|big|huge|dominant|fills") - 1);
}

/** The words of a phrase that CSS knows as colours. */
export const colorsIn = (text) =>
  (
    asText(text)
      .toLowerCase()
      .match(/[a-z]{3,}/g) ?? []
  )
    .slice(0, 40)
    .filter(
      (word) =>
        !/^(transparent|inherit|initial|unset|revert|field|menu|window|background|canvas|highlight|mark|scrollbar)$/.test(
          word,
        ),
    )
    .filter((word) => CSS.supports("color", word));

/**
 * @param {any} value
 * @param {string} list
 * @param {number} index
 */
export function nameOf(value, list, index) {
  const text = asText(
    typeof value === "object" ? (value?.text ?? value?.description ?? value?.shape_and_color) : value,
  );
  return text.trim() || `${list === "objects" ? "Object" : "Text"} ${index + 1}`;
}

const LINK = "(?:in|on|at|with|without|that|which|who|whose|is|are|by|near|from|under|over|behind|beside|against|made)";
const VERB = String.raw`(?:(?:\p{L}{3,}(?:ing|ed)|stands|sits|lies|rests) (?:${LINK}|an?|the|up|down|\p{L}+ly))`;
const PHRASE_END = new RegExp(String.raw`[.;:(]|, (?:its?|his|her|their) | (?:${LINK}|${VERB})\b`, "iu");

/**
 * The noun phrase that a description starts with: "red teapot" of "A red teapot with a chipped lid".
 * @param {string} description
 */
export const subjectOf = (description) =>
  description
    .replace(/^\s*(an?|the|one) /i, "")
    .split(PHRASE_END)[0]
    .replace(/[,\s]+$/, "");

const words = new Intl.Segmenter(undefined, { granularity: "word" });

/**
 * Cut after a whole word, unless the first is too long.
 * @param {string} text
 */
export function shortened(text, length = 44) {
  if (text.length <= length) return text;
  const cut = words.segment(text.slice(0, 2 * length)).containing(length)?.index || length;
  return `${text.slice(0, cut).replace(/[,\s]+$/, "")}…`;
}

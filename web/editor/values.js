// A caption's values: showing and comparing them.

// JavaScript would round a 19-digit number, and write 1.0 as 1. Such a number is held as a string behind this mark.
const EXACT = "\ufdd0";

/** @param {string} json */
export const parseJson = (json) =>
  JSON.parse(
    json.replace(/"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g, (token) =>
      token[0] === '"' || String(Number(token)) === token ? token : `"${EXACT}${token}"`,
    ),
  );

/**
 * @param {unknown} value
 * @param {number} [indent]
 */
export const toJson = (value, indent) => JSON.stringify(value, null, indent).replace(/"\ufdd0(-?\d[\d.eE+-]*)"/g, "$1");

/** @param {unknown} value */
export const isSection = (value) => value !== null && typeof value === "object" && !Array.isArray(value);

/** @param {unknown} value */
export const asText = (value) =>
  value == null ? "" : typeof value === "string" && value[0] !== EXACT ? value : toJson(value);

/** @param {string | number} key */
export const titleOf = (key) =>
  String(key)
    .replaceAll("_", " ")
    .replace(/^./, (first) => first.toUpperCase());

/**
 * With sorted keys and without empty values. An empty value itself becomes undefined.
 * @param {any} value
 * @param {string} [key] the one that the value stands under
 */
function canonical(value, key) {
  if (value == null || value === "") return undefined;
  if (typeof value === "string") {
    const text = value.normalize("NFC").replaceAll("\u00a0", " ");
    return key === "number_of_objects" && /^ *\d{1,9}(\.0)? *$/.test(text) ? Number(text) : text;
  }
  if (Array.isArray(value)) {
    const items = value.map((item) => canonical(item)).filter((item) => item !== undefined);
    return items.length ? items : undefined;
  }
  if (!isSection(value)) return value;
  const fields = Object.keys(value)
    .sort()
    .map((name) => [name, canonical(value[name], name)])
    .filter(([, inner]) => inner !== undefined);
  return fields.length ? Object.fromEntries(fields) : undefined;
}

/**
 * As the text encoder would see them. The form needs this on each keystroke, so it can't ask the server.
 * tests/web/equality.json holds it and Python's `same` to the same answers.
 * @param {unknown} a
 * @param {unknown} b
 */
export const same = (a, b) => JSON.stringify(canonical(a)) === JSON.stringify(canonical(b));

import assert from "node:assert/strict";
import { test } from "node:test";
import { isBacklit, nameOf, readPlace, readSize, writeLight, writePlace } from "../../web/editor/phrases.js";

const CELLS = [0, 1, 2].flatMap((row) => [0, 1, 2].map((column) => ({ column, row })));

test("every cell is read back from the phrases written for it", () => {
  for (const cell of CELLS) {
    assert.deepEqual(readPlace(writePlace(cell, "")), { ...cell, known: true });
    assert.deepEqual(readPlace(writeLight(cell)), { ...cell, known: true });
  }
});

test("a place is read from whole words only", () => {
  assert.deepEqual(readPlace("Upper right corner"), { column: 2, row: 0, known: true });
  assert.deepEqual(readPlace("brightly lit, on a laptop"), { column: 1, row: 1, known: false });
});

test("moving an object keeps its depth", () => {
  assert.equal(writePlace({ column: 0, row: 2 }, "center Foreground"), "bottom-left foreground");
});

test("the schema's five sizes are five steps", () => {
  assert.deepEqual(
    ["very small", "small", "medium", "large within frame", "very large"].map(readSize),
    [0, 1, 2, 3, 4],
  );
});

test("backlight is told from a background", () => {
  assert.deepEqual(["Back-lit", "from behind", "from the background"].map(isBacklit), [true, true, false]);
});

test("an item without words is named by its number", () => {
  assert.equal(nameOf({ description: " " }, "objects", 1), "Object 2");
  assert.equal(nameOf({ text: "OPEN" }, "text_render", 0), "OPEN");
});

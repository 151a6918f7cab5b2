import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { asText, same, titleOf } from "../../web/editor/values.js";

for (const { a, b, same: expected } of JSON.parse(readFileSync(new URL("equality.json", import.meta.url), "utf8"))) {
  test(`${JSON.stringify(a)} and ${JSON.stringify(b)} compare as on the server`, () => {
    assert.deepEqual([same(a, b), same(b, a)], [expected, expected]);
  });
}

test("values and keys are shown as text", () => {
  assert.deepEqual([null, "a", 0, ["a"]].map(asText), ["", "a", "0", '["a"]']);
  assert.equal(titleOf("shape_and_color"), "Shape and color");
});

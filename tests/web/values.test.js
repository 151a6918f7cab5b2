import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { asText, parseJson, same, titleOf, toJson } from "../../web/editor/values.js";

for (const { a, b, same: expected } of JSON.parse(readFileSync(new URL("equality.json", import.meta.url), "utf8"))) {
  test(`${JSON.stringify(a)} and ${JSON.stringify(b)} compare as on the server`, () => {
    assert.deepEqual([same(a, b), same(b, a)], [expected, expected]);
  });
}

test("values and keys are shown as text", () => {
  assert.deepEqual([null, "a", 0, ["a"]].map(asText), ["", "a", "0", '["a"]']);
  assert.equal(titleOf("shape_and_color"), "Shape and color");
});

test("every number comes back as it was written", () => {
  const json = '{"id":1234567890123456789,"list":[1.0,-0.10,1e400,2,0.5],"text":"1.0 \\"1234567890123456789\\""}';
  const value = structuredClone(parseJson(json));
  assert.equal(toJson(value), json);
  assert.deepEqual([asText(value.id), value.list[3]], ["1234567890123456789", 2]);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { Store } from "../../web/editor/store.js";
import { changedWords, placesOf, replaceWord } from "../../web/editor/words.js";

test("a replaced word is paired with its successor", () => {
  assert.deepEqual(changedWords(["context"], "the red fox", "the blue fox"), [{ from: "red", to: "blue" }]);
  assert.deepEqual(changedWords(["context"], "a fox", "a polar bear"), [{ from: "fox", to: "polar bear" }]);
});

test("a deletion, a rewrite and a move are no change of name", () => {
  assert.deepEqual(changedWords(["context"], "the red fox", "the fox"), []);
  assert.deepEqual(changedWords(["context"], "one two three four", "something else"), []);
  assert.deepEqual(changedWords(["objects", 0, "location"], "left", "right"), []);
});

test("replacing keeps capitals, plurals and articles right", () => {
  assert.equal(
    replaceWord("A zebra, two Zebras, a zebrafish", "zebra", "ostrich"),
    "An ostrich, two Ostriches, a zebrafish",
  );
});

test("lettering and locked fields are never offered for replacing", () => {
  const store = new Store(() => {});
  store.state.caption = { short_description: "A fox", context: "fox", text_render: [{ text: "FOX" }] };
  store.toggleLock(["context"]);
  assert.deepEqual(placesOf(store, "fox"), [["short_description"]]);
});

test("only a word's real plural counts as the word", () => {
  assert.equal(replaceWord("It stares at a star and stars", "star", "moon"), "It stares at a moon and moons");
  assert.equal(replaceWord("Ponies, boxes", "pony", "fox"), "Foxes, boxes");
});

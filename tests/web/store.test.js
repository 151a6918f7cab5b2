import assert from "node:assert/strict";
import { test } from "node:test";
import { Store } from "../../web/editor/store.js";
import { control } from "../../web/editor/verdicts.js";

const [CIRCLE, STAR, RING] = ["circle", "star", "ring"].map((description) => ({ description, location: "center" }));

/** An editor without edits over this incoming caption. */
function over(base) {
  const store = new Store(() => {});
  const items = { objects: (base.objects ?? []).map((_, origin) => ({ origin, muted: false, locks: [] })) };
  Object.assign(store.state, { base, caption: structuredClone(base), items });
  store.linked = true;
  return store;
}

test("any run of edits is undone and redone step by step", () => {
  let seed = 1;
  const below = (count) => (seed = (seed * 48271) % 2147483647) % count;
  const store = new Store(() => {});
  const states = [store.text];
  const edits = [
    (n) => store.set(["lighting", "direction"], `light ${n}`),
    (n) => store.add("objects", { description: `thing ${n}` }),
    () => store.toggleLock(["context"]),
  ];
  for (let n = 0; n < 60; n++) {
    edits[below(edits.length)](n);
    states.push(store.text);
  }
  for (const state of states.toReversed()) {
    assert.equal(store.text, state);
    store.undo();
  }
  for (const state of states) {
    assert.equal(store.text, state);
    store.redo();
  }
});

test("a burst of typing is one undo step, and each key is saved", () => {
  const saved = [];
  const store = new Store((text) => saved.push(JSON.parse(text).caption.context));
  for (const text of ["a", "ab"]) store.set(["context"], text, { burst: "context" });
  store.undo();
  assert.deepEqual(saved, ["a", "ab", undefined]);
});

test("a lock holds its value, and moves with its object", () => {
  const store = over({ objects: [CIRCLE, STAR] });
  store.toggleLock(["objects", 1, "location"]);
  store.editList("objects", (entries) => entries.reverse());
  for (const index of [0, 1]) store.set(["objects", index, "location"], "left");
  assert.deepEqual(store.get(["objects"]), [STAR, { ...CIRCLE, location: "left" }]);
});

test("removing an object is one change, and a look-alike text is none", () => {
  const store = over({ objects: [CIRCLE, STAR, RING], context: "caf\u00e9" });
  store.editList("objects", (entries) => entries.shift());
  store.set(["context"], "cafe\u0301");
  assert.deepEqual([store.changesIn("objects"), store.changesIn("context")], [1, 0]);
});

test("a key named __proto__ is an ordinary key", () => {
  const store = new Store(() => {});
  store.set(["__proto__", "x"], "y");
  assert.equal(JSON.stringify(store.state.caption), '{"__proto__":{"x":"y"}}');
});

test("an answer that an edit has overtaken is asked for again", async () => {
  const store = new Store(
    () => {},
    async (_, { state }) => {
      store.set(["context"], "typed meanwhile");
      return { state: JSON.parse(state) };
    },
  );
  await store.receive(null);
  assert.equal(store.get(["context"]), "typed meanwhile");
});

for (const [name, before, after, change] of [
  ["removed", [CIRCLE, STAR, RING], [CIRCLE, RING], { path: ["objects", 1], before: STAR, after: null }],
  ["added", [CIRCLE, RING], [CIRCLE, STAR, RING], { path: ["objects", 1], before: null, after: STAR }],
  [
    "moved",
    [STAR],
    [{ ...STAR, location: "left" }],
    { path: ["objects", 0, "location"], before: "center", after: "left" },
  ],
]) {
  test(`an object that Refine ${name} can be rejected and accepted again`, () => {
    const store = over({ objects: after });
    for (const accept of [false, false, true, true]) {
      store.edit(() => control(store, change).set(accept));
      assert.deepEqual([control(store, change).verdict, store.get(["objects"])], [accept, accept ? after : before]);
    }
  });
}

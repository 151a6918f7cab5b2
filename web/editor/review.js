// The changes of a Refine that feeds the editor, each to accept or reject. A rejection is an ordinary edit.
import { asText, button, h, iconButton, refill, titleOf } from "./dom.js";
import { LISTS, added } from "./store.js";

const CONTEXT = 3; // words kept on each side of those that changed

/** The two texts as one, with what went and what came marked. */
function marked(before, after) {
  const [old, now] = [before, after].map((text) => text.match(/\S+\s*/g) ?? []);
  // How many words the rest of each have in common.
  const shared = Array.from({ length: old.length + 1 }, () => new Uint16Array(now.length + 1));
  for (let i = old.length; i--; ) for (let j = now.length; j--; ) shared[i][j] = old[i] === now[j] ? shared[i + 1][j + 1] + 1 : Math.max(shared[i + 1][j], shared[i][j + 1]);
  const runs = [];
  for (let [i, j] = [0, 0]; i < old.length || j < now.length; ) {
    const tag = old[i] === now[j] ? "span" : j === now.length || (i < old.length && shared[i + 1][j] >= shared[i][j + 1]) ? "del" : "ins";
    if (runs.at(-1)?.tag !== tag) runs.push({ tag, words: [] });
    runs.at(-1).words.push(tag === "ins" ? now[j] : old[i]);
    [i, j] = [i + (tag !== "ins"), j + (tag !== "del")];
  }
  return runs.map(({ tag, words }, index) => {
    if (tag !== "span" || words.length <= 2 * CONTEXT) return h(tag, {}, words.join(""));
    return [...(index ? words.slice(0, CONTEXT) : []), "… ", ...(index < runs.length - 1 ? words.slice(-CONTEXT) : [])].join("");
  });
}

const inList = (path) => LISTS.includes(path[0]) && typeof path[1] === "number";
const isItem = ({ path, before, after }) => inList(path) && path.length === 2 && (before === null || after === null);
const summary = (change, value) => asText(isItem(change) ? (value?.description ?? value?.text ?? value) : value);
const nameOf = ({ path }) => (inList(path) ? [`${path[0] === "objects" ? "Object" : "Text"} ${path[1] + 1}`, ...path.slice(2)] : path).map(titleOf).join(" · ");

/** How to read and set one change's verdict in the store: true, false, or null once the user has made it something else. */
function control(store, change) {
  const { path: [list, origin, ...rest], before, after } = change;
  const place = (entries) => entries.findIndex(({ item }) => item.origin === origin);
  if (!isItem(change)) {
    const index = place(store.entries(list));
    const path = inList(change.path) ? [list, index, ...rest] : change.path;
    const now = asText(store.get(path));
    const gone = inList(change.path) && index < 0;
    return {
      verdict: gone ? null : now === asText(after) ? true : now === asText(before) ? false : null,
      fixed: gone || store.isLocked(path),
      set: (accept) => store.put(path, structuredClone(accept ? after : before) ?? undefined),
    };
  }
  const find = (entries) => (after === null ? entries.findIndex(({ value, item }) => item.origin === null && asText(value) === asText(before)) : place(entries));
  const verdict = (find(store.entries(list)) >= 0) === (after !== null);
  function set(accept) {
    const entries = store.entries(list);
    const [index, next] = [find(entries), entries.findIndex(({ item }) => item.origin !== null && item.origin >= origin)];
    if ((index >= 0) === (accept === (after !== null))) return;
    if (index >= 0) entries.splice(index, 1);
    else entries.splice(next < 0 ? entries.length : next, 0, { value: structuredClone(after ?? before), item: { ...added(), origin: after === null ? null : origin } });
    store.putEntries(list, entries);
  }
  return { verdict, set };
}

/** `memory.refined` holds { caption, changes } as FIBO Refine reported them. */
export function reviewView(store, { memory, overlay }) {
  const changes = () => (store.tracking && memory.refined?.caption === store.incoming ? memory.refined.changes : []);
  const [list, text] = [h("ul"), h("span.text")];
  const decide = (chosen, accept) => store.edit(() => chosen.forEach((change) => control(store, change).fixed || control(store, change).set(accept)));

  function row(change, number) {
    const { verdict, fixed } = control(store, change);
    const choice = (label, accept) => button(label, () => decide([change], accept), { "aria-pressed": String(verdict === accept), disabled: fixed, "data-key": `${label} ${number}` });
    return h("li.verdict", { "aria-label": nameOf(change), "data-rejected": verdict === false },
      h("div.text", {}, h("b", {}, nameOf(change)), h("p", {}, marked(summary(change, change.before), summary(change, change.after)))),
      choice("Accept", true), choice("Reject", false));
  }

  function close() {
    panel.remove();
    open.focus();
  }
  const panel = h("div.compare.review", { role: "group", "aria-label": "Refine's changes", onkeydown: (event) => event.key === "Escape" && close(event.preventDefault()) },
    h("div.changes", {},
      h("div.head", {}, h("b.name", {}, "Refine's changes"), button("Accept all", () => decide(changes(), true)), button("Reject all", () => decide(changes(), false)), iconButton("close", "Close the review", close)),
      list));
  const open = button("Review", () => {
    overlay.replaceChildren(panel);
    render();
    list.querySelector("button:enabled")?.focus({ preventScroll: true });
  });
  const element = h("div.notice", {}, text, open);

  function render() {
    const [count, rejected] = [changes().length, changes().filter((change) => control(store, change).verdict === false).length];
    element.hidden = !count;
    text.textContent = `Refine made ${count} ${count === 1 ? "change" : "changes"}.${rejected ? ` You rejected ${rejected}.` : ""}`;
    if (!count) panel.remove();
    if (panel.isConnected) refill(list, changes().map(row));
  }
  store.addEventListener("value", render);
  return element;
}

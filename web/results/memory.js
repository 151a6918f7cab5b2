// What each node of each workflow remembers in this browser only: its results, an editor's renders and drafts.
// It stays out of the workflow, so that a shared file or PNG holds none of it.
import { app } from "../../../scripts/app.js";
import { debounced } from "../dom.js";

const KEY = "fibo.editors";
const NO_ID = "00000000-0000-0000-0000-000000000000"; // of a graph from API format, until it is next loaded
const MAX_CHARACTERS = 1_000_000; // ComfyUI keeps its unsaved workflows in the same storage

/** @returns {Remembered[]} the most recently changed first */
const readAll = () => JSON.parse(localStorage.getItem(KEY) ?? "[]");

/** Every workflow that is remembered, open or not. */
export const remembered = readAll().filter((each) => each.path);
/** @type {WeakMap<object, Remembered>} by ComfyUI's workflow, which stays the same object when it is renamed */
const known = new WeakMap();
/** @type {Set<Remembered>} */
const unwritten = new Set();

function write() {
  const keys = [...unwritten].map((each) => each.key);
  const all = [...unwritten, ...readAll().filter((each) => !keys.includes(each.key))];
  unwritten.clear();
  while (JSON.stringify(all).length > MAX_CHARACTERS) all.pop();
  try {
    localStorage.setItem(KEY, JSON.stringify(all));
  } catch (error) {
    console.warn("FIBO: the browser's storage is full, so results won't outlast this page.", error);
  }
}
const writeSoon = debounced(write, 300);
addEventListener("pagehide", () => unwritten.size && write());

/** @param {Remembered} workflow */
export function keep(workflow) {
  unwritten.add(workflow);
  writeSoon();
}

/**
 * Copies of a file share its graph's id, and a path is used again once its tab is closed. Together they tell.
 * @returns {Remembered}
 */
export function recall(tab = app.extensionManager.workflow.activeWorkflow) {
  const [path, graph] = [tab.path, tab.activeState?.id];
  const hasGraph = (each) => each.graph === graph || each.graph === NO_ID;
  let workflow = known.get(tab);
  if (!workflow || !hasGraph(workflow)) workflow = remembered.find((each) => each.path === path && hasGraph(each));
  if (!workflow) {
    workflow = { key: `${Date.now()} ${Math.random()}`, path, graph, nodes: {}, runs: {} };
    remembered.push(workflow);
  }
  if (workflow.path !== path || workflow.graph !== graph) keep(Object.assign(workflow, { path, graph }));
  known.set(tab, workflow);
  return workflow;
}

/** Call after a workflow has been renamed, as its first save does. */
export const followRename = (tab) => known.has(tab) && recall(tab);

/**
 * `id` is an execution id: "outer:inner" inside a subgraph. After an undo, it may go to another type of node.
 * @param {Remembered} workflow
 * @param {string} id
 * @param {string} type
 * @returns {Memory}
 */
export function memoryOf(workflow, id, type) {
  const memory = (workflow.nodes[`${type} ${id}`] ??= /** @type {Memory} */ ({}));
  if (Object.hasOwn(memory, "update")) return memory;
  const update = (changes) => (Object.assign(memory, changes), keep(workflow));
  return Object.defineProperty(memory, "update", { value: update });
}

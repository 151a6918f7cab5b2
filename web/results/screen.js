// The workflow that is on the screen. Views draw themselves from its memory whenever either may have changed.
import { api } from "../../../scripts/api.js";
import { app } from "../../../scripts/app.js";
import { followRename, memoryOf, recall } from "./memory.js";

/** @type {((nodes: ShownNode[], workflow: Remembered) => void)[]} */
const views = [];
let waiting = false;

/** @param {(typeof views)[number]} view */
export const onScreen = (view) => views.push(view);

/** While another workflow loads, the graph is already that one's and the active tab is not. */
export function isLoading() {
  const tracker = app.extensionManager?.workflow?.activeWorkflow?.changeTracker;
  return !tracker || tracker.constructor.isLoadingGraph || app.configuringGraph;
}

/**
 * With those inside subgraphs. `active` is false for one that is muted or bypassed.
 * @returns {ShownNode[]}
 */
export function shownNodes(workflow = recall(), graph = app.rootGraph, prefix = "", enabled = true) {
  return graph.nodes.flatMap((node) => {
    const [id, active] = [`${prefix}${node.id}`, enabled && node.mode === 0];
    const inner = node.subgraph ? shownNodes(workflow, node.subgraph, `${id}:`, active) : [];
    const isOurs = node.comfyClass?.startsWith("Fibo") || `${node.type} ${id}` in workflow.nodes;
    return [{ id, node, active, memory: isOurs ? memoryOf(workflow, id, node.type) : undefined }, ...inner];
  });
}

export function redrawNow() {
  const workflow = recall();
  const nodes = shownNodes(workflow);
  for (const view of views) view(nodes, workflow);
}

/** Once the current task has ended, and any workflow has loaded. */
export function redraw() {
  if (waiting) return;
  waiting = true;
  const attempt = () => {
    if (isLoading()) return void setTimeout(attempt, 20);
    waiting = false;
    redrawNow();
  };
  setTimeout(attempt);
}

app.registerExtension({
  name: "fibo.screen",
  nodeCreated: redraw,
  afterConfigureGraph: redraw,
  setup() {
    api.addEventListener("graphChanged", redraw);
    app.extensionManager.workflow.$onAction(({ name, args, after }) => {
      if (name === "openWorkflow") after(redraw);
      if (name === "renameWorkflow") after(() => followRename(args[0]));
    });
  },
});

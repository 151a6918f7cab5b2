import { app } from "../../scripts/app.js";

export function loadStyles(path) {
  const href = new URL(path, import.meta.url).href;
  document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href }));
}

export const widgetOf = (node, name) => node.widgets?.find((widget) => widget.name === name);

/** A widget's value, in the workflow that goes into a run's PNGs, so that one of those can be run again. */
export function saveInWorkflow(workflow, node, name, value) {
  const subgraph = workflow?.definitions?.subgraphs.find(({ id }) => id === node.graph.id);
  const saved = (node.graph === app.rootGraph ? workflow : subgraph)?.nodes.find(({ id }) => `${id}` === `${node.id}`);
  if (!saved) return;
  saved.widgets_values[node.widgets.indexOf(widgetOf(node, name))] = value;
  if (saved.widgets_values_named) saved.widgets_values_named[name] = value;
}

/** Call `then` after one of an object's callbacks, such as a node's `onSerialize`. */
export function after(owner, callback, then) {
  const before = owner[callback];
  owner[callback] = function (...args) {
    const result = before?.apply(this, args);
    then(...args);
    return result;
  };
}

const hosts = new Map();

/** Nodes 2.0 and App Mode go on showing the element of a node that an undo or another workflow has replaced. */
export function takeOver(name, element) {
  const shown = hosts.get(name)?.deref();
  if (shown !== element && shown?.isConnected && !element.isConnected && !shown.closest(".dom-widget"))
    shown.replaceWith(element);
  hosts.set(name, new WeakRef(element));
}

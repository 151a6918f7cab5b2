export function loadStyles(path) {
  const href = new URL(path, import.meta.url).href;
  document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href }));
}

export const widgetOf = (node, name) => node.widgets?.find((widget) => widget.name === name);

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

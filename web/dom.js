// Building elements. Strings only ever become text nodes or attribute values, so a caption can't become markup.

/**
 * An element. Each class after a dot in `tag` gets the prefix "fe-".
 * @template {string} Tag
 * @param {Tag} tag
 * @param {Record<string, any>} attributes
 * @param {...any} children
 * @returns {ElementOf<Tag>}
 */
export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const svg = name === "svg" || name === "path";
  const element = svg ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  element.classList.add(...classes.map((each) => `fe-${each}`));
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") element.style.cssText = value;
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return /** @type {any} */ (element);
}

/**
 * Replace an element's children, and give the focus back to the control with the same `data-key`.
 * @param {HTMLElement} parent
 * @param {...any} children
 */
export function refill(parent, ...children) {
  const focused = /** @type {HTMLTextAreaElement} */ (document.activeElement);
  const key = parent.contains(focused) ? (focused.dataset.key ?? "") : null;
  const { selectionStart, selectionEnd } = focused;
  parent.replaceChildren(...children.flat(Infinity).filter(Boolean));
  if (key === null) return;
  const controls = /** @type {NodeListOf<HTMLTextAreaElement>} */ (parent.querySelectorAll("[data-key]"));
  const again = [...controls].find((each) => each.dataset.key === key && !each.disabled);
  const root = /** @type {HTMLElement | null} */ (parent.closest(".fe-root"));
  (again ?? root)?.focus({ preventScroll: true });
  again?.setSelectionRange?.(selectionStart, selectionEnd);
}

const ICONS = {
  undo: "M8 5 4 9l4 4M4 9h10a5 5 0 0 1 0 10h-3",
  redo: "m16 5 4 4-4 4M20 9H10a5 5 0 0 0 0 10h3",
  revert: "M5 5v5h5M5.5 10A7.5 7.5 0 1 1 5 14",
  lock: "M6 11h12v9H6zM9 11V8a3 3 0 0 1 6 0v3",
  list: "m7 10 5 5 5-5",
  up: "M12 19V5m-5 5 5-5 5 5",
  down: "M12 5v14m-5-5 5 5 5-5",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  eye: "M3 12c4-8 14-8 18 0-4 8-14 8-18 0zM12 10a2 2 0 1 0 .01 0",
  hidden: "M3 12c4-8 14-8 18 0-4 8-14 8-18 0zM5 20 19 4",
  close: "m6 6 12 12M18 6 6 18",
  remove: "M5 7h14M10 4h4M7 7l1 13h8l1-13",
  expand: "M14 4h6v6M20 4l-6 6M10 20H4v-6M4 20l6-6",
  open: "M3 19V5h6l2 2h8v3M3 19l3-9h16l-3 9z",
  picture: "M4 5h16v14H4zm0 11 5-5 4 4 2-2 5 5M15.5 9h.01",
  save: "M12 4v11m-4-4 4 4 4-4M5 19h14",
};

export const drawing = (path) => h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: path }));

/**
 * @param {keyof typeof ICONS} icon
 * @param {string} label
 * @param {() => unknown} onclick
 */
export const iconButton = (icon, label, onclick, more = {}) =>
  h("button.tool", { type: "button", title: label, "aria-label": label, onclick, ...more }, drawing(ICONS[icon]));

/**
 * @param {string} label
 * @param {() => unknown} onclick
 */
export const button = (label, onclick, more = {}) => h("button.button", { type: "button", onclick, ...more }, label);

/**
 * Follow a pointer from its press on `element`. Positions are fractions of `frame`, whatever the canvas's zoom.
 * @param {PointerEvent} event
 * @param {HTMLElement} element
 * @param {HTMLElement} frame
 * @param {{ move(to: Point, from: Point): void, end(moved: boolean, to: Point, from: Point): void }} handlers
 */
export function drag(event, element, frame, { move, end }) {
  if (event.button !== 0) return;
  event.preventDefault();
  event.stopPropagation();
  const box = frame.getBoundingClientRect();
  const at = (e) => ({ x: (e.clientX - box.left) / box.width, y: (e.clientY - box.top) / box.height });
  const listening = new AbortController();
  const on = (type, listener) => element.addEventListener(type, listener, { signal: listening.signal });
  let moved = false;
  element.setPointerCapture(event.pointerId);
  on("pointermove", (e) => {
    moved ||= Math.hypot(e.clientX - event.clientX, e.clientY - event.clientY) > 4;
    if (moved) move(at(e), at(event));
  });
  for (const type of ["pointerup", "pointercancel"]) {
    on(type, (e) => {
      listening.abort();
      end(moved && type === "pointerup", at(e), at(event));
    });
  }
}

/**
 * @param {() => unknown} run
 * @param {number} milliseconds
 */
export function debounced(run, milliseconds) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(run, milliseconds);
  };
}

/**
 * A keydown listener.
 * @param {() => void} close
 */
export const onEscape = (close) => (event) => {
  if (event.key !== "Escape") return;
  event.preventDefault();
  close();
};

/**
 * An error's text, with links to the sites that ours name. It may quote a user's text, so no others become links.
 * @param {string} text
 */
export const linked = (text) =>
  text
    .split(/(https:\/\/(?:huggingface\.co|bria\.ai)\/[\w./-]*\w)/)
    .map((part, index) => (index % 2 ? h("a", { href: part, target: "_blank", rel: "noopener" }, part) : part));

// One object or text on the stage. A phrase is written only when a gesture changes its meaning.
// Where a FIBO Redraw follows the editor, a gesture also sets the item's box.
import { drag, h } from "../dom.js";
import { SPANS, colorsIn, nameOf, readPlace, readSize, shortened, subjectOf, writePlace } from "./phrases.js";
import { SIZE_KEYS } from "./store.js";

const FAN = [
  [0, 0],
  [0.06, 0.09],
  [-0.06, -0.09],
  [-0.08, 0.06],
  [0.08, -0.06],
];
const NUDGE = 0.02;
const LEAST = 0.03; // of a box's sides
export const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
export const clamp = (value, high) => Math.min(Math.max(value, 0), high);
export const cellAt = ({ x, y }) => ({ column: clamp(Math.floor(3 * x), 2), row: clamp(Math.floor(3 * y), 2) });
/** @param {Box} box */
const centreOf = ([x, y, width, height]) => ({ x: x + width / 2, y: y + height / 2 });
/** @returns {Box} */
const around = ({ x, y }, width, height) => [x - width / 2, y - height / 2, width, height];
const nearestSize = (span) =>
  SPANS.reduce((best, each, i) => (Math.abs(each - span) < Math.abs(SPANS[best] - span) ? i : best), 0);

/**
 * Write inside an `edit`.
 * @param {Store} store
 * @param {[string, number]} path
 * @param {Box} box
 * @param {Scenery} scenery
 */
export function putBox(store, [list, index], box, scenery) {
  const [place, size] = ["location", SIZE_KEYS[list]].map((key) => [list, index, key]);
  const [cell, said, root] = [cellAt(centreOf(box)), readPlace(store.get(place)), Math.sqrt(scenery.aspect())];
  const step = nearestSize(Math.max(box[2] * root, box[3] / root));
  if (!store.isLocked(place) && (!said.known || cell.column !== said.column || cell.row !== said.row))
    store.put(place, writePlace(cell, store.get(place)));
  if (!store.isLocked(size) && (!store.get(size) || step !== readSize(store.get(size))))
    store.put(size, scenery.sizes(list)[step]);
  store.marks(list, index).box = /** @type {Box} */ (box.map((share) => Math.round(share * 1e4) / 1e4));
}

/**
 * @param {Store} store
 * @param {HTMLElement} stage
 * @param {[string, number]} path
 * @param {Scenery} scenery
 */
export function marker(store, stage, path, scenery) {
  const [list, index] = path;
  const [placePath, sizePath] = ["location", SIZE_KEYS[list]].map((key) => [...path, key]);
  const label = h("span.tag");
  const handle = h("span.handle", { title: "Drag to resize", onpointerdown: resize });
  const attributes = { role: "button", tabindex: 0, "data-list": list, "data-key": `${list} ${index}` };
  const element = h("div.marker", { ...attributes, onpointerdown: move, onkeydown }, handle);
  /** @type {Box} */
  let box = [0, 0, 0, 0];

  const setBox = (next, burst) => store.edit(() => putBox(store, path, next, scenery), { kind: "value", burst });
  function moveTo(cell) {
    const now = readPlace(store.get(placePath));
    if (!now.known || cell.column !== now.column || cell.row !== now.row)
      store.set(placePath, writePlace(cell, store.get(placePath)));
  }
  function sizeTo(size) {
    if (size !== readSize(store.get(sizePath))) store.set(sizePath, scenery.sizes(list)[size]);
  }
  function finish() {
    stage.removeAttribute("data-dragging");
    element.focus({ preventScroll: true });
    store.select(list, index);
    store.announce("value");
  }
  const shifted = (dx, dy) => {
    const { x, y } = centreOf(box);
    return around({ x: clamp(x + dx, 1), y: clamp(y + dy, 1) }, box[2], box[3]);
  };

  function move(event) {
    const dragged = (to, from) => shifted(to.x - from.x, to.y - from.y);
    drag(event, element, stage, {
      move(to, from) {
        if (store.isLocked(placePath)) return;
        stage.toggleAttribute("data-dragging", !scenery.takesBoxes());
        for (const [name, value] of Object.entries(cellAt(centreOf(dragged(to, from)))))
          stage.style.setProperty(`--${name}`, String(value));
        place(dragged(to, from));
      },
      end(moved, to, from) {
        if (moved && !store.isLocked(placePath))
          if (scenery.takesBoxes()) setBox(dragged(to, from));
          else moveTo(cellAt(centreOf(dragged(to, from))));
        finish();
      },
    });
  }

  function resize(event) {
    const stepOf = (to, from) => nearestSize(SPANS[readSize(store.get(sizePath))] + to.x - from.x + to.y - from.y);
    const sides = (to, from) =>
      [box[2] + to.x - from.x, box[3] + to.y - from.y].map((side) => Math.min(Math.max(side, LEAST), 1.5));
    const dragged = (to, from) => /** @type {Box} */ ([box[0], box[1], ...sides(to, from)]);
    drag(event, handle, stage, {
      move: (to, from) => place(scenery.takesBoxes() ? dragged(to, from) : ofSize(centreOf(box), stepOf(to, from))),
      end(moved, to, from) {
        if (moved && scenery.takesBoxes()) setBox(dragged(to, from));
        else if (moved) sizeTo(stepOf(to, from));
        finish();
      },
    });
  }

  /** With a box, the keys nudge it. Without, they step through the phrases. */
  function onkeydown(event) {
    const [step, growth] = [ARROWS[event.key], { "+": 1, "=": 1, "-": -1 }[event.key]];
    const [now, hasBox] = [readPlace(store.get(placePath)), Boolean(store.itemOf(path)?.box)];
    const scaled = (side) => Math.min(Math.max(side * 1.1 ** growth, LEAST), 1.5);
    if (store.isLocked(growth ? sizePath : placePath) && (step || growth)) return;
    if (step && hasBox) setBox(shifted(step[0] * NUDGE, step[1] * NUDGE), "nudge");
    else if (step) moveTo({ column: clamp(now.column + step[0], 2), row: clamp(now.row + step[1], 2) });
    else if (growth && hasBox) setBox(around(centreOf(box), scaled(box[2]), scaled(box[3])), "nudge");
    else if (growth) sizeTo(clamp(readSize(store.get(sizePath)) + growth, SPANS.length - 1));
    else if (event.key === "Enter" || event.key === " ") store.select(list, index);
    else return;
    event.preventDefault();
  }

  function ofSize(centre, size) {
    const [side, root] = [SPANS[size], Math.sqrt(scenery.aspect())];
    return list === "objects"
      ? around(centre, side / root, side * root)
      : around(centre, (1.5 * side) / root, 0.44 * side * root);
  }

  /** @param {Box} shown */
  function place(shown) {
    const [left, top, width, height] = shown.map((share) => `${100 * share}%`);
    Object.assign(element.style, { left, top, width, height });
    stage.dispatchEvent(new Event("placed"));
  }

  /** `crowd` counts the markers in each cell so far, so that they fan out. `found` is its box in the render. */
  function sync(crowd, found) {
    const [value, cell, own] = [store.get(path), readPlace(store.get(placePath)), store.itemOf(path)?.box];
    const slot = 3 * cell.row + cell.column;
    crowd[slot] = (crowd[slot] ?? -1) + 1;
    const [dx, dy] = FAN[crowd[slot] % FAN.length];
    const centre = { x: (cell.column + 0.5) / 3 + dx, y: (cell.row + 0.5) / 3 + dy };
    place((box = own ?? found ?? ofSize(centre, readSize(store.get(sizePath)))));
    const name = nameOf(value, list, index);
    element.style.setProperty("--tint", colorsIn(value.shape_and_color ?? value.color)[0] ?? "");
    element.style.zIndex = String(Math.round(8 * (1 - Math.sqrt(Math.min(box[2] * box[3], 1)))));
    label.textContent =
      list === "objects" ? `${index + 1} ${shortened(subjectOf(name), 22)}` : `“${shortened(name, 22)}”`;
    element.title = `${shortened(name, 120)}\nDrag or use the arrow keys to move it; + and − resize it.`;
    element.setAttribute("aria-label", `${shortened(name, 60)}, ${value.location ?? "no location"}`);
    element.setAttribute("aria-pressed", String(store.isSelected(list, index)));
    element.toggleAttribute("data-vague", !cell.known && !own && !found);
    element.toggleAttribute("data-boxed", Boolean(own));
    element.toggleAttribute("data-locked", store.isLocked(placePath));
    handle.hidden = store.isLocked(sizePath);
  }
  return { element, label, path, sync };
}

// The frame, with a marker for each object and text. A phrase is written only when a gesture changes its meaning.
import { debounced, drag, h, refill } from "../dom.js";
import { placeLabels } from "./labels.js";
import { SPANS, colorsIn, nameOf, readPlace, readSize, shortened, subjectOf, writePlace } from "./phrases.js";
import { LISTS } from "./store.js";
import { isSection } from "./values.js";

const SIZE_KEYS = { objects: "relative_size", text_render: "size" };
const FAN = [
  [0, 0],
  [0.06, 0.09],
  [-0.06, -0.09],
  [-0.08, 0.06],
  [0.08, -0.06],
];
export const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
export const clamp = (value, high) => Math.min(Math.max(value, 0), high);
const cellAt = ({ x, y }) => ({ column: clamp(Math.floor(3 * x), 2), row: clamp(Math.floor(3 * y), 2) });

/**
 * @param {Store} store
 * @param {HTMLElement} stage
 * @param {string} list
 * @param {number} index
 * @param {string[]} sizes the schema's words, from small to large
 */
function marker(store, stage, list, index, sizes) {
  const [placePath, sizePath] = [
    [list, index, "location"],
    [list, index, SIZE_KEYS[list]],
  ];
  const label = h("span.tag");
  const handle = h("span.handle", { title: "Drag to resize", onpointerdown: resize });
  const element = h(
    "div.marker",
    { role: "button", tabindex: 0, "data-list": list, "data-key": `${list} ${index}`, onpointerdown: move, onkeydown },
    handle,
  );
  let centre;

  function moveTo(cell) {
    const now = readPlace(store.get(placePath));
    if (!now.known || cell.column !== now.column || cell.row !== now.row)
      store.set(placePath, writePlace(cell, store.get(placePath)));
  }
  function sizeTo(size) {
    if (size !== readSize(store.get(sizePath))) store.set(sizePath, sizes[size]);
  }
  function finish() {
    stage.removeAttribute("data-dragging");
    element.focus({ preventScroll: true });
    store.select(list, index);
    store.announce("value");
  }

  function move(event) {
    const dragged = (to, from) => ({ x: clamp(centre.x + to.x - from.x, 1), y: clamp(centre.y + to.y - from.y, 1) });
    drag(event, element, stage, {
      move(to, from) {
        if (store.isLocked(placePath)) return;
        const point = dragged(to, from);
        stage.dataset.dragging = "";
        for (const [name, value] of Object.entries(cellAt(point))) stage.style.setProperty(`--${name}`, String(value));
        place(point);
      },
      end(moved, to, from) {
        if (moved) moveTo(cellAt(dragged(to, from)));
        finish();
      },
    });
  }

  function resize(event) {
    const start = SPANS[readSize(store.get(sizePath))];
    const nearest = (to, from) => {
      const span = start + (to.x - from.x) + (to.y - from.y);
      return SPANS.reduce((best, each, i) => (Math.abs(each - span) < Math.abs(SPANS[best] - span) ? i : best), 0);
    };
    drag(event, handle, stage, {
      move: (to, from) => element.style.setProperty("--span", String(SPANS[nearest(to, from)])),
      end(moved, to, from) {
        if (moved) sizeTo(nearest(to, from));
        finish();
      },
    });
  }

  function onkeydown(event) {
    const [now, step, growth] = [
      readPlace(store.get(placePath)),
      ARROWS[event.key],
      { "+": 1, "=": 1, "-": -1 }[event.key],
    ];
    if (step) moveTo({ column: clamp(now.column + step[0], 2), row: clamp(now.row + step[1], 2) });
    else if (growth) sizeTo(clamp(readSize(store.get(sizePath)) + growth, SPANS.length - 1));
    else if (event.key === "Enter" || event.key === " ") store.select(list, index);
    else return;
    event.preventDefault();
  }

  function place({ x, y }) {
    Object.assign(element.style, { left: `${100 * x}%`, top: `${100 * y}%` });
    stage.dispatchEvent(new Event("placed"));
  }

  /** `crowd` counts the markers in each cell so far, so that they fan out. */
  function sync(crowd) {
    const [value, cell] = [store.get([list, index]), readPlace(store.get(placePath))];
    const slot = 3 * cell.row + cell.column;
    crowd[slot] = (crowd[slot] ?? -1) + 1;
    const [dx, dy] = FAN[crowd[slot] % FAN.length];
    centre = { x: (cell.column + 0.5) / 3 + dx, y: (cell.row + 0.5) / 3 + dy };
    place(centre);
    const [name, size] = [nameOf(value, list, index), readSize(store.get(sizePath))];
    element.style.setProperty("--span", String(SPANS[size]));
    element.style.setProperty("--tint", colorsIn(value.shape_and_color ?? value.color)[0] ?? "");
    element.style.zIndex = String(SPANS.length - size);
    label.textContent =
      list === "objects" ? `${index + 1} ${shortened(subjectOf(name), 22)}` : `“${shortened(name, 22)}”`;
    element.title = `${shortened(name, 120)}\nDrag or use the arrow keys to move it; + and − resize it.`;
    element.setAttribute("aria-label", `${shortened(name, 60)}, ${value.location ?? "no location"}`);
    element.setAttribute("aria-pressed", String(store.isSelected(list, index)));
    element.toggleAttribute("data-vague", !cell.known);
    element.toggleAttribute("data-locked", store.isLocked(placePath));
    handle.hidden = store.isLocked(sizePath);
  }
  return { element, label, sync };
}

/**
 * @param {Store} store
 * @param {Schema} schema
 */
export function stageView(store, schema) {
  const backdrop = h("img.backdrop", {
    alt: "",
    hidden: true,
    draggable: "false",
    onerror: () => (backdrop.hidden = true),
    onload: () => setAspect(backdrop.naturalWidth / backdrop.naturalHeight),
  });
  const [layer, labels] = [h("div.markers"), h("div.tags", { "aria-hidden": "true" })];
  const stage = h("div.stage", { role: "group", "aria-label": "Stage" }, backdrop, layer, labels);
  const setAspect = (ratio) => stage.style.setProperty("--aspect", String(preferred() ?? ratio ?? 1));
  /** @type {ReturnType<typeof marker>[]} */
  let markers = [];
  /** @type {() => number | null} */
  let preferred = () => null;

  function sync() {
    const crowd = {};
    for (const each of markers) each.sync(crowd);
  }
  store.addEventListener("shape", () => {
    markers = LISTS.flatMap((list) =>
      store
        .entries(list)
        .flatMap(({ value, item }, index) =>
          isSection(value) && !item.muted
            ? marker(store, stage, list, index, schema[list].fields?.[SIZE_KEYS[list]].options ?? [])
            : [],
        ),
    );
    refill(
      layer,
      markers.map((each) => each.element),
    );
    labels.replaceChildren(...markers.map((each) => each.label));
  });
  const arrange = debounced(() => placeLabels(stage, markers), 0);
  stage.addEventListener("placed", arrange);
  new ResizeObserver(arrange).observe(stage);
  for (const type of ["value", "select"]) store.addEventListener(type, sync);

  return {
    element: stage,
    show(url) {
      backdrop.hidden = !url;
      if (url) backdrop.src = url;
    },
    /** `ratio` gives the aspect that the graph will draw at, or null to follow the last render. */
    fit(ratio) {
      preferred = ratio;
      setAspect(backdrop.naturalWidth ? backdrop.naturalWidth / backdrop.naturalHeight : null);
    },
  };
}

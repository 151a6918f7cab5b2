// The frame, with the chosen render behind a marker for each object and text.
import { debounced, drag, h, refill } from "../dom.js";
import { placeLabels } from "./labels.js";
import { cellAt, clamp, marker, putBox } from "./marker.js";
import { nameOf, writePlace } from "./phrases.js";
import { LISTS, SIZE_KEYS, added } from "./store.js";
import { isSection, same } from "./values.js";

/** An item is where it was found, for as long as it is the same thing with the same phrases. */
const sight = (list, value) => [list, nameOf(value, list, 0), value.location, value[SIZE_KEYS[list]]];

/**
 * @param {Store} store
 * @param {Schema} schema
 * @param {Graph} graph
 * @param {() => string} listInUse the one that a drawn box is added to
 */
export function stageView(store, schema, graph, listInUse) {
  const backdrop = h("img.backdrop", {
    alt: "",
    hidden: true,
    draggable: "false",
    onerror: () => (backdrop.hidden = true),
    onload: fit,
  });
  const [layer, labels] = [h("div.markers", { onpointerdown: drawBox }), h("div.tags", { "aria-hidden": "true" })];
  const stage = h("div.stage", { role: "group", "aria-label": "Stage" }, backdrop, layer, labels);
  /** @type {ReturnType<typeof marker>[]} */
  let markers = [];
  /** @type {Render | undefined} */
  let shown;
  let aspect = 1;
  /** @type {Scenery} */
  const scenery = {
    aspect: () => aspect,
    takesBoxes: graph.redraws,
    sizes: (list) => schema[list].fields?.[SIZE_KEYS[list]].options ?? [],
  };

  function fit() {
    const ratio = graph.aspect() ?? (backdrop.naturalWidth ? backdrop.naturalWidth / backdrop.naturalHeight : 1);
    stage.toggleAttribute("data-boxes", graph.redraws());
    if (ratio === aspect) return;
    stage.style.setProperty("--aspect", String((aspect = ratio)));
    sync();
  }

  function sync() {
    const [crowd, unclaimed] = [{}, Object.entries(shown?.found ?? {})];
    for (const each of markers) {
      const own = sight(each.path[0], store.get(each.path) ?? {});
      const index = unclaimed.findIndex(([path]) => same(own, sight(path.split("[")[0], shown?.items?.[path] ?? {})));
      each.sync(crowd, index < 0 ? undefined : unclaimed.splice(index, 1)[0][1]);
    }
  }

  function drawBox(event) {
    if (event.target !== layer || !graph.redraws()) return;
    const outline = h("div.marker");
    const between = (to, from) => {
      const [xs, ys] = ["x", "y"].map((axis) => [clamp(to[axis], 1), from[axis]].sort((a, b) => a - b));
      return /** @type {Box} */ ([xs[0], ys[0], xs[1] - xs[0], ys[1] - ys[0]]);
    };
    drag(event, layer, stage, {
      move(to, from) {
        const [left, top, width, height] = between(to, from).map((share) => `${100 * share}%`);
        Object.assign(outline.style, { left, top, width, height });
        layer.append(outline);
      },
      end(moved, to, from) {
        outline.remove();
        const [box, list] = [between(to, from), listInUse()];
        if (!moved || Math.min(box[2], box[3]) < 0.02) return;
        const entries = store.entries(list);
        store.edit(() => {
          store.putEntries(list, [...entries, { value: {}, item: added() }]);
          putBox(store, [list, entries.length], box, scenery);
        });
        const detail = [list, entries.length, list === "objects" ? "description" : "text"];
        store.dispatchEvent(new CustomEvent("reveal", { detail }));
      },
    });
  }

  store.addEventListener("shape", () => {
    const heard = (list) =>
      store.entries(list).flatMap(({ value, item }, index) => (isSection(value) && !item.muted ? [index] : []));
    markers = LISTS.flatMap((list) => heard(list).map((index) => marker(store, stage, [list, index], scenery)));
    refill(
      layer,
      markers.map((each) => each.element),
    );
    labels.replaceChildren(...markers.map((each) => each.label));
  });
  store.addEventListener("place", (event) => {
    const { value, at } = /** @type {CustomEvent} */ (event).detail;
    store.add("objects", { ...value, location: writePlace(cellAt(at), ""), relative_size: "medium" });
  });
  const arrange = debounced(() => placeLabels(stage, markers), 0);
  stage.addEventListener("placed", arrange);
  new ResizeObserver(arrange).observe(stage);
  for (const type of ["value", "select"]) store.addEventListener(type, sync);

  return {
    element: stage,
    /**
     * @param {Render} [render]
     * @param {string} [url]
     */
    show(render, url) {
      backdrop.hidden = !url;
      if (url) backdrop.src = url;
      shown = render;
      sync();
    },
    fit,
  };
}

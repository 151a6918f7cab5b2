// The light's direction, seen from the camera: the rim is the eight sides, and the middle is the front.
import { button, drag, h } from "../dom.js";
import { isBacklit, readPlace, writeLight } from "./phrases.js";
import { ARROWS, clamp } from "./marker.js";
import { asText } from "./values.js";

const PATH = ["lighting", "direction"];
const RADIUS = 0.39;

/** @param {Point} point */
function cellAt({ x, y }) {
  if (Math.hypot(x - 0.5, y - 0.5) < 0.18) return { column: 1, row: 1 };
  const angle = (Math.round(Math.atan2(y - 0.5, x - 0.5) / (Math.PI / 4)) * Math.PI) / 4;
  return { column: 1 + Math.round(Math.cos(angle)), row: 1 + Math.round(Math.sin(angle)) };
}

/** @param {Store} store */
export function dialView(store) {
  const phrase = h("span.phrase");
  const dial = h(
    "div.dial",
    {
      role: "slider",
      tabindex: 0,
      "aria-label": "Light direction",
      title: "Drag the light, or use the arrow keys",
      onpointerdown,
      onkeydown,
    },
    h("span.ball"),
    h("span.sun"),
  );
  const behind = button("Backlit", () =>
    store.set(PATH, isBacklit(store.get(PATH)) ? writeLight({ column: 1, row: 1 }) : "backlit"),
  );
  const current = () => (isBacklit(store.get(PATH)) ? { column: 1, row: 1, known: false } : readPlace(store.get(PATH)));

  function point({ column, row }) {
    const length = Math.hypot(column - 1, row - 1) || 1;
    dial.style.setProperty("--x", `${100 * (0.5 + (RADIUS * (column - 1)) / length)}%`);
    dial.style.setProperty("--y", `${100 * (0.5 + (RADIUS * (row - 1)) / length)}%`);
  }
  function choose(cell) {
    const now = current();
    if (!now.known || now.column !== cell.column || now.row !== cell.row) store.set(PATH, writeLight(cell));
    sync();
  }
  function onpointerdown(event) {
    dial.focus({ preventScroll: true });
    drag(event, dial, dial, { move: (to) => point(cellAt(to)), end: (_, to) => choose(cellAt(to)) });
  }
  function onkeydown(event) {
    const [step, now] = [ARROWS[event.key], current()];
    if (!step) return;
    event.preventDefault();
    choose({ column: clamp(now.column + step[0], 2), row: clamp(now.row + step[1], 2) });
  }
  function sync() {
    const text = asText(store.get(PATH)) || "Not set";
    point(current());
    dial.toggleAttribute("data-vague", !current().known);
    dial.toggleAttribute("data-behind", isBacklit(text));
    dial.setAttribute("aria-valuetext", text);
    phrase.title = phrase.textContent = text;
    behind.setAttribute("aria-pressed", String(isBacklit(text)));
    behind.disabled = store.isLocked(PATH);
  }
  store.addEventListener("value", sync);
  return h("div.light", {}, dial, h("div.about", {}, h("span.name", {}, "Light direction"), phrase), behind);
}

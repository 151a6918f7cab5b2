// The region that a redraw will change, over the stage, and the brush that corrects it.
import { drag, h } from "../dom.js";

const WIDTH = 384;
const RADIUS = 0.035; // of the brush, as a share of the picture's width
const rounded = ({ x, y }) => [x, y].map((share) => Math.round(Math.min(Math.max(share, -1), 2) * 1000) / 1000);

const decoded = (src) => {
  const image = Object.assign(new Image(), { src });
  return image.decode().then(() => image);
};

/** @param {(stroke: Stroke) => void} onStroke */
export function brushView(onStroke) {
  const canvas = h("canvas.region", { hidden: true, "aria-label": "Region", onpointerdown: paint });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  /** @type {{ source?: Region, images: HTMLImageElement[], corrections: Corrections, erase: boolean }} */
  const now = { images: [], corrections: {}, erase: false };

  /** As fibo_model/regions/redraw.py: grown, then painted, and never on what is kept out. */
  function render(strokes = now.corrections.strokes ?? []) {
    const [[found, keptOut], reach] = [now.images, (now.corrections.grow ?? 0) * WIDTH];
    const height = Math.round((WIDTH * canvas.clientHeight) / canvas.clientWidth) || WIDTH;
    Object.assign(canvas, { width: WIDTH, height });
    const using = (operation, draw) => ((context.globalCompositeOperation = operation), draw());
    if (found) context.drawImage(found, 0, 0, WIDTH, height);
    for (const dx of found && reach ? [-reach, 0, reach] : [])
      for (const dy of [-reach, 0, reach])
        using(reach > 0 ? "source-over" : "destination-in", () => context.drawImage(found, dx, dy, WIDTH, height));
    for (const { points, radius, erase } of strokes) {
      Object.assign(context, { lineWidth: 2 * radius * WIDTH, lineCap: "round", lineJoin: "round" });
      context.beginPath();
      for (const [x, y] of [points[0], ...points]) context.lineTo(x * WIDTH, y * height);
      using(erase ? "destination-out" : "source-over", () => context.stroke());
    }
    if (keptOut) using("destination-out", () => context.drawImage(keptOut, 0, 0, WIDTH, height));
    context.fillStyle = "#ff4d99";
    using("source-in", () => context.fillRect(0, 0, WIDTH, height));
  }

  function paint(event) {
    /** @type {Stroke} */
    const stroke = { points: [], radius: RADIUS, erase: now.erase };
    const extend = (to, from) => stroke.points.push(...(stroke.points.length ? [] : [rounded(from)]), rounded(to));
    drag(event, canvas, canvas, {
      move: (to, from) => (extend(to, from), render([...(now.corrections.strokes ?? []), stroke])),
      end: (_, to, from) => (extend(to, from), onStroke(stroke)),
    });
  }

  return {
    element: canvas,
    /**
     * @param {Region | undefined} region
     * @param {Corrections} corrections
     * @param {boolean} erase
     */
    async show(region, corrections, erase) {
      Object.assign(now, { corrections, erase });
      if (region !== now.source) {
        now.source = region;
        const images = await Promise.all(region ? [region.found, region.keptOut].map(decoded) : []);
        if (region === now.source) now.images = images;
      }
      render();
    },
  };
}

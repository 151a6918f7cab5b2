// Shows what a node's memory holds, under its widgets: pictures, text or an error, and TaBR's vote button.
// A subgraph node shows those of the nodes inside it.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { button, h, linked } from "./dom.js";
import { onScreen } from "./results/screen.js";
import { after, loadStyles, takeOver } from "./shared.js";

const [LINE, MARGINS, PICTURE, SAMPLES, BUTTON] = [16, 20, 160, 100, 30];
const USUAL_LINES = 8; // more than these scroll, until the node is made taller
const boxes = new WeakMap();

/** @param {Memory} memory */
const saysAnything = ({ text, pictures, report }) => Boolean(text || pictures?.length || report?.study);

function picture(source) {
  const src = typeof source === "string" ? source : api.apiURL(`/view?${new URLSearchParams(source)}`);
  // Previews are deleted when ComfyUI restarts.
  const image = h("img", { src, alt: "", draggable: "false", onerror: () => link.remove() });
  const link = h("a", { href: src === source ? null : src, target: "_blank", title: "Open it at full size" }, image);
  return link;
}

/** In a tab of its own, where no preview shows whose image is whose. */
const openVote = (study) =>
  window.open(new URL(`vote/index.html?study=${encodeURIComponent(study)}`, import.meta.url), "_blank", "noopener");

/** @param {Memory} memory */
const message = ({ text, failed, pictures = [], report }) => [
  pictures.length > 0 && h("div.picture", {}, picture(pictures[0])),
  pictures.length > 1 && h("div.samples", {}, pictures.slice(1).map(picture)),
  report?.study && button("Open the blind vote", () => openVote(report.study)),
  text && (failed ? h("p.failure", { role: "alert" }, linked(text)) : h("p", { role: "status" }, text)),
];

class StatusBox {
  /** @type {Memory[]} */
  memories = [];
  shown = "";
  fittedTo = 0;

  constructor(node) {
    this.node = node;
    this.content = h("div.messages");
    this.element = h(
      "div.status",
      { "data-type": node.type, "data-capture-wheel": "true", tabindex: -1 },
      this.content,
    );
    const heights = { getMinHeight: () => this.height(USUAL_LINES), getMaxHeight: () => this.maxHeight() };
    this.widget = node.addDOMWidget("fibo_status", "fibo_status", this.element, { serialize: false, ...heights });
    this.widget.serialize = false;
    // Room made for a message is no edit: it would mark the workflow as changed, and come back after each undo.
    const ownHeight = node.size[1];
    after(node, "onSerialize", ({ size }) => {
      if (size[1] <= Math.max(ownHeight, this.grownTo)) size[1] = Math.min(size[1], ownHeight);
    });
    this.grownTo = ownHeight;
    this.ownHeight = ownHeight;
  }

  height(maxLines) {
    if (!this.memories.length) return 0;
    const perLine = (this.node.size[0] - 40) / 6.2;
    const lines = this.memories.flatMap(({ text }) => (text ? text.split("\n") : []));
    const count = lines.reduce((sum, line) => sum + Math.max(Math.ceil(line.length / perLine), 1), 0);
    const extras = this.memories.map(
      (each) => ([0, PICTURE][each.pictures?.length ?? 0] ?? PICTURE + SAMPLES) + (each.report?.study ? BUTTON : 0),
    );
    return extras.reduce((sum, each) => sum + each, MARGINS + Math.min(count, maxLines) * LINE);
  }

  maxHeight() {
    return this.memories.some((each) => each.pictures?.length) ? undefined : this.height(Infinity);
  }

  /** @param {Memory[]} memories */
  show(memories) {
    const key = JSON.stringify(
      memories.map(({ text, failed, pictures, report }) => [text, failed, pictures, report?.study]),
    );
    if (key === this.shown) return;
    [this.shown, this.memories] = [key, memories];
    this.content.replaceChildren(h("div.message", {}, memories.map(message)));
    const height = this.height(USUAL_LINES);
    this.element.style.minHeight = `${Math.max(height - MARGINS, 0)}px`;
    // Nodes 2.0 grows the node by itself, by about the box's height.
    const needed = this.node.computeSize()[1];
    this.grownTo = Math.max(this.grownTo, needed, this.ownHeight + height);
    // Room that an earlier message took is given back, unless the user has resized the node since.
    const from = this.node.size[1] === this.fittedTo ? this.ownHeight : this.node.size[1];
    if (needed > from || from !== this.node.size[1]) {
      this.fittedTo = Math.max(needed, from);
      this.node.setSize([this.node.size[0], this.fittedTo]);
    }
    this.node.setDirtyCanvas(true, true);
  }
}

onScreen((nodes) => {
  for (const { id, node } of nodes) {
    const own = nodes.filter((each) => each.id === id || (node.subgraph && each.id.startsWith(`${id}:`)));
    const memories = own.flatMap(({ memory }) => (memory && saysAnything(memory) ? [memory] : []));
    if (memories.length && !boxes.has(node)) boxes.set(node, new StatusBox(node));
    if (!boxes.has(node)) continue;
    boxes.get(node).show(memories.sort((a, b) => Number(b.failed) - Number(a.failed)));
    takeOver(`status ${id}`, boxes.get(node).element);
  }
});

app.registerExtension({ name: "fibo.status", init: () => loadStyles("status.css") });

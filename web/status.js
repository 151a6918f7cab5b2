// Shows what a FIBO node has to say, as plain text under its widgets.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { findNode, loadStyles } from "./shared.js";

const LINE = 16;
const MAX_LINES = 8;
const boxes = new WeakMap();

function show(node, text) {
  if (!boxes.has(node)) {
    const box = document.createElement("div");
    box.className = "fibo-status";
    box.setAttribute("role", "status");
    const height = () => {
      const perLine = (node.size[0] - 40) / 6.2;
      const lines = box.textContent
        .split("\n")
        .reduce((sum, line) => sum + Math.max(Math.ceil(line.length / perLine), 1), 0);
      return Math.min(lines, MAX_LINES) * LINE + 20;
    };
    const options = { serialize: false, getMinHeight: height, getMaxHeight: height };
    node.addDOMWidget("fibo_status", "fibo_status", box, options).serialize = false;
    boxes.set(node, box);
  }
  boxes.get(node).textContent = text;
  node.setSize([node.size[0], Math.max(node.size[1], node.computeSize()[1])]);
  node.setDirtyCanvas(true, true);
}

app.registerExtension({
  name: "fibo.status",
  setup() {
    loadStyles("status.css");
    const showOn = (id, text) => {
      const node = findNode(id);
      if (text && node?.comfyClass?.startsWith("Fibo")) show(node, text);
    };
    api.addEventListener("fibo.status", ({ detail }) => showOn(detail.node, detail.text));
    api.addEventListener("executed", ({ detail }) => {
      // A node that ran over a list has a text for each item.
      const texts = [...new Set(detail.output?.text ?? [])];
      showOn(detail.node, texts.length > 1 ? `${texts[0]}\n(the first of ${detail.output.text.length})` : texts[0]);
    });
  },
});

// A bar that lists the models which the workflow on the screen lacks, and fetches exactly those on one click.
// ComfyUI's own list of missing models knows only single files, and ours are folders.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { button, h, iconButton, linked, refill } from "./dom.js";
import { memoryOf } from "./results/memory.js";
import { watchRuns } from "./results/runs.js";
import { onScreen, redraw } from "./results/screen.js";
import { ask } from "./server.js";

const NAMES_A_MODEL = /^(\w+_)?model(_\d+)?$|^(unet|clip|vae)_name$/;
const bar = h("div.needs", { role: "region", "aria-label": "Missing models" });
/** @type {Source[] | undefined} those that can be downloaded and are not whole on this machine */
let absent;
let asking = false;
let shown = "";
/** @type {WeakMap<Remembered, string>} the list at the time */
const dismissed = new WeakMap();

const idOf = ({ name }) => `download-${name}`;
const size = (bytes) => (bytes < 1e9 ? `${Math.round(bytes / 1e6)} MB` : `${+(bytes / 1e9).toPrecision(2)} GB`);

/** @param {ShownNode} shown */
function modelsOf({ node, active }) {
  if (!active || !(node.subgraph || node.comfyClass?.startsWith("Fibo"))) return [];
  const isLinked = (name) => node.inputs.some((input) => input.widget?.name === name && input.link != null);
  return (node.widgets ?? [])
    .filter(({ name }) => NAMES_A_MODEL.test(name) && !isLinked(name))
    .map(({ value }) => String(value).replace(/\/(transformer|text_encoder|vae)$/, ""));
}

async function askWhatIsAbsent() {
  if (asking) return;
  asking = true;
  try {
    absent = await ask("models");
    redraw();
  } finally {
    asking = false;
  }
}

/** @param {Source[]} sources */
async function download(sources) {
  const nodes = sources.map((each) => [idOf(each), { class_type: "FiboDownload", inputs: { model: each.name } }]);
  await api.queuePrompt(0, { output: Object.fromEntries(nodes), workflow: { nodes: [], links: [], version: 0.4 } });
}

/** @param {Source} source */
const entry = ({ name, bytes, page, licence }, index) => [
  index ? ", " : " ",
  h("b", {}, name),
  ` (${size(bytes)}, `,
  h("a", { href: page, target: "_blank", rel: "noopener" }, licence),
  ")",
];

onScreen((nodes, workflow) => {
  const named = nodes.flatMap(modelsOf);
  if (named.length && !absent) return void askWhatIsAbsent().catch(console.error);
  const lacking = (absent ?? []).filter(({ name }) => named.includes(name));
  const names = lacking.map(({ name }) => name).join();
  if (!names || dismissed.get(workflow) === names) return bar.remove();
  if (!bar.isConnected) document.body.append(bar);

  const busy = Object.values(workflow.runs).some(({ types }) => lacking.some((each) => idOf(each) in types));
  const said = lacking
    .map((each) => memoryOf(workflow, idOf(each), "FiboDownload"))
    .filter(({ text, failed }) => text && (busy || failed));
  if (shown === (shown = JSON.stringify([workflow.key, names, busy, said]))) return;
  const total = size(lacking.reduce((sum, each) => sum + each.bytes, 0));
  const fetchAll = ({ target }) => ((target.disabled = true), download(lacking).catch(() => (target.disabled = false)));
  refill(
    bar,
    h(
      "div.row",
      {},
      h("p", {}, "This workflow needs", lacking.map(entry), "."),
      button(busy ? "Downloading…" : `Download ${total}`, fetchAll, { disabled: busy }),
      iconButton("close", "Hide this", () => (dismissed.set(workflow, names), redraw())),
    ),
    said.map(({ text = "", failed }) => (failed ? h("p.failure", { role: "alert" }, linked(text)) : h("p", {}, text))),
  );
});

const forget = () => ((absent = undefined), redraw());
watchRuns({
  ended(prompt) {
    if (Object.values(prompt).every((node) => node.class_type === "FiboDownload")) app.refreshComboInNodes();
    forget();
  },
});
app.registerExtension({ name: "fibo.models", afterConfigureGraph: forget, refreshComboInNodes: forget });

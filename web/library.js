// The user's library, in ComfyUI's user folder, and the part of it that a workflow carries.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { same } from "./editor/values.js";
import { watchRuns } from "./results/runs.js";
import { shownNodes } from "./results/screen.js";
import { ask } from "./server.js";
import { saveInWorkflow, widgetOf } from "./shared.js";

const FILE = "fibo-presets.json";
const CARRIERS = ["FiboGenerate", "FiboRefine", "FiboInspire", "FiboTable"];

/** As in fibo_model/caption/library.py. */
export const handleOf = (name) =>
  name
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]+/gu, "-")
    .replace(/^-|-$/g, "");

/** @returns {Promise<Preset[]>} */
export async function readLibrary() {
  const reply = await api.getUserData(FILE, { cache: "no-store" });
  if (reply.status === 404) return [];
  const stored = await reply.json().catch(() => null);
  if (stored?.format !== 1) throw new Error(`${FILE} in ComfyUI's user folder is damaged, or from a newer version.`);
  return stored.presets;
}

/**
 * What the editors show, or null until the first of them has read it.
 * @type {Preset[] | null}
 */
export let shownLibrary = null;

/** @param {Preset[]} presets */
export function showLibrary(presets) {
  shownLibrary = presets;
  for (const each of document.querySelectorAll(".fe-presets")) each.dispatchEvent(new Event("stored"));
}

/** @param {Preset[]} presets */
export async function storeLibrary(presets) {
  await api.storeUserData(FILE, { format: 1, presets });
  showLibrary(presets);
}

/** The texts of a node and of those before it, any of which may name an entry. */
function textsBefore(node, seen = new Set()) {
  if (!node || seen.has(node)) return [];
  seen.add(node);
  const own = (node.widgets ?? []).filter(({ name, value }) => name !== "library" && typeof value === "string");
  const earlier = node.inputs.flatMap((input, slot) =>
    input.type === "STRING" ? textsBefore(node.getInputNode(slot), seen) : [],
  );
  return [...own.map(({ value }) => value), ...earlier];
}

/** The user's own entry is taken, unless the workflow came with someone else's of that name. */
async function entriesFor(node, widget) {
  const [text, table] = [textsBefore(node).join("\n"), widgetOf(node, "table")?.value];
  const handles = table || text.includes("@") ? await ask("mentions", { text, table }) : [];
  if (!handles.length) return "";
  /** @type {Preset[]} */
  const carried = JSON.parse(widget.value || "{}").presets ?? [];
  const own = await readLibrary();
  const presets = handles.flatMap((handle) => {
    const [theirs, mine] = [carried, own].map((all) => all.filter(({ name }) => handleOf(name) === handle));
    return theirs.length && !mine.some(({ id }) => id === theirs[0].id) ? theirs : mine;
  });
  return JSON.stringify({ format: 1, presets });
}

/** What FIBO Train has learned. An entry of that name that means something else is kept, and this one gets a number. */
async function addTrained(entries) {
  const own = await readLibrary();
  for (const entry of entries) {
    if (own.some(({ id, values }) => id === entry.id || same(values, entry.values))) continue;
    let name = entry.name;
    for (let number = 2; own.some((each) => handleOf(each.name) === handleOf(name)); number++)
      name = `${entry.name} ${number}`;
    own.push({ ...entry, name });
    await storeLibrary(own);
  }
}

watchRuns({
  queued(prompt, workflow) {
    for (const { id, node } of shownNodes())
      if (CARRIERS.includes(prompt[id]?.class_type))
        saveInWorkflow(workflow, node, "library", prompt[id].inputs.library);
    return {};
  },
  ended(_, outputs) {
    const entries = Object.values(outputs).flatMap((each) => each.fibo_report?.[0]?.entry ?? []);
    if (entries.length) addTrained(entries).catch((error) => app.extensionManager.toast.addAlert(error.message));
  },
});

app.registerExtension({
  name: "fibo.library",
  nodeCreated(node) {
    if (!CARRIERS.includes(node.comfyClass)) return;
    const widget = widgetOf(node, "library");
    widget.hidden = widget.options.hidden = true;
    widget.serializeValue = async () => (widget.value = await entriesFor(node, widget));
  },
});

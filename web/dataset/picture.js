// One picture of a dataset, with its crop, beside the editor's form for its caption.
import { api } from "../../../scripts/api.js";
import { button, h, iconButton } from "../dom.js";
import { formView } from "../editor/form.js";
import { noticesView } from "../editor/notices.js";
import { Store } from "../editor/store.js";
import { same, toJson } from "../editor/values.js";
import { ask } from "../server.js";

/**
 * @param {string} folder
 * @param {DatasetItem} item
 * @param {"small" | "large"} side
 */
export const pictureUrl = (folder, { name = "", stamp = "" }, side) =>
  api.apiURL(`/fibo/dataset/picture/${side}?${new URLSearchParams({ folder, name, stamp })}`);

/** @param {string} folder @param {DatasetItem} item */
function cropped(folder, item) {
  if (!item.crop) return h("p.empty", {}, "There is no picture to show.");
  const [across, down] = item.crop.map((share) => `${50 * (1 - share)}%`);
  const image = h("img.backdrop", { src: pictureUrl(folder, item, "large"), alt: item.name });
  const crop = h("div.crop", { style: `inset: ${down} ${across}`, title: "Training sees this part" });
  return h("div.stage", { style: `--aspect: ${item.aspect}` }, image, crop);
}

/**
 * @param {string} folder
 * @param {DatasetItem} item
 * @param {Schema} schema
 * @param {{ tab?: string }} shared what stays the same from picture to picture
 * @param {() => void} onChange
 */
export async function pictureView(folder, item, schema, shared, onChange) {
  const { where, name } = item;
  const stored = name ? await ask("dataset/caption", { folder, where }) : { text: "", caption: {}, earlier: null };
  const store = new Store(onChange, ask);
  await store.load(toJson(stored.caption ?? {}));
  const start = structuredClone(store.state.caption);
  // Text that can't be read opens as it is, in the JSON tab.
  const own = stored.caption ? shared : { tab: "JSON", draft: { text: stored.text, was: "{}" } };
  /** @type {any} */
  const memory = { ...own };
  memory.update = (changes) => (Object.assign(memory, changes), changes.tab && (shared.tab = changes.tab), onChange());
  const notices = noticesView(store);
  const form = formView(store, schema, { memory, notices });
  const goBack = () => notices.report(() => store.editOnServer("replace", { text: stored.earlier }));
  const isMuted = () => Object.values(store.state.items).some((items) => items.some((each) => each.muted));
  const problems = Object.values(item.problems).map((text) => h("p.problem", {}, text));
  const facts = [name ?? where, item.repeats !== 1 && `${item.repeats} repeats`, item.masked && "has a loss mask"];

  return {
    store,
    element: h(
      "div.columns",
      {},
      h(
        "div.left",
        {},
        h("div.frame", {}, cropped(folder, item)),
        h("b.name", {}, facts.filter(Boolean).join(" · ")),
        problems,
      ),
      h("div.right", { hidden: !name }, form.tabs, form.panel, notices.element),
    ),
    tools: [
      iconButton("undo", "Undo", store.undo),
      iconButton("redo", "Redo", store.redo),
      stored.earlier && button("Earlier caption", goBack, { title: "The one before the last save" }),
    ],
    isChanged: () =>
      !same(store.state.caption, start) || isMuted() || Boolean(memory.draft && memory.draft.text !== stored.text),
    async save() {
      await Promise.all([form.settled(), store.asking]);
      if (!this.isChanged()) return false;
      if (memory.draft) throw new Error("The JSON doesn't parse yet. Fix it, or press Discard.");
      await ask("dataset/save", { folder, where, name, was: stored.text, state: store.text });
      return true;
    },
  };
}

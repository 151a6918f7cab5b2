// Presets for light, camera and style. The user's own are kept in ComfyUI's user folder, for every workflow.
import { api } from "../../../scripts/api.js";
import { button, h, iconButton, refill } from "../dom.js";
import { isSection } from "./values.js";

const FILE = "fibo-presets.json";
const light = (conditions, direction, shadows) => ({ lighting: { conditions, direction, shadows } });
const camera = (camera_angle, lens_focal_length, depth_of_field, focus) => ({
  photographic_characteristics: { camera_angle, lens_focal_length, depth_of_field, focus },
});
const style = (style_medium, artistic_style, color_scheme, mood_atmosphere) => ({
  style_medium,
  artistic_style,
  aesthetics: { color_scheme, mood_atmosphere },
});

const BUILT_IN = {
  Light: {
    Studio: light("studio lighting", "from the top-left", "soft, diffused shadows"),
    "Golden hour": light("golden hour", "from the right", "long shadows"),
    Overcast: light("overcast", "diffused from all sides", "almost no shadows"),
    Moonlight: light("moonlight", "from the top-right", "soft, cool shadows"),
    "Low key": light("low-key lighting", "from the left", "hard, crisp shadows"),
  },
  Camera: {
    Portrait: camera("eye level", "85mm portrait", "shallow", "sharp focus on subject"),
    Product: camera("high angle", "50mm standard", "deep", "sharp throughout"),
    Landscape: camera("eye level", "16mm ultra-wide", "deep", "sharp throughout"),
    Heroic: camera("low angle", "28mm wide-angle", "medium", "sharp focus on subject"),
    Macro: camera("eye level", "100mm macro", "very shallow", "sharp focus on fine detail"),
  },
  Style: {
    Photo: style("photograph", "realistic", "natural colors", "calm and serene"),
    Cinematic: style("photograph", "cinematic", "teal and orange", "dramatic"),
    Watercolor: style("watercolor", "impressionist", "pastel pink, lavender and ivory", "nostalgic"),
    Flat: style("digital illustration", "minimalist", "vivid magenta, cyan and yellow", "joyful"),
  },
};

/** A list of { tab, name, values }. */
async function readOwn() {
  const reply = await api.getUserData(FILE, { cache: "no-store" });
  if (reply.status === 404) return [];
  const stored = await reply.json().catch(() => null);
  if (stored?.format !== 1) throw new Error(`${FILE} in ComfyUI's user folder is damaged, or from a newer version.`);
  return stored.presets;
}

/** @type {{ tab: string, name: string, values: Caption }[] | null} */
let own = null;

/**
 * @param {Store} store
 * @param {string} tab
 * @param {string[]} keys the caption's keys that this tab shows
 * @param {Notices} notices
 */
export function presetBar(store, tab, keys, { report, confirm }) {
  const bar = h("div.presets", { role: "group", "aria-label": `${tab} presets` });

  /** Locked fields stay, and so do those that the preset doesn't mention. */
  const apply = (values) => () =>
    store.edit(() => {
      for (const [path, text] of store.texts(values))
        if (keys.includes(String(path[0])) && !store.isLocked(path)) store.put(path, text);
    });

  const rewrite = (change) =>
    report(async () => {
      own = change(await readOwn());
      await api.storeUserData(FILE, { format: 1, presets: own });
      // An edit may have replaced this bar meanwhile, and other editors have theirs.
      for (const each of document.querySelectorAll(".fe-presets")) each.dispatchEvent(new Event("stored"));
    });
  const without = (name) => (all) => all.filter((preset) => preset.tab !== tab || preset.name !== name);

  function askName() {
    const input = h("input.input", {
      placeholder: "Name, then Enter",
      maxlength: 40,
      "aria-label": "Preset name",
      onkeydown,
    });
    function onkeydown(event) {
      const name = input.value.trim();
      if (event.key === "Escape") render();
      if (event.key !== "Enter" || !name) return;
      const values = Object.fromEntries(keys.map((key) => [key, structuredClone(store.get([key]))]));
      const save = () => rewrite((all) => [...without(name)(all), { tab, name, values }]);
      if (!own?.some((preset) => preset.tab === tab && preset.name === name)) save();
      else confirm(`You already have a preset “${name}”.`, "Overwrite it", save);
    }
    bar.lastChild?.replaceWith(input);
    input.focus();
  }

  function render() {
    const chip = (name, values) =>
      h("button.chip", { type: "button", "data-key": `preset ${name}`, onclick: apply(values) }, name);
    const mine = (own ?? []).filter((preset) => preset.tab === tab && isSection(preset.values));
    refill(
      bar,
      Object.entries(BUILT_IN[tab]).map(([name, values]) => chip(name, values)),
      mine.map(({ name, values }) =>
        h(
          "span.own",
          {},
          chip(name, values),
          iconButton("close", `Delete the preset ${name}`, () =>
            confirm(`Delete the preset “${name}” from every workflow?`, "Delete it", () => rewrite(without(name))),
          ),
        ),
      ),
      button("Save…", askName, { title: "Save this tab as a preset of your own" }),
    );
  }

  bar.addEventListener("stored", render);
  render();
  if (!own) {
    report(async () => {
      own = await readOwn();
      render();
    });
  }
  return bar;
}

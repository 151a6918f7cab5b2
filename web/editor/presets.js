// The library in the editor: presets for light, camera and style, and the user's own characters, products and palettes.
import { button, drag, h, iconButton, refill } from "../dom.js";
import { handleOf, readLibrary, showLibrary, shownLibrary, storeLibrary } from "../library.js";
import { isSection } from "./values.js";

// As in fibo_model/caption/library.py.
const IDENTITY = "description shape_and_color texture appearance_details clothing gender skin_tone_and_texture".split(
  " ",
);
// The paths that each kind saves. The others save the selected object's identity.
const SAVED = {
  Light: [["lighting"]],
  Camera: [["photographic_characteristics"]],
  Style: [["style_medium"], ["artistic_style"], ["aesthetics"]],
  Palette: [["aesthetics", "color_scheme"]],
};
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

/** What saving would store, or null if that needs an object to be selected. */
function valuesToSave(store, kind) {
  if (!SAVED[kind]) {
    const thing = store.selected?.[0] === "objects" && store.get(store.selected);
    return isSection(thing) ? { objects: [Object.fromEntries(IDENTITY.map((key) => [key, thing[key]]))] } : null;
  }
  const nested = ([key, inner]) => [key, inner ? { [inner]: store.get([key, inner]) } : store.get([key])];
  return structuredClone(Object.fromEntries(SAVED[kind].map(nested)));
}

/**
 * @param {Store} store
 * @param {string} kind
 * @param {Notices} notices
 */
export function presetBar(store, kind, { report, confirm, say }) {
  const bar = h("div.presets", { role: "group", "aria-label": `${kind} presets` });
  /** @type {HTMLElement | null} the box for a new entry's name, which stays while the library changes around it */
  let naming = null;

  /** Locked fields stay, and so do those that the preset doesn't mention. An object goes where it was dropped. */
  function apply(values, at = { x: 0.5, y: 0.5 }) {
    if (!SAVED[kind])
      return store.dispatchEvent(new CustomEvent("place", { detail: { value: values.objects?.[0], at } }));
    const keys = SAVED[kind].map(([key]) => key);
    store.edit(() => {
      for (const [path, text] of store.texts(values))
        if (keys.includes(path[0]) && !store.isLocked(path)) store.put(path, text);
    });
  }

  const rewrite = (change) => report(async () => storeLibrary(change(await readLibrary())));

  /** A name is one entry in the whole library, since @name must mean one thing. A changed entry keeps its id. */
  function save(name, values) {
    const isNamesake = (preset) => handleOf(preset.name) === handleOf(name);
    const namesakes = (shownLibrary ?? []).filter(isNamesake);
    const earlier = namesakes.find((preset) => preset.tab === kind);
    if (!earlier && namesakes.length)
      return say(`“${name}” is the name of a ${namesakes[0].tab.toLowerCase()} entry. Choose another.`);
    const id = earlier?.id ?? Math.random().toString(36).slice(2);
    const write = () => {
      naming = null;
      return rewrite((all) => [
        ...all.filter((preset) => preset.tab !== kind || !isNamesake(preset)),
        { tab: kind, name, id, values },
      ]);
    };
    if (earlier) confirm(`You already have a preset “${name}”.`, "Overwrite it", write);
    else write();
  }

  function askName() {
    if (!valuesToSave(store, kind)) return say("Open the object that you want to save first.");
    const input = h("input.input", {
      placeholder: "Name, then Enter",
      maxlength: 40,
      "aria-label": "Preset name",
      "data-key": `name for ${kind}`,
      onkeydown,
    });
    function onkeydown(event) {
      const [name, values] = [input.value.trim(), valuesToSave(store, kind)];
      if (event.key === "Escape") {
        naming = null;
        render();
      }
      if (event.key === "Enter" && handleOf(name) && values) save(name, values);
    }
    naming = input;
    render();
    input.focus();
  }

  function chip(name, values, title) {
    const element = h("button.chip", { type: "button", title, "data-key": `preset ${name}` }, name);
    let dragged = false;
    element.addEventListener("click", () => dragged || apply(values));
    element.addEventListener("pointerdown", (event) => {
      const stage = /** @type {HTMLElement} */ (bar.closest(".fe-root")?.querySelector(".fe-stage"));
      const isOver = ({ x, y }) => Math.min(x, y) >= 0 && Math.max(x, y) <= 1;
      drag(event, element, stage, {
        move: (to) => stage.toggleAttribute("data-receiving", isOver(to)),
        end(moved, to) {
          stage.removeAttribute("data-receiving");
          dragged = moved;
          setTimeout(() => (dragged = false));
          if (moved && isOver(to)) apply(values, to);
        },
      });
    });
    return element;
  }

  function render() {
    const mine = (shownLibrary ?? []).filter((preset) => preset.tab === kind && isSection(preset.values));
    const remove = (name) => () =>
      confirm(`Delete the preset “${name}” from your library?`, "Delete it", () =>
        rewrite((all) => all.filter((preset) => preset.tab !== kind || preset.name !== name)),
      );
    refill(
      bar,
      !BUILT_IN[kind] && h("span.kind", {}, `${kind}s`),
      Object.entries(BUILT_IN[kind] ?? {}).map(([name, values]) => chip(name, values)),
      mine.map(({ name, values }) =>
        h(
          "span.own",
          {},
          chip(name, values, `Click it, drop it on the stage, or write @${handleOf(name)} in an idea or a table`),
          iconButton("close", `Delete the preset ${name}`, remove(name)),
        ),
      ),
      naming ??
        button("Save…", askName, {
          title: SAVED[kind] ? "Save this in your library" : "Save the open object in your library",
        }),
    );
  }

  bar.addEventListener("stored", render);
  render();
  if (!shownLibrary) report(async () => (showLibrary(await readLibrary()), render()));
  return bar;
}

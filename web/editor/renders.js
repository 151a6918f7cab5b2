// Recent renders: go back to one's caption, or compare two.
import { api } from "../../../scripts/api.js";
import { button, h, iconButton, onEscape, refill } from "../dom.js";
import { ask } from "../server.js";
import { chosenIn } from "./history.js";
import { asText, isSection, toJson } from "./values.js";
import { kindOf } from "./verdicts.js";

const urlOf = (render) => api.apiURL(`/view?${new URLSearchParams(render.image)}`);

/**
 * A whole object or text is shown by its name.
 * @param {Change} change
 */
function changeRow(change) {
  const { path, name, before, after, words } = change;
  const whole = isSection(before ?? after) && kindOf(change);
  const [old, now] = whole
    ? [0, 1].map((side) => words.map((run) => run[side]).join(" "))
    : [before, after].map(asText);
  const title = whole ? `${path[0]}: ${whole}` : name;
  return h("li", {}, h("code", {}, title), old && h("del", {}, old), now && h("ins", {}, now));
}

/**
 * @param {Render} older
 * @param {Render} newer
 * @param {() => void} close
 */
async function comparison(older, newer, close) {
  /** @type {Change[]} */
  const changes = await ask("diff", { before: older.caption, after: newer.caption });
  const picture = (render, name) =>
    h(`img.${name}`, { src: urlOf(render), alt: `The ${name} render`, draggable: "false" });
  const slider = h("input", {
    type: "range",
    min: 0,
    max: 100,
    value: 50,
    "aria-label": "Divide the two renders",
    oninput: () => wipe.style.setProperty("--split", `${slider.value}%`),
  });
  const wipe = h(
    "div.wipe",
    {},
    picture(newer, "after"),
    picture(older, "before"),
    h("span.corner", {}, "Before"),
    h("span.corner", {}, "After"),
    h("span.divider"),
    slider,
  );
  const rows = changes.map(changeRow);
  const heading = rows.length
    ? `${rows.length} ${rows.length === 1 ? "change" : "changes"}`
    : "The captions are the same";
  return h(
    "div.compare",
    { role: "group", "aria-label": "Comparison", onkeydown: onEscape(close) },
    h("div.frame", {}, wipe),
    h(
      "div.changes",
      {},
      h("div.head", {}, h("b.name", {}, heading), iconButton("close", "Close the comparison", close)),
      h("ul", {}, rows),
    ),
  );
}

/**
 * `overlay` is where a comparison opens.
 * @param {Store} store
 * @param {{ memory: Memory, stage: { show(render?: Render, url?: string): void }, onChoice(): void, overlay: HTMLElement, report: RunReported, replace(text: string): Promise<void> }} parts
 */
export function rendersView(store, { memory, stage, onChoice, overlay, report, replace }) {
  const strip = h("div.strip", { role: "group", "aria-label": "Recent renders" });
  const advice = h("span.phrase");
  const compare = button("Compare", () => {
    picked = picked ? null : [];
    render();
  });
  /** @type {Render[] | null} those chosen so far, while the user picks two to compare */
  let picked = null;
  /** @type {unknown[] | undefined} */
  let listed;
  const all = () => memory.renders ?? [];

  async function goBack(entry) {
    memory.update({ chosen: all().indexOf(entry), corrections: {} });
    render();
    onChoice();
    // The saved state also has that moment's locks and muted objects, but it only holds over the same incoming caption.
    if (!entry.state || entry.incoming !== store.incoming) return replace(entry.caption);
    await replace(toJson((await ask("state", { state: entry.state, incoming: entry.incoming })).state));
  }

  async function pick(entry) {
    const chosen = picked?.includes(entry) ? [] : [...(picked ?? []), entry];
    picked = chosen;
    if (chosen.length === 2) {
      const [newer, older] = all().filter((each) => chosen.includes(each));
      picked = null;
      overlay.replaceChildren(
        await comparison(older, newer, () => {
          overlay.replaceChildren();
          compare.focus();
        }),
      );
      overlay.querySelector("input")?.focus({ preventScroll: true });
    }
    render();
  }

  function render() {
    const behind = chosenIn(memory);
    // Previews are deleted when ComfyUI restarts. Their captions are still worth going back to.
    const thumbnail = (entry, index) =>
      h(
        "button.thumb",
        {
          type: "button",
          "data-key": `render ${index}`,
          "aria-label": `Render ${index + 1}`,
          "aria-pressed": String(picked ? picked.includes(entry) : entry === behind),
          title: picked ? "Compare this one" : "Go back to this render and its caption",
          onclick: () => report(() => (picked ? pick(entry) : goBack(entry))),
        },
        h("img", {
          src: urlOf(entry),
          alt: "",
          draggable: "false",
          onerror: ({ target }) => target.replaceWith("gone"),
        }),
      );
    refill(strip, all().length ? all().map(thumbnail) : h("p.empty", {}, "Renders of this caption will appear here."));
    advice.textContent = picked ? "Pick two" : "";
    compare.disabled = all().length < 2;
    compare.setAttribute("aria-pressed", String(Boolean(picked)));
    stage.show(behind, behind && urlOf(behind));
  }

  function redraw() {
    if (listed?.[0] === memory.renders && listed?.[1] === memory.chosen) return;
    listed = [memory.renders, memory.chosen];
    render();
  }

  render();
  return {
    element: h(
      "div.renders",
      {},
      h("div.label", {}, h("span.name", {}, "Recent renders"), advice, h("span.gap"), compare),
      strip,
    ),
    redraw,
  };
}

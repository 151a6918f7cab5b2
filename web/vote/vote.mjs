// The blind vote (nodes/routes/voting.py). It ends in .mjs because ComfyUI loads every .js here into its own page.

const SIDES = ["original", "left", "right"];
const KEYS = {
  ArrowLeft: "left",
  ArrowRight: "right",
  ArrowDown: "draw",
  ArrowUp: "draw",
  a: "left",
  d: "right",
  s: "draw",
  Backspace: null,
};
const study = encodeURIComponent(new URLSearchParams(location.search).get("study") ?? "");
const address = new URL(`../../../fibo/vote/${study}`, import.meta.url).href;
/** @type {(selector: string) => any} */
const $ = (selector) => document.querySelector(selector);
const percent = (share) => `${Math.round(100 * share)}%`;
/** @type {{ cast: number, total: number, rates?: any[] } | null} */
let state = null;
let busy = false;

/** With a caption in place of an original, even an empty one, the question is which image one prefers. */
function load({ cast: question, caption }) {
  return Promise.all(
    SIDES.slice(caption === undefined ? 0 : 1).map(async (side) => {
      const image = Object.assign(new Image(), {
        src: `${address}/${question}/${side}`,
        id: side,
        alt: $(`#${side}`).alt,
      });
      await image.decode();
      return image;
    }),
  );
}

function resultRow({ label, number, total, interval }) {
  const row = document.createElement("tr");
  for (const text of [label, `${number} of ${total}`, percent(number / total), interval.map(percent).join(" to ")])
    row.insertCell().textContent = text;
  return row;
}

/** Keys count only once all the images of their question are in view. */
async function exchange(ballot) {
  if (busy) return;
  busy = true;
  try {
    const reply = await fetch(address, ballot && { method: "POST", body: JSON.stringify(ballot) });
    const next = await reply.json();
    if (!reply.ok) throw new Error(next.error);
    if (!next.rates) for (const image of await load(next)) $(`#${image.id}`).replaceWith(image);
    state = next;
    if (next.caption !== undefined) {
      $("h1").textContent = "Which image do you prefer?";
      $("#original").hidden = true;
      Object.assign($("#caption"), { hidden: false, textContent: next.caption });
    }
    $("tbody").replaceChildren(...(next.rates ?? []).map(resultRow));
    Object.assign($("progress"), { max: next.total, value: next.cast });
    $("#count").textContent = `${next.cast} of ${next.total} cast`;
    $("#question").hidden = Boolean(next.rates);
    $("#results").hidden = !next.rates;
    $("#back").disabled = !next.cast;
    $("#error").hidden = true;
  } catch (error) {
    Object.assign($("#error"), {
      hidden: false,
      textContent:
        error instanceof TypeError
          ? "ComfyUI can't be reached. Earlier votes are saved; start it and try again."
          : error.message,
    });
  }
  busy = false;
}

/** @param {string | null} choice null takes the last vote back */
function cast(choice) {
  if (!state) return;
  if (choice && !state.rates) exchange({ question: state.cast, choice });
  if (!choice && state.cast) exchange({ question: state.cast - 1, choice });
}

for (const button of document.querySelectorAll("button"))
  // The second click of a double click would land on the next pair.
  button.addEventListener("click", ({ detail }) => detail < 2 && cast(button.value || null));
addEventListener("keydown", (event) => {
  if (!Object.hasOwn(KEYS, event.key) || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  cast(KEYS[event.key]);
});
exchange();

// The blind vote (nodes/voting.py). It ends in .mjs because ComfyUI loads every .js here into its own page.

const SIDES = ["original", "left", "right"];
const KEYS = { ArrowLeft: "left", ArrowRight: "right", ArrowDown: "draw", ArrowUp: "draw", a: "left", d: "right", s: "draw", Backspace: null };
const study = encodeURIComponent(new URLSearchParams(location.search).get("study"));
const address = new URL(`../../../fibo/vote/${study}`, import.meta.url).href;
const $ = (selector) => document.querySelector(selector);
const percent = (share) => `${Math.round(100 * share)}%`;
let [state, busy] = [null, false];

function load(question) {
  return Promise.all(SIDES.map(async (side) => {
    const image = Object.assign(new Image(), { src: `${address}/${question}/${side}`, id: side, alt: $(`#${side}`).alt });
    await image.decode();
    return image;
  }));
}

function resultRow({ label, number, total, interval }) {
  const row = document.createElement("tr");
  for (const text of [label, `${number} of ${total}`, percent(number / total), interval.map(percent).join(" to ")]) row.insertCell().textContent = text;
  return row;
}

/** Keys count only once all three images of their question are in view. */
async function exchange(ballot) {
  if (busy) return;
  busy = true;
  try {
    const reply = await fetch(address, ballot && { method: "POST", body: JSON.stringify(ballot) });
    const next = await reply.json();
    if (!reply.ok) throw new Error(next.error);
    if (!next.rates) for (const image of await load(next.cast)) $(`#${image.id}`).replaceWith(image);
    state = next;
    $("tbody").replaceChildren(...(state.rates ?? []).map(resultRow));
    Object.assign($("progress"), { max: state.total, value: state.cast });
    $("#count").textContent = `${state.cast} of ${state.total} cast`;
    [$("#question").hidden, $("#results").hidden, $("#back").disabled, $("#error").hidden] = [!!state.rates, !state.rates, !state.cast, true];
  } catch (error) {
    Object.assign($("#error"), { hidden: false, textContent: error instanceof TypeError ? "ComfyUI can't be reached. Earlier votes are saved; start it and try again." : error.message });
  }
  busy = false;
}

const cast = (choice) => state && (choice ? !state.rates : state.cast) && exchange({ question: state.cast - (choice ? 0 : 1), choice });

for (const button of document.querySelectorAll("button")) button.addEventListener("click", () => cast(button.value || null));
addEventListener("keydown", (event) => {
  if (!Object.hasOwn(KEYS, event.key) || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  cast(KEYS[event.key]);
});
exchange();

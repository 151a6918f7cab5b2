// Which render a run starts from, when Hold the rest is on. Changes add up, because each result is the next start.

/** The nodes that these links come from, directly or not, in a prompt in API format. The walk ends at `stop`. */
function upstream(prompt, links, stop) {
  const found = new Set(links.filter(Array.isArray).map(([id]) => id));
  for (const id of found)
    if (id !== stop)
      for (const input of Object.values(prompt[id].inputs)) if (Array.isArray(input)) found.add(input[0]);
  return [...found].filter((id) => id !== stop).map((id) => prompt[id].inputs);
}

/** A short stand-in for a value, to remember it by. */
function digest(value, /** @type {string[]} */ ignored = []) {
  const text = JSON.stringify(value, (key, inner) => (ignored.includes(key) ? undefined : inner));
  let hash = 0n;
  for (let index = 0; index < text.length; index++)
    hash = BigInt.asUintN(64, hash * 1099511628211n + BigInt(text.charCodeAt(index)));
  return hash.toString(36);
}

/**
 * The `hold` input of the editor with this id, and what to remember with the run's renders.
 * @param {Prompt} prompt
 * @param {string} id
 * @param {Render | undefined} chosen
 * @param {Corrections} corrections
 * @returns {{ hold: Hold, lineage: Lineage | undefined }}
 */
export function nextHold(prompt, id, chosen, corrections) {
  const { inputs } = prompt[id];
  /** @type {Hold} */
  const saved = JSON.parse(inputs.hold || "{}");
  const redraw = Object.values(prompt).find((node) => node.inputs.hold?.[0] === id && Array.isArray(node.inputs.hold));
  if (!redraw) return { hold: saved, lineage: undefined };
  // Another seed is another try. Another model, size or photograph is another picture.
  const origin = digest(upstream(prompt, [redraw.inputs.image, redraw.inputs.before], id), ["seed", "steps", "cfg"]);
  const question = digest([inputs.state, upstream(prompt, [inputs.caption])]);

  const { strokes = [], grow = 0, preview = false } = corrections;
  const before = chosen?.lineage;
  let hold = saved; // with no render in this browser, a dropped PNG brings its own start
  if (!saved.on) hold = {};
  else if (chosen && before && before.origin !== origin) hold = { on: true };
  else if (chosen && before?.question === question && !strokes.length && !grow && !preview)
    hold = { ...before.hold, on: true };
  else if (chosen)
    hold = { on: true, image: chosen.image, caption: chosen.caption, placed: chosen.placed, found: chosen.found };
  if (strokes.length || grow) hold = { ...hold, strokes, grow };
  return { hold: preview ? { ...hold, preview } : hold, lineage: { origin, question, hold } };
}

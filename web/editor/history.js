// Which images of a finished run an editor's caption led to.

const MAX_RENDERS = 12;

/**
 * The render that is behind the stage, and that a redraw starts from.
 * @param {Memory} memory
 */
export const chosenIn = (memory) => memory.renders?.[memory.chosen ?? 0];

/** The ids of the nodes that this one feeds, directly or not, in a prompt in API format. */
function downstream(prompt, id) {
  const found = new Set([id]);
  for (const source of found) {
    for (const [other, { inputs }] of Object.entries(prompt)) {
      if (Object.values(inputs).some((input) => Array.isArray(input) && input[0] === source)) found.add(other);
    }
  }
  return [...found];
}

/** Of several outputs, one that carries captions, with the most images: a sweep's cells rather than its grid. */
const weight = (output) => output.images.length + (output.fibo_captions ? 0.5 : 0);

/** @type {NonNullable<RunWatcher["ended"]>} */
export function collectRenders(prompt, outputs, memoryOf, notes) {
  for (const [id, output] of Object.entries(outputs)) {
    const [memory, report] = [memoryOf(id), output.fibo_editor?.at(-1)];
    if (!memory || !report) continue;
    const later = downstream(prompt, id).map((each) => outputs[each]);
    const results = later.filter((each) => each?.images?.length);
    const reported = (key) => later.map((each) => each?.fibo_report?.[0]).find((each) => each?.[key]);
    const { images = [], fibo_captions: captions = [] } = results.sort((a, b) => weight(b) - weight(a))[0] ?? {};
    const several = new Set(captions).size > 1;
    const earlier = memory.renders ?? [];
    const fresh = images
      .map((image, index) => ({
        image,
        caption: several ? captions[index] : report.caption,
        state: several ? null : prompt[id].inputs.state,
        incoming: report.incoming,
        ...(!several && {
          lineage: notes[id]?.lineage,
          placed: reported("placed")?.placed,
          found: reported("found")?.found[index],
          items: reported("found")?.items,
        }),
      }))
      .filter(({ image }) => !earlier.some((each) => JSON.stringify(each.image) === JSON.stringify(image)));
    if (fresh.length)
      memory.update({ renders: [...fresh.reverse(), ...earlier].slice(0, MAX_RENDERS), chosen: 0, corrections: {} });
  }
}

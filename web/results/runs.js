// Sends each message of a run to the memory of the workflow that queued it, whichever workflow is on the screen.
import { api } from "../../../scripts/api.js";
import { app } from "../../../scripts/app.js";
import { keep, memoryOf, recall, remembered } from "./memory.js";
import { redraw } from "./screen.js";

const BLANK = { text: "", pictures: [], failed: false };

/** @type {RunWatcher[]} */
const watchers = [];
/** @param {RunWatcher} watcher */
export const watchRuns = (watcher) => watchers.push(watcher);

/** @type {Promise<unknown>} */
let handled = Promise.resolve();
/** Messages are handled in order. A run's first ones can arrive before the answer that gives its id. */
const inTurn = (task) => (handled = handled.then(task).catch(console.error).then(redraw));

/** A node that ran over a list has a text for each item. */
function textOf({ text = [] }) {
  const texts = new Set(text);
  return texts.size > 1 ? `${text[0]}\n(the first of ${text.length})` : (text[0] ?? "");
}

/** One run of one workflow. Only our own nodes' results are kept, and our own errors on any node. */
class Run {
  /**
   * @param {Remembered} workflow
   * @param {string} id
   */
  constructor(workflow, id) {
    this.workflow = workflow;
    this.id = id;
    this.record = workflow.runs[id];
  }

  memory(id, anyNode = false) {
    const type = this.record.types[id];
    const isKnown = `${type} ${id}` in this.workflow.nodes;
    return type && (anyNode || isKnown || type.startsWith("Fibo")) ? memoryOf(this.workflow, id, type) : undefined;
  }

  executing({ node }) {
    this.memory(node)?.update(BLANK);
  }

  /** Progress changes too often to be stored each time. */
  status({ node, text, picture, lasting }) {
    Object.assign(this.memory(node) ?? {}, { text }, picture && { pictures: [picture] });
    if (lasting) this.record.done.push(node);
  }

  execution_cached({ nodes }) {
    this.record.cached = nodes;
  }

  executed({ node, output }) {
    if (this.record.done.includes(node)) return;
    this.record.done.push(node);
    if (!this.record.types[node]?.startsWith("Fibo")) return void this.memory(node)?.update(BLANK);
    const { fibo_pictures: pictures = [], fibo_report: [report] = [] } = output ?? {};
    const latest = output?.fibo_editor?.at(-1) ?? report;
    this.memory(node)?.update({
      ...BLANK,
      text: textOf(output ?? {}),
      pictures,
      report: latest,
      run: this.id,
      note: this.record.notes[node],
    });
  }

  /** What earlier runs said no longer holds for the nodes that this one didn't get through. */
  clearSkipped() {
    const { types, done, cached = [] } = this.record;
    for (const id of Object.keys(types)) if (!done.includes(id) && !cached.includes(id)) this.memory(id)?.update(BLANK);
  }

  stop(id, changes, anyNode = false) {
    if (this.record.stopped) return;
    this.record.stopped = true;
    this.clearSkipped();
    if (!this.record.done.includes(id)) this.memory(id, anyNode)?.update(changes);
  }

  execution_error({ node_id, exception_type, exception_message }) {
    this.stop(node_id, { text: exception_message.trim(), failed: true }, exception_type.endsWith("FiboError"));
  }

  execution_interrupted({ node_id }) {
    this.stop(node_id, { text: "Cancelled." });
  }

  /** The history has what a closed or disconnected page has missed. A run that was deleted or lost has none. */
  async finish() {
    const history = (await getJson(`/history/${this.id}`))[this.id];
    if (history) {
      for (const [node, output] of Object.entries(history.outputs)) this.executed({ node, output });
      for (const [type, detail] of history.status.messages) if (MESSAGES.includes(type)) this[type](detail);
      if (!this.record.stopped) this.clearSkipped();
      for (const watcher of watchers)
        watcher.ended?.(history.prompt[2], history.outputs, (id) => this.memory(id), this.record.notes);
    }
    delete this.workflow.runs[this.id];
    keep(this.workflow);
  }
}
const MESSAGES = ["execution_cached", "executed", "execution_error", "execution_interrupted"];

const unfinished = () => remembered.flatMap((each) => Object.keys(each.runs).map((id) => new Run(each, id)));

async function getJson(route) {
  const reply = await api.fetchApi(route, { cache: "no-store" });
  if (!reply.ok) throw new Error(`${route} answered ${reply.status}.`);
  return reply.json();
}

/** If a request fails, the runs stay listed for the next time. */
async function finishEnded() {
  if (!unfinished().length) return;
  const { jobs } = await getJson("/jobs?status=pending,in_progress");
  for (const run of unfinished()) if (!jobs.some((job) => job.id === run.id)) await run.finish();
}

function watchQueueing() {
  const { queuePrompt } = api;
  api.queuePrompt = function (number, data, ...more) {
    const [workflow, prompt] = [recall(), data.output];
    const types = Object.fromEntries(Object.entries(prompt).map(([id, node]) => [id, node.class_type]));
    const notes = Object.assign({}, ...watchers.map((watcher) => watcher.queued?.(prompt, data.workflow)));
    const request = queuePrompt.call(this, number, data, ...more);
    inTurn(() =>
      request.then(
        ({ prompt_id: id }) => id && ((workflow.runs[id] = { types, notes, done: [] }), keep(workflow)),
        ({ response }) => {
          const refused = Object.values(response?.node_errors ?? {}).flatMap((each) => each.dependent_outputs);
          for (const id of refused) if (types[id]?.startsWith("Fibo")) memoryOf(workflow, id, types[id]).update(BLANK);
        },
      ),
    );
    return request;
  };
}

app.registerExtension({
  name: "fibo.runs",
  setup() {
    watchQueueing();
    const send = (method, id, detail) =>
      inTurn(() =>
        unfinished()
          .find((run) => run.id === id)
          ?.[method](detail),
      );
    for (const type of MESSAGES) api.addEventListener(type, ({ detail }) => send(type, detail.prompt_id, detail));
    api.addEventListener("fibo.status", ({ detail }) => send("status", detail.prompt_id, detail));
    // ComfyUI's `executing` event names no run.
    let running;
    api.addEventListener("execution_start", ({ detail }) => (running = detail.prompt_id));
    api.addEventListener("executing", ({ detail }) => detail && send("executing", running, { node: detail }));
    // A run reaches the history just after it ends, and a status message follows that.
    api.addEventListener("status", ({ detail }) => detail && inTurn(finishEnded));
    inTurn(finishEnded);
  },
});

// One editor of one workflow. It keeps its store in step with the node's widget, its link and its last run.
import { app } from "../../../scripts/app.js";
import { button, debounced, h } from "../dom.js";
import { recall } from "../results/memory.js";
import { isLoading, redraw } from "../results/screen.js";
import { Refusal, ask } from "../server.js";
import { widgetOf } from "../shared.js";
import { nextHold } from "./chain.js";
import { captionSlot, graphAround, tracker } from "./graph.js";
import { chosenIn } from "./history.js";
import { loadSchema } from "./schema.js";
import { Store } from "./store.js";
import { editorView } from "./view.js";

const RETRY = 2000; // milliseconds

/** The id of the link that brings a caption, or null. */
const linkOf = (node) => node.inputs[captionSlot(node)]?.link ?? null;

export class Editor {
  /** @type {string | undefined} the widget's value when the store last read or wrote it */
  written;
  /** @type {string | undefined} an edit that ended after its workflow had left the screen */
  unsaved;
  /** @type {number | null} */
  link = null;
  previewing = false;
  /** @type {ReturnType<typeof editorView> | undefined} */
  view;
  /** @type {Promise<unknown>} */
  following = Promise.resolve();

  /**
   * @param {Remembered} workflow
   * @param {Memory} memory
   */
  constructor(workflow, memory) {
    this.workflow = workflow;
    this.memory = memory;
    this.store = new Store((text) => this.save(text), ask);
    // So that the workflow is marked as unsaved, and survives a reload.
    this.tellComfy = debounced(() => this.isOnScreen && tracker().captureCanvasState(), 300);
  }

  get widget() {
    return widgetOf(this.node, "state");
  }

  get isOnScreen() {
    return !isLoading() && recall() === this.workflow && this.node.graph?.getNodeById(this.node.id) === this.node;
  }

  /** @param {string} text */
  save(text) {
    this.unsaved = this.isOnScreen ? undefined : text;
    if (this.unsaved) return redraw();
    this.widget.value = this.written = text;
    this.tellComfy();
  }

  /** What is on the screen stays. It is saved at once, so that one undo takes back both it and the link. */
  relinked() {
    const link = linkOf(this.node);
    if (link !== null && link !== this.link) this.forget(link);
    if (!this.store.tracking || !this.isOnScreen || this.written !== this.widget.value) return;
    if (link === this.link && this.written !== this.store.detachedText) return;
    this.save(link === null ? this.store.detachedText : this.store.text);
  }

  /** After ComfyUI's undo, a new link can get the id of one that has brought a caption. */
  forget(link) {
    const { note } = this.memory;
    if (note?.link === link) this.memory.update({ note: { ...note, link: null } });
    if (this.brought?.link === link) this.brought = undefined;
  }

  /** The caption that the present link brought in its last run. */
  get incoming() {
    const { report, note } = this.memory;
    if (note?.link === this.link && report?.incoming != null) this.brought = { link: this.link, text: report.incoming };
    return this.link !== null && this.brought?.link === this.link ? this.brought.text : null;
  }

  /** The report of the FIBO Refine that wrote the incoming caption. */
  review() {
    const reports = Object.values(this.workflow.nodes).map((each) => each.report);
    return reports.find((each) => each?.changes && each.caption === this.store.incoming);
  }

  /** The region of the last preview, while it is of this caption and this render. */
  region() {
    const { preview } = this.memory.note ?? {};
    if (preview?.state !== this.widget.value || preview?.start !== JSON.stringify(chosenIn(this.memory)?.image)) return;
    const memories = Object.values(this.workflow.nodes);
    return memories.find(({ report, run }) => report?.region && run === this.memory.run)?.report.region;
  }

  /** @type {Sources["holding"]} */
  holding = {
    isOn: () => /"on": ?true/.test(widgetOf(this.node, "hold").value),
    set: (on) => {
      widgetOf(this.node, "hold").value = on ? '{"on":true}' : "";
      this.tellComfy();
    },
    chosen: () => chosenIn(this.memory),
    preview: () => {
      this.previewing = true;
      app.queuePrompt(0, 1).finally(() => (this.previewing = false));
    },
  };

  /**
   * Completes its inputs in a prompt that is about to be queued, and gives what to remember with the results.
   * @param {Prompt} prompt
   * @param {string} id
   */
  queued(prompt, id) {
    const [{ inputs }, chosen, preview] = [prompt[id], chosenIn(this.memory), this.previewing];
    // A link from a muted or bypassed node brings nothing, and the saved state may lack what last came in.
    if (this.store.tracking && !("caption" in inputs)) inputs.state = this.store.text;
    const { hold, lineage } = nextHold(prompt, id, chosen, {
      ...(this.holding.isOn() && this.memory.corrections),
      preview,
    });
    inputs.hold = JSON.stringify(this.memory.chosen === -1 ? { on: hold.on } : hold);
    return {
      link: linkOf(this.node),
      lineage,
      preview: preview && { state: this.widget.value, start: JSON.stringify(chosen?.image) },
    };
  }

  async catchUp() {
    const { store } = this;
    if (!this.isOnScreen) return;
    const schema = await loadSchema();
    if (this.unsaved && this.widget.value === this.written) this.save(this.unsaved);
    const [value, wasLinked] = [String(this.widget.value ?? ""), store.linked];
    this.link = linkOf(this.node);
    store.linked = this.link !== null;
    if (value !== this.written || wasLinked !== store.linked) {
      // ComfyUI's undo can take a link away without what it brought having been saved.
      const isUndone = !store.linked && store.state.base !== null && value !== store.detachedText;
      await store.load(value === this.written && !isUndone ? undefined : value);
      this.written = value;
    }
    if (store.incoming !== this.incoming) await store.receive(this.incoming);
    this.view ??= editorView(
      store,
      schema,
      { memory: this.memory, review: () => this.review(), region: () => this.region(), holding: this.holding },
      graphAround(() => this.node),
    );
    if (!this.view.root.closest("dialog") && this.view.root.parentElement !== this.host)
      this.host?.replaceChildren(this.view.root);
    this.view.redraw();
  }

  /** Editing would overwrite what couldn't be read, so only the saved text is shown. */
  showFailure(error) {
    const again = !(error instanceof Refusal);
    const text = h("span.text", {}, error.message, again && " The editor will be back as soon as it answers.");
    const notice = h("div.notice.bad", { role: "alert" }, text, again && button("Try now", redraw));
    this.host?.replaceChildren(h("div.root", {}, notice, h("pre.input", {}, this.widget.value)));
    if (again) setTimeout(redraw, RETRY);
  }

  /**
   * @param {any} node
   * @param {HTMLElement} host
   */
  follow(node, host) {
    this.node = node;
    this.host = host;
    this.following = this.following.then(() => this.catchUp()).catch((error) => this.showFailure(error));
  }

  async settled() {
    await this.following;
    await this.view?.settled();
  }
}

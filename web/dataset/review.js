// A dataset's review: its pictures by problem, the open one beside its caption, and changes across the set.
import { button, h, iconButton, refill } from "../dom.js";
import { claimUndo } from "../editor/graph.js";
import { loadSchema } from "../editor/schema.js";
import { ask } from "../server.js";
import { pictureUrl, pictureView } from "./picture.js";
import { uploadAll } from "./uploads.js";

const ALL = "all";
const field = (label, placeholder) => h("input.input", { "aria-label": label, placeholder });

class Review {
  /** @type {DatasetItem[]} */
  items = [];
  /** @type {DatasetItem | undefined} */
  current;
  /** @type {Awaited<ReturnType<typeof pictureView>> | undefined} */
  view;
  shared = {};
  /** @type {Promise<unknown>} each action waits for the one before it */
  busy = Promise.resolve();

  /** @param {DatasetNode} node */
  constructor(node) {
    this.node = node;
    this.filter = h("select.input", { "aria-label": "Show", onchange: () => this.leaveFor(() => this.shown[0]) });
    this.list = h("div.pictures", { role: "listbox", "aria-label": "Pictures" });
    this.middle = h("div.open");
    this.message = h("div.notices", { "aria-live": "polite" });
    this.tools = h("span.actions");
    this.newFolder = field("New folder", "my-character");
    this.isExcluded = h("input", { type: "checkbox", onchange: () => this.toggleExcluded() });
    this.saveButton = button("Save", () => this.leaveFor(() => this.current));
    const chooser = h("input", { type: "file", multiple: true, onchange: () => this.add([...(chooser.files ?? [])]) });
    this.root = h(
      "div.root.dataset",
      { tabindex: -1 },
      h("div.sides", {}, h("div.index", {}, this.filter, this.list), this.middle),
      this.message,
      this.acrossBar(),
      h(
        "div.toolbar",
        {},
        button("Previous", () => this.step(-1), { title: "Saves, and goes back (Page Up)" }),
        button("Next", () => this.step(1), { title: "Saves, and goes on (Page Down)" }),
        h("label.switch", {}, this.isExcluded, "Exclude"),
        this.tools,
        h("span.gap"),
        button("Add pictures…", () => ((chooser.value = ""), chooser.click())),
        this.saveButton,
        button("Done", () => this.close()),
      ),
    );
    this.dialog = h("dialog.large", { "aria-label": "Review the dataset" }, this.root);
    this.listen();
  }

  listen() {
    const listeners = {
      cancel: (event) => (event.preventDefault(), this.close()),
      close: () => this.dialog.remove(),
      dragover: (event) => event.preventDefault(),
      drop: (event) => (event.preventDefault(), this.add([...event.dataTransfer.files])),
      keydown: (event) => this.onKey(event),
      copy() {},
      paste() {},
    };
    // What happens here stays here, or ComfyUI would act on the graph behind it.
    for (const [type, listener] of Object.entries(listeners))
      this.dialog.addEventListener(type, (event) => (event.stopPropagation(), listener(event)));
  }

  onKey(event) {
    const key = event.ctrlKey || event.metaKey ? event.key.toLowerCase() : "";
    const by = { PageUp: -1, PageDown: 1 }[event.key];
    if (key === "z" || key === "y") claimUndo(event);
    if (by) this.step(by);
    else if (key === "s") this.saveButton.click();
    else if (event.key === "Escape" && !event.defaultPrevented) this.close();
    else if ((key !== "z" && key !== "y") || event.target.matches(".fe-raw, input.fe-input")) return;
    else (key === "y" || event.shiftKey ? this.view?.store.redo : this.view?.store.undo)?.();
    event.preventDefault();
  }

  acrossBar() {
    const [path, find, value] = [
      field("Field", "field, such as lighting.direction"),
      field("Words to replace", "words to replace; empty sets the field"),
      field("New text", "new text"),
    ];
    const apply = () =>
      this.act(async () => {
        await this.view?.save();
        const wheres = this.shown.filter(({ name }) => name && !this.has("excluded", name)).map(({ where }) => where);
        const asked = { folder: this.node.folder(), wheres, path: path.value, find: find.value, value: value.value };
        const { changed, skipped } = await ask("dataset/change", asked).finally(() => this.reload());
        this.say(`Captions changed: ${changed}.${skipped.length ? ` Skipped: ${skipped.length}. ${skipped[0]}` : ""}`);
      });
    this.applyButton = button("", apply, { title: "Each earlier caption is kept. Excluded pictures are left alone" });
    return h("div.toolbar.across", {}, path, find, value, this.applyButton);
  }

  has(kind, name, problems = {}) {
    return kind === ALL || (kind === "excluded" ? this.node.excluded().includes(name) : kind in problems);
  }

  get shown() {
    return this.items.filter(({ name, problems }) => this.has(this.filter.value || ALL, name, problems));
  }

  say(text, bad = false, ...buttons) {
    const close = iconButton("close", "Dismiss", () => refill(this.message));
    const role = bad ? "alert" : "status";
    refill(this.message, h(bad ? "div.notice.bad" : "div.notice", { role }, h("span.text", {}, text), buttons, close));
  }

  act(task, ...onFailure) {
    const run = async () => {
      this.root.setAttribute("aria-busy", "true");
      refill(this.message);
      await task().catch((error) => this.say(error.message, true, ...onFailure));
      this.root.removeAttribute("aria-busy");
    };
    return (this.busy = this.busy.then(run));
  }

  /** The open picture stays open, or else the first is. */
  async reload(wanted = this.current) {
    const { settings, size } = this.node;
    const folder = this.node.folder();
    this.items = folder ? await ask("dataset/overview", { folder, settings, size }, JSON.parse) : [];
    const namesakes = this.items.filter(({ name }) => name === wanted?.name);
    await this.open(namesakes.find(({ where }) => where === wanted?.where) ?? namesakes[0] ?? this.shown[0]);
  }

  async open(item) {
    const folder = this.node.folder();
    const sync = () => (this.saveButton.disabled = !this.view?.isChanged());
    this.view = item && folder ? await pictureView(folder, item, await loadSchema(), this.shared, sync) : undefined;
    this.current = item;
    const invitation = h("p", {}, "Drop pictures here, with their .txt or .json captions if you have them.");
    const naming = !folder && h("label", {}, "They go into a new folder:", this.newFolder);
    refill(this.middle, this.view?.element ?? h("div.invitation", {}, invitation, naming));
    refill(this.tools, this.view?.tools);
    sync();
    this.drawList();
    this.list.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
  }

  drawList() {
    const chosen = this.filter.value || ALL;
    const kinds = new Set([ALL, chosen, ...this.items.flatMap(({ problems }) => Object.keys(problems)), "excluded"]);
    const excluded = new Set(this.node.excluded());
    const count = (kind) => this.items.filter(({ name, problems }) => this.has(kind, name, problems)).length;
    const option = (kind) => h("option", { value: kind, selected: kind === chosen }, `${kind} (${count(kind)})`);
    this.filter.replaceChildren(...[...kinds].map(option));
    const thumbnail = (item) =>
      h(
        "button.thumbnail",
        {
          type: "button",
          role: "option",
          title: [item.name ?? item.where, ...Object.values(item.problems)].join("\n"),
          "aria-selected": String(item === this.current),
          "data-key": item.where,
          "data-problem": Object.keys(item.problems).length > 0,
          "data-excluded": excluded.has(item.name),
          onclick: () => this.leaveFor(() => item),
        },
        item.crop
          ? h("img", { src: pictureUrl(this.node.folder() ?? "", item, "small"), loading: "lazy", alt: "" })
          : "?",
      );
    refill(this.list, this.shown.map(thumbnail));
    [this.isExcluded.checked, this.isExcluded.disabled] = [excluded.has(this.current?.name ?? ""), !this.current?.name];
    const concerned = this.shown.filter(({ name }) => name && !excluded.has(name)).length;
    Object.assign(this.applyButton ?? {}, { textContent: `Change these ${concerned}`, disabled: !concerned });
  }

  /** The open caption is saved first. If that fails, it stays open. */
  leaveFor(next) {
    const discard = button("Discard my changes", () => this.act(() => this.reload()));
    return this.act(async () => {
      const wanted = next();
      await ((await this.view?.save()) ? this.reload(wanted) : this.open(wanted));
    }, discard);
  }

  step(by) {
    this.leaveFor(() => {
      const [shown, at] = [new Set(this.shown), this.items.findIndex((item) => item === this.current)];
      const beyond = by > 0 ? this.items.slice(at + 1) : this.items.slice(0, Math.max(at, 0)).reverse();
      return beyond.find((item) => shown.has(item)) ?? this.current;
    });
  }

  toggleExcluded() {
    const name = this.current?.name ?? "";
    const others = this.node.excluded().filter((each) => each !== name);
    this.node.exclude(this.isExcluded.checked ? [...others, name] : others);
    this.drawList();
  }

  /** @param {File[]} files */
  add(files) {
    if (!files.length) return;
    this.act(async () => {
      await this.view?.save();
      const folder = this.node.folder() ?? (this.newFolder.value.trim() || this.newFolder.placeholder);
      if (!this.node.folder() && !/^[\p{L}\p{N}][\p{L}\p{N} _-]*$/u.test(folder))
        throw new Error("A folder's name takes letters, digits, spaces and hyphens.");
      const outcome = await uploadAll(folder, files, (text) => this.say(text));
      if (!outcome.startsWith("Pictures added: 0")) this.node.useFolder(folder);
      await this.reload();
      this.say(outcome);
    });
  }

  close() {
    const anyway = button("Close without saving", () => this.dialog.close());
    this.act(async () => (await this.view?.save(), this.dialog.close()), anyway);
  }
}

/**
 * @param {DatasetNode} node
 * @param {File[]} files to add
 */
export function openReview(node, files) {
  const review = new Review(node);
  document.body.append(review.dialog);
  review.dialog.showModal();
  review.middle.append(h("p.invitation", {}, "Reading the pictures…"));
  review.act(() => review.reload());
  review.add(files);
}

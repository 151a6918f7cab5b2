// Types for the JSDoc comments in this folder. Browsers never load this file.

declare module "*/scripts/app.js" {
  export const app: any;
}
declare module "*/scripts/api.js" {
  export const api: any;
}

interface Window {
  comfyAPI?: any;
}

/** An attribute path: ["objects", 0, "location"]. */
type Path = (string | number)[];
type Caption = Record<string, any>;
type Store = import("./editor/store.js").Store;
type Notices = ReturnType<typeof import("./editor/notices.js").noticesView>;

/** The editor's marks on the entry at the same position in one of the caption's lists. */
interface Item {
  /** Its position in the base caption, or null if the user added it. */
  origin: number | null;
  muted: boolean;
  locks: string[];
  /** The item as it was, if a Refine removed it and the user rejected that. */
  restored?: any;
  box?: Box | null;
}

interface Entry {
  value: any;
  item: Item;
}

interface Conflict {
  list: string;
  before: any;
  after: any;
  item: Item;
  candidate: number | null;
}

/** As in fibo_model/caption/editor_state.py. */
interface State {
  fibo_editor: number;
  caption: Caption;
  base: Caption | null;
  items: Record<string, Item[]>;
  locks: string[];
  conflicts: Conflict[];
  rejected: { path: Path; before: any }[];
}

/** As in fibo_model/caption/changes.py. */
interface Change {
  path: Path;
  name: string;
  before: any;
  after: any;
  /** Runs of words, before and after. The two are equal in a run that didn't change. */
  words: [string, string][];
}

interface Field {
  help?: string;
  required: boolean;
  options: string[];
  integer: boolean;
  many: boolean;
  /** Of a section, or of each item of a list. */
  fields?: Schema;
}
type Schema = Record<string, Field>;

/** A cell of the stage's 3×3 grid. */
interface Cell {
  column: number;
  row: number;
}

/** As fractions of a frame. */
interface Point {
  x: number;
  y: number;
}

/** x, y, width and height, as shares of the picture's sides. */
type Box = [number, number, number, number];

/** What a marker needs to know of its stage. */
interface Scenery {
  aspect(): number;
  takesBoxes(): boolean;
  /** The schema's words, from small to large. */
  sizes(list: string): string[];
}

interface Stroke {
  points: number[][];
  radius: number;
  erase: boolean;
}

interface Corrections {
  strokes?: Stroke[];
  grow?: number;
  preview?: boolean;
}

/** As in fibo_model/caption/hold.py. */
interface Hold extends Corrections {
  on?: boolean;
  image?: Record<string, string>;
  caption?: string;
  placed?: Record<string, Box>;
  found?: Record<string, Box>;
}

/** What a render was made from: digests of its first picture's inputs and of the editor's, and its hold. */
interface Lineage {
  origin: string;
  question: string;
  hold: Hold;
}

/** Data URLs of masks. */
interface Region {
  found: string;
  keptOut: string;
}

interface Render {
  image: Record<string, string>;
  caption: string;
  /** The editor's state at the time, unless the run drew several captions. */
  state: string | null;
  incoming: string | null;
  lineage?: Lineage;
  /** By path: the boxes that its items were put in, and found in, and those items. */
  placed?: Record<string, Box>;
  found?: Record<string, Box>;
  items?: Record<string, any>;
}

/** A word that an edit has left behind in other fields, and what took its place. */
interface Hint {
  from: string;
  to: string | null;
  dismissed?: boolean;
}

/** What one node remembers in this browser only. */
interface Memory {
  text?: string;
  failed?: boolean;
  /** Data URLs, or files for ComfyUI's /view. */
  pictures?: (string | Record<string, string>)[];
  /** What its last result holds for our scripts. */
  report?: any;
  /** What a watcher noted when that run was queued. */
  note?: any;
  run?: string;

  /** The rest is an editor's. */
  tab?: string;
  /** JSON that doesn't parse yet, and the text that it was typed over. */
  draft?: { text: string; was: string } | null;
  /** Newest first. */
  renders?: Render[];
  /** An index into those, or -1. */
  chosen?: number;
  corrections?: Corrections;
  update(changes: Partial<Memory>): void;
}

/** One workflow's memory. */
interface Remembered {
  key: string;
  path: string;
  graph: string;
  /** By type and execution id. */
  nodes: Record<string, Memory>;
  /** Those that it has queued and that haven't ended, by prompt id. */
  runs: Record<
    string,
    { types: Record<string, string>; notes: Record<string, any>; done: string[]; cached?: string[]; stopped?: boolean }
  >;
}

interface ShownNode {
  id: string;
  node: any;
  active: boolean;
  memory?: Memory;
}

/** A graph in API format. */
type Prompt = Record<string, { class_type: string; inputs: Record<string, any> }>;

interface RunWatcher {
  /** It may change the prompt. It gives notes by node id, which come back with those nodes' results. */
  queued?(prompt: Prompt, workflow: any): Record<string, any>;
  ended?(
    prompt: Prompt,
    outputs: Record<string, any>,
    memoryOf: (id: string) => Memory | undefined,
    notes: Record<string, any>,
  ): void;
}

/** An entry of the library. `tab` is its kind. */
interface Preset {
  tab: string;
  name: string;
  id?: string;
  values: Caption;
}

/** A model that FIBO Download can fetch. */
interface Source {
  name: string;
  bytes: number;
  page: string;
  licence: string;
}

/** Where an editor's results come from. */
interface Sources {
  memory: Memory;
  review(): { changes: Change[] } | undefined;
  region(): Region | undefined;
  holding: { isOn(): boolean; set(on: boolean): void; chosen(): Render | undefined; preview(): void };
}

/** What the editor needs of ComfyUI. */
interface Graph {
  encoder(): string;
  aspect(): number | null;
  /** Whether its hold output is connected. */
  redraws(): boolean;
  disconnect(): void;
  claimUndo(event: KeyboardEvent): void;
}

/** Runs something that may fail, and shows why if it does. */
type RunReported = (task: () => unknown) => Promise<void>;

/** The element that `h("button.tool")` makes. */
type ElementOf<Tag extends string> = Tag extends `${infer Name}.${string}`
  ? ElementOf<Name>
  : Tag extends keyof HTMLElementTagNameMap
    ? HTMLElementTagNameMap[Tag]
    : SVGElement;

/** One row of a dataset. One that names no picture has only `where` and its problems. */
interface DatasetItem {
  where: string;
  repeats: number;
  problems: Record<string, string>;
  name?: string;
  masked?: boolean;
  aspect?: number;
  /** The shares of its width and its height that training keeps. */
  crop?: [number, number];
  stamp?: string;
}

/** What a dataset's review needs of ComfyUI. */
interface DatasetNode {
  folder(): string | null;
  useFolder(name: string): void;
  settings: Record<string, unknown>;
  size: number;
  excluded(): string[];
  exclude(names: string[]): void;
}

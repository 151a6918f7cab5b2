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

/** The editor's marks on the entry at the same position in one of the caption's lists. */
interface Item {
  /** Its position in the base caption, or null if the user added it. */
  origin: number | null;
  muted: boolean;
  locks: string[];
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

interface Render {
  image: Record<string, string>;
  caption: string;
  /** The editor's state at the time, unless the run drew several captions. */
  state: string | null;
  incoming: string | null;
}

/** What one editor remembers in this browser only. */
interface Memory {
  tab?: string;
  /** JSON that doesn't parse yet. */
  draft?: string | null;
  incoming?: string | null;
  /** The report of the FIBO Refine that feeds the editor. */
  review?: { caption: string; changes: Change[] };
  /** Newest first. */
  renders?: Render[];
  update(changes: Partial<Memory>): void;
}

/** What the editor needs of ComfyUI. */
interface Graph {
  encoder(): string;
  aspect(): number | null;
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

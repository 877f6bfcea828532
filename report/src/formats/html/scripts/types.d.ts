// The types that the scripts' annotations name. The fields of an `Item` are those that `data/` writes.

/** A kernel, an op, a line, a scope, an array, or any other record of the data. A missing figure is undefined. */
type Item = { [field: string]: any };
/** One program on one device, with maps by name. */
type Run = Item;
/** What the address holds, or a change to it. */
type State = { [key: string]: string | undefined };
type Content = Node | string | false | undefined | Content[];

interface Column {
  title: string;
  /** Undefined where the row has none. */
  value(row: Item): any;
  /** What it sorts by, if not by `value`. */
  rank?(row: Item): any;
  cell(row: Item, largest: number): Content;
  isNumber?: boolean;
  hint?: string;
}

interface TableOptions {
  id: string;
  rows: Item[];
  columns: Column[];
  /** A column's title, with `-` in front for the largest first. */
  order: string;
  /** What a row opens. */
  target?(row: Item): State | undefined;
  /** The text in which the filter looks. Without it, the filter does not apply. */
  words?(row: Item): string;
  pageSize?: number;
}

interface View {
  title: string;
  draw(run: Run): Content;
  /** Without it, or if it holds, the view has a tab. */
  has?(run: Run): any;
  isFiltered?: boolean;
  /** The keys of the address on whose change it is drawn again. */
  keys?: string[];
}

/** The details of what a key of the address names, or undefined if the run has no such thing. */
type Details = (run: Run, name: string) => { title: string; kind: string; draw(): Content } | undefined;

/** What `vendor/entry.js` exports. */
declare const libraries: any;

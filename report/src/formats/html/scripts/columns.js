// The kinds of column, and those that several tables have.

/** @type {(key: string | ((row: Item) => any)) => (row: Item) => any} */
const getter = (key) => (typeof key === "string" ? (row) => row[key] : key);

/** @type {(title: string, key: string | ((row: Item) => any), hint?: string) => Column} */
function textColumn(title, key, hint) {
  const value = (row) => getter(key)(row) || undefined;
  return { title, value, cell: value, hint };
}

/** @type {(title: string, key: string | ((row: Item) => any), format: (value?: number) => Content, hint?: string) => Column} */
const numberColumn = (title, key, format, hint) => ({
  title,
  value: getter(key),
  isNumber: true,
  cell: (row) => format(getter(key)(row)),
  hint,
});

/**
 * A time below its error shows as no number, and sorts below every other.
 * @type {(title: string, key: any, errorKey?: any, hint?: string) => Column}
 */
function timeColumn(title, key, errorKey = "error_us", hint = undefined) {
  const [value, error] = [getter(key), getter(errorKey)];
  const rank = (row) => (value(row) < error(row) ? -Infinity : value(row));
  return { title, value, rank, isNumber: true, cell: (row) => figure(value(row), error(row)), hint };
}

/** @type {(key: any, errorKey: any, parts: (row: Item) => any[][]) => Column} */
const barColumn = (key, errorKey, parts) => ({
  title: "",
  value: getter(key),
  isNumber: true,
  cell: (row, most) => bar(parts(row), getter(errorKey)(row), most),
});

/** @type {(key?: any) => Column} */
const errorColumn = (key = "error_us") => numberColumn("± µs", key, errorText, "Half the width of the 95% interval");

/** Files of one name keep their folders. @type {(place?: string) => string} */
const shortPlace = (place = "") => (namesakes.has(fileName(place).replace(/:\d+$/, "")) ? place : fileName(place));
/** @type {Set<string>} */
const namesakes = new Set();

/** @type {(places: string[]) => void} */
function notePlaces(places) {
  const files = new Set(places.map((place) => place.replace(/:\d+$/, "")));
  for (const [name, alike] of Map.groupBy(files, fileName)) if (alike.length > 1) namesakes.add(name);
}

/** @type {(title: string, key: any) => Column} */
const placeColumn = (title, key) => ({
  ...textColumn(title, key),
  rank: (row) => shortPlace(getter(key)(row)),
  cell: (row) => shortPlace(getter(key)(row)),
});

const SHARE = numberColumn("share", "share", percent, "Of the step");
const SOURCE = placeColumn("source", (row) => row.source ?? row.made_from);
const BYTES = numberColumn("bytes", "bytes", (bytes) => count(bytes, "B"));
const ESTIMATE = numberColumn(
  "estimated µs",
  "estimated_us",
  estimated,
  "Not measured, but worked out from bytes and bandwidth",
);
/** @type {Column} */
const CODE = { ...textColumn("code", "code"), cell: (row) => row.code && el("code", {}, row.code) };
const [OPCODE, SHAPE, DOES, NOTE] = ["opcode", "shape", "does", "note"].map((key) => textColumn(key, key));

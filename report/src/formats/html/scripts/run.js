// A run and its module's code, parsed when they are first needed.

const NO_SCOPE = "(no scope)";

/** @type {<T>(make: (key: any) => T) => (key: any) => T} */
function remembered(make) {
  const made = new Map();
  return (key) => made.get(key) ?? made.set(key, make(key)).get(key);
}

/** @type {(items: Item[]) => Map<string, Item>} */
const byName = (items) => new Map(items.map((item) => [item.name, item]));

/** @type {(position: number) => Run} */
const runAt = remembered((position) => {
  const run = { ...index.runs[position], ...block(`run-${position}`), position };
  for (const kernel of run.kernels) {
    if (kernel.step_us !== undefined) kernel.step_error_us = times(kernel.error_us, kernel.weight);
    for (const op of kernel.ops) Object.assign(op, { kernel, path: op.path ?? kernel.path });
  }
  notePlaces(run.lines.map((line) => line.name));
  const lists = ["kernels", "lines", "opcodes", "paths", "scopes", "layers"];
  run.named = Object.fromEntries(lists.map((list) => [list, byName(run[list])]));
  run.arrayOf = new Map(run.arrays.flatMap((line) => line.arrays.map((name) => [name, line])));
  run.ops = run.kernels.flatMap((kernel) => kernel.ops);
  run.clock = index.clocks.find((clock) => clock.device === run.device) ?? index.clocks[0];
  return run;
});

/** Each program once, on the first of its devices, which is the slowest. */
const PROGRAMS = index.runs
  .map((run, position) => ({ ...run, position }))
  .filter((run, position) => index.runs[position - 1]?.module !== run.module);

/** @type {Map<string, string>} */
const HOST_CODE = new Map(index.clocks.flatMap((clock) => clock.code));

/** @type {(module: number) => Item} */
const codeAt = remembered((module) => {
  const code = block(`code-${module}`);
  return { ...code, kernels: byName(code.kernels), lines: new Map([...HOST_CODE, ...code.lines]) };
});

/** A fused op's cost in its kernel, or else its time alone. @type {(op: Item) => number | undefined} */
const costOf = (op) => op.self_us ?? op.alone_us;
/** Zero below its error. @type {(op: Item) => number} */
const clearCost = (op) => (costOf(op) >= (op.error_us ?? 0) ? costOf(op) : 0);
/** @type {(ops: Item[]) => Item | undefined} */
const mostExpensive = (ops) =>
  ops.reduce((best, op) => (!best || clearCost(op) > clearCost(best) ? op : best), undefined);
/** @type {(op: Item) => string | undefined} */
const placeOf = (op) => op.source ?? op.kernel?.source;

/** @type {(row: Item) => State} */
const kernelTarget = (row) => (row.kernel ? { kernel: row.kernel.name, op: row.name } : { kernel: row.name });
/** The name of a line of like arrays may be a pattern, and so not unique. @type {(line: Item) => State} */
const arrayTarget = (line) => ({ array: line.arrays[0] });
/** @type {(place?: string) => Content} */
const lineLink = (place) => place && link({ line: place }, shortPlace(place));

/** @type {(row: Item) => string} */
function wordsIn(row) {
  const arrays = row.arrays ?? row.parts?.map((part) => part.array).filter((name) => name?.includes("["));
  return [
    row.name,
    row.alias,
    row.opcode,
    row.does,
    row.shape,
    row.scope,
    row.path,
    row.source,
    row.code,
    row.made_from,
    row.paths?.join(" "),
    arrays?.join(" "),
  ].join(" ");
}

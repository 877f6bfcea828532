// The views that are one table: lines, arrays, kernels, fused ops, opcodes and loops.

const TOTAL_TIME = timeColumn("µs a step", "time_us");
const STEP_TIME = timeColumn("µs a step", "step_us", "step_error_us", "All its executions in one step");
const PER_STEP = numberColumn("per step", "per_step", plain, "How often it runs");
const ARRAY_NAME = textColumn("array", "name");
const ARRAY_COUNT = numberColumn("count", "count", plain, "Like arrays of like layers are one row");
const BOUND = textColumn(
  "bound",
  (row) => row.bound && row.bound + (row.bound_is_guess ? "?" : ""),
  "What limits it, with ? where only its opcodes suggest it",
);
const TOTAL_KEYS = [
  ["op", "ops and library calls"],
  ["load", "traffic"],
  ["launch", "launch"],
  ["other", "undivided"],
  ["base", "the rest"],
];
const TOTAL_BAR = barColumn("time_us", "error_us", (row) => {
  const rest = row.time_us - sum([0, row.ops_us, row.traffic_us, row.launch_us, row.undivided_us]);
  return [
    ["op", row.ops_us],
    ["load", row.traffic_us],
    ["launch", row.launch_us],
    ["other", row.undivided_us],
    ["base", rest],
  ];
});
const TOTAL_COLUMNS = [
  TOTAL_TIME,
  errorColumn(),
  SHARE,
  TOTAL_BAR,
  timeColumn("ops µs", "ops_us", "ops_error_us", "Measured for these ops themselves"),
  numberColumn("traffic µs", "traffic_us", micros, "Loads and stores of the kernels that XLA files here"),
  numberColumn("kernels", "kernels", plain),
];

/** @type {(kernel: Item) => any[][]} */
function kernelBars(kernel) {
  const own = (kind) => [kind, sum(kernel.parts.filter((part) => part.kind === kind).map((part) => part.time_us))];
  const parts =
    kernel.base_us === undefined
      ? [["other", kernel.time_us]]
      : [["op", kernel.time_us - kernel.base_us], ...["load", "store", "launch", "base", "unexplained"].map(own)];
  return parts.map(([kind, us]) => [kind, times(us, kernel.weight)]);
}

/** @type {(title: string, value: (launch: Item) => number, format?: (value?: number) => string) => Column} */
const launchColumn = (title, value, format = plain) =>
  numberColumn(title, (row) => row.kernel_details && value(row.kernel_details), format);
/** @type {(key: string) => Column} */
const sizesColumn = (key) => ({
  ...launchColumn(key, (launch) => launch[key]?.reduce((a, b) => a * b)),
  cell: (row) => row.kernel_details?.[key]?.join("×").replace(/(×1)+$/, ""),
});

/** @type {(run: Run) => Column[]} */
function kernelColumns(run) {
  const repeats = run.kernels.some((kernel) => kernel.weight !== 1);
  return [
    textColumn("kernel", "name"),
    STEP_TIME,
    errorColumn("step_error_us"),
    SHARE,
    barColumn("step_us", "step_error_us", kernelBars),
    ...(repeats ? [PER_STEP, timeColumn("µs each", "time_us", "error_us", "The median execution")] : []),
    SHAPE,
    DOES,
    SOURCE,
    BOUND,
    OPCODE,
    numberColumn("span µs", "span_us", micros, "With all that it runs, or from start to done"),
    BYTES,
    launchColumn("regs", (launch) => launch.registers),
    launchColumn("occupancy", (launch) => launch.occupancy, percent),
    sizesColumn("grid"),
    sizesColumn("block"),
    launchColumn(
      "shared",
      (launch) => sum([launch.static_shared_bytes, launch.dynamic_shared_bytes]),
      (bytes) => count(bytes, "B"),
    ),
    textColumn("copies", "memory_copies"),
    textColumn("slowest", "slowest_device"),
    textColumn("scope", (row) => row.path !== NO_SCOPE && row.path),
    NOTE,
  ];
}

/** @type {(key: string) => (op: Item) => number | undefined} */
const inStep = (key) => (op) => times(op[key], op.kernel.weight);
const OP_COLUMNS = [
  textColumn("op", "name"),
  OPCODE,
  timeColumn("self µs", "self_us", "error_us", "Its own part of one execution of its kernel"),
  timeColumn("alone µs", "alone_us", "error_us", "As its own kernel. It is no share of the fusion"),
  errorColumn(),
  barColumn(costOf, "error_us", (row) => [["op", costOf(row)]]),
  timeColumn("µs a step", inStep("self_us"), inStep("error_us")),
  timeColumn("incl µs", "inclusive_us", "inclusive_error_us", "With the ops and the loads that only it needs"),
  {
    ...timeColumn("unhidden", "unhidden_us", "unhidden_error_us"),
    cell: (row) => row.unhidden_us !== undefined && nanosWithError(row.unhidden_us, row.unhidden_error_us),
  },
  SHAPE,
  textColumn("kernel", (row) => row.kernel.name),
  SOURCE,
  NOTE,
];
/** @type {Column} */
const ARRAY_TIME = {
  ...timeColumn(
    "µs a step",
    (row) => sum([row.time_us, row.estimated_us]),
    (row) => (row.estimated_us === undefined ? row.error_us : undefined),
    "With ~ if a part of it is estimated from bytes",
  ),
  cell: (row) =>
    row.estimated_us === undefined ? figure(row.time_us, row.error_us) : estimated(ARRAY_TIME.value(row)),
};
/** @type {(rows: Item[]) => string} */
const trafficOrder = (rows) => orderBy(rows, [ARRAY_TIME, BYTES], ["µs a step", "bytes"]);
const ARRAY_COLUMNS = [
  ARRAY_NAME,
  ARRAY_COUNT,
  ARRAY_TIME,
  SHAPE,
  SOURCE,
  timeColumn("measured µs", "time_us"),
  errorColumn(),
  barColumn("time_us", "error_us", (row) => [["load", row.time_us]]),
  ESTIMATE,
  BYTES,
  numberColumn("loads", "loads", plain),
  numberColumn("stores", "stores", plain),
  CODE,
];
const LOOP_COLUMNS = [
  textColumn("loop", "name"),
  numberColumn("trips", "trips", plain),
  numberColumn("µs a trip", "trip_us", micros, "With all that it runs"),
  numberColumn(
    "control µs a trip",
    (row) => (row.trips > 0 ? times(row.time_us, 1 / row.trips) : undefined),
    micros,
    "The loop's own part of a trip",
  ),
  numberColumn("µs a step", "loop_us", micros),
  barColumn("loop_us", "none", (row) => [["other", row.loop_us]]),
  textColumn("inside", "parent"),
  SOURCE,
];

/** @type {(title: string, remark: string, keys: string[][], options: (run: Run) => Omit<TableOptions, "id">) => View} */
function listing(title, remark, keys, options) {
  const draw = (run) => {
    const given = options(run);
    const controls = el("div", { class: "controls" }, heading("h2", title, remark), legend(keys));
    return (
      given.rows.length > 0 && [
        controls,
        table({ id: title.toLowerCase().replace(" ", "-"), words: wordsIn, ...given }),
      ]
    );
  };
  return { title, draw, has: (run) => options(run).rows.length, isFiltered: true };
}

const LINES = listing("Lines", "each microsecond of the timed ops is in one", TOTAL_KEYS, (run) => ({
  rows: run.lines,
  columns: [placeColumn("line", "name"), ...TOTAL_COLUMNS, CODE],
  order: "-µs a step",
  target: (row) => ({ line: row.name }),
}));
const OPCODES = listing("Opcodes", "a fusion's traffic and launch stay under fusion", TOTAL_KEYS, (run) => ({
  rows: run.opcodes.filter((total) => total.name),
  columns: [textColumn("opcode", "name"), ...TOTAL_COLUMNS],
  order: "-µs a step",
  target: (row) => ({ opcode: row.name }),
}));
const ARRAYS = listing("Arrays", "what each costs to load and store in one step", [], (run) => ({
  rows: run.arrays,
  columns: ARRAY_COLUMNS,
  order: trafficOrder(run.arrays),
  target: arrayTarget,
}));
const KERNELS = listing(
  "Kernels",
  "and other top-level ops",
  [
    ["op", "fused ops"],
    ["load", "loads"],
    ["store", "stores"],
    ["launch", "launch"],
    ["other", "undivided"],
  ],
  (run) => ({
    rows: run.kernels,
    columns: kernelColumns(run),
    order: "-µs a step",
    target: kernelTarget,
    words: (kernel) => [kernel, ...kernel.ops].map(wordsIn).join(" "),
  }),
);
const FUSED_OPS = listing("Fused ops", "inside the kernels", [], (run) => ({
  rows: run.ops,
  columns: OP_COLUMNS,
  order: orderBy(run.ops, OP_COLUMNS, ["µs a step", "alone µs"]),
  target: kernelTarget,
}));
const LOOPS = listing("Loops", "with all that they run", [], (run) => ({
  rows: run.kernels.filter((kernel) => kernel.trip_us !== undefined),
  columns: LOOP_COLUMNS,
  order: "-µs a step",
  target: kernelTarget,
}));

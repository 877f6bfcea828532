// A kernel: its figures and its parts, then its graph, its HLO and the user's lines.

const PARTS_ON_A_PAGE = 7;
const PART_COLUMNS = [
  textColumn("part", "name"),
  {
    ...timeColumn("time µs", "time_us"),
    cell: (row) => (row.kind === "unexplained" ? signed : figure)(row.time_us, row.error_us),
  },
  timeColumn("alone µs", "alone_us", "error_us", "As its own kernel. It is no share of the fusion"),
  errorColumn(),
  barColumn("time_us", "error_us", (row) => [[row.kind, row.time_us]]),
  ESTIMATE,
  BYTES,
  SHAPE,
];

/** @type {(run: Run, kernel: Item) => Content} */
function kernelFacts(run, kernel) {
  const has = (key) => kernel[key] !== undefined;
  const time = has("time_us") && withError(kernel.time_us, kernel.error_us);
  const repeats = has("per_step") && kernel.per_step !== 1;
  return [
    facts(
      has("loop_us") && el("b", {}, `${micros(kernel.loop_us)} µs a step, with all that it runs`),
      has("time_us") && (has("loop_us") ? `its own control ${time}` : el("b", {}, time)),
      repeats && `${plain(kernel.per_step)} times a step${has("step_us") ? `, for ${micros(kernel.step_us)} µs` : ""}`,
      has("share") && !has("loop_us") && `${percent(kernel.share)} of the step`,
      has("min_us") && `from ${micros(kernel.min_us)} to ${micros(kernel.max_us)} µs`,
      has("span_us") && !has("loop_us") && `span ${micros(kernel.span_us)} µs`,
      has("wait_us") && `of which it waits ${micros(kernel.wait_us)} µs`,
      kernel.bound && `${kernel.bound}-bound${kernel.bound_is_guess ? ", by its opcodes alone" : ""}`,
      has("bytes") &&
        `${count(kernel.bytes, "B")}${has("bandwidth_share") ? `, ${percent(kernel.bandwidth_share)} of peak` : ""}`,
      kernel.flops > 0 &&
        `${count(kernel.flops, "FLOP")}${has("flops_share") ? `, ${percent(kernel.flops_share)} of peak` : ""}`,
      kernel.slowest_device && `slowest on ${kernel.slowest_device}, with ${micros(kernel.slowest_us)} µs`,
      kernel.memory_copies && `copies ${kernel.memory_copies}`,
    ),
    facts(
      kernel.does,
      kernel.matmul,
      kernel.shape && el("code", { title: kernel.shape }, kernel.shape.replace(/^(.{0,70}\]), .{20,}\)$/, "$1, …)")),
      lineLink(kernel.source) || kernel.made_from,
      kernel.path !== NO_SCOPE && run.named.layers.has(kernel.path) && link({ scope: kernel.path }, kernel.path),
      kernel.parent && ["in ", link({ kernel: kernel.parent }, kernel.parent)],
      kernel.alias && `also called ${kernel.alias}`,
    ),
    kernel.launches.map((launch) => faint(`${launch.name}: ${launch.details}`)),
    kernel.note && faint(prose(`Note: ${kernel.note}.`)),
  ];
}

/** `row` is undefined for an instruction that runs nothing. @type {(op: Item, row: Item | undefined) => Content} */
function opFacts(op, row) {
  if (!row)
    return facts(
      [el("b", {}, op.name), ` (${op.opcode})`],
      "It has no time of its own, as it runs nothing or was not chosen.",
    );
  const has = (key) => row[key] !== undefined;
  return [
    facts(
      [el("b", {}, row.name), ` (${row.opcode})`],
      has("self_us") && `self ${withError(row.self_us, row.error_us)}`,
      has("inclusive_us") &&
        `with the ops and loads that feed only it ${withError(row.inclusive_us, row.inclusive_error_us)}`,
      has("alone_us") && `alone ${withError(row.alone_us, row.error_us)}, which is no share of the kernel`,
      has("unhidden_us") && `at most ${nanosWithError(row.unhidden_us, row.unhidden_error_us)}, where nothing hides it`,
      has("unhidden_us") && has("marginal_us") && `removing it saves ${nanosWithError(row.marginal_us, row.error_us)}`,
      costOf(row) === undefined && "its own cost was not measured",
      el("code", {}, row.shape),
      lineLink(row.source),
    ),
    row.note && faint(prose(`Note: ${row.note}.`)),
  ];
}

/** @type {(run: Run, kernel: Item) => Content} */
function partsTable(run, kernel) {
  const ops = kernel.ops
    .filter((op) => costOf(op) !== undefined)
    .map((op) => ({ ...op, kind: "op", time_us: op.self_us }));
  const rows = [...ops, ...kernel.parts];
  const order = orderBy(rows, PART_COLUMNS, ["time µs", "alone µs", "estimated µs", "bytes"]);
  const target = (row) =>
    row.kernel ? kernelTarget(row) : run.arrayOf.has(row.array) ? arrayTarget(run.arrayOf.get(row.array)) : undefined;
  const remark =
    kernel.base_us === undefined ? "no probe divided its time" : "in one execution; they add up to its time";
  return (
    rows.length > 0 && [
      heading("h3", "Its parts", remark),
      table({ id: "parts", rows, columns: PART_COLUMNS, order, target, pageSize: PARTS_ON_A_PAGE }),
    ]
  );
}

/** What a loop, a branch or a call runs, at any depth. @type {(run: Run, outer: Item) => Content} */
function insideTable(run, outer) {
  const [children, rows] = [Map.groupBy(run.kernels, (kernel) => kernel.parent), new Set([outer])];
  for (const row of rows) children.get(row.name)?.forEach((child) => rows.add(child));
  const trips = outer.trips_in_step;
  const columns = [
    textColumn("kernel", "name"),
    timeColumn(
      "µs a trip",
      (row) => (trips > 0 ? times(row.step_us, 1 / trips) : undefined),
      (row) => times(row.step_error_us, 1 / trips),
    ),
    STEP_TIME,
    errorColumn("step_error_us"),
    PER_STEP,
    DOES,
    SOURCE,
  ];
  const title =
    outer.trip_us === undefined ? "What it runs" : `${plain(outer.trips)} trips of ${micros(outer.trip_us)} µs`;
  return (
    rows.size > 1 && [
      heading("h3", title, `the row ${outer.name} is the control and the launches`),
      table({
        id: "inside",
        rows: [...rows],
        columns,
        order: "-µs a step",
        target: (row) => (row === outer ? undefined : kernelTarget(row)),
        pageSize: 12,
      }),
    ]
  );
}

/** @type {Details} */
function kernelDetails(run, name) {
  const kernel = run.named.kernels.get(name);
  return kernel && { title: name, kind: kernel.opcode, draw: () => drawnKernel(run, kernel) };
}

/** @type {(run: Run, kernel: Item) => Content} */
function drawnKernel(run, kernel) {
  const { kernels, lines, stacks } = codeAt(run.module);
  const code = kernels.get(kernel.name) ?? { name: kernel.name, text: "The profile has no HLO for it.", body: [] };
  const [rows, most] = [byName(kernel.ops), largest(kernel.ops.map(clearCost), 0)];
  const opTarget = (row) => ({ kernel: kernel.name, op: row.name });
  const hloLine = (op) => {
    const row = rows.get(op.name);
    const onclick = ({ currentTarget }) => getSelection().isCollapsed && openFrom(currentTarget, opTarget(op), true);
    const cost = row && figure(costOf(row), row.error_us);
    return el(
      "div",
      { class: "line opens", "data-op": op.name, style: heat(row ? clearCost(row) : 0, most), onclick },
      el("span", {}, cost),
      el("span", {}, op.text),
    );
  };
  const byPlace = Map.groupBy([...kernel.ops, kernel].filter(placeOf), placeOf);
  const look = (place) =>
    byPlace.has(place) && {
      us: sum(byPlace.get(place).map(clearCost)),
      target: opTarget(mostExpensive(byPlace.get(place))),
    };
  const [chosen, calls] = [el("div", { id: "op" }), el("div", { id: "calls" })];
  const unit =
    most > 0 &&
    (kernel.ops.some((op) => op.alone_us !== undefined) ? "with each op's µs alone" : "with each op's own µs");
  const graph = graphPane(run, kernel, code.body);
  /** @type {[string, Content, any][]} */
  const offered = [
    ["HLO", unit, el("div", { id: "hlo", class: "pane code" }, code.body.map(hloLine), hloLine(code))],
    [
      "Source",
      unit,
      byPlace.size > 0 &&
        el("div", { id: "source", class: "pane code" }, sourceLines(lines, [...byPlace.keys()], look)),
    ],
  ];
  const panes = offered.filter(([, , pane]) => pane);

  follow(chosen, () => {
    const name = state.op ?? (most > 0 ? mostExpensive(kernel.ops).name : kernel.name);
    const [op, row] = [code.body.find((it) => it.name === name), rows.get(name)];
    for (const pane of [graph, ...panes.map((it) => it[2])].filter(Boolean)) {
      for (const node of pane.querySelectorAll("[data-op], [data-place]")) {
        node.classList.toggle(
          "chosen",
          node.dataset.op ? node.dataset.op === name : node.dataset.place === placeOf(row ?? kernel),
        );
      }
      reveal(pane, pane.querySelector(".chosen"));
    }
    const content = op || row ? opFacts(op, row) : name !== kernel.name && el("p", {}, `It has no op ${name}.`);
    show(chosen, content).className = content ? "card plain" : "";
    show(calls, callStack(stacks[(op ?? code).stack], lines));
  });
  const titled = panes.map(([title, remark, pane]) => el("div", {}, heading("h3", title, remark), pane));
  return [
    kernelFacts(run, kernel),
    chosen,
    insideTable(run, kernel),
    partsTable(run, kernel),
    graph && [graphControls(graph), graph],
    el("div", { class: "beside" }, titled),
    calls,
  ];
}

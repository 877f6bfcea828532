// The first view: where the time went, what to change, and the most expensive lines, arrays and kernels.

const ROWS_IN_OVERVIEW = 6;
const MOST_WARNINGS = 2;
const OTHER_KINDS = ["other", "idle", "noise"];
const SHARE_KINDS = {
  "no timed op": "scope",
  "fused ops": "op",
  loads: "load",
  stores: "store",
  launches: "launch",
  unexplained: "base",
  "the rest of fusions": "base",
  "library calls": "compute",
  "undivided fusions": "memory",
};

/** @type {(run: Run) => Content} */
function stepSummary(run) {
  let others = 0;
  const share = (part) => ({
    kind: Object.hasOwn(SHARE_KINDS, part.name) ? SHARE_KINDS[part.name] : OTHER_KINDS[others++ % OTHER_KINDS.length],
    share: part.share,
    text: `${part.name} ${percent(part.share)}`,
  });
  const covered = sum(run.kernels.map((kernel) => kernel.share));
  const title =
    run.step_us === undefined
      ? `${run.program} took ${duration(run.total_us)} in all.`
      : `A step takes ${duration(run.step_us)} on ${run.device}.`;
  const remark = [
    run.error_us !== undefined && `± ${duration(run.error_us)}`,
    covered > 1.05 && ` · its ops overlap, and make up ${percent(covered)}`,
    run.peak_bytes && [" · ", link({ view: "memory" }, `${count(run.peak_bytes, "B")} of memory`)],
  ];
  return el(
    "div",
    { id: "step" },
    heading("h2", title, remark),
    stack(run.breakdown.map(share)),
    run.note && faint(prose(`Note: ${run.note}.`)),
  );
}

/** @type {(run: Run) => Content} */
function findingCards(run) {
  const card = (finding) => {
    const target = findingTarget(run, finding);
    const title = [
      el("span", { class: "better" }, `Save ${duration(finding.saving_us)}`),
      " · ",
      link(target, findingTitle(finding)),
    ];
    const [low, high] = [finding.saving_low_us, finding.saving_high_us];
    const range =
      low > 0 ? `${duration(low)} to ${duration(high)} a step` : `perhaps nothing, at most ${duration(high)} a step`;
    const node = el(
      "div",
      { class: "card" },
      heading("h3", title, range),
      el("p", {}, linked(run, finding, finding.sentences[0]), " ", prose(finding.sentences[1])),
    );
    return follow(node, () => node.classList.toggle("chosen", isOpen(target)));
  };
  return el(
    "div",
    { id: "findings" },
    heading("h2", "Findings", run.findings.length > 0 && "each opens its lines, kernels and arrays"),
    run.findings.map(card),
    el("p", {}, prose(run.limit)),
  );
}

/** @type {(id: string, title: string, rows: Item[], columns: Column[], order: string, target: (row: Item) => State) => Content} */
function firstRows(id, title, rows, columns, order, target) {
  const all = rows.length > ROWS_IN_OVERVIEW && link({ view: id }, `all ${rows.length}`);
  return (
    rows.length > 0 && [
      heading("h2", title, all),
      table({ id: `first-${id}`, rows: rows.slice(0, ROWS_IN_OVERVIEW), columns, order, target }),
    ]
  );
}

/** The run's program on each device, and the other programs. @type {(run: Run) => Content} */
function otherRuns(run) {
  const all = index.runs.map((it, position) => ({ ...it, position }));
  const [devices, programs] = [all.filter((it) => it.module === run.module), PROGRAMS.filter((it) => !it.is_set_up)];
  const step = [timeColumn("µs a step", "step_us", "none"), errorColumn()];
  const total = numberColumn("µs in all", "total_us", micros);
  const target = (row) => ({ ...otherRun(row.position), view: "overview" });
  return [
    devices.length > 1 && [
      heading("h2", "Devices"),
      table({
        id: "devices",
        rows: devices,
        columns: [
          textColumn("device", "device"),
          ...step,
          barColumn("step_us", "error_us", (row) => [["other", row.step_us]]),
          total,
          textColumn("model", "model"),
        ],
        order: "-µs a step",
        target,
        pageSize: 16,
      }),
    ],
    programs.length > 1 && [
      heading("h2", "Programs"),
      table({
        id: "programs",
        rows: programs,
        columns: [
          textColumn("program", "program"),
          total,
          numberColumn("calls", "steps", plain),
          ...step,
          numberColumn("best saving µs", "saving_us", micros),
        ],
        order: "-µs in all",
        target,
        pageSize: 10,
      }),
    ],
  ];
}

/** @type {View} */
const OVERVIEW = {
  title: "Overview",
  draw: (run) => [
    warnings(index.warnings.slice(0, MOST_WARNINGS)),
    index.warnings.length > MOST_WARNINGS &&
      el(
        "details",
        {},
        el("summary", {}, counted(index.warnings.length - MOST_WARNINGS, "more warning")),
        warnings(index.warnings.slice(MOST_WARNINGS)),
      ),
    el(
      "div",
      { class: "beside" },
      run.clock &&
        el(
          "div",
          { id: "clock" },
          clockSummary(run),
          run.clock.doubts.map((it) => faint(it)),
        ),
      stepSummary(run),
    ),
    run.spread && el("p", { id: "spread" }, run.spread),
    el(
      "div",
      { class: "beside" },
      findingCards(run),
      el(
        "div",
        {},
        otherRuns(run),
        firstRows(
          "lines",
          "Lines",
          run.lines,
          [placeColumn("line", "name"), TOTAL_TIME, SHARE, TOTAL_BAR, CODE],
          "-µs a step",
          (row) => ({ line: row.name }),
        ),
        run.lines.length > 0 && legend(TOTAL_KEYS),
        firstRows(
          "arrays",
          "Arrays",
          run.arrays,
          [ARRAY_NAME, ARRAY_COUNT, ARRAY_TIME, BYTES, SHAPE],
          trafficOrder(run.arrays),
          arrayTarget,
        ),
        firstRows(
          "kernels",
          "Kernels",
          run.kernels,
          [textColumn("kernel", "name"), STEP_TIME, SHARE, DOES, SHAPE],
          "-µs a step",
          kernelTarget,
        ),
      ),
    ),
    el(
      "div",
      { id: "method" },
      heading("h2", "How it was measured"),
      el("p", {}, prose(run.about.join(" "))),
      index.notes.map((note) => faint(prose(note))),
    ),
  ],
};

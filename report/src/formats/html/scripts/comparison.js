// Starts the page of a diff: the step, then findings, lines and scopes, and last the ops, whose names an edit changes.

const FIRST_CHANGES = 8;
const FATES = { gone: "Gone", new: "New", remains: "Remains" };

/** Red and green would be a verdict. @type {(run: Run, change: Item) => string} */
const toneOf = (run, change) =>
  run.different_work || change.is_marked === false ? "other" : change.change_us > 0 ? "worse" : "better";
/** @type {(change: Item) => number | undefined} */
const beforeOf = (change) => (change.note === "new" ? undefined : change.before_us);
/** @type {(change: Item) => number | undefined} */
const afterOf = (change) => (change.note === "gone" ? undefined : change.after_us);

const LISTS = {
  lines: { title: "Lines", name: placeColumn("line", (row) => row.name ?? "(no line)"), more: [CODE] },
  scopes: { title: "Scopes", name: textColumn("scope", (row) => row.name ?? "(no scope)"), more: [] },
  changes: { title: "Ops", name: textColumn("op", "name"), more: [OPCODE, SOURCE] },
};

/** @type {(run: Run) => Column} */
const changeColumn = (run) => ({
  ...numberColumn("change µs", "change_us", signed, "Sorted by its size, whatever its sign"),
  rank: (row) => Math.abs(row.change_us),
  cell: (row) => el("span", { class: toneOf(run, row) }, signed(row.change_us)),
});

/** @type {(run: Run, key: string, isBrief: boolean) => Content} */
function changesTable(run, key, isBrief) {
  const { name, more } = LISTS[key];
  const rows = isBrief ? run[key].filter((row) => row.is_marked !== false).slice(0, FIRST_CHANGES) : run[key];
  const columns = [
    name,
    ...(isBrief ? [] : [numberColumn("before µs", beforeOf, micros), numberColumn("after µs", afterOf, micros)]),
    changeColumn(run),
    errorColumn(),
    barColumn("change_us", "error_us", (row) => [[toneOf(run, row), Math.abs(row.change_us)]]),
    textColumn("note", (row) => [row.note, row.is_marked === false && "too small to tell"].filter(Boolean).join(", ")),
    ...more,
  ];
  const words = (row) =>
    [
      row.name,
      row.opcode,
      row.source,
      row.scope,
      row.code,
      row.kernels_before?.join(" "),
      row.kernels_after?.join(" "),
    ].join(" ");
  const positions = new Map(run[key].map((row, at) => [row, at]));
  const target = (row) => ({ change: `${key}-${positions.get(row)}` });
  return (
    rows.length > 0 &&
    table({
      id: isBrief ? `first-${key}` : key,
      rows,
      columns,
      order: "-change µs",
      target,
      words: isBrief ? undefined : words,
    })
  );
}

/** @type {(before?: number, after?: number, errors?: number[]) => Content} */
function beforeAndAfter(before, after, errors = []) {
  const most = largest([before ?? 0, after ?? 0]);
  const side = (title, us, error) =>
    us !== undefined && [
      faint(`${title}: ${withError(us, error)}`),
      el(
        "div",
        { class: "stack", style: `width:${(100 * us) / most || 0}%` },
        el("div", { class: "memory", style: "flex:1" }),
      ),
    ];
  return [side("Before", before, errors[0]), side("After", after, errors[1])];
}

/** @type {Details} */
function changeDetails(run, id) {
  const [key, at] = id.split("-");
  const change = Object.hasOwn(LISTS, key) ? run[key][+at] : undefined;
  const draw = () => {
    const kernels = (title, names) => names?.length > 0 && el("p", {}, `${title}: `, el("code", {}, names.join(", ")));
    const ops =
      key === "lines"
        ? run.changes.filter((op) => op.source === change.name && (op.note === "gone") === (change.note === "gone"))
        : [];
    const columns = [textColumn("op", "name"), changeColumn(run), errorColumn(), NOTE];
    return [
      facts(
        el(
          "b",
          { class: toneOf(run, change) },
          `${signed(change.change_us)} µs${change.error_us === undefined ? "" : ` ± ${errorText(change.error_us)}`}`,
        ),
        change.note,
        change.is_marked === false && "within the error, or too small to mark",
        change.op_change_us !== undefined && `the op's own cost ${signed(change.op_change_us)} µs`,
        change.name_before && `was ${shortPlace(change.name_before)}`,
        shortPlace(change.source),
        change.scope,
      ),
      change.code && el("p", {}, el("code", {}, change.code)),
      beforeAndAfter(beforeOf(change), afterOf(change)),
      kernels("Kernels before", change.kernels_before),
      kernels("Kernels after", change.kernels_after),
      ops.length > 0 && [
        heading("h3", "Marked ops of this line"),
        table({
          id: "line-ops",
          rows: ops,
          columns,
          order: "-change µs",
          target: (op) => ({ change: `changes-${run.changes.indexOf(op)}` }),
          pageSize: 12,
        }),
      ],
    ];
  };
  return change && { title: String(LISTS[key].name.cell(change)), kind: LISTS[key].name.title, draw };
}

/** @type {(run: Run) => Content} */
function comparisonOverview(run) {
  const card = (finding) => {
    const was = finding.saving_before_us === undefined ? "" : `, and was ${duration(finding.saving_before_us)}`;
    return el(
      "div",
      { class: finding.fate === "gone" ? "card" : "card plain" },
      heading("h3", `${FATES[finding.fate]}: ${finding.title}`, `predicted ${duration(finding.saving_us)}${was}`),
      el("p", {}, prose(finding.text)),
    );
  };
  const first = ([key, { title }]) => {
    const grid = changesTable(run, key, true);
    return (
      grid && [
        heading("h2", title, link({ view: key }, `all ${run[key].length}`)),
        key === "scopes" && faint(index.scopes_legend),
        key === "changes" && run.headline && el("p", {}, prose(run.headline)),
        grid,
      ]
    );
  };
  const [verdict, ...more] = run.verdict;
  return [
    warnings(index.warnings),
    el(
      "div",
      { id: "verdict" },
      heading("h2", verdict ?? run.title),
      more.map((text) => el("p", {}, text)),
      run.outcome && el("p", {}, el("b", {}, run.outcome)),
    ),
    beforeAndAfter(run.step_before?.median_us, run.step_after?.median_us, [
      run.step_before?.error_us,
      run.step_after?.error_us,
    ]),
    el(
      "div",
      { class: "beside" },
      run.findings.length > 0 && el("div", { id: "findings" }, heading("h2", "Findings"), run.findings.map(card)),
      el(
        "div",
        {},
        Object.entries(LISTS).map(first),
        run.unlisted.map((text) => faint(text)),
      ),
    ),
  ];
}

/** @type {(key: string) => View} */
const changesView = (key) => ({
  title: LISTS[key].title,
  isFiltered: true,
  has: (run) => run[key].length,
  draw: (run) =>
    run[key].length > 0 && [
      heading("h2", LISTS[key].title, `for one ${run.is_per_execution ? "execution" : "step"}`),
      key === "scopes" && faint(index.scopes_legend),
      changesTable(run, key, false),
      key === "changes" && run.unlisted.map((text) => faint(text)),
    ],
});

notePlaces(index.runs.flatMap((run) => run.lines.flatMap((line) => line.name ?? [])));
if (index.runs.length) {
  const lists = Object.fromEntries(Object.keys(LISTS).map((key) => [key, changesView(key)]));
  start(
    (position) => index.runs[position],
    { overview: { title: "Overview", draw: comparisonOverview }, ...lists },
    { change: changeDetails },
  );
} else {
  show(byId("view"), el("p", {}, "The profiles have no program in common."), warnings(index.warnings));
}

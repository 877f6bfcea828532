// The table: kernels, fused ops or a roll-up, searched and sorted.

const PAGE_OF_ROWS = 200;

// A column sorts by `value`, and shows `cell`, which gets the row and the column's largest value.
const textColumn = (title, value, cell = value) => ({ title, value, cell });
const numberColumn = (title, value, format) => ({ title, value, isNumber: true, cell: (row) => format(value(row), row.error_us) });
const barColumn = (value, parts) => ({ title: "", value, isNumber: true, cell: (row, most) => bar(parts(row), row.error_us, most) });
const launchColumn = (title, value, format = (it) => String(it ?? "")) =>
  numberColumn(title, (row) => (row.kernel_details && value(row.kernel_details)) ?? undefined, format);
const sizesColumn = (key) => ({
  ...launchColumn(key, (launch) => launch[key]?.reduce((a, b) => a * b)),
  cell: (row) => row.kernel_details?.[key]?.join("×").replace(/(×1)+$/, ""),
});
const ERROR = numberColumn("± µs", (row) => row.error_us, errorText);
const SHARE = numberColumn("share", (row) => row.share, percent);
const SOURCE = textColumn("source", (row) => row.source ?? row.made_from, (row) => fileName(row.source) || row.made_from);
const BYTES = numberColumn("bytes", (row) => row.bytes, (bytes) => count(bytes, "B"));
const ESTIMATE = numberColumn("estimated µs", (row) => row.estimated_us, estimated);
const CODE = textColumn("code", (row) => row.code, (row) => row.code && el("code", {}, row.code));
const [NAME, OPCODE, SHAPE, SCOPE, NOTE] = ["name", "opcode", "shape", "scope", "note"].map((key) => textColumn(key, (row) => row[key]));
const ownOf = (kernel) => (kernel.base_us === undefined ? undefined : kernel.time_us - kernel.base_us);
const partUs = (kernel, kind) => kernel.parts.reduce((sum, part) => sum + (part.kind === kind ? (part.time_us ?? 0) : 0), 0);
const baseBars = (kernel) =>
  kernel.launch_us === undefined ? [["other", kernel.base_us ?? kernel.time_us]] : ["load", "store", "launch"].map((kind) => [kind, partUs(kernel, kind)]);

const KERNEL_COLUMNS = [
  NAME, OPCODE, numberColumn("time µs", (row) => row.time_us, figure), ERROR,
  barColumn((row) => row.time_us, (row) => [...baseBars(row), ["op", ownOf(row)]]),
  numberColumn("base µs", (row) => row.base_us, figure),
  numberColumn("span µs", (row) => row.span_us, micros),
  numberColumn("per step", (row) => (row.per_step === 1 || row.count === undefined ? undefined : row.per_step), (runs) => String(runs === undefined ? 1 : +runs.toFixed(2))),
  SHARE, SOURCE, textColumn("bound", (row) => row.bound, boundOf), NOTE,
  BYTES, numberColumn("of peak", (row) => row.bandwidth_share, percent),
  launchColumn("regs", (launch) => launch.registers), launchColumn("occupancy", (launch) => launch.occupancy, percent),
  sizesColumn("grid"), sizesColumn("block"),
  launchColumn("shared", (launch) => launch.static_shared_bytes + (launch.dynamic_shared_bytes ?? 0) || undefined, (bytes) => count(bytes, "B")),
  textColumn("copies", (row) => row.memory_copies || undefined), SCOPE,
];
const OP_COLUMNS = [
  NAME, OPCODE, numberColumn("self µs", (row) => row.self_us, figure), numberColumn("alone µs", (row) => row.alone_us, figure), ERROR,
  barColumn(costOf, (row) => [["op", costOf(row)]]),
  { ...numberColumn("incl µs", (row) => row.inclusive_us), cell: (row) => figure(row.inclusive_us, row.inclusive_error_us) },
  { ...numberColumn("unhidden", (row) => row.unhidden_us), cell: (row) => row.unhidden_us !== undefined && nanosWithError(row.unhidden_us, row.unhidden_error_us) },
  textColumn("kernel", (row) => row.fusion), SOURCE, NOTE, SCOPE,
];
const totalColumns = (by) => [
  textColumn(by, (row) => row.name ?? `(no ${by})`, (row) => (by === "source" ? fileName(row.name) : row.name) || `(no ${by})`),
  numberColumn("time µs", (row) => row.time_us, figure), ERROR,
  barColumn((row) => row.time_us, (row) => [["op", row.ops_us], ["other", row.base_us], ["scope", row.undivided_us]]),
  SHARE,
  { ...numberColumn("ops µs", (row) => row.ops_us), cell: (row) => figure(row.ops_us, row.ops_error_us) },
  ...["base", "undivided"].map((part) => numberColumn(`${part} µs`, (row) => row[`${part}_us`], micros)),
  ...["traffic", "launch"].map((part) => numberColumn(`${part} µs`, (row) => row[`${part}_us`], micros)),
  numberColumn("unexplained µs", (row) => row.unexplained_us, signed), CODE,
];
const PART_COLUMNS = [
  textColumn("part", (row) => row.name),
  { ...numberColumn("time µs", (row) => row.time_us), cell: (row) => (row.kind === "unexplained" ? signed : figure)(row.time_us, row.error_us) },
  ERROR, barColumn((row) => row.time_us, (row) => [[row.kind, row.time_us]]), ESTIMATE, BYTES, SHAPE, SOURCE,
];
const ARRAY_COLUMNS = [
  textColumn("array", (row) => row.name), numberColumn("count", (row) => row.count, String),
  numberColumn("time µs", (row) => row.time_us, figure), ERROR, barColumn((row) => row.time_us, (row) => [["load", row.time_us]]),
  SHARE, ESTIMATE, BYTES,
  ...["loads", "stores"].map((key) => numberColumn(key, (row) => row[key], (times) => String(+times.toFixed(2)))),
  SHAPE, SOURCE, SCOPE, CODE,
];

const usedColumns = (columns, rows) => columns.filter((column) => rows.some((row) => column.value(row) !== undefined));

/** `heading` makes a column's heading, and `activate` gets a row that was clicked. */
function grid(columns, rows, activate, heading = (column) => el("th", { class: column.isNumber ? "number" : undefined }, column.title)) {
  const most = columns.map((column) => column.isNumber && largest(rows.map((row) => column.value(row) ?? 0)));
  const cell = (row) => (column, index) =>
    el("td", { class: column.isNumber ? "number" : undefined, title: column.isNumber ? undefined : column.value(row) }, column.cell(row, most[index]));
  const line = (row) => {
    const onclick = ({ currentTarget }) => {
      currentTarget.parentNode.querySelector(".chosen")?.classList.remove("chosen");
      currentTarget.classList.add("chosen");
      activate(row);
    };
    return el("tr", { tabindex: 0, onclick, onkeydown: (event) => event.key === "Enter" && onclick(event) }, columns.map(cell(row)));
  };
  return el("table", {}, el("thead", {}, el("tr", {}, columns.map(heading))), el("tbody", {}, rows.map(line)));
}

const searchText = (row) =>
  (row.text ??= [row.name, row.alias, row.opcode, row.shape, row.scope, row.path?.join("/"), row.source, row.code, row.made_from,
    row.arrays?.join(" "), row.parts?.map((part) => part.argument).join(" ")].join(" ").toLowerCase());

/** Gives a function that lists the kernels behind a line of a roll-up. */
function showTable(section, run, choose) {
  const ops = run.kernels.flatMap((kernel) => kernel.ops.map((op) => Object.assign(op, { kernel })));
  const clear = (op) => (costOf(op) < op.error_us ? 0 : (costOf(op) ?? -1) * op.per_step);
  const rollUp = (by) => ({ rows: run.totals[by], columns: totalColumns(by), activate: listMembers });
  const listings = new Map([
    ["kernels", { rows: run.kernels, columns: KERNEL_COLUMNS, activate: (kernel) => choose(kernel, soughtIn(kernel)) }],
    ["fused ops", { rows: ops.sort((a, b) => clear(b) - clear(a)), columns: OP_COLUMNS, activate: (op) => choose(op.kernel, op) }],
    ["by source line", rollUp("source")], ["by scope", rollUp("scope")], ["by opcode", rollUp("opcode")],
    ["by array", { rows: run.arrays, columns: ARRAY_COLUMNS, activate: listMembers }],
  ]);
  let [sorted, direction, limit, words, total] = [undefined, -1, PAGE_OF_ROWS, []];
  // `a.py:7` must not find line 70.
  const has = (text, word) => (/:\d+$/.test(word) ? `${text} `.includes(`${word} `) : text.includes(word));
  const matches = (row) => words.length > 0 && words.every((word) => has(searchText(row), word));
  const soughtIn = (kernel) => {
    const found = kernel.ops.filter((op) => matches(op) || (total?.name && [op.source, op.opcode].includes(total.name)));
    return found.find((op) => clear(op) === largest(found.map(clear)));
  };

  const restart = () => {
    [limit, words] = [PAGE_OF_ROWS, search.value.toLowerCase().split(/\s+/).filter(Boolean)];
    draw();
    box.scrollTop = 0;
  };
  const search = el("input", { id: "search", type: "search", placeholder: "Search names, opcodes, scopes and lines", "aria-label": "Search", oninput: restart });
  const onchange = () => ((sorted = total = undefined), restart());
  const listing = el("select", { id: "listing", "aria-label": "What to list", onchange }, [...listings.keys()].map((name) => el("option", {}, name)));
  const [status, box] = [el("span", { id: "found", class: "faint" }), el("div", { class: "scroll" })];

  function heading(column) {
    const onclick = () => {
      [direction, sorted] = [sorted === column ? -direction : column.isNumber ? -1 : 1, column];
      restart();
    };
    const order = sorted === column ? (direction > 0 ? "ascending" : "descending") : undefined;
    return el("th", { class: column.isNumber ? "number" : undefined, "aria-sort": order }, column.title && el("button", { onclick }, column.title));
  }

  function compare(one, other) {
    const [a, b] = [sorted.value(one), sorted.value(other)];
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return direction * (sorted.isNumber ? a - b : a.localeCompare(b, "en", { numeric: true }));
  }

  function draw() {
    const { rows, columns, activate } = listings.get(listing.value);
    const listed = total ? total.members.map((name) => rows.find((kernel) => kernel.name === name)) : rows;
    const found = listed.filter((row) => !words.length || matches(row) || row.ops?.some(matches));
    if (sorted) found.sort(compare);
    const more = found.length > limit && el("button", { onclick: () => ((limit += 5 * PAGE_OF_ROWS), draw()) }, `Show more of the other ${found.length - limit}`);
    show(box, grid(usedColumns(columns, rows), found.slice(0, limit), activate, heading), more);
    show(status, `${found.length} of ${rows.length}`, total && [`, for ${total.name ?? "the line with no name"}. `, el("button", { onclick: onchange }, "Show all")]);
  }

  function listMembers(line) {
    [listing.value, search.value, sorted, total] = ["kernels", "", undefined, line];
    restart();
    box.querySelector("tbody tr")?.click();
    section.scrollIntoView();
  }

  const legend = keys([["op", "ops' own cost"], ["load", "loads"], ["store", "stores"], ["launch", "launch"], ["other", "base, or a whole kernel"]]);
  const remark = el("span", { class: "faint" }, "Whiskers and ± are 95% intervals. A roll-up is for one step. ~ marks an estimate from bytes.");
  show(section, el("div", { class: "controls" }, el("h2", {}, "Ops"), listing, search, status, legend, remark), box);
  draw();
  return listMembers;
}

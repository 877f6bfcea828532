// The details of a finding, a line, a scope, an opcode and an array. Each leads on to its kernels.

const ROWS_IN_DETAILS = 10;

/**
 * A sentence in which the names of kernels, ops and lines are links.
 * @type {(run: Run, finding: Item, sentence: string) => Content}
 */
function linked(run, finding, sentence) {
  const ops = finding.ops
    .flatMap((name) => run.named.kernels.get(name) ?? [])
    .flatMap((kernel) => [kernel, ...kernel.ops]);
  // A bare word such as `fusion` or `copy` may be a name too.
  const targets = new Map(ops.filter((op) => /[._]/.test(op.name)).map((op) => [op.name, kernelTarget(op)]));
  for (const place of finding.sources) targets.set(fileName(place), { line: place });
  const word = (text) => (targets.has(text) ? link(targets.get(text), text) : text);
  return prose(sentence, (text) => text.split(/([\w.:-]*\w)/).map(word));
}

/** @type {(finding: Item) => string} */
const findingTitle = (finding) => finding.title[0].toUpperCase() + finding.title.slice(1);
/** @type {(run: Run, finding: Item) => State} */
const findingTarget = (run, finding) => ({ finding: String(run.findings.indexOf(finding) + 1) });

/** @type {(id: string, title: string, remark: Content, rows: Item[], columns: Column[], order: string, target: (row: Item) => State) => Content} */
const section = (id, title, remark, rows, columns, order, target) =>
  rows.length > 0 && [
    heading("h3", title, remark),
    table({ id, rows, columns, order, target, pageSize: ROWS_IN_DETAILS }),
  ];

/** Each load and store of `kernels`, with its figures for a step. @type {(kernels: Item[]) => Item[]} */
function trafficOf(kernels) {
  const inStep = (kernel) => (part) => {
    const [time_us, error_us, estimated_us] = [part.time_us, part.error_us, part.estimated_us].map((us) =>
      times(us, kernel.weight),
    );
    return { ...part, owner: kernel.name, time_us, error_us, estimated_us, bytes: part.bytes * kernel.per_step };
  };
  return kernels
    .filter((kernel) => kernel.per_step > 0)
    .flatMap((kernel) => kernel.parts.filter((part) => part.array).map(inStep(kernel)));
}

/** @type {Details} */
function findingDetails(run, number) {
  const finding = run.findings[+number - 1];
  const draw = () => {
    const kernels = finding.ops.flatMap((name) => run.named.kernels.get(name) ?? []);
    const names = new Set(finding.ops);
    const lines = finding.sources.map((name) => {
      const members = run.named.lines.get(name)?.members.filter((member) => names.has(member.name)) ?? [];
      const [time_us, error_us] = ["time_us", "error_us"].map((key) => sum(members.map((member) => member[key])));
      return { name, time_us, error_us, code: codeAt(run.module).lines.get(name)?.trim() };
    });
    const arrays = [...Map.groupBy(trafficOf(kernels), (part) => run.arrayOf.get(part.array))]
      .filter(([line]) => line)
      .map(([line, parts]) => {
        const sums = ["time_us", "error_us", "estimated_us", "bytes"].map((key) => [
          key,
          sum(parts.map((part) => part[key])),
        ]);
        return { ...line, count: new Set(parts.map((part) => part.array)).size, ...Object.fromEntries(sums) };
      });
    const [observed, advice, saving] = finding.sentences;
    return [
      el("p", {}, el("b", { class: "better" }, saving)),
      el("p", {}, linked(run, finding, observed)),
      el("p", {}, prose(advice)),
      section(
        "finding-lines",
        "Lines",
        kernels.length > 0 && "with what these kernels take there",
        lines,
        [placeColumn("line", "name"), TOTAL_TIME, CODE],
        "-µs a step",
        (row) => ({ line: row.name }),
      ),
      section(
        "finding-kernels",
        "Kernels",
        `${kernels.length}, each with all its time`,
        kernels,
        [textColumn("kernel", "name"), STEP_TIME, errorColumn("step_error_us"), DOES, SHAPE],
        "-µs a step",
        kernelTarget,
      ),
      section(
        "finding-arrays",
        "Arrays",
        "as these kernels load and store them",
        arrays,
        [ARRAY_NAME, ARRAY_COUNT, ARRAY_TIME, BYTES, SHAPE, SOURCE],
        trafficOrder(arrays),
        arrayTarget,
      ),
    ];
  };
  return finding && { title: findingTitle(finding), kind: `finding ${number}`, draw };
}

/** Each kernel's parts, by its name. @type {(totals: Item[]) => Map<string, Item[]>} */
const membersOf = (totals) =>
  Map.groupBy(
    totals.flatMap((total) => total.members),
    (member) => member.name,
  );

/**
 * The kernels of `totals`, which are some of `all`. `isInside` tells their fused ops.
 * @type {(run: Run, totals: Item[], all: Item[], isInside: (op: Item) => boolean) => Content}
 */
function membersTable(run, totals, all, isInside) {
  const [everywhere, errorOf] = [membersOf(all), (parts) => sum(parts.map((part) => part.error_us))];
  const rows = [...membersOf(totals)].map(([name, parts]) => {
    const { does, shape, step_us, step_error_us, ops } = run.named.kernels.get(name);
    const time_us = sum(parts.map((part) => part.time_us));
    // As in `scope_tree.rs`, the errors of a kernel's parts cancel.
    const byTheRest = step_error_us + errorOf(everywhere.get(name)) - errorOf(parts);
    const error_us = byTheRest < errorOf(parts) ? byTheRest : errorOf(parts);
    return {
      name,
      does,
      shape,
      step_us,
      step_error_us,
      time_us,
      error_us,
      op: mostExpensive(ops.filter(isInside))?.name,
    };
  });
  const columns = [
    textColumn("kernel", "name"),
    timeColumn("its part µs", "time_us"),
    errorColumn(),
    barColumn("time_us", "error_us", (row) => [["other", row.time_us]]),
    timeColumn("whole kernel µs", "step_us", "step_error_us"),
    DOES,
    SHAPE,
  ];
  return section(
    "members",
    counted(rows.length, "kernel"),
    "in one step; their parts add up to the total",
    rows,
    columns,
    "-its part µs",
    (row) => ({ kernel: row.name, op: row.op }),
  );
}

/** @type {(total: Item) => Content} */
function totalFacts(total) {
  const parts = [
    ["ops", "op"],
    ["traffic", "load"],
    ["launch", "launch"],
    ["undivided", "other"],
    total.launch_us === undefined ? ["base", "base"] : ["unexplained", "base"],
  ];
  const known = parts.filter(([name]) => total[`${name}_us`] !== undefined);
  const part = ([name, kind]) => ({
    kind,
    share: total[`${name}_us`] / total.time_us,
    text: `${name} ${name === "ops" ? withError(total.ops_us, total.ops_error_us) : `${micros(total[`${name}_us`])} µs`}`,
  });
  return [
    facts(
      el("b", {}, `${withError(total.time_us, total.error_us)} a step`),
      total.share !== undefined && `${percent(total.share)} of it`,
    ),
    known.length > 1 && stack(known.map(part)),
  ];
}

/** @type {Details} */
function lineDetails(run, name) {
  const [total, texts] = [run.named.lines.get(name), codeAt(run.module).lines];
  const host = run.clock?.lines.filter((line) => line.source === name) ?? [];
  const findings = run.findings.filter((finding) => finding.sources.includes(name));
  const draw = () => {
    const clear = (line) => (line?.time_us < line?.error_us ? 0 : line?.time_us);
    const look = (place) =>
      (place === name || run.named.lines.has(place)) && {
        us: clear(run.named.lines.get(place)),
        target: { line: place },
      };
    const pane =
      /:\d+$/.test(name) && el("div", { id: "source", class: "pane code" }, sourceLines(texts, [name], look));
    if (pane) [...pane.children].find((line) => line.dataset.place === name)?.classList.add("chosen");
    const arrays = run.arrays.filter((array) => array.source === name);
    return [
      total ? totalFacts(total) : el("p", {}, "No timed op of this program is filed under this line."),
      findings.length > 0 &&
        facts(
          ...findings.map((finding) =>
            link(findingTarget(run, finding), `${findingTitle(finding)}: save ${duration(finding.saving_us)}`),
          ),
        ),
      pane,
      section(
        "line-host",
        "The host at this line",
        "in one step",
        host,
        HOST_COLUMNS.filter((column) => ![SOURCE, CODE].includes(column)),
        "-device idle",
        () => undefined,
      ),
      total && membersTable(run, [total], run.lines, (op) => placeOf(op) === name),
      section(
        "line-arrays",
        "Arrays that it makes",
        "with all their loads and stores",
        arrays,
        [ARRAY_NAME, ARRAY_COUNT, ARRAY_TIME, BYTES, SHAPE],
        trafficOrder(arrays),
        arrayTarget,
      ),
    ];
  };
  const isKnown =
    total || texts.has(name) || host.length || findings.length || run.ops.some((op) => op.source === name);
  return isKnown ? { title: shortPlace(name), kind: "line", draw } : undefined;
}

/** @type {Details} */
function scopeDetails(run, name) {
  const scope = run.named.scopes.get(name) ?? run.named.layers.get(name);
  const draw = () => {
    const isInside = (path) => scope.paths.some((outer) => path === outer || path.startsWith(`${outer}/`));
    const [list, target] = [run.named.scopes.has(name) ? run.scopes : run.layers, (row) => ({ scope: row.name })];
    const like = run.scopes.find((it) => it !== scope && it.paths.includes(name));
    return [
      facts(
        el("b", {}, `total ${withError(scope.time_us, scope.error_us)} a step`),
        scope.share !== undefined && `${percent(scope.share)} of it`,
        scope.own_us !== undefined && `own ${withError(scope.own_us, scope.own_error_us)}`,
        like && ["one of ", link(target(like), like.name)],
      ),
      section(
        "inner",
        "Inner scopes",
        undefined,
        list.filter((it) => list[it.parent] === scope),
        SCOPE_COLUMNS,
        "-total µs",
        target,
      ),
      membersTable(
        run,
        run.paths.filter((total) => isInside(total.name)),
        run.paths,
        (op) => isInside(op.path),
      ),
      scope.paths.length > 1 &&
        section(
          "layers",
          counted(scope.paths.length, "like scope"),
          undefined,
          scope.paths.map((path) => run.named.layers.get(path)),
          SCOPE_COLUMNS,
          "scope",
          target,
        ),
    ];
  };
  return scope && { title: name, kind: "scope", draw };
}

/** @type {Details} */
function opcodeDetails(run, name) {
  const total = run.named.opcodes.get(name);
  return (
    total && {
      title: name,
      kind: "opcode",
      draw: () => [totalFacts(total), membersTable(run, [total], run.opcodes, (op) => op.opcode === name)],
    }
  );
}

/** @type {Details} */
function arrayDetails(run, name) {
  const line = run.arrayOf.get(name);
  const draw = () => {
    const uses = trafficOf(run.kernels).filter((part) => run.arrayOf.get(part.array) === line);
    const columns = [
      textColumn("kernel", "owner"),
      textColumn("kind", "kind"),
      ARRAY_TIME,
      errorColumn(),
      BYTES,
      textColumn("array", "array"),
    ];
    return [
      facts(
        line.time_us !== undefined && el("b", {}, `${withError(line.time_us, line.error_us)} a step`),
        line.share !== undefined && `${percent(line.share)} of it`,
        line.estimated_us !== undefined &&
          `${estimated(line.estimated_us)} µs${line.time_us === undefined ? "" : " more"}, estimated from bytes`,
        `${count(line.bytes, "B")} in ${counted(+plain(line.loads), "load")} and ${counted(+plain(line.stores), "store")}`,
        line.untimed_bytes > 0 && `${count(line.untimed_bytes, "B")} of that has no time`,
      ),
      facts(
        el("code", {}, line.shape),
        lineLink(line.source) || line.made_from,
        line.scope,
        line.code && el("code", {}, line.code),
      ),
      section("uses", "Loads and stores", "in one step", uses, columns, trafficOrder(uses), (row) => ({
        kernel: row.owner,
      })),
    ];
  };
  return line && { title: line.name, kind: line.count > 1 ? `and its like: ${line.count} arrays` : "array", draw };
}

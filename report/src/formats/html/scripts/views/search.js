// One search over every program's ops, kernels, launches, lines, scopes and arrays, and over what has no time.

const MATCHES = ["exact", "up to a dot", "start of name", "in name", "elsewhere"];

/** XLA names a launch after its op, with `_` for `.` and `-`. @type {(name: string) => string} */
const asLaunched = (name) => name.toLowerCase().replace(/[.-]/g, "_");

/** What can be found in a run. @type {(position: number) => Item[]} */
const entriesAt = remembered((position) => {
  const run = runAt(position);
  const code = codeAt(run.module);
  const entry = (kind, name, target, more) => ({
    kind,
    name,
    target: target && { run: String(position), ...target },
    run,
    ...more,
  });
  const ofKernel = (kernel) => {
    const [target, rows] = [kernelTarget(kernel), byName(kernel.ops)];
    const { body = [], callees = [] } = code.kernels.get(kernel.name) ?? {};
    const [figures, about] = [{ us: kernel.step_us, error: kernel.step_error_us }, `of ${kernel.name}`];
    return [
      entry("kernel", kernel.name, target, { ...figures, row: kernel, about: kernel.does ?? kernel.opcode }),
      ...kernel.ops.map((op) =>
        entry("fused op", op.name, kernelTarget(op), {
          us: inStep("self_us")(op),
          error: inStep("error_us")(op),
          row: op,
          about: `in ${kernel.name}`,
        }),
      ),
      ...body
        .filter((op) => !rows.has(op.name))
        .map((op) =>
          entry(
            op.opcode,
            op.name,
            { ...target, op: op.name },
            { about: `in ${kernel.name}, with no time of its own` },
          ),
        ),
      ...kernel.launches
        .filter((launch) => launch.name !== asLaunched(kernel.name))
        .map((launch) => entry("launch", launch.name, target, { about })),
      ...[kernel.alias ?? []].flat().map((name) => entry("other name", name, target, { about })),
      ...callees.map((name) => entry("computation", name, target, { about })),
    ];
  };
  const untimed = (op) => {
    const made = op.operands.find((name) => run.named.kernels.has(name));
    return entry(op.opcode, op.name, made && { kernel: made }, {
      about: `${op.reason}${made ? `; it reads ${made}` : ""}`,
      text: op.text,
    });
  };
  const total = (kind, name, target, row) =>
    entry(kind, name, target, { us: row.time_us, error: row.error_us, row, about: row.code ?? row.shape });
  const ofHost = position === 0 || run.clock?.device !== runAt(0).clock?.device ? (run.clock?.lines ?? []) : [];
  const hostLines = [...Map.groupBy(ofHost, (line) => line.source)].flatMap(([place, [line]]) =>
    place && !run.named.lines.has(place) ? line : [],
  );
  const scopes = [...run.scopes, ...run.layers.filter((layer) => !run.named.scopes.has(layer.name))];
  const all = [
    ...run.kernels.flatMap(ofKernel),
    ...code.untimed.map(untimed),
    ...run.lines.map((line) => total("line", shortPlace(line.name), { line: line.name }, line)),
    ...hostLines.map((line) =>
      entry(
        "line",
        shortPlace(line.source),
        { line: line.source },
        { row: line, about: `on the host: ${line.code ?? line.activity}` },
      ),
    ),
    ...scopes.map((scope) => total("scope", scope.name, { scope: scope.name }, { ...scope, paths: [] })),
    ...run.arrays.map((array) => total("array", array.name, arrayTarget(array), array)),
  ];
  return all.map((it) =>
    Object.assign(it, {
      lower: it.name.toLowerCase(),
      launched: asLaunched(it.name),
      words: `${it.name} ${it.kind} ${it.row ? wordsIn(it.row) : ""}`.toLowerCase(),
    }),
  );
});

/** The best first. A pasted line of HLO stands for its name. @type {(run: Run, query?: string) => Item[]} */
function search(run, query = "") {
  const words = wordsOf(query.replace(/^\s*ROOT\s/, "").split(" = ")[0]);
  const [whole, launched] = [words.join(" "), asLaunched(words.join(" "))];
  const match = (it) => {
    if (it.lower === whole || (it.kind === "kernel" && it.launched === launched)) return 0;
    if (it.lower.startsWith(`${whole}.`)) return 1;
    return !hasWords(it.words, words) ? -1 : it.lower.startsWith(whole) ? 2 : it.lower.includes(whole) ? 3 : 4;
  };
  const others = PROGRAMS.filter((it) => it.module !== run.module).map((it) => it.position);
  const hits = words.length
    ? [run.position, ...others].flatMap(entriesAt).flatMap((it) => (match(it) < 0 ? [] : { ...it, match: match(it) }))
    : [];
  // An array has the name of the kernel that makes it.
  const order = (it) => [
    it.match,
    +(it.run !== run),
    +(it.match === 0 && it.kind === "array"),
    it.us < it.error ? 0 : -(it.us ?? -1),
  ];
  const ranked = hits.map((hit) => ({ hit, order: order(hit) }));
  return ranked.sort((a, b) => a.order.map((part, at) => part - b.order[at]).find(Boolean) ?? 0).map(({ hit }) => hit);
}

/** @type {View} */
const SEARCH = {
  title: "Search",
  keys: ["q"],
  has: () => false,
  draw: (run) => {
    const rows = search(run, state.q);
    const isSpread = rows.some((it) => it.run !== run);
    const columns = [
      textColumn("name", "name"),
      textColumn("kind", "kind"),
      timeColumn("µs a step", "us", "error"),
      { ...textColumn("match", (row) => MATCHES[row.match]), rank: (row) => String(row.match) },
      textColumn("program", (row) => isSpread && row.run.program),
      textColumn("where", "about"),
    ];
    const hasHlo = codeAt(run.module).kernels.size > 0;
    const why = [
      `Nothing in ${index.runs.length > 1 ? "any program" : run.program} has “${state.q}” in its name, opcode, shape, scope or line.`,
      hasHlo
        ? " Names are those of the optimized HLO of this compile."
        : " The profile has no HLO, so it knows only what its trace named.",
      !run.kernels.some((kernel) => kernel.launches.length) &&
        " It has no names of libraries' launches, which `--kernel-details` records.",
    ];
    if (!wordsOf(state.q).length)
      return el(
        "p",
        {},
        "Type a name as HLO prints it, or an opcode, a shape, a scope, a line or an argument. Enter opens the first hit.",
      );
    if (!rows.length) return el("p", { id: "found" }, prose(why.filter(Boolean).join("")));
    const untimed =
      rows[0].match === 0 &&
      rows[0].text &&
      el(
        "div",
        { class: "card plain" },
        el("p", {}, el("b", {}, rows[0].name), ` ${rows[0].about}.`),
        el("code", {}, rows[0].text),
      );
    return [
      heading("h2", counted(rows.length, "hit"), "Enter opens the first"),
      untimed,
      table({ id: "hits", rows, columns, order: "match", target: (row) => row.target }),
    ];
  },
};

function bindSearch() {
  const input = Object.assign(byId("search"), { hidden: false });
  bindInput(input, "q", { view: "search", expanded: undefined });
  input.onkeydown = (event) => {
    const first = byId("hits")?.querySelector("tbody tr");
    if (event.key === "Enter") first?.click();
    if (event.key === "ArrowDown") (event.preventDefault(), first?.focus());
  };
}

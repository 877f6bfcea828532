// The chosen kernel: its figures, and its graph beside its HLO and the user's lines.

const CONTEXT_LINES = 3;

const clearCost = (op) => (costOf(op) >= (op.error_us ?? 0) ? costOf(op) : 0);
const heat = (us, most) => `--heat:color-mix(in srgb,var(--cost) ${us > 0 ? 12 + (63 * us) / most : 0}%,var(--card))`;

function kernelFacts(kernel) {
  const facts = [
    kernel.time_us !== undefined && withError(kernel.time_us, kernel.error_us),
    kernel.span_us !== undefined && `span ${micros(kernel.span_us)} µs`,
    kernel.share !== undefined && `${percent(kernel.share)} of the step`,
    kernel.base_us !== undefined && `base ${figure(kernel.base_us, kernel.error_us)} µs`,
    kernel.launch_us >= kernel.time_us / 2 && kernel.time_us > 0 && `${percent(kernel.launch_us / kernel.time_us)} of it is its launch`,
    kernel.bound && `${kernel.bound}-bound${kernel.bound_is_guess ? ", by its opcodes alone" : ""}`,
    kernel.bytes !== undefined && count(kernel.bytes, "B"),
    kernel.flops > 0 && count(kernel.flops, "FLOP"),
    kernel.slowest_device && `slowest on ${kernel.slowest_device}, ${micros(kernel.slowest_us)} µs`,
    kernel.memory_copies && `copies ${kernel.memory_copies}`,
  ];
  return [
    el("p", {}, facts.filter(Boolean).join(" · ")),
    kernel.launches.map((launch) => el("p", { class: "faint" }, `${launch.name}: ${launch.details}`)),
    kernel.note && el("p", { class: "note" }, `Note: ${kernel.note}.`),
    kernel.parts.some((part) => part.kind !== "base") &&
      el("div", { id: "parts", class: "scroll" }, grid(usedColumns(PART_COLUMNS, kernel.parts), kernel.parts, () => {})),
  ];
}

function opFacts(op) {
  const facts = [
    op.self_us !== undefined && `self ${withError(op.self_us, op.error_us)}`,
    op.inclusive_us !== undefined && `with all that only it needs ${withError(op.inclusive_us, op.inclusive_error_us)}`,
    op.alone_us !== undefined && `alone ${withError(op.alone_us, op.error_us)}, which is no share of the kernel`,
    op.unhidden_us !== undefined && `at most ${nanosWithError(op.unhidden_us, op.unhidden_error_us)}, where nothing hides it`,
    op.unhidden_us !== undefined && op.marginal_us !== undefined && `removing it saves ${nanosWithError(op.marginal_us, op.error_us)}`,
    op.scope, op.note && `Note: ${op.note}.`,
  ];
  return [el("b", {}, op.name), ` (${op.opcode}): `, facts.filter(Boolean).join(" · ")];
}

/** The lines that the kernel's ops came from, with those around them, by file. */
function sourceLines(kernel, lines, pick) {
  const byFile = new Map();
  for (const row of [...kernel.ops, kernel]) {
    const place = row.source ?? kernel.source;
    if (!place) continue;
    const colon = place.lastIndexOf(":");
    const [file, number] = [place.slice(0, colon), +place.slice(colon + 1)];
    const numbers = byFile.get(file) ?? byFile.set(file, new Map()).get(file);
    numbers.set(number, [...(numbers.get(number) ?? []), row]);
  }
  const costAt = (rows) => rows.reduce((sum, row) => sum + clearCost(row), 0);
  const most = largest([...byFile.values()].flatMap((numbers) => [...numbers.values()].map(costAt)));
  return [...byFile].map(([file, numbers]) => {
    const around = [...numbers.keys()].flatMap((number) => Array.from({ length: 2 * CONTEXT_LINES + 1 }, (_, index) => number - CONTEXT_LINES + index));
    const shown = [...new Set(around)].filter((number) => numbers.has(number) || lines.has(`${file}:${number}`)).sort((a, b) => a - b);
    const texts = shown.map((number) => lines.get(`${file}:${number}`) ?? "(the profile does not hold this line)");
    const indent = -largest(texts.filter((text) => text.trim()).map((text) => -text.search(/\S/)));
    const halved = (text) => text.slice(Math.floor(Math.max(0, text.search(/\S/)) / 2));
    const line = (number, index) => {
      const rows = numbers.get(number);
      const mostExpensive = rows?.reduce((a, b) => (clearCost(b) > clearCost(a) ? b : a));
      const attributes = rows
        ? { class: "line", "data-place": `${file}:${number}`, style: heat(costAt(rows), most), onclick: () => pick(mostExpensive.name) }
        : { class: "line faint" };
      const gap = index > 0 && shown[index - 1] < number - 1 && el("div", { class: "line faint" }, el("span", {}, "⋮"));
      return [gap, el("div", attributes, el("span", {}, rows && costAt(rows) > 0 && micros(costAt(rows))), el("span", {}, String(number)), el("span", {}, halved(texts[index].slice(indent))))];
    };
    return [el("p", {}, el("b", {}, file)), shown.flatMap(line)];
  }).flat();
}

function callStack(stack = [], lines) {
  const call = ([place, name]) => el("p", { class: "code", title: place }, el("b", {}, fileName(place)), name && ` in ${name}`, el("span", { class: "faint" }, ` ${lines.get(place)?.trim() ?? ""}`));
  return stack.length > 1 && [el("h3", {}, "Calls, the innermost first"), stack.map(call)];
}

function reveal(pane, node) {
  if (!pane || !node) return;
  const [outer, inner] = [pane, node].map((it) => it.getBoundingClientRect());
  if (inner.top < outer.top || inner.bottom > outer.bottom) pane.scrollTop += inner.top - outer.top - outer.height / 2;
  if (inner.left < outer.left || inner.left > outer.right - NODE.width) pane.scrollLeft += inner.left - outer.left - outer.width / 2;
}

/** `op` is the fused op to start at. By default it is the most expensive. */
function showKernel(section, module, kernel, op) {
  const code = module.kernels.get(kernel.name) ?? { name: kernel.name, text: "(the profile has no HLO for it)", body: [] };
  const rows = new Map(kernel.ops.map((row) => [row.name, row]));
  const most = largest(kernel.ops.map(clearCost), 0);
  const look = ({ name }) => ({ row: rows.get(name), style: heat(rows.has(name) && clearCost(rows.get(name)), most), onclick: () => pick(name) });
  const hloLine = (instruction) => {
    const { row, style, onclick } = look(instruction);
    const cost = row && costOf(row) !== undefined && figure(costOf(row), row.error_us);
    return el("div", { class: "line", "data-op": instruction.name, style, onclick }, el("span", {}, cost), el("span", {}, instruction.text));
  };
  const [chosen, calls] = [el("p", { id: "op" }), el("div", { id: "calls" })];
  const source = sourceLines(kernel, module.lines, pick);
  const figureName = kernel.ops.some((row) => row.alone_us !== undefined) ? "µs alone" : "self µs";
  const suffix = most > 0 ? `, with ${figureName}` : "";
  const panes = [
    code.body.length > 0 && [`Graph${suffix}`, el("div", { id: "graph", class: "pane" }, fusionGraph(code.body, look))],
    [`HLO${suffix}`, el("div", { id: "hlo", class: "pane code" }, code.body.map(hloLine), hloLine(code))],
    [`Source${suffix}`, el("div", { id: "source", class: "pane" }, source.length ? el("div", { class: "code" }, source) : "XLA recorded no line for it.", calls)],
  ].filter(Boolean);

  function pick(name) {
    const row = rows.get(name) ?? (name === kernel.name ? kernel : undefined);
    for (const node of section.querySelectorAll("[data-op], [data-place]")) {
      node.classList.toggle("chosen", node.dataset.op === name || (!!row && !!node.dataset.place && node.dataset.place === (row.source ?? kernel.source)));
    }
    show(chosen, rows.has(name) && opFacts(row));
    show(calls, callStack(module.stacks[(code.body.find((it) => it.name === name) ?? code).stack], module.lines));
    panes.forEach(([, pane]) => reveal(pane, pane.querySelector(".chosen")));
  }

  const titled = panes.map(([title, pane]) => el("div", {}, el("h3", {}, title), pane));
  show(section, el("h2", {}, kernel.name, el("span", { class: "faint" }, ` ${kernel.scope ?? ""}`)), kernelFacts(kernel), chosen,
    el("div", { class: panes.length > 2 ? "panes" : "panes two" }, titled));
  pick((op ?? kernel.ops.find((row) => most > 0 && clearCost(row) === most) ?? kernel).name);
}

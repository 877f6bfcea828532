// A kernel as a graph. Its ops carry their costs, and the edges from and to its arrays carry those of the loads and stores.

/** More take seconds to lay out, and are drawn on request. */
const MOST_NODES_UNASKED = 150;
const MOST_NODES = 1200;
const CHARACTER_WIDTH = 6.7;
const LONGEST_LABEL = 40;

/** @type {(part: Item) => string} */
const trafficCost = (part) =>
  part.time_us !== undefined
    ? `${figure(part.time_us, part.error_us)}${part.time_us < part.error_us ? "" : " µs"}`
    : part.estimated_us !== undefined
      ? `${estimated(part.estimated_us)} µs`
      : "";

/**
 * Constants are left out: the HLO shows them. A kernel with no body is one node.
 * @type {(kernel: Item, body: Item[]) => { nodes: Map<string, Item>, edges: Item[] }}
 */
function flowOf(kernel, body) {
  const [nodes, edges, rows] = [new Map(), [], byName(kernel.ops)];
  const ops = body.length ? body : [{ name: kernel.name, opcode: kernel.opcode, operands: [], is_root: true }];
  const [loads, stores] = ["load", "store"].map((kind) => kernel.parts.filter((part) => part.kind === kind));
  const root = ops.findIndex((op) => op.is_root);
  const results =
    ops[root].opcode === "tuple" && ops[root].operands.length === stores.length ? ops[root].operands : undefined;
  const isDrawn = (op, at) => op.opcode !== "constant" && !(at === root && results);
  const array = (part) => ({ part, lines: [part.array, part.shape] });
  ops.forEach((op, at) => {
    if (!isDrawn(op, at)) return;
    const row = rows.get(op.name);
    const cost =
      row && costOf(row) !== undefined ? trafficCost({ time_us: costOf(row), error_us: row.error_us }) : op.opcode;
    nodes.set(`op${at}`, { op, row, lines: [op.name, cost] });
    for (const operand of new Set(op.operands))
      if (isDrawn(ops[operand], operand)) edges.push({ from: `op${operand}`, to: `op${at}` });
  });
  loads.forEach((part, at) => {
    const parameter = body.length ? `op${ops.findIndex((op) => op.parameter === part.position)}` : "op0";
    if (!nodes.has(parameter)) return;
    const uses = edges.filter((edge) => edge.from === parameter);
    nodes.set(`load${at}`, array(part));
    // One load serves all the ops that read it, so its cost stands once.
    if (body.length && uses.length === 1)
      return void (nodes.delete(parameter), Object.assign(uses[0], { from: `load${at}`, part }));
    if (body.length) nodes.get(parameter).lines = [];
    edges.push({ from: `load${at}`, to: parameter, part });
  });
  stores.forEach((part, at) => {
    nodes.set(`store${at}`, array(part));
    edges.push({ from: `op${results?.[at] ?? root}`, to: `store${at}`, part });
  });
  return { nodes, edges: edges.filter(({ from, to }) => nodes.has(from) && nodes.has(to)) };
}

/** @type {(flow: ReturnType<typeof flowOf>, run: Run, kernel: Item) => SVGElement} */
function drawnFlow({ nodes, edges }, run, kernel) {
  const graph = new libraries.Graph().setGraph({ nodesep: 14, ranksep: 22, edgesep: 8, marginx: 8, marginy: 8 });
  const cut = (text) =>
    text.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL / 2)}…${text.slice(1 - LONGEST_LABEL / 2)}` : text;
  const size = (lines) => ({
    width:
      largest(
        lines.map((line) => cut(line).length),
        0,
      ) *
        CHARACTER_WIDTH +
      8,
    height: lines.length * 13 + 6,
  });
  const label = (part) => [`${part.kind} ${trafficCost(part)}`.trim(), count(part.bytes, "B")];
  for (const [id, node] of nodes) graph.setNode(id, Object.assign(node, size(node.lines)));
  for (const edge of edges)
    graph.setEdge(edge.from, edge.to, Object.assign(edge, edge.part && { ...size(label(edge.part)), labeloffset: 4 }));
  libraries.layout(graph);

  const most = largest(
    [...kernel.ops.map(clearCost), ...kernel.parts.map((part) => part.time_us ?? part.estimated_us ?? 0)],
    0,
  );
  const texts = (lines, kind) =>
    lines.map((line, at) => svg("text", { y: 13 * (at - lines.length / 2) + 10, class: at === 0 && kind }, cut(line)));
  const curve = libraries
    .line(
      (it) => it.x,
      (it) => it.y,
    )
    .curve(libraries.curveBasis);
  const edge = ({ points, part, x, y }) => {
    const us = part?.time_us < part?.error_us ? 0 : (part?.time_us ?? part?.estimated_us ?? 0);
    const style =
      part &&
      `stroke-width:${1.5 + (most > 0 ? (7 * us) / most : 0)}${part.time_us === undefined ? ";stroke-dasharray:5 2" : ""}`;
    const path = svg("path", {
      class: `edge ${part?.kind ?? ""}`,
      d: curve(points),
      style,
      "marker-end": !part && "url(#arrow)",
    });
    const title =
      part &&
      svg(
        "title",
        {},
        `${part.name}: ${part.time_us === undefined ? "not measured" : withError(part.time_us, part.error_us)}`,
      );
    return [
      path,
      part &&
        svg("g", { "data-part": part.name, transform: `translate(${x} ${y})` }, title, texts(label(part), "cost")),
    ];
  };
  const node = ({ op, row, part, lines, x, y, width, height }) => {
    if (!lines.length) return svg("circle", { cx: x, cy: y, r: 3 });
    const target = part
      ? run.arrayOf.has(part.array) && arrayTarget(run.arrayOf.get(part.array))
      : { kernel: kernel.name, op: op.name };
    const attributes = {
      class: `node ${part?.kind ?? (row ? "" : "free")}`,
      "data-op": op?.name,
      style: op && heat(row ? clearCost(row) : 0, most),
      transform: `translate(${x} ${y})`,
      onclick: ({ currentTarget }) => target && openFrom(currentTarget, target, !part),
    };
    const box = svg("rect", { x: -width / 2, y: -height / 2, width, height, rx: part ? 0 : 6 });
    return svg("g", attributes, svg("title", {}, op?.text ?? lines.join(" ")), box, texts(lines));
  };
  const arrow = svg(
    "marker",
    { id: "arrow", viewBox: "0 0 6 6", refX: 6, refY: 3, markerWidth: 5, markerHeight: 5, orient: "auto" },
    svg("path", { d: "M0 0L6 3L0 6z" }),
  );
  const { width, height } = graph.graph();
  const style = `width:clamp(${width * 0.75}px,100%,${width}px)`;
  return svg(
    "svg",
    { class: "graph", style, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "The kernel's graph" },
    arrow,
    edges.map(edge),
    [...nodes.values()].map(node),
  );
}

/** @type {(run: Run, kernel: Item, body: Item[]) => HTMLElement | false} */
function graphPane(run, kernel, body) {
  const [flow, pane] = [flowOf(kernel, body), el("div", { id: "graph", class: "pane" })];
  const [size, draw] = [flow.nodes.size, () => show(pane, drawnFlow(flow, run, kernel))];
  if (size <= 1) return false;
  if (size <= MOST_NODES_UNASKED) return draw();
  const onclick = () => (draw(), enter(state));
  const offer = size <= MOST_NODES ? el("button", { onclick }, "Draw it") : "That is too many to draw.";
  return show(pane, el("p", {}, `The graph has ${size} nodes. `, offer));
}

/** Zooms the pane's graph by buttons, and pans it by a drag. @type {(pane: HTMLElement) => Node} */
function graphControls(pane) {
  const resize = (width) => () => {
    const graph = pane.querySelector("svg");
    if (!graph) return;
    graph.style.width = `${Math.max(100, width(graph))}px`;
    reveal(pane, pane.querySelector(".chosen"));
  };
  const fitting = ({ viewBox: { baseVal: box } }) => {
    const height = parseFloat(getComputedStyle(pane).maxHeight) - 4;
    return Math.min(box.width, pane.clientWidth, (height * box.width) / box.height);
  };
  pane.onpointermove = (event) => event.buttons === 1 && pane.scrollBy(-event.movementX, -event.movementY);
  return el(
    "div",
    { class: "controls" },
    heading("h3", "Graph", "ops, with loads and stores on the edges"),
    el("button", { title: "Enlarge the graph", onclick: resize((graph) => graph.clientWidth * 1.3) }, "+"),
    el("button", { title: "Reduce the graph", onclick: resize((graph) => graph.clientWidth / 1.3) }, "−"),
    el("button", { onclick: resize(fitting) }, "Fit"),
  );
}

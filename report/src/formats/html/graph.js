// A fusion's ops as a graph that flows downwards.

const NODE = { width: 92, height: 30, across: 100, down: 46 };
const MOST_NODES = 600;

/** Gives each op that is drawn an `x` and a `y`. Constants are left out: the HLO beside it shows them. */
function layOut(body) {
  const nodes = new Map();
  body.forEach((op, index) => op.opcode !== "constant" && nodes.set(index, { op, users: [], level: 0 }));
  for (const node of nodes.values()) {
    node.inputs = [...new Set(node.op.operands)].map((index) => nodes.get(index)).filter(Boolean);
    node.inputs.forEach((input) => input.users.push(node));
  }
  // Users come later in the text, so going backwards puts each op just above its highest user.
  const levels = [];
  for (const node of [...nodes.values()].reverse()) {
    node.level = largest(node.users.map((user) => user.level), -1) + 1;
    (levels[node.level] ??= []).push(node);
  }
  const mean = (numbers) => numbers.reduce((a, b) => a + b, 0) / (numbers.length || 1);
  for (const level of levels) {
    level.forEach((node) => (node.wanted = mean(node.users.map((user) => user.x))));
    level.sort((a, b) => a.wanted - b.wanted);
    level.forEach((node, index) => (node.x = Math.max(node.wanted, index ? level[index - 1].x + NODE.across : -Infinity)));
    const shift = mean(level.map((node) => node.x - node.wanted));
    level.forEach((node) => Object.assign(node, { x: node.x - shift, y: (levels.length - 1 - node.level) * NODE.down }));
  }
  return [...nodes.values()];
}

function edge(from, to) {
  const [top, bottom] = [from.y + NODE.height, to.y];
  // A long one swings out, so as not to pass for an edge of the nodes between.
  const swing = from.level - to.level > 1 && Math.abs(from.x - to.x) < NODE.width / 2 ? NODE.width * 0.8 : 0;
  const middle = (top + bottom) / 2;
  return svg("path", { d: `M${from.x} ${top} C${from.x + swing} ${swing ? top : middle} ${to.x + swing} ${swing ? bottom : middle} ${to.x} ${bottom}` });
}

/** `look` gives an op's row, its colour and what a click does. */
function fusionGraph(body, look) {
  const nodes = layOut(body);
  if (!nodes.length || nodes.length > MOST_NODES) return el("p", { class: "faint" }, `No graph is drawn for ${nodes.length} ops.`);
  const boxes = nodes.map(({ op, x, y }) => {
    const { row, style, onclick } = look(op);
    const cost = row && costOf(row) !== undefined ? figure(costOf(row), row.error_us) : op.opcode;
    const name = op.name.length > 16 ? `${op.name.slice(0, 9)}…${op.name.slice(-6)}` : op.name;
    return svg(
      "g", { class: row ? undefined : "free", "data-op": op.name, transform: `translate(${x} ${y})`, style, onclick },
      svg("title", {}, op.text),
      svg("rect", { x: -NODE.width / 2, width: NODE.width, height: NODE.height, rx: 4 }),
      svg("text", { y: 12 }, name), svg("text", { y: 25 }, /^\d/.test(cost) ? `${cost} µs` : cost),
    );
  });
  const left = -largest(nodes.map((node) => -node.x)) - NODE.across / 2;
  const width = largest(nodes.map((node) => node.x)) + NODE.across * 0.7 - left;
  const height = largest(nodes.map((node) => node.y)) + NODE.height + 4;
  const style = `width:clamp(${width * 0.75}px,100%,${width}px)`;
  const edges = nodes.flatMap((node) => node.inputs.map((input) => edge(input, node)));
  return svg("svg", { class: "graph", style, viewBox: `${left} -2 ${width} ${height}` }, edges, boxes);
}

// What is alive through a step, and the arrays at its peak.

const CURVE = { height: 150, left: 56, top: 16, bottom: 20 };
const HOLDINGS = { argument: "load", result: "store", temporary: "memory" };

/** @type {(memory: Item) => SVGElement} */
function aliveCurve({ alive_bytes: alive, op }) {
  const plot = svg("svg", {
    class: "plot",
    height: CURVE.height,
    role: "img",
    "aria-label": "Memory that is alive through the step",
  });
  const peak = largest(alive, 1);
  const draw = () => {
    const width = plot.getBoundingClientRect().width;
    const x = libraries.scaleLinear([0, alive.length], [CURVE.left, width]);
    const y = libraries.scaleLinear([0, peak], [CURVE.height - CURVE.bottom, CURVE.top]);
    const area = libraries.area((_, at) => x(at), y(0), y).curve(libraries.curveStepAfter);
    const [axis, at] = [svg("g", { transform: `translate(${CURVE.left} 0)` }), x(alive.indexOf(peak) + 0.5)];
    libraries.select(axis).call(
      libraries
        .axisLeft(y)
        .ticks(4)
        .tickSize(CURVE.left - width)
        .tickFormat((bytes) => count(bytes, "B")),
    );
    show(
      plot,
      axis,
      svg("path", { class: "area", d: area([...alive, alive.at(-1)]) }),
      svg("line", { class: "roof", x1: at, x2: at, y1: 2, y2: y(0) }),
      svg(
        "text",
        { x: at, y: 11, dx: at > width / 2 ? -4 : 4, "text-anchor": at > width / 2 ? "end" : "start" },
        `${count(peak, "B")} during ${op}`,
      ),
      svg(
        "text",
        { class: "label", x: width / 2, y: CURVE.height - 5, "text-anchor": "middle" },
        "the ops, in the order of the schedule",
      ),
    );
  };
  new ResizeObserver(draw).observe(plot);
  return plot;
}

/** @type {View} */
const MEMORY = {
  title: "Memory",
  isFiltered: true,
  has: (run) => run.has_hlo,
  draw: (run) => {
    const { memory } = codeAt(run.module);
    if (!memory) return el("p", {}, "The profile has no scheduled HLO to work the memory out from.");
    const columns = [
      ARRAY_NAME,
      ARRAY_COUNT,
      BYTES,
      numberColumn("share", "share", percent, "Of the peak"),
      barColumn("bytes", "none", (row) => [[HOLDINGS[row.kind], row.bytes]]),
      textColumn("kind", "kind"),
      SHAPE,
      SOURCE,
      CODE,
    ];
    const target = (row) => {
      const line =
        run.arrayOf.get(row.name) ??
        run.arrays.find((it) => it.name === row.name || it.name.startsWith(`${row.name}#`));
      return line ? arrayTarget(line) : row.source && { line: row.source };
    };
    return [
      heading("h2", "Memory"),
      el("p", {}, memory.about.join(" ")),
      aliveCurve(memory),
      el(
        "div",
        { class: "controls" },
        heading("h3", "Alive at the peak", "constants and the job's other arrays come on top"),
        legend(Object.entries(HOLDINGS).map(([name, kind]) => [kind, name])),
      ),
      table({ id: "held", rows: memory.arrays, columns, order: "-bytes", target, words: wordsIn }),
    ];
  },
};

// Each kernel's FLOP/s against its FLOPs per byte, under the device's limits. Kernels with no FLOPs have a strip below.

const ROOFLINE = { height: 290, left: 50, right: 36, top: 8, bottom: 32, strip: 74 };
/** Kernels that are nearer share a dot, so that no dot hides another. */
const DOT_SPACING = 19;

/** Of whichever peak it comes nearer to. @type {(kernel: Item) => number | undefined} */
function ofPeak(kernel) {
  const shares = [kernel.bandwidth_share, kernel.flops_share].filter((share) => share !== undefined);
  return shares.length ? largest(shares) : undefined;
}

/** The most expensive kernel of each group comes first, and gives its place. @type {(points: Item[]) => Item[]} */
function dotsOf(points) {
  /** @type {Item[]} */
  const dots = [];
  for (const point of points) {
    const near = dots.find((dot) => Math.hypot(dot.x - point.x, dot.y - point.y) < DOT_SPACING);
    if (near) near.kernels.push(point.kernel);
    else dots.push({ ...point, kernels: [point.kernel] });
  }
  return dots;
}

/** @type {(run: Run, dot: Item) => Content} */
function drawnDot(run, { x, y, kernels }) {
  const [first, share] = [kernels[0], sum(kernels.map((kernel) => kernel.share))];
  const about = [
    kernels.length > 1 ? `${first.name}, and ${kernels.length - 1} more` : first.name,
    withError(first.time_us, first.error_us),
    ofPeak(first) !== undefined && `${percent(ofPeak(first))} of peak`,
    share !== undefined && `${percent(share)} of the step${kernels.length > 1 ? ", together" : ""}`,
  ];
  const attributes = {
    class: `${first.bound ?? "other"} ${kernels.some((kernel) => kernel.name === state.kernel) ? "chosen" : ""}`,
    cx: x,
    cy: y,
    r: Math.min(DOT_SPACING / 2, (kernels.length > 1 ? 7 : 4) + 12 * Math.sqrt(share ?? 0)),
    "data-kernels": kernels.length,
    onclick: ({ currentTarget }) =>
      openFrom(currentTarget, {
        kernel: first.name,
        dot: kernels.length > 1 ? kernels.map((it) => run.kernels.indexOf(it).toString(36)).join("_") : undefined,
      }),
  };
  const circle = svg("circle", attributes, svg("title", {}, about.filter(Boolean).join("\n")));
  return [circle, kernels.length > 1 && svg("text", { class: "count", x, y: y + 3 }, String(kernels.length))];
}

/** @type {(side: string, scale: any, at: string, length: number, format: (value: number) => string) => SVGElement} */
function gridAxis(side, scale, at, length, format) {
  const [node, [from, to]] = [svg("g", { transform: `translate(${at})` }), scale.domain()];
  const ticks = scale
    .ticks(6)
    .filter((tick) => !scale.base || to / from < 50 || Number.isInteger(+Math.log10(tick).toFixed(6)));
  libraries.select(node).call(libraries[side](scale).tickValues(ticks).tickSize(-length).tickFormat(format));
  return node;
}

/** @type {(run: Run, x: any, y: any) => Content} */
function roofs(run, x, y) {
  const [bandwidth, [xLeast, xMost], [yLeast, yMost]] = [run.peak_bytes_per_us * 1e6, x.domain(), y.domain()];
  const line = (x1, y1, x2, y2) =>
    x1 < x2 && svg("line", { class: "roof", x1: x(x1), y1: y(y1), x2: x(x2), y2: y(y2) });
  const label = (x, y, text) => svg("text", { class: "label", x, y }, text);
  let lastLabel = -Infinity;
  const visible = run.peak_flops.filter(([, flops]) => flops >= yLeast && flops <= yMost).sort((a, b) => b[1] - a[1]);
  const ceilings = visible.map(([name, flops]) => {
    lastLabel = Math.max(y(flops) + 3, lastLabel + 11);
    return [
      line(Math.max(xLeast, flops / bandwidth || 0), flops, xMost, flops),
      label(x(xMost) + 3, lastLabel, name.split(" ")[0]),
    ];
  });
  const top = Math.min(yMost, run.peak_flops.length ? largest(run.peak_flops.map(([, flops]) => flops)) : Infinity);
  const [from, to] = [Math.max(xLeast, yLeast / bandwidth), Math.min(xMost, top / bandwidth)];
  return [
    ceilings,
    from < to && [
      line(from, from * bandwidth, to, to * bandwidth),
      label(x(from) + 4, Math.max(20, y(from * bandwidth) - 26), count(bandwidth, "B/s")),
    ],
  ];
}

/** @type {(run: Run, kernels: Item[]) => { plot: Node, buttons: Content }} */
function rooflinePlot(run, kernels) {
  const { height, left, right, top, bottom } = ROOFLINE;
  const plot = svg("svg", { id: "roofline", class: "plot", height, role: "img", "aria-label": "Roofline" });
  const [density, rate] = [(it) => it.flops / it.bytes, (it) => (it.flops / it.time_us) * 1e6];
  const peaks = run.peak_flops.map(([, flops]) => flops);
  const span = (values) => [-largest(values.map((it) => -it)) / 2, largest(values) * 2];
  const domains = [
    span([...kernels.map(density), ...peaks.map((flops) => flops / run.peak_bytes_per_us / 1e6).filter(Boolean)]),
    span([...kernels.map(rate), ...peaks]),
  ];
  const draw = (transform, width) => {
    const x = transform.rescaleX(libraries.scaleLog(domains[0], [left, width - right]));
    const y = transform.rescaleY(libraries.scaleLog(domains[1], [height - bottom, top]));
    const points = kernels.map((kernel) => ({ kernel, x: x(density(kernel)), y: y(rate(kernel)) }));
    const inside = points.filter(
      (it) => it.x >= left && it.x <= width - right && it.y >= top && it.y <= height - bottom,
    );
    const label = (attributes, text) => svg("text", { class: "label", "text-anchor": "middle", ...attributes }, text);
    show(
      plot,
      gridAxis("axisBottom", x, `0 ${height - bottom}`, height - bottom - top, (it) => String(+it.toPrecision(3))),
      gridAxis("axisLeft", y, `${left} 0`, width - left - right, (it) => count(it)),
      roofs(run, x, y),
      label({ x: width / 2, y: height - 3 }, "FLOPs per byte"),
      label({ transform: `translate(10 ${height / 2}) rotate(-90)` }, "FLOP/s"),
      dotsOf(inside).map((dot) => drawnDot(run, dot)),
    );
  };
  // Drawn again between a press and its release, a dot would lose the click.
  let drawnFor;
  const changed = (transform, width) =>
    drawnFor !== (drawnFor = `${transform} ${width} ${state.kernel}`) && draw(transform, width);
  return { plot, buttons: zoomable(plot, height, 200, changed).buttons };
}

/** @type {(run: Run, kernels: Item[]) => SVGElement} */
function bandwidthStrip(run, kernels) {
  const { left, right, strip } = ROOFLINE;
  const plot = svg("svg", {
    id: "strip",
    class: "plot",
    height: strip,
    role: "img",
    "aria-label": "Kernels with no FLOPs",
  });
  const [peak, rate] = [run.peak_bytes_per_us, (it) => it.bytes / it.time_us];
  const draw = () => {
    const width = plot.getBoundingClientRect().width;
    const x = libraries.scaleLinear([0, largest(kernels.map(rate), peak ?? 0) * 1.02], [left, width - right]);
    show(
      plot,
      gridAxis("axisBottom", x, "0 38", 32, (it) => count(it * 1e6, "B/s")),
      peak && [
        svg("line", { class: "roof", x1: x(peak), x2: x(peak), y1: 2, y2: 38 }),
        svg("text", { class: "label", x: x(peak) + 3, y: 10 }, "peak"),
      ],
      svg(
        "text",
        { class: "label", x: width / 2, y: 66, "text-anchor": "middle" },
        `${counted(kernels.length, "kernel")} with no FLOPs, by the bytes that they move`,
      ),
      dotsOf(kernels.map((kernel) => ({ kernel, x: x(rate(kernel)), y: 22 }))).map((dot) => drawnDot(run, dot)),
    );
  };
  new ResizeObserver(draw).observe(plot);
  return follow(plot, draw);
}

/** @type {View} */
const ROOFLINE_VIEW = {
  title: "Roofline",
  isFiltered: true,
  has: (run) => run.kernels.some((kernel) => kernel.bytes > 0),
  draw: (run) => {
    const timed = run.kernels.filter((kernel) => kernel.time_us !== undefined);
    const placed = timed.filter((kernel) => kernel.bytes > 0 && kernel.time_us > (kernel.error_us ?? 0));
    const [computing, moving] = [
      placed.filter((kernel) => kernel.flops > 0),
      placed.filter((kernel) => !(kernel.flops > 0)),
    ];
    const { plot, buttons } = computing.length ? rooflinePlot(run, computing) : { plot: undefined, buttons: undefined };
    const columns = [
      textColumn("kernel", "name"),
      STEP_TIME,
      numberColumn("of peak", ofPeak, percent, "The larger of the next two"),
      numberColumn("of bandwidth", "bandwidth_share", percent),
      numberColumn("of FLOP/s", "flops_share", percent, "A matmul's, against the card's peak for its type"),
      BYTES,
      numberColumn("FLOPs", "flops", count),
      BOUND,
      DOES,
    ];
    const list = el("div", { id: "plotted", tabindex: -1 });
    redrawn(
      list,
      () => [state.dot],
      () => {
        const rows = state.dot?.split("_").flatMap((at) => run.kernels[parseInt(at, 36)] ?? []) ?? timed;
        const title = state.dot
          ? heading("h3", `${counted(rows.length, "kernel")} of that dot`, link({ dot: "" }, "show all"))
          : heading("h3", counted(rows.length, "kernel"));
        return [
          title,
          table({
            id: "roofline-kernels",
            rows,
            columns,
            order: "-µs a step",
            target: kernelTarget,
            words: wordsIn,
            pageSize: 20,
          }),
        ];
      },
    );
    const peaks = run.peak_flops.map(([name, flops]) => `${name} ${count(flops, "FLOP/s")}`);
    return [
      el("div", { class: "controls" }, heading("h2", "Roofline", "the wheel zooms, and a drag pans"), buttons),
      legend([
        ["compute", "compute-bound"],
        ["memory", "memory-bound"],
        ["launch", "launch-bound"],
        ["other", "not known"],
        ["none", "size: share of the step · number: kernels in the dot"],
      ]),
      plot,
      moving.length > 0 && bandwidthStrip(run, moving),
      list,
      faint(
        "FLOPs and bytes come from shapes, so a cache can lift a kernel above the roof. ",
        peaks.length
          ? `The maker's dense peaks: ${peaks.join(", ")}. `
          : "This device's arithmetic peaks are not known. ",
        placed.length < timed.length &&
          `The table also has ${counted(timed.length - placed.length, "kernel")} with no known bytes, or with a time below its error.`,
      ),
    ];
  },
};

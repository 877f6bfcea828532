// Each kernel's FLOP/s against its FLOPs per byte, under the device's limits.

const PLOT = { width: 520, height: 310, left: 52, right: 30, top: 8, bottom: 34 };

/** Whole decades around `values`, from `start` to `end` in pixels. */
function logScale(values, start, end) {
  const logs = values.map(Math.log10);
  const low = Math.floor(-largest(logs.map((log) => -log)) - 0.05);
  const high = Math.max(low + 1, largest(logs) + 0.3);
  const scale = (value) => start + ((Math.log10(value) - low) / (high - low)) * (end - start);
  const ticks = Array.from({ length: Math.floor(high) - low + 1 }, (_, index) => 10 ** (low + index));
  return Object.assign(scale, { ticks, least: 10 ** low, most: 10 ** high });
}

function roofs(run, x, y) {
  const bandwidth = run.peak_bytes_per_us * 1e6;
  const top = run.peak_flops.length ? largest(run.peak_flops.map(([, flops]) => flops)) : y.most;
  const line = (x1, y1, x2, y2) => svg("line", { class: "roof", x1: x(x1), y1: y(y1), x2: x(x2), y2: y(y2) });
  const label = (x, y, text) => svg("text", { class: "label", x, y }, text);
  const drawn = run.peak_flops.flatMap(([name, flops]) => [
    line(Math.max(x.least, flops / bandwidth || 0), flops, x.most, flops),
    label(x(x.most) + 3, y(flops) + 3, name.split(" ")[0]),
  ]);
  if (!bandwidth) return drawn;
  const [from, to] = [Math.max(x.least, y.least / bandwidth), Math.min(x.most, top / bandwidth)];
  return [drawn, line(from, from * bandwidth, to, to * bandwidth), label(x(from) + 4, y(from * bandwidth) - 18, count(bandwidth, "B/s"))];
}

function showRoofline(section, run, choose) {
  const timed = run.kernels.filter((kernel) => kernel.time_us !== undefined);
  const points = timed
    .filter((kernel) => kernel.flops > 0 && kernel.bytes > 0 && kernel.time_us > (kernel.error_us ?? 0))
    .map((kernel) => ({ kernel, density: kernel.flops / kernel.bytes, rate: (kernel.flops / kernel.time_us) * 1e6 }));
  const title = el("h2", {}, "Roofline");
  if (!points.length) return show(section, title, el("p", { class: "faint" }, "No kernel has both a time and FLOPs."));

  const peaks = run.peak_flops.map(([, flops]) => flops);
  const ridges = peaks.map((flops) => flops / (run.peak_bytes_per_us * 1e6)).filter(Boolean);
  const [right, bottom] = [PLOT.width - PLOT.right, PLOT.height - PLOT.bottom];
  const x = logScale([...points.map((point) => point.density), ...ridges], PLOT.left, right);
  const y = logScale([...points.map((point) => point.rate), ...peaks], bottom, PLOT.top);
  const text = (attributes, content) => svg("text", { class: "label", "text-anchor": "middle", ...attributes }, content);
  const axes = [
    x.ticks.flatMap((tick) => [
      svg("line", { class: "rule", x1: x(tick), x2: x(tick), y1: PLOT.top, y2: bottom }),
      text({ x: x(tick), y: bottom + 14 }, String(+tick.toPrecision(1))),
    ]),
    y.ticks.flatMap((tick) => [
      svg("line", { class: "rule", x1: PLOT.left, x2: right, y1: y(tick), y2: y(tick) }),
      text({ x: PLOT.left - 4, y: y(tick) + 4, "text-anchor": "end" }, count(tick)),
    ]),
    text({ x: (PLOT.left + right) / 2, y: PLOT.height - 4 }, "FLOPs per byte"),
    text({ transform: `translate(10 ${bottom / 2}) rotate(-90)` }, "FLOP/s"),
  ];
  const dots = points.flatMap(({ kernel, density, rate }) => {
    const rateAt = (sign) => y((rate * kernel.time_us) / (kernel.time_us + sign * (kernel.error_us ?? 0)));
    const about = `${kernel.name}\n${withError(kernel.time_us, kernel.error_us)}, ${count(rate, "FLOP/s")}`;
    const r = 2.5 + 16 * Math.sqrt(kernel.share ?? 0);
    const onclick = () => choose(kernel, undefined, { scroll: true });
    return [
      svg("line", { class: "whisker", x1: x(density), x2: x(density), y1: rateAt(1), y2: rateAt(-1) }),
      svg("circle", { class: kernel.bound ?? "other", cx: x(density), cy: y(rate), r, onclick }, svg("title", {}, about)),
    ];
  });
  const named = run.peak_flops.map(([name, flops]) => `${name} ${count(flops, "FLOP/s")}`);
  const remarks = [
    "FLOPs and bytes come from shapes, so a cache can lift a kernel above the roof. Size shows share.",
    peaks.length ? `The maker's dense peaks: ${named.join(", ")}.` : "This device's arithmetic peaks are not known.",
    points.length < timed.length && `Left out: ${timed.length - points.length} with no FLOPs or no clear time.`,
  ];
  const plot = svg("svg", { class: "plot", viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": "Roofline" }, axes, roofs(run, x, y), dots);
  show(section, title, plot, el("p", { class: "faint" }, remarks.filter(Boolean).join(" ")));
}

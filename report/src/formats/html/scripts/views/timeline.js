// One step up to the start of the next: its kernels, its gaps, and what the host did.

const TRACK = { height: 22, top: 22, title: 16 };
const MOST_LANES = 8;

/**
 * Each track has a title and lanes of boxes, whose times are in nanoseconds.
 * @type {(run: Run, step: Item) => Item[]}
 */
function tracksOf(run, step) {
  const ops = byName(run.ops);
  const slice = ([op, start, length, lane]) => {
    const name = run.timeline.ops[op];
    const row = run.named.kernels.get(name) ?? ops.get(name);
    return { start, length, lane, name, kind: row?.bound ?? "other", target: row && kernelTarget(row) };
  };
  const gap = (it) => ({
    start: it.start_ns,
    length: it.duration_ns,
    lane: 0,
    name: gapName(it),
    kind: it.is_idle ? "idle" : "base",
  });
  const host = ({ time: [start, length], name, source, is_sampled, is_own }) => ({
    start,
    length,
    name,
    lane: +!is_sampled,
    kind: is_sampled && !is_own ? "load" : "store",
    target: source && { line: source },
  });
  /** @type {[string, Item[]][]} */
  const tracks = [
    ["Programs", step.programs.map(([name, [start, length]]) => ({ start, length, name, lane: 0, kind: "scope" }))],
    ["Kernels", step.slices.map(slice)],
    ["Beside them", step.spans.map(slice)],
    ["Gaps", step.gaps.map(gap)],
    ["Host", step.host.map(host)],
  ];
  let top = TRACK.top;
  return tracks
    .filter(([, boxes]) => boxes.length)
    .map(([title, boxes]) => {
      const from = top + TRACK.title;
      for (const box of boxes) box.top = from + Math.min(box.lane, MOST_LANES - 1) * TRACK.height;
      top = largest(boxes.map((box) => box.top)) + TRACK.height + 4;
      return { title, boxes, top: from, bottom: top };
    });
}

/** @type {(gap: Item) => string} */
const gapName = (gap) => (gap.is_idle ? "idle" : "no timed op");

/** @type {(step: Item, tracks: Item[]) => { canvas: HTMLCanvasElement, buttons: Content, frame: (from: number, to: number) => string }} */
function timelineCanvas(step, tracks) {
  const [height, boxes] = [tracks.at(-1)?.bottom ?? TRACK.top, tracks.flatMap((track) => track.boxes)];
  let x;
  const boxAt = ({ offsetX, offsetY }) => {
    const distance = (box) => Math.max(x(box.start) - offsetX, offsetX - x(box.start + box.length), 0);
    const near = boxes.filter((box) => offsetY >= box.top && offsetY < box.top + TRACK.height && distance(box) <= 2);
    return near.sort((a, b) => distance(a) - distance(b))[0];
  };
  const onmousemove = (event) => {
    const box = boxAt(event);
    pointed.textContent = box ? `${box.name}: ${duration(box.length / 1e3)}, at ${duration(box.start / 1e3)}` : "";
    canvas.style.cursor = box?.target ? "pointer" : "";
  };
  const onclick = (event) => boxAt(event)?.target && openFrom(canvas, boxAt(event).target);
  const canvas = el("canvas", {
    class: "plot",
    style: `height:${height}px`,
    role: "img",
    "aria-label": "The step's timeline",
    onmousemove,
    onclick,
  });
  const pointed = el("p", { id: "pointed", style: "height:1.5em;overflow:hidden" });

  function draw(transform, width) {
    x = transform.rescaleX(libraries.scaleLinear([0, step.until_ns], [0, width]));
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const [pen, style] = [canvas.getContext("2d"), getComputedStyle(canvas)];
    const colour = remembered((name) => style.getPropertyValue(`--${name}`));
    const paint = (name) => ((pen.fillStyle = colour(name)), pen);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    const [unit, scale] = x.domain()[1] >= 2e6 ? ["ms", 1e6] : ["µs", 1e3];
    for (const tick of x.ticks(width / 110)) {
      paint("line").fillRect(x(tick), 0, 1, height);
      paint("faint").fillText(`${+(tick / scale).toFixed(6)} ${unit}`, x(tick) + 3, 11);
    }
    for (const track of tracks) paint("faint").fillText(track.title, 3, track.top - 4);
    for (const box of boxes) {
      const [left, right] = [Math.max(-2, x(box.start)), Math.min(width + 2, x(box.start + box.length))];
      if (right < left) continue;
      const room = right - left;
      paint(box.kind).fillRect(left, box.top, Math.max(0.5, room - +(room > 4)), TRACK.height - 2);
      if (box.target && isOpen(box.target))
        paint("link").fillRect(left, box.top + TRACK.height - 5, Math.max(2, room), 5);
      const letters = Math.floor((room - 6) / 6.5);
      if (letters >= 4)
        paint("ink").fillText(
          box.name.length > letters ? `${box.name.slice(0, letters - 1)}…` : box.name,
          Math.max(0, left) + 3,
          box.top + 14,
        );
    }
  }

  return {
    ...zoomable(canvas, height, Math.max(1, step.until_ns / 500), draw),
    canvas: el("div", {}, canvas, pointed),
  };
}

/** @type {View} */
const TIMELINE = {
  title: "Timeline",
  keys: ["step"],
  has: (run) => run.timeline,
  draw: (run) => {
    if (!run.timeline)
      return el(
        "p",
        {},
        "The profile has no timeline of this program: no step ran to its end, or it comes from a summary or an old format.",
      );
    const { steps, has_stamps } = run.timeline;
    // The last has no next step to end its gap.
    const whole = steps.slice(0, Math.max(1, steps.length - 1)).sort((a, b) => a.until_ns - b.until_ns);
    const step = steps[+state.step - 1] ?? whole[whole.length >> 1];
    const { canvas, buttons, frame } = timelineCanvas(step, tracksOf(run, step));
    const option = (it, at) =>
      el(
        "option",
        { selected: it === step },
        `Step ${at + 1} of the last ${steps.length}: ${duration(it.until_ns / 1e3)}`,
      );
    const choice = el(
      "select",
      {
        id: "steps",
        "aria-label": "Step",
        onchange: ({ target }) => go({ step: String(target.selectedIndex + 1), zoom: undefined }),
      },
      steps.map(option),
    );
    const total = (isIdle) =>
      sum(step.gaps.filter((gap) => gap.is_idle === isIdle).map((gap) => gap.duration_ns / 1e3));
    const nanos = (title, key) => numberColumn(title, (gap) => gap[key] / 1e3, micros);
    const columns = [
      textColumn("gap", gapName),
      nanos("µs", "duration_ns"),
      nanos("at µs", "start_ns"),
      textColumn("before", "before"),
      textColumn("the host, mostly", "host"),
    ];
    const around = ({ start_ns, duration_ns }) => ({
      zoom: frame((start_ns - duration_ns) / step.until_ns, (start_ns + 2 * duration_ns) / step.until_ns),
    });
    return [
      el("div", { class: "controls" }, heading("h2", "Timeline", "the wheel zooms, and a drag pans"), choice, buttons),
      facts(
        `The program runs for ${duration(step.duration_ns / 1e3)}${has_stamps ? ", with its stamps" : ""}`,
        total(true) && `the device is idle for ${duration(total(true))}`,
        total(false) && `no timed op runs for ${duration(total(false))}`,
        step.is_cut && "only its first ops were kept",
      ),
      canvas,
      legend([
        ["compute", "compute-bound"],
        ["memory", "memory-bound"],
        ["launch", "launch-bound"],
        ["idle", "idle"],
        ["base", "no timed op"],
        ["load", "host, sampled to a few ms"],
        ["store", "compiles, and hloprof's own work"],
      ]),
      heading(
        "h3",
        "Gaps of 3 µs or more",
        `one with no timed op is idle, or holds ${has_stamps ? "stamps, probes or " : ""}work that was not recorded`,
      ),
      step.gaps.length
        ? table({ id: "gaps", rows: step.gaps, columns, order: "-µs", target: around, pageSize: 8 })
        : el("p", {}, "This step has none."),
    ];
  },
};

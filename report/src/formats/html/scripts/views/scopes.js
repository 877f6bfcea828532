// Scopes as a flame graph and a table, from the same figures. Below a scope stand its kernels' parts in it.

const FLAME_ROW = 20;
const NARROWEST_FLAME = 0.001;
const SCOPE_COLUMNS = [
  textColumn("scope", "name"),
  timeColumn("total µs", "time_us", "error_us", "In one step, with its inner scopes"),
  errorColumn(),
  SHARE,
  barColumn("time_us", "error_us", (row) => [
    ["memory", row.own_us],
    ["scope", row.time_us - (row.own_us ?? 0)],
  ]),
  timeColumn("own µs", "own_us", "own_error_us", "Without its inner scopes"),
  numberColumn(
    "layers",
    (row) => (row.paths.length > 1 ? row.paths.length : undefined),
    plain,
    "How many like scopes it joins",
  ),
];

/** One box for several, of which the first gives its name. @type {(all: Item[]) => Item} */
const joinedBox = (all) => ({
  ...all[0],
  label: all[0].label + (all.length > 1 ? ` ×${all.length}` : ""),
  us: sum(all.map((box) => box.us)),
  error: sum(all.map((box) => box.error)),
});

/**
 * Each kernel's part in a scope, and what that consists of. Like kernels share a box.
 * @type {(run: Run, scope: Item) => Item[]}
 */
function kernelBoxes(run, scope) {
  const partsOf = ({ kernel, path }) => {
    const box = (likeness, label, kind, us, error, op) => ({
      likeness,
      label,
      kind,
      us: us * kernel.weight,
      error: times(error, kernel.weight),
      target: { kernel: kernel.name, op },
    });
    const ops = kernel.ops.filter((op) => op.path === path && op.self_us !== undefined);
    const parts = kernel.parts.filter((part) => kernel.path === path && part.time_us !== undefined);
    return [
      ...ops.map((op) => box(`${op.opcode} ${op.source}`, op.name, "op", op.self_us, op.error_us, op.name)),
      ...parts.map((part) => box(`${part.kind} ${part.position}`, part.name, part.kind, part.time_us, part.error_us)),
    ];
  };
  const box =
    (path) =>
    ({ name, time_us, error_us }) => {
      const kernel = run.named.kernels.get(name);
      const likeness = kernel.shape ? [kernel.opcode, kernel.does, kernel.shape, kernel.source].join(" ") : name;
      return {
        likeness,
        kernel,
        path,
        label: name,
        kind: kernel.bound ?? "other",
        us: time_us,
        error: error_us,
        target: kernelTarget(kernel),
        of: "in this scope",
      };
    };
  const alike = (boxes) => [
    ...Map.groupBy(
      boxes.sort((a, b) => b.us - a.us),
      (it) => it.likeness,
    ).values(),
  ];
  const all = scope.paths.flatMap((path) => run.named.paths.get(path)?.members.map(box(path)) ?? []);
  return alike(all).map((group) => ({
    ...joinedBox(group),
    children: () => alike(group.flatMap(partsOf)).map(joinedBox),
  }));
}

/** @type {(run: Run, scopes: Item[]) => HTMLElement} */
function flameGraph(run, scopes) {
  const inner = Map.groupBy(scopes, (scope) => scopes[scope.parent]);
  const scopeBox = (scope) => ({
    label: scope.label,
    kind: "scope",
    us: scope.time_us,
    error: scope.error_us,
    of: "total",
    target: { scope: scope.name, zoom: scope.name },
    scope,
    children: () => [...(inner.get(scope) ?? []).map(scopeBox), ...kernelBoxes(run, scope)],
  });
  const outermost = (inner.get(undefined) ?? []).map(scopeBox);
  const root = {
    label: "all timed ops",
    kind: "scope",
    us: sum(outermost.map((box) => box.us)),
    of: "total",
    target: { zoom: "" },
    children: () => outermost,
  };
  const node = el("div", { class: "flame" });
  let [boxes, drawnFor] = [[], null];

  function draw() {
    const trail = [];
    for (let scope = scopes.find((it) => it.name === state.zoom); scope; scope = scopes[scope.parent])
      trail.unshift(scopeBox(scope));
    trail.unshift(root);
    const focus = trail.pop();
    const place = (box, left, width, row) => {
      const title = `${box.scope?.name ?? box.label}\n${box.of ?? "own"}: ${withError(box.us, box.error)} a step`;
      const style = `left:${left * 100}%;width:${width * 100}%;top:${row * FLAME_ROW}px`;
      const label = width > 0.012 && (box.us < box.error ? box.label : `${box.label} · ${duration(box.us)}`);
      boxes.push({
        box,
        row,
        node: link(box.target, label, {
          class: box.kind === "op" && box.us < box.error ? "noise" : box.kind,
          style,
          title,
          tabindex: width < 0.02 && -1,
          id: box.of === "total" && `box-${scopes.indexOf(box.scope)}`,
        }),
      });
    };
    const descend = (box, left, width, row) => {
      place(box, left, width, row);
      const children = (box.children?.() ?? []).filter((child) => child.us > 0).sort((a, b) => b.us - a.us);
      // Where the parts come to more than their kernel, they are drawn within it.
      const scale = width / Math.max(box.us, sum(children.map((child) => child.us)) ?? 0);
      for (const child of children) {
        if (child.us * scale >= NARROWEST_FLAME) descend(child, left, child.us * scale, row + 1);
        left += child.us * scale;
      }
    };
    const focused = node.contains(document.activeElement) && document.activeElement.id;
    boxes = [];
    trail.forEach((box, row) => place(box, 0, 1, row));
    descend(focus, 0, 1, trail.length);
    show(
      node,
      boxes.map((it) => it.node),
    ).style.height = `${(largest(boxes.map((it) => it.row)) + 1) * FLAME_ROW}px`;
    if (focused) byId(focused)?.focus({ preventScroll: true });
  }

  return follow(node, () => {
    if (drawnFor !== state.zoom) ((drawnFor = state.zoom), draw());
    const isChosen = ({ scope, of, target }) =>
      scope ? state.scope === scope.name : !!of && !!target.kernel && state.kernel === target.kernel;
    for (const it of boxes) it.node.classList.toggle("chosen", isChosen(it.box));
  });
}

/** @type {View} */
const SCOPES = {
  title: "Scopes",
  keys: ["layers"],
  isFiltered: true,
  has: (run) => run.scopes.length,
  draw: (run) => {
    const rows = state.layers ? run.layers : run.scopes;
    const onchange = ({ target }) => go({ layers: target.checked ? undefined : "apart", zoom: undefined });
    const joins =
      run.layers.length > run.scopes.length &&
      el(
        "label",
        {},
        el("input", { id: "joins", type: "checkbox", checked: !state.layers, onchange }),
        " Join like layers",
      );
    const keys = [
      ["scope", "scope"],
      ["compute", "compute-bound kernel"],
      ["memory", "memory-bound"],
      ["launch", "launch"],
      ["op", "fused op"],
      ["noise", "below its error"],
      ["load", "load"],
      ["store", "store"],
    ];
    return (
      rows.length > 0 && [
        el(
          "div",
          { class: "controls" },
          heading("h2", "Scopes", "a click zooms in, and one on an upper row zooms out"),
          joins,
        ),
        legend(keys),
        flameGraph(run, rows),
        table({
          id: "scopes",
          rows,
          columns: SCOPE_COLUMNS,
          order: "-total µs",
          target: (row) => ({ scope: row.name }),
          words: wordsIn,
        }),
      ]
    );
  },
};

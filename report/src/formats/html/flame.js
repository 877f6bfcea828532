// The flame graph: scopes, their kernels, and each kernel's fused ops and other parts.

const FLAME_ROW = 20;
const NARROWEST_FLAME = 0.001;

function flameTree(run) {
  const scopeNode = (name, parent) => ({ name, kind: "scope", us: 0, children: [], scopes: new Map(), parent });
  const root = scopeNode("all timed ops");
  for (const kernel of run.kernels.filter((kernel) => kernel.time_us * kernel.per_step > 0)) {
    let parent = root;
    for (const name of kernel.path) {
      if (!parent.scopes.has(name)) {
        parent.scopes.set(name, scopeNode(name, parent));
        parent.children.push(parent.scopes.get(name));
      }
      parent = parent.scopes.get(name);
    }
    const leaf = (name, kind, us, error, above, op) => {
      const node = { name, kind, us: us * kernel.per_step, error: error && error * kernel.per_step, children: [], parent: above, kernel, op };
      above.children.push(node);
      return node;
    };
    const node = leaf(kernel.name, kernel.bound ?? "other", kernel.time_us, kernel.error_us, parent);
    for (const op of kernel.ops.filter((op) => op.self_us > 0)) {
      leaf(op.name, op.self_us < op.error_us ? "noise" : "op", op.self_us, op.error_us, node, op);
    }
    for (const part of kernel.parts.filter((part) => part.time_us > 0)) leaf(part.name, part.kind, part.time_us, part.error_us, node);
    // Where the parts come to more than the kernel, they are drawn within it.
    node.squeeze = Math.min(1, node.us / node.children.reduce((sum, child) => sum + child.us, 0));
    for (; parent; parent = parent.parent) parent.us += node.us;
  }
  return root;
}

function showFlame(section, run, choose) {
  const root = flameTree(run);
  const canvas = el("div", { class: "flame" });

  function zoom(focus) {
    const boxes = [];
    let rows = 0;
    function place(node, left, width, row) {
      const onclick = () => {
        if (node.kernel) choose(node.kernel, node.op, { scroll: node === focus || !node.children.length });
        if (node.children.length) zoom(node);
      };
      const share = node.kind === "noise" ? "" : `, ${percent(node.us / root.us)} of the timed ops`;
      const title = [node.name, `${withError(node.us, node.error)} a step${share}`, (node.op ?? node.kernel)?.source];
      const style = `left:${left * 100}%;width:${width * 100}%;top:${row * FLAME_ROW}px`;
      const name = title.filter(Boolean).join("\n");
      boxes.push(el("button", { class: node.kind, style, title: name, tabindex: width < 0.02 ? -1 : 0, onclick }, width > 0.012 && node.name));
      rows = Math.max(rows, row + 1);
    }
    const isRest = (node) => ["base", "unexplained"].includes(node.kind);
    function descend(node, left, width, row) {
      place(node, left, width, row);
      for (const child of [...node.children].sort((a, b) => isRest(a) - isRest(b) || b.us - a.us)) {
        const childWidth = (child.us * (node.squeeze ?? 1)) / focus.us;
        if (childWidth >= NARROWEST_FLAME) descend(child, left, childWidth, row + 1);
        left += childWidth;
      }
    }
    const above = [];
    for (let node = focus.parent; node; node = node.parent) above.unshift(node);
    above.forEach((node, row) => place(node, 0, 1, row));
    descend(focus, 0, 1, above.length);
    show(canvas, boxes).style.height = `${rows * FLAME_ROW}px`;
  }

  const legend = keys([
    ["scope", "scope"], ["compute", "compute-bound kernel"], ["memory", "memory-bound"], ["launch", "launch-bound, or a launch"],
    ["op", "fused op"], ["noise", "below its error"], ["load", "load"], ["store", "store"], ["base", "base, or unexplained"],
  ]);
  const hint = el("span", { class: "faint" }, "Click to zoom, and an upper row to go back.");
  show(section, el("div", { class: "controls" }, el("h2", {}, "Scopes, kernels and fused ops"), legend, hint), canvas);
  if (root.us > 0) zoom(root);
}

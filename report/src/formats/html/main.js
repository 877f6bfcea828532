// Puts the page together for one run.

const TOP_LINES = 6;
const data = JSON.parse(byId("data").textContent);
const modules = data.modules.map((module) => ({
  kernels: new Map(module.kernels.map((kernel) => [kernel.name, kernel])),
  lines: new Map(module.lines),
  stacks: module.stacks,
}));

/** A sentence in which the names of ops are links. */
function linked(sentence, targets, choose) {
  return sentence.split(/(`[^`]*`|[\w.-]*\w)/).map((word) => {
    if (word.startsWith("`") && word.endsWith("`")) return el("code", {}, word.slice(1, -1));
    return targets.has(word) ? el("button", { onclick: () => choose(...targets.get(word), { scroll: true }) }, word) : word;
  });
}

function showRun(run) {
  const choose = (kernel, op, { scroll } = {}) => {
    showKernel(byId("kernel"), modules[run.module], kernel, op);
    if (scroll) byId("kernel").scrollIntoView({ block: "nearest" });
  };
  const targets = new Map(run.kernels.flatMap((kernel) => [undefined, ...kernel.ops].map((op) => [(op ?? kernel).name, [kernel, op]])));
  const listMembers = showTable(byId("table"), run, choose);
  const lines = run.totals.source.filter((total) => total.name).slice(0, TOP_LINES);
  const columns = usedColumns(totalColumns("source"), lines).filter((column) => !["ops µs", "undivided µs", "traffic µs", "launch µs", "unexplained µs"].includes(column.title));
  const finding = ([observed, advice, saving]) => el("li", {}, linked(`${observed} ${advice} `, targets, choose), el("strong", {}, saving));
  show(
    byId("summary"),
    el("h2", {}, run.title),
    el("h3", {}, "Findings"),
    el("ul", {}, run.findings.map(finding)),
    el("p", {}, run.limit),
    el("h3", {}, "The step"),
    el("p", {}, run.about.join(" ")),
    lines.length > 0 && [el("h3", {}, "The dearest lines, for one step"), el("div", { class: "scroll" }, grid(columns, lines, listMembers))],
  );
  showRoofline(byId("roofline"), run, choose);
  showFlame(byId("flame"), run, choose);
  const named = run.findings.map(([observed]) => observed).join(" ").match(/[\w.-]*\w/g)?.find((word) => targets.has(word));
  if (run.kernels.length) choose(...(targets.get(named) ?? [run.kernels[0]]));
  else show(byId("kernel"));
  document.title = `${run.title} · hloprof`;
}

/** `titles` are by the field that each column shows. */
function plainGrid(titles, lines, figures) {
  const keys = Object.keys(titles).filter((key) => lines.some((line) => line[key]));
  const cells = (tag, line) => el("tr", {}, keys.map((key) => el(tag, { class: figures.includes(key) ? "number" : "" }, line[key] ?? "")));
  return lines.length > 0 && el("div", { class: "scroll" }, el("table", {}, el("thead", {}, cells("th", titles)), el("tbody", {}, lines.map((line) => cells("td", line)))));
}

byId("clock").hidden = data.clocks.length === 0;
show(
  byId("clock"),
  data.clocks.map((clock) => [
    el("h2", {}, clock.headline),
    el(
      "div",
      { class: "beside" },
      plainGrid({ name: "wall clock", step: "in a step", share: "share", whole: "in all" }, clock.parts, ["step", "share", "whole"]),
      plainGrid({ activity: "while the device was idle", source: "source", idle: "in a step", share: "share", code: "code" }, clock.lines, ["idle", "share"]),
    ),
    el("p", {}, linked(clock.about.join(" "), new Map())),
  ]),
);
show(byId("warnings"), data.warnings.map((warning) => el("p", {}, `Warning: ${warning}`)));
show(byId("notes"), data.notes.map((note) => el("p", {}, note)));
filled(byId("runs"), { onchange: ({ target }) => showRun(data.runs[target.selectedIndex]) }, data.runs.map((run) => el("option", {}, run.title)));
if (data.runs.length) showRun(data.runs[0]);
else show(document.querySelector("main"), el("section", { class: "wide" }, "Nothing was recorded."));

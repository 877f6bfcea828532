// The frame of the page: the choice of a run, the tabs, the view, and the details beside it.

/** @type {(id: string) => Item} */
const block = (id) => JSON.parse(byId(id).textContent);
const index = block("index");

/** @type {() => number} */
const runPosition = () => (/^\d+$/.test(state.run) && index.runs[state.run] ? +state.run : 0);

/**
 * The change that shows another run, in which the open names mean something else.
 * @type {(position: number) => State}
 */
const otherRun = (position) => ({
  ...without([...LEVELS.flat(), "from", "zoom", "dot", "step", "expanded"]),
  run: String(position),
});

/**
 * Draws a pane again when `signature` changes. The focus stays with the control of the same id, or else in the pane.
 * @type {(pane: HTMLElement, signature: () => any, draw: () => Content) => void}
 */
function redrawn(pane, signature, draw) {
  let drawn;
  follow(pane, () => {
    const wanted = JSON.stringify(signature());
    if (wanted === drawn) return;
    const focused = pane.contains(document.activeElement) && document.activeElement;
    drawn = wanted;
    show(pane, draw()).scrollTo(0, 0);
    if (focused) (byId(focused.id) ?? pane).focus({ preventScroll: true });
  });
}

function closeDetails() {
  const row = byId("view").querySelector("tr.chosen, a.chosen, .chosen a");
  go(without([...LEVELS.flat(), "from", "expanded"]));
  (row ?? byId("view")).focus({ preventScroll: true });
}

/** @type {(run: Run, kinds: { [key: string]: Details }, keys: string[]) => Content} */
function detailsPane(run, kinds, keys) {
  const trail = keys.map((key) => ({ key, ...kinds[key](run, state[key]) }));
  const last = trail.pop();
  const crumb = ({ key, title }) =>
    title && [link({ [key]: state[key] }, title, { title }), el("span", { class: "faint" }, "›")];
  const expand = el("button", {
    id: "expand",
    onclick: () => go({ expanded: state.expanded ? undefined : "1" }, true),
  });
  follow(expand, () => (expand.textContent = state.expanded ? "Shrink" : "Expand"));
  return [
    el(
      "div",
      { class: "crumbs" },
      trail.map(crumb),
      state.from && [
        link({ ...without([last.key]), kernel: state.from }, state.from),
        el("span", { class: "faint" }, "›"),
      ],
      heading("h2", last.title ?? state[last.key], last.kind),
      expand,
      el("button", { id: "close", title: "Esc", onclick: closeDetails }, "Close"),
    ),
    last.draw?.() ?? el("p", {}, `${run.title} has no such ${last.key}.`),
  ];
}

/** Typing on adds nothing to the history. @type {(input: HTMLInputElement, key: string, more?: State) => void} */
function bindInput(input, key, more = {}) {
  input.oninput = () => go(opening({ ...more, [key]: input.value }), !!state[key]);
  follow(input, () => input.value !== (state[key] ?? "") && (input.value = state[key] ?? ""));
}

/** @type {(runAt: (position: number) => Run, views: { [key: string]: View }, kinds: { [key: string]: Details }) => void} */
function start(runAt, views, kinds) {
  const run = () => runAt(runPosition());
  const viewKey = () => (Object.hasOwn(views, state.view) ? state.view : "overview");
  const openKeys = () => Object.keys(kinds).filter((key) => state[key]);
  const option = (it) =>
    el("option", {}, `${it.title}${it.spread && it.is_slowest ? " (slowest)" : ""}${it.is_set_up ? " (set-up)" : ""}`);
  filled(byId("runs"), { onchange: ({ target }) => go(otherRun(target.selectedIndex)) }, index.runs.map(option));
  const tabs = Object.entries(views).map(([key, view]) => ({ key, view, node: link({ view: key }, view.title) }));
  show(
    byId("tabs"),
    tabs.map((tab) => tab.node),
  );
  byId("back").onclick = () => enter(framedHistory.pop());

  follow(document.body, () => {
    byId("runs").selectedIndex = runPosition();
    byId("back").hidden = !framedHistory.length;
    byId("filter").hidden = !views[viewKey()].isFiltered;
    byId("details").hidden = !openKeys().length;
    byId("panes").classList.toggle("expanded", !!state.expanded && openKeys().length > 0);
    byId("subtitle").textContent = index.title ?? run().model ?? "";
    for (const { key, view, node } of tabs) {
      node.ariaCurrent = key === viewKey() ? "page" : null;
      node.hidden = key !== viewKey() && !!view.has && !view.has(run());
    }
    document.title = [state.op ?? state.kernel, run().title, "hloprof"].filter(Boolean).join(" · ");
  });
  bindInput(byId("filter"), "filter");
  const current = () => views[viewKey()];
  const drawView = () => current().draw(run()) || el("p", {}, `${run().title} has nothing for this view.`);
  redrawn(byId("view"), () => [runPosition(), viewKey(), current().keys?.map((key) => state[key])], drawView);
  redrawn(
    byId("details"),
    () => [runPosition(), state.from, openKeys().map((key) => [key, state[key]])],
    () => openKeys().length > 0 && detailsPane(run(), kinds, openKeys()),
  );

  addEventListener("keydown", (event) => {
    if (event.target instanceof HTMLInputElement) return;
    if (event.key === "Escape" && openKeys().length) closeDetails();
    if (event.key === "/") (event.preventDefault(), byId("search").select());
  });
  enter(state);
}

// A table that sorts, filters, pages and marks its open row as the address says.

const PAGE_OF_ROWS = 100;
const BY_NAME = new Intl.Collator("en", { numeric: true });
const ROW_KEYS = { ArrowUp: -1, ArrowDown: 1, PageUp: -20, PageDown: 20, Home: -Infinity, End: Infinity };

/** As typed, or as HLO prints a name or a shape. @type {(text?: string) => string[]} */
const wordsOf = (text = "") =>
  text
    .toLowerCase()
    .split(/\s+/)
    .map((word) => word.replace(/^%|,$|(?<=\])\{[^}]*\}/g, ""))
    .filter(Boolean);

/** `a.py:7` must not find line 70. @type {(text: string, words: string[]) => boolean} */
const hasWords = (text, words) =>
  words.every((word) => (/:\d+$/.test(word) ? `${text} `.includes(`${word} `) : text.includes(word)));

/**
 * Rows with no figure come last, either way.
 * @type {(rows: Item[], column: Column, isDescending: boolean) => Item[]}
 */
function sorted(rows, column, isDescending) {
  const compare = column.isNumber ? (a, b) => +(a > b) - +(a < b) : BY_NAME.compare;
  const ranked = rows.map((row) => ({
    row,
    rank: column.value(row) === undefined ? undefined : (column.rank ?? column.value)(row),
  }));
  ranked.sort(({ rank: a }, { rank: b }) => {
    if (a === undefined || b === undefined) return +(a === undefined) - +(b === undefined);
    return isDescending ? compare(b, a) : compare(a, b);
  });
  return ranked.map(({ row }) => row);
}

/**
 * The largest first, by the first of `titles` that has a figure.
 * @type {(rows: Item[], columns: Column[], titles: string[]) => string}
 */
function orderBy(rows, columns, titles) {
  const hasFigure = (title) =>
    rows.some((row) => columns.find((column) => column.title === title).value(row) !== undefined);
  const title = titles.find(hasFigure);
  return title ? `-${title}` : columns[0].title;
}

/** Only up or down: a row is often wider than its pane. @type {(tr: Element) => void} */
function scrollToRow(tr) {
  const pane = tr.closest("#view, #details");
  const left = pane.scrollLeft;
  tr.firstElementChild.scrollIntoView({ block: "nearest" });
  pane.scrollLeft = left;
}

/** @type {(options: TableOptions) => HTMLElement} */
function table({
  id,
  rows,
  columns: offered,
  order: usualOrder,
  target = () => undefined,
  words,
  pageSize = PAGE_OF_ROWS,
}) {
  const columns = offered.filter((column, index) => index === 0 || rows.some((row) => column.value(row) !== undefined));
  const most = columns.map((column) => column.isNumber && largest(rows.map((row) => Math.abs(column.value(row) ?? 0))));
  const [body, status, orderKey] = [el("tbody"), el("span", { class: "faint", role: "status" }), `sort-${id}`];
  /** @type {Item[]} */
  let listed = [];
  let first = 0;
  let drawnFor, openRow, clicked, texts;

  const order = () =>
    [state[orderKey], usualOrder].find((it) =>
      columns.some((column) => column.title && column.title === it?.replace(/^-/, "")),
    );
  const headings = columns.map(({ title, isNumber, hint }) => {
    const [preferred, reversed] = isNumber ? [`-${title}`, title] : [title, `-${title}`];
    const onclick = () => go({ [orderKey]: order() === preferred ? reversed : preferred }, true);
    return el(
      "th",
      { class: isNumber && "number", title: hint, scope: "col", onclick: !!title && onclick },
      title && el("button", {}, title),
    );
  });

  function line(row, index) {
    const cell = (column, at) => {
      const content = column.cell(row, most[at]);
      return el(
        "td",
        { class: column.isNumber && "number", title: !column.isNumber && String(column.value(row) ?? "") },
        content,
      );
    };
    const onclick = () => choose(row);
    const onkeydown = (event) => {
      if (event.key === "Enter" || event.key === " ") onclick();
      else if (event.key in ROW_KEYS)
        moveTo(Math.max(0, Math.min(listed.length - 1, first + index + ROW_KEYS[event.key])));
      else return;
      event.preventDefault();
    };
    return el("tr", { class: target(row) && "opens", tabindex: index ? -1 : 0, onclick, onkeydown }, columns.map(cell));
  }

  function turnTo(position) {
    first = position - (position % pageSize);
    show(body, listed.slice(first, first + pageSize).map(line));
    const range = listed.length > pageSize ? `${first + 1} to ${Math.min(listed.length, first + pageSize)} of ` : "";
    const filtered = listed.length < rows.length ? ` that the filter leaves of ${rows.length}` : "";
    const none = [
      `The filter leaves none of these ${counted(rows.length, "row")}. `,
      !byId("search").hidden && link({ view: "search", q: state.filter }, "Search the whole profile"),
    ];
    show(
      status,
      listed.length ? (range || filtered) && `${range}${listed.length}${filtered}` : rows.length > 0 && none,
    );
    [first === 0, first + pageSize >= listed.length].forEach((isLast, index) => {
      turners[index].hidden = listed.length <= pageSize;
      turners[index].ariaDisabled = isLast;
    });
  }

  function rowAt(position) {
    if (position < first || position >= first + pageSize) turnTo(position);
    return body.children[position - first];
  }

  // Open details follow the keys, unless the table is part of them.
  function moveTo(position) {
    const tr = rowAt(position);
    tr.focus({ preventScroll: true });
    scrollToRow(tr);
    if (!byId("details").hidden && !node.closest("#details")) choose(listed[position], true);
  }

  // Several rows may open the same thing.
  function choose(row, replaces = false) {
    clicked = row;
    if (target(row)) openFrom(node, target(row), replaces);
    if (node.isConnected) update();
  }

  function update() {
    const filter = words ? wordsOf(state.filter) : [];
    const wanted = JSON.stringify([order(), filter]);
    if (wanted !== drawnFor) {
      const [by, isDescending] = [
        columns.find(({ title }) => title === order()?.replace(/^-/, "")),
        order()?.startsWith("-"),
      ];
      if (filter.length) texts ??= rows.map((row) => words(row).toLowerCase());
      const left = rows.filter((_, index) => !filter.length || hasWords(texts[index], filter));
      listed = by ? sorted(left, by, isDescending) : left;
      headings.forEach(
        (th, at) => (th.ariaSort = columns[at] === by ? (isDescending ? "descending" : "ascending") : null),
      );
      drawnFor = wanted;
      turnTo(0);
    }
    const isShown = (row) => target(row) && isOpen(target(row));
    const shown = listed.filter(isShown);
    const row =
      shown.includes(clicked) && target(clicked).op === state.op
        ? clicked
        : (shown.find((it) => target(it).op) ?? shown[0]);
    const position = listed.indexOf(row);
    if (position >= 0 && row !== openRow) {
      const tr = rowAt(position);
      // Below a plot, that would take the plot out of view.
      if (node.parentNode.id === "view" && !byId("view").querySelector(".flame, .plot")) scrollToRow(tr);
    }
    openRow = row;
    mark();
  }

  function mark() {
    const at = listed.indexOf(openRow) - first;
    [...body.children].forEach((tr, index) => {
      tr.classList.toggle("chosen", index === at);
      tr.tabIndex = index === (body.children[at] ? at : 0) ? 0 : -1;
    });
  }

  const turn = (pages) => () => {
    const position = first + pages * pageSize;
    if (position >= 0 && position < listed.length) (turnTo(position), mark());
  };
  const turners = [el("button", { onclick: turn(-1) }, "Previous"), el("button", { onclick: turn(1) }, "Next")];
  const grid = el("table", {}, el("thead", {}, el("tr", {}, headings)), body);
  const node = el("div", { id, class: "table" }, grid, el("div", { class: "pager" }, turners, status));
  return follow(node, update);
}

// Builds elements. Strings only ever become text nodes or attribute values.

/** @type {(node: any, attributes: Item, children: Content[]) => any} */
function filled(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (value === undefined || value === false) continue;
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else node.setAttribute(key, value);
  }
  for (const child of children.flat(9)) if (child) node.append(child);
  return node;
}

/** @type {(tag: string, attributes?: Item, ...children: Content[]) => any} */
const el = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
/** @type {typeof el} */
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
/** @type {(node: Element, ...children: Content[]) => any} */
const show = (node, ...children) => (node.replaceChildren(), filled(node, {}, children));
/** @type {(id: string) => any} */
const byId = (id) => document.getElementById(id);
/** @type {(...children: Content[]) => Node} */
const faint = (...children) => el("p", { class: "faint" }, children);
/** @type {(tag: string, title: Content, remark?: Content) => Node} */
const heading = (tag, title, remark) => el(tag, {}, title, remark && el("span", { class: "faint" }, " ", remark));
/** @type {(...all: Content[]) => Node} */
const facts = (...all) =>
  el(
    "p",
    {},
    all.filter(Boolean).map((fact, index) => [index > 0 && " · ", fact]),
  );
/** @type {(all: string[]) => Content} */
const warnings = (all) => all.map((warning) => el("p", { class: "warning" }, `Warning: ${warning}`));

/** `pairs` are a colour's class and its meaning. @type {(pairs: string[][]) => Node} */
const legend = (pairs) =>
  el(
    "div",
    { class: "keys faint" },
    pairs.map(([kind, text]) => el("span", { class: `key ${kind}` }, text)),
  );

/**
 * With what stands between backticks as code, and `plain` applied to the rest.
 * @type {(text: string, plain?: (text: string) => Content) => Content}
 */
const prose = (text, plain = (it) => it) =>
  text.split("`").map((part, index) => (index % 2 ? el("code", {}, part) : plain(part)));

/**
 * A bar with its error. `parts` are a colour's class and a time, and `most` fills the width.
 * @type {(parts: any[][], error: number | undefined, most: number) => Node}
 */
function bar(parts, error, most) {
  const at = (us) => Math.max(0, Math.min(100, (100 * us) / most || 0));
  const stretch = (kind, from, to) =>
    el("div", { class: kind, style: `left:${at(from)}%;width:${at(to) - at(from)}%` });
  let end = 0;
  const drawn = parts.filter(([, us]) => us > 0).map(([kind, us]) => stretch(kind, end, (end += us)));
  return el(
    "div",
    { class: "bar" },
    drawn,
    drawn.length > 0 && error > 0 && stretch("whisker", end - error, end + error),
  );
}

/** One bar of shares, with its legend. @type {(parts: { kind: string, share: number, text: string }[]) => Content} */
function stack(parts) {
  const piece = ({ kind, share, text }) => el("div", { class: kind, style: `flex:${share * 100}`, title: text });
  const drawn = parts.filter((part) => part.share > 0).map(piece);
  return (
    drawn.length > 0 && [el("div", { class: "stack" }, drawn), legend(parts.map(({ kind, text }) => [kind, text]))]
  );
}

/** Scrolls a pane, and nothing around it, to a node inside it. @type {(pane: Element, node: Element | null) => void} */
function reveal(pane, node) {
  if (!node) return;
  const [outer, inner] = [pane, node].map((it) => it.getBoundingClientRect());
  if (inner.top < outer.top || inner.bottom > outer.bottom) pane.scrollTop += inner.top - outer.top - outer.height / 3;
  if (inner.left < outer.left || inner.right > outer.right)
    pane.scrollLeft += inner.left - outer.left - (outer.width - inner.width) / 2;
}

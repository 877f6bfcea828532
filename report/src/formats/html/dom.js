// Builds elements and formats figures. Strings only ever become text nodes or attribute values.

function filled(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== undefined) node.setAttribute(key, value);
  }
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}

const el = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const show = (node, ...children) => (node.replaceChildren(), filled(node, {}, children));
const byId = (id) => document.getElementById(id);
const keys = (pairs) => pairs.map(([kind, text]) => el("span", { class: `key faint ${kind}` }, text));
const largest = (numbers, least = -Infinity) => numbers.reduce((a, b) => Math.max(a, b), least);

const micros = (us) => (us === undefined ? "" : us.toFixed(2));
const errorText = (us) => (us === undefined ? "" : micros(Math.ceil(us * 100) / 100));
const figure = (us, error) => (us < error ? "< error" : us < 0.005 ? "< 0.01" : micros(us));
const estimated = (us) => (us === undefined ? "" : `~${figure(us)}`);
const signed = (us) => (us === undefined ? "" : `${us > 0 ? "+" : ""}${micros(us)}`);
const nanos = (us) => String(+(Math.max(0, us) * 1e3).toPrecision(3));
const percent = (part) => (part === undefined ? "" : part < 0.0005 ? "<0.1%" : `${(part * 100).toFixed(1)}%`);
const fileName = (place = "") => place.slice(place.lastIndexOf("/") + 1);

function withError(us, error) {
  if (error === undefined) return `${micros(us)} µs`;
  return us < error ? `< error (${errorText(error)} µs)` : `${micros(us)} ± ${errorText(error)} µs`;
}

function nanosWithError(us, error) {
  if (error === undefined) return `${nanos(us)} ns`;
  return us < error ? `< error (${nanos(error)} ns)` : `${nanos(us)} ± ${nanos(error)} ns`;
}

function count(number, unit = "") {
  if (number === undefined) return "";
  const power = Math.min(5, Math.max(0, Math.floor(Math.log10(number * 1.0005) / 3)));
  return `${+(number / 1000 ** power).toPrecision(3)} ${["", "k", "M", "G", "T", "P"][power]}${unit}`.trim();
}

/** A fused op's cost in its kernel, or else its time alone. */
const costOf = (op) => op.self_us ?? op.alone_us;
const boundOf = (row) => (row.bound ?? "") + (row.bound_is_guess ? "?" : "");

/** A bar with its error. `parts` are [kind, µs], and `most` fills the width. */
function bar(parts, error, most) {
  const at = (us) => Math.max(0, Math.min(100, (100 * us) / most || 0));
  const stretch = (kind, from, to) => el("div", { class: kind, style: `left:${at(from)}%;width:${at(to) - at(from)}%` });
  let end = 0;
  const drawn = parts.filter(([, us]) => us !== undefined).map(([kind, us]) => stretch(kind, end, (end += us)));
  const whisker = drawn.length && error !== undefined && stretch("whisker", end - error, end + error);
  return el("div", { class: "bar" }, drawn, whisker);
}

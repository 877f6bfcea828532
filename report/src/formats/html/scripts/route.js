// All that is shown follows from the address, so that a reload, a shared link and Back give the same view.

/** What the details show, from the widest to the narrowest. Each level keeps those above it as a trail. */
const LEVELS = [["finding"], ["line", "scope", "opcode", "array", "change"], ["kernel"], ["op"]];
/** A notebook's frame has no address, so it keeps its own history. */
const IS_FRAMED = location.protocol === "about:";
/** @type {State[]} */
const framedHistory = [];
/** @type {Map<Node, () => void>} */
const followers = new Map();

/** @type {() => State} */
const fromAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
/** @type {(wanted: State) => State} */
const cleaned = (wanted) => Object.fromEntries(Object.entries(wanted).filter(([, value]) => value));
/** @type {(wanted: State) => string} */
const address = (wanted) => `#${new URLSearchParams(cleaned(wanted))}`;
/** @type {(keys: string[]) => State} */
const without = (keys) => Object.fromEntries(keys.map((key) => [key, undefined]));

let state = fromAddress();

/**
 * Calls `update` after each change, for as long as `node` is on the page.
 * @type {(node: any, update: () => void) => any}
 */
function follow(node, update) {
  followers.set(node, update);
  return node;
}

/** Also reaches the followers that are added meanwhile. @type {(next: State) => void} */
function enter(next) {
  state = next;
  for (const [node, update] of followers) node.isConnected ? update() : followers.delete(node);
}

/** With `replaces`, Back skips the present view. @type {(changes: State, replaces?: boolean) => void} */
function go(changes, replaces = false) {
  const next = cleaned({ ...state, ...changes });
  if (address(next) === address(state)) return;
  if (IS_FRAMED && !replaces) framedHistory.push(state);
  try {
    if (!IS_FRAMED) history[replaces ? "replaceState" : "pushState"](null, "", address(next));
  } finally {
    // Safari refuses a quick run of changes to the history.
    enter(next);
  }
}

/**
 * The change that opens `target`. Only within the details does the trail to it stay.
 * @type {(target: State, keepsTrail?: boolean) => State}
 */
function opening(target, keepsTrail = false) {
  const level = LEVELS.findIndex((keys) => keys.some((key) => target[key]));
  const closed = level < 0 ? [] : LEVELS.slice(keepsTrail ? level : 0).flat();
  const leaves = target.view && target.view !== state.view;
  // A kernel leads up to a line, a scope or an array too, and then stays in the trail as `from`.
  const from = keepsTrail && level === 1 && !isOpen(target) ? state.kernel : undefined;
  const left = without([
    ...closed,
    ...(leaves ? ["filter", "zoom", "dot", "q"] : []),
    ...(target.view ? ["expanded"] : []),
  ]);
  return { ...left, ...(level >= 0 && { from }), ...target };
}

/** @type {(node: Element, target: State, replaces?: boolean) => void} */
const openFrom = (node, target, replaces) => go(opening(target, !!node.closest("#details")), replaces);

/** @type {(target: State) => boolean} */
const isOpen = (target) =>
  Object.entries(target).every(([key, value]) => !value || (state[key] ?? (key === "run" && "0")) === value);

/** @type {(target: State, content: Content, attributes?: Item) => HTMLElement} */
function link(target, content, attributes = {}) {
  const aim = () => (node.href = address({ ...state, ...opening(target, !!node.closest("#details")) }));
  const onclick = (event) => {
    if (!IS_FRAMED && (event.ctrlKey || event.metaKey || event.shiftKey)) return;
    event.preventDefault();
    openFrom(node, target);
  };
  const node = el("a", { href: "#", onclick, onpointerenter: aim, onfocus: aim, ...attributes }, content);
  return node;
}

addEventListener("popstate", () => enter(fromAddress()));

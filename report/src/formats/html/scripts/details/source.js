// The user's lines with their costs, and the calls that led to an op.

const CONTEXT_LINES = 3;

/** @type {(us: number, most: number) => string} */
const heat = (us, most) => `--heat:color-mix(in srgb,var(--cost) ${us > 0 ? 12 + (55 * us) / most : 0}%,var(--card))`;

/**
 * Each of `places` with the lines around it, by file. `look` gives a line's cost and what it opens, if it has either.
 * @type {(texts: Map<string, string>, places: string[], look: (place: string) => { us?: number, target: State } | undefined) => Content}
 */
function sourceLines(texts, places, look) {
  const split = (place) => ({
    file: place.slice(0, place.lastIndexOf(":")),
    number: +place.slice(place.lastIndexOf(":") + 1),
  });
  const around = ({ number }) =>
    Array.from({ length: 2 * CONTEXT_LINES + 1 }, (_, step) => number - CONTEXT_LINES + step);
  const files = Map.groupBy(places.map(split), (it) => it.file);
  return [...files].map(([file, wanted]) => {
    const numbers = [...new Set(wanted.flatMap(around))].sort((a, b) => a - b);
    const shown = numbers
      .map((number) => ({ number, place: `${file}:${number}` }))
      .filter(({ place }) => texts.has(place) || places.includes(place));
    // The host's lines have lost their indent, and must not set that of the others.
    const indents = shown
      .map(({ place }) => texts.get(place)?.search(/\S/))
      .filter((indent, at) => indent >= +HOST_CODE.has(shown[at].place));
    const shared = new RegExp(`^ {0,${indents.length ? Math.min(...indents) : 0}}`);
    const most = largest(shown.map(({ place }) => look(place)?.us ?? 0));
    const line = ({ number, place }, at) => {
      const { us, target } = look(place) ?? {};
      const onclick = ({ currentTarget }) => target && getSelection().isCollapsed && openFrom(currentTarget, target);
      const cells = [
        el("span", {}, us > 0 && micros(us)),
        el("span", { class: "place" }, String(number)),
        el("span", {}, texts.get(place)?.replace(shared, "") ?? "(the profile does not hold this line)"),
      ];
      const gap =
        at > 0 && shown[at - 1].number < number - 1 && el("div", { class: "line context" }, el("span", {}, "⋮"));
      return [
        gap,
        el(
          "div",
          { class: `line ${target ? "opens" : "context"}`, "data-place": place, style: heat(us, most), onclick },
          cells,
        ),
      ];
    };
    return [el("p", {}, el("b", {}, file)), shown.map(line)];
  });
}

/** @type {(stack: string[][] | undefined, texts: Map<string, string>) => Content} */
function callStack(stack = [], texts) {
  const call = ([place, name]) =>
    el(
      "p",
      { class: "code", title: place },
      el("b", {}, shortPlace(place)),
      name && ` in ${name}`,
      el("span", { class: "faint" }, ` ${texts.get(place)?.trim() ?? ""}`),
    );
  return stack.length > 1 && [heading("h3", "Calls", "the innermost first"), stack.map(call)];
}

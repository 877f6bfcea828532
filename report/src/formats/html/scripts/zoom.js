// Zooms and pans a plot by wheel, drag and buttons. The address keeps the result.

const ZOOM_STEP = 2;

/**
 * Calls `draw` with the transform and the plot's width whenever either changes, and after each change of the address.
 * `buttons` are for a toolbar. `frame` zooms to a part of the width, given in fractions.
 * @type {(plot: Element, height: number, deepest: number, draw: (transform: any, width: number) => void) => { buttons: Content, frame: (from: number, to: number) => string }}
 */
function zoomable(plot, height, deepest, draw) {
  const [selection, width] = [libraries.select(plot), () => plot.getBoundingClientRect().width];
  const text = ({ k, x, y }) =>
    k === 1 ? undefined : [k, x / width(), y / height].map((it) => +it.toPrecision(9)).join("_");
  const behaviour = libraries.zoom().scaleExtent([1, deepest]).clickDistance(3);
  let isRestoring = false;
  behaviour.on("zoom", ({ transform }) => draw(transform, width()));
  behaviour.on("end", ({ transform }) => isRestoring || !plot.isConnected || go({ zoom: text(transform) }, true));

  function restore() {
    if (!width()) return;
    const numbers = (state.zoom ?? "").split("_").map(Number);
    const [k, x, y] = numbers.length === 3 && numbers.every(Number.isFinite) && numbers[0] >= 1 ? numbers : [1, 0, 0];
    const corners = [
      [0, 0],
      [width(), height],
    ];
    isRestoring = true;
    selection.call(
      behaviour.extent(corners).translateExtent(corners).transform,
      libraries.zoomIdentity.translate(x * width(), y * height).scale(k),
    );
    isRestoring = false;
  }

  selection.call(behaviour).on("dblclick.zoom", null).classed("zoomable", true);
  new ResizeObserver(restore).observe(follow(plot, restore));
  const button = (label, title, onclick) => el("button", { "aria-label": title, title, onclick }, label);
  const buttons = [
    button("+", "Zoom in", () => selection.call(behaviour.scaleBy, ZOOM_STEP)),
    button("−", "Zoom out", () => selection.call(behaviour.scaleBy, 1 / ZOOM_STEP)),
    button("Reset", "Reset the zoom", () => go({ zoom: undefined }, true)),
  ];
  const frame = (from, to) => {
    const k = Math.max(1, Math.min(deepest, 1 / (to - from)));
    return [k, -k * Math.max(0, Math.min(from, 1 - 1 / k)), 0].join("_");
  };
  return { buttons, frame };
}

// Formats figures as the terminal does. One that is missing gives no text.

const TWO_DECIMALS = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });

/** @type {(numbers: number[], least?: number) => number} */
const largest = (numbers, least = -Infinity) => numbers.reduce((a, b) => Math.max(a, b), least);
/** Undefined if all are. @type {(numbers: (number | undefined)[]) => number | undefined} */
const sum = (numbers) => numbers.reduce((all, one) => (one === undefined ? all : (all ?? 0) + one), undefined);
/** @type {(figure: number | undefined, factor: number) => number | undefined} */
const times = (figure, factor) => (figure === undefined ? undefined : figure * factor);

/** @type {(us?: number) => string} */
const micros = (us) => (us === undefined ? "" : TWO_DECIMALS.format(us));
/** Rounded up, so that it never reads as zero. @type {(us?: number) => string} */
const errorText = (us) => (us === undefined ? "" : micros(Math.ceil(us * 100) / 100));
/** @type {(us?: number, error?: number) => string} */
const figure = (us, error) => (us < error ? "< error" : us < 0.005 ? "< 0.01" : micros(us));
/** @type {(us?: number) => string} */
const estimated = (us) => (us === undefined ? "" : `~${figure(us)}`);
/** @type {(us?: number) => string} */
const signed = (us) => (us === undefined ? "" : `${us > 0 ? "+" : ""}${micros(us)}`);
/** @type {(part?: number) => string} */
const percent = (part) => (part === undefined ? "" : Math.abs(part) < 0.0005 ? "<0.1%" : `${(part * 100).toFixed(1)}%`);
/** @type {(number?: number) => string} */
const plain = (number) => (number === undefined ? "" : String(+number.toFixed(2)));
/** @type {(number: number, noun: string) => string} */
const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
/** @type {(place?: string) => string} */
const fileName = (place = "") => place.slice(place.lastIndexOf("/") + 1);

/** Such as `4.2 ms`. @type {(us: number) => string} */
function duration(us) {
  if (us < 999.5) return `${us.toFixed(+(us < 9.95) + +(us < 0.995))} µs`;
  return us < 999_950 ? `${(us / 1e3).toFixed(1)} ms` : `${(us / 1e6).toFixed(2)} s`;
}

/** @type {(us: number, error?: number) => string} */
function withError(us, error) {
  if (error === undefined) return `${micros(us)} µs`;
  return us < error ? `< error (${errorText(error)} µs)` : `${micros(us)} ± ${errorText(error)} µs`;
}

/** @type {(us: number, error?: number) => string} */
function nanosWithError(us, error) {
  const nanos = (us) => +(Math.max(0, us) * 1e3).toPrecision(3);
  if (error === undefined) return `${nanos(us)} ns`;
  return us < error ? `< error (${nanos(error)} ns)` : `${nanos(us)} ± ${nanos(error)} ns`;
}

/** Such as `1.2 MB`. @type {(number?: number, unit?: string) => string} */
function count(number, unit = "") {
  if (number === undefined) return "";
  const power = Math.min(5, Math.max(0, Math.floor(Math.log10(number * 1.0005) / 3)));
  const scaled = number / 1000 ** power;
  return `${scaled.toFixed(+(power > 0 && scaled < 9.95))} ${["", "k", "M", "G", "T", "P"][power]}${unit}`.trim();
}

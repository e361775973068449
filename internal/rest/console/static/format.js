const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const brief = (n) => compact.format(n);

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} us */
export function latency(us) {
  if (us < 1e3) return `${brief(us)} µs`;
  return us < 1e6 ? `${brief(us / 1e3)} ms` : `${brief(us / 1e6)} s`;
}

/** @type {[number, string][]} */
const units = [[86_400_000, "day"], [3_600_000, "hour"], [60_000, "minute"], [1000, "second"]];

/** A rough length of time, such as "3 hours". @param {number} ms */
export function span(ms) {
  const [size, unit] = units.find(([size]) => ms >= 2 * size) ?? [1000, "second"];
  return plural(Math.max(Math.round(ms / size), 1), unit);
}

/** An exact length of time, as it follows "per". @param {number} ms */
export function period(ms) {
  const [size, unit] = units.find(([size]) => ms % size === 0) ?? [1, "millisecond"];
  return ms === size ? unit : plural(ms / size, unit);
}

/** @param {number} ms from now */
export function relative(ms) {
  if (Math.abs(ms) < 2000) return "just now";
  return ms > 0 ? `in ${span(ms)}` : `${span(-ms)} ago`;
}

/** @param {number} time */
export const clock = (time) => new Date(time).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });

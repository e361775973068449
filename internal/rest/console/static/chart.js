import { h, svg } from "./dom.js";

/**
 * @import {Tone} from "./parts.js"
 *
 * @typedef {object} Series
 * @property {string} label
 * @property {Tone} tone
 * @property {string} figure shown beside the label
 * @property {(number | undefined)[]} values one for each x; undefined leaves a gap
 *
 * @typedef {object} Chart
 * @property {Series[]} series
 * @property {number[]} xs from 0 at the left edge to 1 at the right
 * @property {[string, string]} ends the labels of those edges
 * @property {(value: number) => string} format
 * @property {boolean} [binary] the scale is in bytes
 */

// The drawing is stretched to its box, so the labels are HTML around it.
const WIDTH = 1000;
const HEIGHT = 100;

/** @param {Chart} chart */
export function lines(chart) {
  const top = ceiling(Math.max(0, ...chart.series.flatMap((s) => s.values.map((value) => value ?? 0))), chart.binary);
  return frame(chart, top, chart.series.toReversed().map(({ tone, values }) => {
    const runs = runsOf(values.map((value, i) => (value === undefined ? undefined : [chart.xs[i] * WIDTH, HEIGHT * (1 - value / top)])));
    const area = runs.map((run) => `M${run[0][0]},${HEIGHT}L${run.join("L")}V${HEIGHT}Z`);
    const line = runs.map((run) => `M${run.join("L")}h0`);
    return svg("g", { class: tone }, svg("path", { class: "area", d: area.join("") }), svg("path", { class: "line", d: line.join("") }));
  }));
}

/** Stacks the series. @param {Chart} chart @param {(index: number) => string} titleOf */
export function bars(chart, titleOf) {
  const sums = chart.xs.map((_, i) => chart.series.reduce((sum, s) => sum + (s.values[i] ?? 0), 0));
  const top = ceiling(Math.max(0, ...sums));
  const width = (0.8 * WIDTH) / chart.xs.length;
  return frame(chart, top, chart.xs.map((x, i) => {
    let y = HEIGHT;
    const parts = chart.series.map(({ label, tone, values }) => {
      const height = (HEIGHT * (values[i] ?? 0)) / top;
      y -= height;
      const title = svg("title", {}, `${titleOf(i)}: ${chart.format(values[i] ?? 0)} ${label}`);
      return height > 0 && svg("rect", { class: tone, x: x * WIDTH, y, width, height }, title);
    });
    return parts;
  }));
}

/** @param {Chart} chart @param {number} top @param {import("./dom.js").Content} marks */
function frame({ series, ends, format }, top, marks) {
  const grid = svg("path", { class: "grid", d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0,${y}H${WIDTH}`).join("") });
  return h("figure", { class: "chart" },
    h("figcaption", {}, series.map((s) => h("span", { class: s.tone }, h("b", {}, s.figure), " ", s.label))),
    h("div", { class: "plot", "aria-hidden": "true" },
      h("div", { class: "scale" }, [top, top / 2, 0].map((value) => h("span", {}, value ? format(value) : "0"))),
      svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" }, grid, marks),
      h("div", { class: "ends" }, ends.map((label) => h("span", {}, label)))));
}

/** The least round number that holds most, and whose half is round too. @param {number} most @param {boolean} [binary] */
function ceiling(most, binary) {
  if (binary) return 2 ** Math.ceil(Math.log2(Math.max(most, 1024)));
  const power = 10 ** Math.floor(Math.log10(Math.max(most, 2)));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= Math.max(most, 2)) ?? 10);
}

/** Splits points at the gaps. @param {(number[] | undefined)[]} points */
function runsOf(points) {
  /** @type {number[][][]} */
  const runs = [[]];
  for (const point of points) {
    if (point) runs[runs.length - 1].push(point);
    else runs.push([]);
  }
  return runs.filter((run) => run.length > 0);
}

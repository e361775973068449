import { bars } from "../chart.js";
import { messageOf } from "../client.js";
import { tell } from "../dialog.js";
import { h } from "../dom.js";
import { brief, count } from "../format.js";
import { button, card, empty } from "../parts.js";
import { allPolicies } from "./catalog.js";
import { paced } from "./paced.js";

/**
 * @import {Query} from "../client.js"
 * @import {MeterRow} from "../types.js"
 * @import {View} from "../view.js"
 */

/** The day of a month in UTC, which may lie outside it. @param {string} month @param {number} day @param {number} [later] in months */
function dayOf(month, day, later = 0) {
  const [year, number] = month.split("-").map(Number);
  return new Date(Date.UTC(year, number - 1 + later, day)).toISOString().slice(0, 10);
}

/** @param {string} month */
const titleOf = (month) => new Date(month).toLocaleDateString("en", { month: "long", year: "numeric", timeZone: "UTC" });

/** What the tenant was admitted on each day of a month. @param {View} view */
export function meters(view) {
  const read = paced(view, async () => {
    const current = new Date(view.client.now()).toISOString().slice(0, 7);
    const month = /^\d{4}-(0[1-9]|1[0-2])$/.test(view.params.month ?? "") ? String(view.params.month) : current;
    const query = { tenant: view.params.tenant, from: dayOf(month, 1), to: dayOf(month, 0, 1) };
    return { month, current, query, rows: await allRows(view, query) };
  });
  return view.region(async () => {
    if (!(await allPolicies(view)).some((policy) => policy.meter)) return null;
    const latest = await read();
    if (!latest) return card("Metered usage", null, empty("The meters are being read"));
    const { month, current, query, rows } = latest.value;
    const months = [-1, 0, 1].map((later) => dayOf(month, 1, later).slice(0, 7)).filter((other) => other <= current);
    return card("Metered usage", h("div", { class: "actions" },
      h("nav", { class: "segments", "aria-label": "Month" }, months.map((other) =>
        h("a", { href: view.hrefWith({ month: other }), "aria-current": other === month && "true" }, titleOf(other)))),
      button("Download CSV", () => download(view, query, month))),
    rows.length === 0 ? empty(`Nothing was metered in ${titleOf(month)}`) : h("div", { class: "columns" },
      [...Map.groupBy(rows, (row) => `${row.unit} in ${row.policy}`)].map(([label, days]) => chart(month, label, days))),
    h("p", { class: "note" }, "By day in UTC, as read ", view.when(latest.time), "."));
  }, 10_000);
}

/** @param {View} view @param {Query} query */
async function allRows(view, query) {
  /** @type {MeterRow[]} */
  const rows = [];
  let after = "";
  do {
    const page = await view.get("v1/admin/meters", { query: { ...query, after, page_size: 1000 } });
    rows.push(...page.meters);
    after = page.next ?? "";
  } while (after);
  return rows;
}

/** @param {string} month @param {string} label @param {MeterRow[]} rows */
function chart(month, label, rows) {
  const days = Array.from({ length: Number(dayOf(month, 0, 1).slice(8)) }, (_, i) => dayOf(month, i + 1));
  const values = days.map((day) => rows.find((row) => row.day === day)?.amount ?? 0);
  return bars({
    xs: days.map((_, i) => i / days.length), format: brief, ends: [days[0], dayOf(month, 0, 1)],
    series: [{ label, tone: "good", values, figure: count(values.reduce((a, b) => a + b)) }],
  }, (i) => days[i]);
}

/** @param {View} view @param {Query} query @param {string} month */
async function download(view, query, month) {
  try {
    const csv = await view.client.send("GET", "v1/admin/meters", { query: { ...query, namespace: view.namespace }, headers: { Accept: "text/csv" } });
    const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
    h("a", { href, download: `usage-${query.tenant}-${month}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    tell({ title: "The CSV could not be downloaded", content: h("p", {}, messageOf(error)) });
  }
}

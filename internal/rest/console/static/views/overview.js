import { lines } from "../chart.js";
import { h } from "../dom.js";
import { brief, bytes, count, latency, span } from "../format.js";
import { card, facts, heading, notice } from "../parts.js";
import { poolCard, poolWarnings, unknownOutcomes } from "./health.js";
import { recordSearch } from "./idempotency.js";
import { tenantSearch } from "./tenants.js";

/**
 * @import {Tone} from "../parts.js"
 * @import {Stats} from "../types.js"
 * @import {View} from "../view.js"
 * @typedef {Stats & {afterGap: boolean}} Sample
 * @typedef {(before: Stats, after: Stats) => number | undefined} Measure
 */

const EVERY_MS = 1000;
const LEAST_WINDOW_MS = 30_000;
const MOST_WINDOW_MS = 300_000;

// Samples further apart than this say nothing of when the traffic between them came.
const GAP_MS = 3000;

// Each point covers a few samples, or thin traffic would be all spikes.
const SMOOTHING = 3;

/** @param {View} view */
export function overview(view) {
  let arrived = true;
  return [
    heading("Overview", "Live figures for all namespaces of this server."),
    h("div", { class: "columns" },
      card("Why is a customer getting 429s?", null, tenantSearch(view)),
      card("Did that request run?", null, recordSearch(view))),
    view.region(() => unknownOutcomes(view), 5000),
    view.region(async () => {
      const stats = await view.client.get("v1/stats");
      remember(view.session.samples, stats, arrived);
      arrived = false;
      return [warnings(stats), charts(view.session.samples, stats), poolCard(stats.pools)];
    }, EVERY_MS),
  ];
}

/** @param {Sample[]} samples @param {Stats} stats @param {boolean} arrived the page was away until now */
function remember(samples, stats, arrived) {
  const last = samples.at(-1);
  const restarted = last && (stats.uptime_ms <= last.uptime_ms || activity(stats) < activity(last));
  const kept = restarted ? [] : samples.filter((sample) => sample.uptime_ms >= stats.uptime_ms - MOST_WINDOW_MS);
  samples.splice(0, samples.length, ...kept, { ...stats, afterGap: arrived || stats.uptime_ms - (last?.uptime_ms ?? 0) > GAP_MS });
}

/** @param {Stats} stats */
const activity = ({ checks, claims, cache }) => sum([checks, claims, cache].flatMap((counts) => Object.values(counts)));

/** @param {number[]} values */
const sum = (values) => values.reduce((a, b) => a + b, 0);

/** @param {Stats} stats */
function warnings(stats) {
  return [
    !stats.healthy && notice("bad", "The store cannot make writes durable", "Idempotent requests are being refused. The server's log has the cause."),
    poolWarnings(stats.pools),
    activity(stats) === 0 && notice("info", "No traffic yet",
      ["Point a service at this server, or try a call from the ", h("a", { href: "#api" }, "API page"), "."]),
  ];
}

/** @param {Sample[]} samples @param {Stats} stats the last of them */
function charts(samples, stats) {
  const width = Math.max(stats.uptime_ms - samples[0].uptime_ms, LEAST_WINDOW_MS);
  const runs = unbroken(samples);
  const xs = runs.flatMap((run) => [0, ...run.map((sample) => 1 - (stats.uptime_ms - sample.uptime_ms) / width)]);

  /** @param {(value: number) => string} format @param {[string, Tone, Measure][]} measures */
  const plot = (format, ...measures) => lines({
    xs, format, binary: format === bytes, ends: [`${span(width)} ago`, "now"],
    series: measures.map(([label, tone, measure]) => {
      const values = runs.flatMap((run) => [undefined, ...run.map((sample, i) => measure(run[Math.max(i - SMOOTHING, 0)], sample))]);
      const latest = values.at(-1);
      return { label, tone, values, figure: latest === undefined ? "–" : format(latest) };
    }),
  });
  const { store } = stats;
  return h("div", { class: "tiles" },
    card("Limits", "per second", plot(brief,
      ["allowed", "good", rate((s) => s.checks.allowed + s.checks.would_refuse)], ["refused", "bad", rate((s) => s.checks.refused)])),
    card("Idempotency", "per second", plot(brief,
      ["first runs", "good", rate((s) => s.claims.acquired)], ["replays", "info", rate((s) => s.claims.replayed)])),
    card("Cache", "per second", plot(brief,
      ["hits", "good", rate((s) => s.cache.hits)], ["loads saved", "info", rate((s) => s.cache.loads_saved)], ["loads", "warn", rate((s) => s.cache.loads)])),
    card("Latency", "disk included", plot(latency, ["median", "good", quantile(0.5)], ["99th percentile", "warn", quantile(0.99)])),
    store && card("Memory", store.max_memory_bytes > 0 && `at most ${bytes(store.max_memory_bytes)}`,
      plot(bytes, ["in keys and values", "info", (_, s) => s.store?.memory_bytes])),
    card("Server", `up for ${span(stats.uptime_ms)}`, facts({
      Checks: count(sum(Object.values(stats.checks))),
      Replays: count(stats.claims.replayed),
      "Loads saved": count(stats.cache.loads_saved),
      Connections: count(sum(stats.doors.map((door) => door.connections))),
      ...(store && {
        Keys: count(store.keys), Waiting: count(store.waiters), Evictions: count(store.evictions),
        Disk: store.durable ? bytes(store.disk_bytes) : "not used",
      }),
    })));
}

/** Splits the samples where the page was away or the server silent. @param {Sample[]} samples */
function unbroken(samples) {
  const starts = [...samples.keys()].filter((i) => i === 0 || samples[i].afterGap);
  return starts.map((start, i) => samples.slice(start, starts[i + 1]));
}

/** @param {(stats: Stats) => number} counter @returns {Measure} */
function rate(counter) {
  return (before, after) => (before === after ? undefined : (1000 * (counter(after) - counter(before))) / (after.uptime_ms - before.uptime_ms));
}

/** Estimates over all protocols, taking the requests in a bucket as evenly spread. @param {number} q @returns {Measure} */
function quantile(q) {
  return (before, after) => {
    const edges = [0, ...after.latency_bounds_us];
    const counts = edges.map((_, i) => sum(after.doors.map((door, d) => door.latency_counts[i] - before.doors[d].latency_counts[i])));
    let rank = q * sum(counts);
    for (const [i, n] of counts.entries()) {
      if (n > 0 && rank <= n) return edges[i] + ((edges[i + 1] ?? edges[i]) - edges[i]) * (rank / n);
      rank -= n;
    }
    return undefined;
  };
}

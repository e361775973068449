// The parts of the Overview that may need someone to act.

import { h } from "../dom.js";
import { bytes, count, plural, span } from "../format.js";
import { badge, card, faint, link, name, notice, table, track } from "../parts.js";
import { requestOf } from "./settle.js";

/**
 * @import {Pool} from "../types.js"
 * @import {View} from "../view.js"
 */

const READ = 200;
const SHOWN = 5;

/** Covers every namespace that the key may read. @param {View} view */
export async function unknownOutcomes(view) {
  const all = await view.session.readNamespaces();
  const namespaces = all.length > 0 ? all : [view.namespace];
  const pages = await Promise.all(namespaces.map((namespace) => view.get("v1/idempotency/records", { query: { namespace, state: "unknown", page_size: READ } })));
  const records = pages.flatMap((page, i) => page.records.map((record) => ({ ...record, namespace: namespaces[i] })));
  const where = all.length > 0 ? "in all namespaces" : `in the namespace ${view.namespace}`;
  if (records.length === 0) return card("Unknown outcomes", `none ${where}`);

  const partial = pages.some((page) => page.next);
  const oldest = records.toSorted((a, b) => Date.parse(a.began) - Date.parse(b.began)).slice(0, SHOWN);
  return card(["Unknown outcomes ", badge("warn", `${partial ? "over " : ""}${count(records.length)}`)], where,
    table(oldest, [
      ["Key", (r) => link(view.href("idempotency", { key: r.key, namespace: r.namespace }), r.client_key ?? r.key)],
      ["Tenant", (r) => [name(r.tenant), namespaces.length > 1 && faint(" in ", name(r.namespace))]],
      ["Request", requestOf],
      ["Age", (r) => span(view.client.now() - Date.parse(r.began))],
    ], (r) => `${r.namespace} ${r.key}`),
    records.length > SHOWN && h("p", { class: "note" }, `These are the oldest${partial ? ` of the first ${count(records.length)} by key` : ""}. `,
      namespaces.map((namespace, i) => pages[i].records.length > 0 && [h("a", { href: view.href("idempotency", { namespace }) }, `See all in ${namespace}`), " "])));
}

/** @param {Pool} pool */
const toneOf = ({ state }) => (state === "ok" ? "good" : state === "low" ? "warn" : "bad");

/** @param {Pool[]} pools */
export function poolWarnings(pools) {
  return pools.filter((pool) => pool.state !== "ok").map((pool) =>
    notice(toneOf(pool), ["The pool ", name(pool.name), { low: " is nearly full", full: " is full" }[pool.state] ?? " is refusing requests"],
      `It holds ${bytes(pool.used_bytes)}${pool.bound_bytes > 0 ? ` of ${bytes(pool.bound_bytes)}` : ""}. What needs more room in it than there is gets refused.`));
}

/** @param {Pool[]} pools */
export function poolCard(pools) {
  return card("Memory and disk pools", "refusals count from the start", h("dl", { class: "facts pools" }, pools.map((pool) => {
    const refused = pool.refused_full + pool.refused_over_share;
    return h("div", {},
      h("dt", {}, pool.name, " ", pool.state !== "ok" && badge(toneOf(pool), pool.state)),
      h("dd", {}, bytes(pool.used_bytes), pool.bound_bytes > 0 && [faint(` of ${bytes(pool.bound_bytes)}`), track(pool.used_bytes / pool.bound_bytes, toneOf(pool))],
        refused > 0 && h("small", {}, plural(refused, "refusal"))));
  })));
}

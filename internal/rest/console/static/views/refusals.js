import { count } from "../format.js";
import { badge, faint, link, name, table } from "../parts.js";

/**
 * @import {Refusal} from "../types.js"
 * @import {View} from "../view.js"
 */

const SHOWN = 25;

/** Folds the refusals of one subject by one limit into the latest. @param {Refusal[]} refusals the latest first */
function folded(refusals) {
  const groups = Map.groupBy(refusals, (r) => JSON.stringify([r.tenant, r.caller, r.caller && r.tenant ? "" : r.address, r.policy, r.limit, r.outcome]));
  return [...groups.values()].map((group) => ({ ...group[0], times: group.length }));
}

/** @param {View} view @param {Refusal[]} refusals */
export function refusalTable(view, refusals) {
  return table(folded(refusals).slice(0, SHOWN), [
    ["Who", (r) => [
      link(view.href("tenants", { tenant: r.tenant, caller: r.caller, address: r.tenant && r.caller ? "" : r.address }), r.tenant ?? r.address),
      r.tenant ? r.caller && faint(" / ", name(r.caller)) : faint(" no tenant"),
    ]],
    ["Limit", (r) => [name(r.policy), r.limit && [faint(" / "), name(r.limit)]]],
    ["Outcome", (r) => (r.outcome === "would_refuse" ? badge("warn", "dry run") : badge("bad", r.outcome.replaceAll("_", " ")))],
    ["Times", (r) => count(r.times), "number"],
    ["Latest", (r) => view.when(r.time)],
  ]);
}

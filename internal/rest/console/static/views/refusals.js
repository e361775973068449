import { h } from "../dom.js";
import { count } from "../format.js";
import { badge, card, empty, faint, link, name, table } from "../parts.js";

/**
 * @import {Refusal} from "../types.js"
 * @import {View} from "../view.js"
 */

export const REFUSALS_SHOWN = 25;

/** @param {View} view @param {{refusals: Refusal[], total: number}} refused */
export function refusalsCard(view, { refusals, total }) {
  const part = total > REFUSALS_SHOWN ? `the latest ${REFUSALS_SHOWN} of ${count(total)} kinds ` : "";
  return card("Recent refusals", `${part}on this node, since it started`, total === 0
    ? empty("This node remembers no refusal", "Refusals by policies appear here, with the limit behind each.")
    : table(refusals.slice(0, REFUSALS_SHOWN), [
      ["Who", (r) => who(view, r)],
      ["Limit", (r) => [name(r.policy), r.limit && [faint(" / "), name(r.limit)]]],
      ["Outcome", (r) => (r.outcome === "would_refuse" ? badge("warn", "dry run") : badge("bad", r.outcome.replaceAll("_", " ")))],
      ["Cost", (r) => (r.cost ? count(r.cost) : faint("–")), "number"],
      ["Times", (r) => count(r.times), "number"],
      ["Since", (r) => view.when(r.since)],
      ["Latest", (r) => view.when(r.time)],
    ], (r) => JSON.stringify([r.tenant, r.caller, r.address, r.policy, r.limit, r.outcome])));
}

/** @param {View} view @param {Refusal} refusal */
function who(view, { tenant, caller, address }) {
  const [first, ...rest] = [tenant, caller, address].filter(Boolean);
  if (!first) return faint("anyone");
  return [
    tenant || address ? link(view.href("tenants", { tenant, caller, address }), first) : name(first),
    rest.map((part) => faint(" / ", name(part))), !tenant && h("small", {}, "no tenant"),
  ];
}

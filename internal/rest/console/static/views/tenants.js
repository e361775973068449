import { span } from "../format.js";
import { badge, card, code, empty, faint, field, heading, input, link, meter, name, search, table } from "../parts.js";
import { refusalTable } from "./refusals.js";
import { tenant } from "./tenant.js";

/**
 * @import {TenantUsage} from "../types.js"
 * @import {View} from "../view.js"
 */

const SHOWN = 25;

/** @param {View} view */
export function tenantSearch(view) {
  return search("Show limits", (values) => view.go(view.href("tenants", { tenant: values.tenant.trim() })),
    field("Tenant", input("tenant", { required: true })));
}

/** @param {View} view */
export function tenants(view) {
  if (view.params.tenant || view.params.address) return tenant(view);

  /** @param {string} namespace */
  const ranking = async (namespace) => (await view.get("v1/usage", { query: { namespace, page_size: SHOWN } })).tenants;
  return [
    heading("Tenants", "Who is close to a limit, and who is being refused."),
    tenantSearch(view),
    view.region(async () => {
      const [nearest, { refusals }] = await Promise.all([ranking(view.namespace), view.get("v1/refusals")]);
      return [
        nearest.length === 0 && (await view.elsewhere(async (namespace) => (await ranking(namespace)).length)),
        card("Nearest their limits", "active within the last hour or two", nearest.length > 0
          ? nearestTable(view, nearest)
          : empty("No tenant has been checked lately", "Add a policy under ", code("policies"), " in the config file, and check it with a tenant from your service.")),
        card("Recent refusals", null, refusals.length > 0
          ? refusalTable(view, refusals)
          : empty("Nobody has been refused", "Refusals by policies appear here, with the limit behind each.")),
      ];
    }, 5000),
  ];
}

/** @param {View} view @param {TenantUsage[]} rows */
function nearestTable(view, rows) {
  return table(rows, [
    ["Tenant", (row) => [
      link(view.href("tenants", { tenant: row.tenant }), row.tenant), " ",
      row.blocked && badge("bad", "blocked"), row.exempt && badge("info", "exempt"),
    ]],
    ["Plan", (row) => name(row.plan)],
    ["Tightest limit", (row) => [name(row.policy), faint(" / "), name(row.limit.name)]],
    ["Used", (row) => meter(row.limit)],
    ["Resets", (row) => (row.limit.reset_ms > 0 ? `in ${span(row.limit.reset_ms)}` : faint("–"))],
  ]);
}

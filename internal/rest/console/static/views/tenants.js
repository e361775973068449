import { ifFound } from "../client.js";
import { h } from "../dom.js";
import { count, span } from "../format.js";
import { badge, card, empty, faint, field, heading, input, link, meter, name, pager, search, table } from "../parts.js";
import { allPolicies } from "./catalog.js";
import { paced } from "./paced.js";
import { REFUSALS_SHOWN, refusalsCard } from "./refusals.js";
import { tenant } from "./tenant.js";

/**
 * @import {Replies} from "../types.js"
 * @import {View} from "../view.js"
 */

const SHOWN = 25;

/** @param {View} view */
export function tenantSearch(view) {
  return search("Find tenant", ({ tenant }) => view.go(view.href("tenants", tenant ? { search: tenant } : { list: "all" })),
    field("Tenant", input("tenant", { value: view.params.search, placeholder: "Part of a name, or nothing for all" })));
}

/** @param {View} view */
export function tenants(view) {
  const { params } = view;
  if (params.tenant || params.address) return tenant(view);
  return [
    heading("Tenants", "Who is close to a limit, and who is being refused."),
    tenantSearch(view),
    params.search || params.list ? view.region(() => found(view)) : [
      nearest(view),
      view.region(async () => refusalsCard(view, await view.get("v1/refusals", { query: { page_size: REFUSALS_SHOWN } })), 5000),
    ],
  ];
}

/** @param {View} view @param {{name: string, blocked: boolean, exempt: boolean}} tenant */
function tenantLink(view, { name, blocked, exempt }) {
  return [link(view.href("tenants", { tenant: name }), name), " ", blocked && badge("bad", "blocked"), exempt && badge("info", "exempt")];
}

const inexact = () => h("p", { class: "note" }, badge("warn", "not exact"), " Some history was lost in a crash, was evicted or found no room, so tenants may be missing.");

/** Whether a tenant of exactly this name is known, which is quicker to learn than a search. @param {View} view @param {string} tenant */
async function exists(view, tenant) {
  const [entry, policies] = await Promise.all([ifFound(view.client.get("v1/admin/tenants/{}", { name: tenant })), allPolicies(view)]);
  const histories = entry ? [] : await Promise.all(policies.map(({ name }) => view.get("v1/policies/{}/history", { name, query: { tenant } })));
  return Boolean(entry) || histories.some(({ minutes }) => minutes.length > 0);
}

/** Lists the tenants that match, or goes to the one whose whole name was typed. @param {View} view */
async function found(view) {
  const { search = "", after, list } = view.params;
  const [part, here] = [search.trim() || search, location.hash];
  for (const tenant of list || after ? [] : new Set([search, part])) {
    if (!(await exists(view, tenant))) continue;
    if (location.hash === here) location.replace(view.href("tenants", { tenant, search }));
    return null;
  }
  const { tenants, next, partial } = await view.get("v1/tenants", { query: { search: part, after, page_size: SHOWN } });
  const unlisted = search && !after && !tenants.some((tenant) => tenant.name === part);
  return [
    tenants.length === 0 && (await view.elsewhere(async (namespace) =>
      (await view.get("v1/tenants", { query: { namespace, search: part, page_size: 1 } })).tenants.length)),
    card(search ? ["Names that hold ", name(part)] : "All tenants", "in the catalog, or with usage in this namespace",
      tenants.length === 0 ? empty("No tenant was found") : table(tenants, [
        ["Tenant", (tenant) => tenantLink(view, tenant)],
        ["Plan", (tenant) => name(tenant.plan)],
        ["Known from", (tenant) => (tenant.in_catalog ? "the catalog" : faint("its usage"))],
      ]),
      partial && inexact(),
      unlisted && h("p", { class: "note" }, "To set up a new tenant, open ", link(view.href("tenants", { tenant: part }), part), "."),
      pager(after && view.hrefWith({ after: "", list: "all" }), next && view.hrefWith({ after: next }))),
  ];
}

/** @param {View} view */
function nearest(view) {
  /** @param {string} namespace @param {number} size */
  const rank = (namespace, size) => view.get("v1/usage", { query: { namespace, page_size: size } });
  const ranking = paced(view, async () => {
    const here = await rank(view.namespace, SHOWN);
    return { here, elsewhere: here.total === 0 && (await view.elsewhere(async (namespace) => (await rank(namespace, 1)).total)) };
  });
  return view.region(async () => {
    const latest = await ranking();
    if (!latest) return card("Nearest their limits", null, empty("The tenants are being ranked"));
    const { here, elsewhere } = latest.value;
    return [
      elsewhere,
      card("Nearest their limits", [`of ${count(here.total)} active within the last hour or two, ranked `, view.when(latest.time)],
        here.total > 0 ? nearestTable(view, here.tenants) : empty("No tenant has been checked lately", "Only limits per tenant in the policies of the catalog are ranked."),
        here.partial && inexact()),
    ];
  }, 5000);
}

/** @param {View} view @param {Replies["v1/usage"]["tenants"]} rows */
function nearestTable(view, rows) {
  return table(rows, [
    ["Tenant", (row) => tenantLink(view, { ...row, name: row.tenant })],
    ["Plan", (row) => name(row.plan)],
    ["Tightest limit", (row) => [name(row.policy), faint(" / "), name(row.limit.name)]],
    ["Used", (row) => meter(row.limit)],
    ["Resets", (row) => (row.limit.reset_ms > 0 ? `in ${span(row.limit.reset_ms)}` : faint("–"))],
  ], (row) => row.policy);
}

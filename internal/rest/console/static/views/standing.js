// Gathers all that the server knows about one tenant's limits.

import { ifFound } from "../client.js";

/**
 * @import {Limit, LimitUsage, Minute, Policy, Refusal, Subject, Tenant} from "../types.js"
 * @import {View} from "../view.js"
 *
 * @typedef {object} Allowance one counter
 * @property {Policy} policy
 * @property {Limit} limit
 * @property {Subject} subject whose it is
 * @property {LimitUsage} usage
 * @property {boolean} enforced a dry run or an exemption makes this false
 * @property {Refusal} [refusal] the latest by this counter
 *
 * @typedef {{policy: Policy, allowances: Allowance[], minutes: Minute[], active: boolean}} Account
 * @typedef {{tenant?: Tenant, policies: Policy[], accounts: Account[], refusals: Refusal[]}} Standing
 */

// Counters per caller or address cannot be listed, so those of the latest refused callers are read.
const CALLERS = 5;

/** Whether a limit has a counter for each caller or each address. @param {Limit} limit */
export const isPersonal = (limit) => limit.per === "caller" || limit.per === "address";

/** The caller or address that a personal counter is for. @param {{limit: Limit, subject: Subject}} counter */
export const ownerOf = ({ limit, subject }) => (limit.per === "address" ? subject.address : subject.caller ?? subject.address);

/** @param {View} view @param {Subject} subject */
export async function refusalsOf(view, subject, namespace = view.namespace) {
  const { refusals } = await view.get("v1/refusals", { query: { namespace } });
  return refusals.filter((r) => r.tenant === subject.tenant && (subject.tenant || r.address === subject.address));
}

/** @param {View} view @param {Subject} subject @param {number} from of the history @returns {Promise<Standing>} */
export async function loadStanding(view, subject, from) {
  const [tenant, policies, refusals, dryRun] = await Promise.all([
    subject.tenant ? ifFound(view.client.get("v1/admin/tenants/{}", { name: subject.tenant })) : undefined,
    allPolicies(view),
    refusalsOf(view, subject),
    view.client.get("v1/admin/dry-run"),
  ]);
  const accounts = await Promise.all(policies.map(async (policy) => {
    const refused = refusals.filter((r) => r.policy === policy.name);
    const [allowances, { minutes }] = await Promise.all([
      loadAllowances(view, policy, subject, refused, !dryRun.active && !policy.dry_run && !tenant?.exempt),
      subject.tenant
        ? view.get("v1/policies/{}/history", { name: policy.name, query: { tenant: subject.tenant, from: new Date(from).toISOString() } })
        : { minutes: [] },
    ]);
    const spent = allowances.some((a) => a.limit.per !== "all" && a.usage.used > 0);
    return { policy, allowances, minutes, active: spent || minutes.length + refused.length > 0 };
  }));
  return { tenant, policies, accounts, refusals };
}

/** @param {View} view */
async function allPolicies(view) {
  /** @type {Policy[]} */
  const all = [];
  let after = "";
  do {
    const page = await view.client.get("v1/admin/policies", { query: { after } });
    all.push(...page.policies);
    after = page.next ?? "";
  } while (after);
  return all;
}

/**
 * @param {View} view @param {Policy} policy @param {Subject} subject @param {Refusal[]} refusals @param {boolean} enforced
 * @returns {Promise<Allowance[]>}
 */
async function loadAllowances(view, policy, subject, refusals, enforced) {
  /** @param {Limit} limit @param {Subject} s */
  const keyOf = (limit, s) => (!isPersonal(limit) ? "" : limit.per === "caller" && s.caller ? `caller ${s.caller}` : `address ${s.address ?? ""}`);
  /** @param {Limit} limit @returns {Subject[]} */
  const subjectsOf = (limit) => {
    const refused = isPersonal(limit) ? refusals.filter((r) => r.limit === limit.name) : [];
    const named = ownerOf({ limit, subject }) || refused.length === 0 ? [subject] : [];
    return [...Map.groupBy([...named, ...refused], (s) => keyOf(limit, s)).values()]
      .slice(0, CALLERS)
      .map(([{ tenant, caller, address }]) => ({ tenant, caller, address }));
  };
  const counters = policy.limits.flatMap((limit) => subjectsOf(limit).map((whose) => ({ limit, whose })));
  const reads = [...Map.groupBy(counters, ({ whose }) => JSON.stringify(whose)).values()];
  const usages = await Promise.all(reads.map(([{ whose }]) => view.get("v1/policies/{}/usage", { name: policy.name, query: whose })));

  return counters.flatMap((counter) => {
    const { limit, whose } = counter;
    const usage = usages[reads.findIndex((read) => read.includes(counter))].limits.find((u) => u.name === limit.name);
    const refusal = refusals.find((r) => r.limit === limit.name && keyOf(limit, r) === keyOf(limit, whose));
    return usage ? [{ policy, limit, subject: whose, usage, refusal, enforced: enforced && !limit.dry_run }] : [];
  });
}

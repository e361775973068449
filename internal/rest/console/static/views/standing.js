// Gathers all that the server knows about one tenant's limits.

import { ifFound } from "../client.js";
import { allPolicies } from "./catalog.js";
import { paced } from "./paced.js";
import { termsOf } from "./terms.js";

/**
 * @import {CallerRanking, DryRun, Limit, LimitUsage, Minute, Policy, Refusal, Subject, Tenant} from "../types.js"
 * @import {View} from "../view.js"
 *
 * @typedef {object} Allowance one counter
 * @property {Policy} policy
 * @property {Limit} limit
 * @property {Subject} subject whose it is
 * @property {LimitUsage} usage
 * @property {ReturnType<typeof termsOf>} terms
 * @property {boolean} enforced a dry run or an exemption makes this false
 * @property {Refusal} [refusal] the latest by this counter
 *
 * @typedef {object} Account the tenant's part in one policy
 * @property {Policy} policy
 * @property {Allowance[]} allowances
 * @property {{minutes: Minute[], partial?: boolean}} history
 * @property {number | undefined} callers how many have spent anything, or undefined until they are counted
 * @property {boolean} active
 *
 * @typedef {object} Standing
 * @property {Tenant} [tenant]
 * @property {Account[]} accounts
 * @property {{refusals: Refusal[], total: number}} refused
 * @property {DryRun} dryRun
 * @property {boolean} known it is in the catalog, or has used the namespace
 */

/** How many callers of a limit are read: this many of the nearest to it, and of the latest refused. */
export const CALLERS = 5;

/** Whether a limit has a counter for each caller or each address. @param {Limit} limit */
export const isPersonal = (limit) => limit.per === "caller" || limit.per === "address";

/** The caller or address that a personal counter is for. @param {{limit: Limit, subject: Subject}} counter */
export const ownerOf = ({ limit, subject }) => (limit.per === "address" ? subject.address : subject.caller ?? subject.address);

/** @param {View} view @param {Subject} subject */
export async function refusalsOf(view, { tenant, address }, namespace = view.namespace) {
  return view.get("v1/refusals", { query: { namespace, ...(tenant ? { tenant } : { address }) } });
}

/** Returns a function that reads a subject's standing, with its history from the given time. @param {View} view @param {Subject} subject */
export function standingOf(view, subject) {
  /** @type {Map<string, () => Promise<{value: CallerRanking} | undefined>>} */
  const rankings = new Map();
  /** @param {Policy} policy */
  const callersOf = async ({ name, limits }) => {
    if (!subject.tenant || !limits.some((limit) => limit.per === "caller")) return { callers: [], total: 0 };
    const read = rankings.get(name) ?? paced(view, () => view.get("v1/policies/{}/callers", { name, query: { tenant: subject.tenant, page_size: CALLERS } }));
    rankings.set(name, read);
    return (await read())?.value;
  };

  /** @param {number} from @returns {Promise<Standing>} */
  return async (from) => {
    const [tenant, policies, refused, dryRun] = await Promise.all([
      subject.tenant ? ifFound(view.client.get("v1/admin/tenants/{}", { name: subject.tenant })) : undefined,
      allPolicies(view),
      refusalsOf(view, subject),
      view.client.get("v1/admin/dry-run"),
    ]);
    const accounts = await Promise.all(policies.map(async (policy) => {
      const refusals = refused.refusals.filter((r) => r.policy === policy.name && r.tenant === subject.tenant);
      const [ranking, history] = await Promise.all([
        callersOf(policy),
        subject.tenant
          ? view.get("v1/policies/{}/history", { name: policy.name, query: { tenant: subject.tenant, from: new Date(from).toISOString() } })
          : { minutes: [] },
      ]);
      const allowances = (await readCounters(view, policy, subject, ranking, refusals)).map((counter) => ({
        ...counter, policy,
        terms: termsOf(policy, counter.limit, tenant, view.client.now()),
        enforced: !dryRun.active && !policy.dry_run && !counter.limit.dry_run && !tenant?.exempt,
      }));
      const spent = allowances.some((a) => a.limit.per !== "all" && (a.usage.used > 0 || a.usage.penalty_left_ms));
      return { policy, allowances, history, callers: ranking?.total, active: spent || history.minutes.length + refusals.length > 0 };
    }));
    return { tenant, accounts, refused, dryRun, known: Boolean(tenant) || refused.total > 0 || accounts.some((account) => account.active) };
  };
}

/** @param {View} view @param {Policy} policy @param {Subject} subject @param {CallerRanking | undefined} ranking @param {Refusal[]} refusals */
async function readCounters(view, policy, subject, ranking, refusals) {
  /** @param {Limit} limit @param {Subject} s */
  const keyOf = (limit, s) => (!isPersonal(limit) ? "" : limit.per === "caller" && s.caller ? `caller ${s.caller}` : `address ${s.address ?? ""}`);
  /** @param {Limit} limit @param {Subject[]} subjects */
  const distinct = (limit, subjects) => [...Map.groupBy(subjects, (s) => keyOf(limit, s)).values()].map(([first]) => first);
  /** @param {Limit} limit @returns {Subject[]} */
  const subjectsOf = (limit) => {
    const others = !isPersonal(limit) ? [] : [
      ...(ranking?.callers ?? []).filter((caller) => caller.limit.name === limit.name),
      ...distinct(limit, refusals.filter((r) => r.limit === limit.name)).slice(0, CALLERS),
    ];
    const named = ownerOf({ limit, subject }) || others.length === 0 ? [subject] : [];
    return distinct(limit, [...named, ...others]).map(({ caller, address }) => ({ tenant: subject.tenant, caller, address }));
  };
  const counters = policy.limits.flatMap((limit) => subjectsOf(limit).map((whose) => ({ limit, whose })));
  const reads = [...Map.groupBy(counters, ({ whose }) => JSON.stringify(whose)).values()];
  const usages = await Promise.all(reads.map(([{ whose }]) => view.get("v1/policies/{}/usage", { name: policy.name, query: whose })));

  return counters.flatMap((counter) => {
    const { limit, whose } = counter;
    const usage = usages[reads.findIndex((read) => read.includes(counter))].limits.find((u) => u.name === limit.name);
    const refusal = refusals.find((r) => r.limit === limit.name && keyOf(limit, r) === keyOf(limit, whose));
    return usage ? [{ limit, subject: whose, usage, refusal }] : [];
  });
}

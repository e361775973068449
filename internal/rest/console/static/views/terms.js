// Which figures a limit has for a tenant, and why: the policy's, under the plan's, under each override in turn.

import { count, period, plural, relative } from "../format.js";

/** @import {Limit, Override, Patch, Policy, Tenant} from "../types.js" */

/** @param {Tenant | undefined} tenant @param {number} now */
export const liveOverrides = (tenant, now) => (tenant?.overrides ?? []).filter((o) => !o.expires || Date.parse(o.expires) > now);

/** Whether plans and overrides can change a limit. @param {Limit} limit */
export const isTailored = (limit) => limit.per !== "all" && limit.algorithm !== "balance";

/** @param {Patch} figures @param {Patch} patch @returns {Patch} */
export function patched(figures, patch) {
  const { limit, unlimited } = patch.unlimited || patch.limit !== undefined ? patch : figures;
  return { limit, unlimited, burst: patch.burst ?? figures.burst, period_ms: patch.period_ms ?? figures.period_ms };
}

/** @param {Limit} limit @param {Patch} [figures] in place of its own */
export function allows(limit, figures = limit) {
  const unit = limit.unit ?? "requests";
  if (limit.algorithm === "balance") return `prepaid ${unit}`;
  if (figures.unlimited) return "unlimited";
  if (!figures.limit) return "not in this plan";
  const amount = limit.unit ? `${count(figures.limit)} ${unit}` : plural(figures.limit, "request");
  if (limit.algorithm === "concurrency") return `${amount} at once`;
  return `${amount} per ${limit.calendar ?? period(figures.period_ms ?? 0)}${figures.burst ? `, burst ${count(figures.burst)}` : ""}`;
}

/** @param {Patch} o */
export function sets(o) {
  const limit = o.unlimited ? "unlimited" : o.limit !== undefined && `limit ${count(o.limit)}`;
  return [limit, o.burst && `burst ${count(o.burst)}`, o.period_ms && `per ${period(o.period_ms)}`].filter(Boolean).join(", ");
}

/**
 * @param {Policy} policy @param {Limit} limit @param {Tenant | undefined} tenant @param {number} now
 * @returns {{allows: string, beneath: string, source: string, overrides: Override[], why: string}}
 *   beneath is what it would allow without the overrides, and source what says so
 */
export function termsOf(policy, limit, tenant, now) {
  const plan = isTailored(limit) ? policy.plans?.[tenant?.plan ?? ""] : undefined;
  const patch = plan && Object.hasOwn(plan, limit.name) ? plan[limit.name] : undefined;
  const overrides = isTailored(limit) ? liveOverrides(tenant, now).filter((o) => o.policy === policy.name && o.name === limit.name) : [];
  const planned = patched(limit, patch ?? {});
  const [beneath, source] = [allows(limit, planned), patch ? `the plan ${tenant?.plan}` : "the policy"];
  const last = overrides.at(-1);
  const ends = last?.expires ? `that ends ${relative(Date.parse(last.expires) - now)}` : "without an end";
  const why = last ? `an override ${ends}` : source;
  return { allows: allows(limit, overrides.reduce(patched, planned)), beneath, source, overrides, why };
}

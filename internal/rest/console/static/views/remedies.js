// The changes that an admin can make to a tenant.

import { Problem } from "../client.js";
import { ask } from "../dialog.js";
import { count } from "../format.js";
import { field, input, name, select } from "../parts.js";
import { isPersonal, ownerOf } from "./standing.js";

/**
 * @import {Allowance, Standing} from "./standing.js"
 * @import {Override, Tenant} from "../types.js"
 * @import {View} from "../view.js"
 */

const HOUR_MS = 3_600_000;

/** @type {[hours: string, label: string][]} */
const DURATIONS = [["1", "1 hour"], ["4", "4 hours"], ["24", "24 hours"], ["168", "7 days"], ["744", "31 days"]];

/** Stores changes to the tenant as it was shown, unless someone else has changed it since. @param {View} view @param {Standing} standing @param {Tenant} changes */
async function save(view, { tenant }, changes) {
  try {
    await view.client.send("PUT", "v1/admin/tenants/{}", {
      name: view.params.tenant,
      body: { ...tenant, ...changes },
      headers: tenant?.etag ? { "If-Match": tenant.etag } : { "If-None-Match": "*" },
    });
  } catch (error) {
    if (!(error instanceof Problem && error.status === 412)) throw error;
    void view.refresh();
    throw new Error("Someone else has changed this tenant. Cancel, look at their change, and try again.");
  }
}

/** @param {Standing} standing */
function configWarning({ tenant }) {
  return tenant?.source === "config" && " From then on, this tenant's entry in the config file no longer applies.";
}

/** @param {View} view @param {Standing} standing */
export function changePlan(view, standing) {
  const current = standing.tenant?.plan ?? "";
  const plans = new Set([current, ...standing.policies.flatMap((policy) => Object.keys(policy.plans ?? {}))]);
  plans.delete("");
  ask(view, {
    title: ["Change the plan of ", name(view.params.tenant)],
    text: ["It applies from the next request, and the usage so far is kept.", configWarning(standing)],
    fields: field("Plan", select({ name: "plan" }, [["", "None: policies as written"], ...[...plans].sort().map(option)], current)),
    verb: "Change plan",
    async make({ plan }) {
      await save(view, standing, { plan: plan || undefined });
      return plan ? `The plan is now ${plan}.` : "The tenant has no plan now.";
    },
  });
}

/** @param {string} value @returns {[string, string]} */
const option = (value) => [value, value];

/** @param {View} view @param {Standing} standing @param {Allowance} allowance */
export function grantOverride(view, standing, { policy, limit, usage }) {
  /** @param {string} label @param {string} member @param {number} now */
  const amount = (label, member, now) =>
    field(label, input(member, { type: "number", min: 1, max: Number.MAX_SAFE_INTEGER, required: true, value: usage.unlimited || now === 0 ? "" : 2 * now }),
      `Now ${usage.unlimited ? "unlimited" : count(now)}.`);
  // One that ended before the period does would only put the refusals off.
  const suggested = DURATIONS.find(([hours]) => Number(hours) >= Math.max(usage.reset_ms / HOUR_MS, 24))?.[0] ?? "744";
  ask(view, {
    title: ["Override ", name(limit.name), " for ", name(view.params.tenant)],
    text: [`It applies from the next request${limit.per === "caller" ? " to each caller of the tenant" : ""}, and ends by itself.`, configWarning(standing)],
    fields: [
      amount("New limit", "limit", usage.limit),
      usage.algorithm === "token_bucket" && amount("New burst", "burst", usage.capacity),
      field("For", select({ name: "hours" }, DURATIONS, suggested)),
    ],
    verb: "Grant",
    async make(values) {
      const now = view.client.now();
      const granted = {
        policy: policy.name, name: limit.name, limit: Number(values.limit), burst: Number(values.burst) || undefined,
        expires: new Date(now + Number(values.hours) * HOUR_MS).toISOString(),
      };
      // Earlier overrides stay, and apply again when this one ends.
      const live = (standing.tenant?.overrides ?? []).filter((o) => !o.expires || Date.parse(o.expires) > now);
      await save(view, standing, { overrides: [...live, granted] });
      return `${limit.name} now allows ${count(granted.limit)}.`;
    },
  });
}

/** @param {View} view @param {Standing} standing @param {Override} override */
export function removeOverride(view, standing, override) {
  ask(view, {
    title: ["Remove the override of ", name(override.name)],
    text: ["The limit goes back to what the plan or the policy says.", configWarning(standing)],
    verb: "Remove",
    async make() {
      await save(view, standing, { overrides: standing.tenant?.overrides?.filter((other) => other !== override) });
      return "The override is removed.";
    },
  });
}

/** @param {View} view @param {Standing} standing */
export function unblock(view, standing) {
  ask(view, {
    title: ["Unblock ", name(view.params.tenant)],
    text: ["Its requests count against its limits again.", configWarning(standing)],
    verb: "Unblock",
    async make() {
      await save(view, standing, { blocked: false });
      return "The tenant is unblocked.";
    },
  });
}

/** @param {View} view @param {Allowance} allowance */
export function reset(view, { policy, limit, subject, usage }) {
  const owner = isPersonal(limit) ? ownerOf({ limit, subject }) : subject.tenant ?? subject.address;
  const whose = limit.per === "all" ? "all tenants" : name(owner ?? "the unnamed caller");
  ask(view, {
    title: ["Reset ", name(limit.name), " for ", whose],
    text: `The ${count(usage.used)} used in this period are forgotten, also for billing${usage.penalty_left_ms ? ", and the penalty is lifted" : ""}. This cannot be undone.`,
    verb: "Reset",
    grave: true,
    async make() {
      await view.post("v1/policies/{}/reset", { name: policy.name, body: { ...subject, limits: [limit.name] } });
      return `${limit.name} is reset.`;
    },
  });
}

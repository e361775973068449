// The changes that an admin can make to a tenant.

import { ask } from "../dialog.js";
import { fill, h } from "../dom.js";
import { count } from "../format.js";
import { facts, field, input, name, select } from "../parts.js";
import { doubtName, REACH, replace, replaces, UNCHANGED } from "./catalog.js";
import { isPersonal, ownerOf } from "./standing.js";
import { liveOverrides, sets, termsOf } from "./terms.js";

/**
 * @import {Allowance, Standing} from "./standing.js"
 * @import {Override, Tenant} from "../types.js"
 * @import {View} from "../view.js"
 */

const HOUR_MS = 3_600_000;

/** @type {[hours: string, label: string][]} */
const DURATIONS = [["1", "1 hour"], ["4", "4 hours"], ["24", "24 hours"], ["168", "7 days"], ["744", "31 days"]];

/** @param {View} view @param {Standing} standing @param {Tenant} changes */
const save = (view, { tenant }, changes) => replace(view, "v1/admin/tenants/{}", view.params.tenant, tenant, { ...tenant, ...changes });

/** @param {View} view @param {Standing} standing */
const doubtTenant = async (view, { known }) => !known && doubtName(view, await view.session.readNamespaces());

/** The terms of every limit, as they are and as they would be after the changes. @param {View} view @param {Standing} standing @param {Tenant} changes */
function compare(view, { tenant, accounts }, changes) {
  const now = view.client.now();
  return accounts.flatMap(({ policy }) => policy.limits.map((limit) => ({
    policy, limit, before: termsOf(policy, limit, tenant, now), after: termsOf(policy, limit, { ...tenant, ...changes }, now),
  })));
}

/** @param {ReturnType<typeof compare>[number]} change @param {boolean} done */
function outcome({ policy, limit, before, after }, done) {
  const verb = before.allows === after.allows ? (done ? "still allows" : "will still allow") : done ? "now allows" : "will allow";
  const hidden = after.allows !== after.beneath ? `, though ${after.source} says ${after.beneath}` : "";
  return `${limit.name} in ${policy.name} ${verb} ${after.allows}, set by ${after.why}${hidden}.`;
}

/** @param {View} view @param {Standing} standing */
export function changePlan(view, standing) {
  const current = standing.tenant?.plan ?? "";
  const plans = new Set([current, ...standing.accounts.flatMap(({ policy }) => Object.keys(policy.plans ?? {}))]);
  plans.delete("");
  const choice = select({ name: "plan" }, [["", "None: policies as written"], ...[...plans].sort().map(option)], current);
  const lift = input("lift", { type: "checkbox" });
  const [effects, lifting] = [h("div", { class: "prose", role: "status" }), h("div", {}, field("Remove the overrides that hide the plan's figures", lift))];

  const draft = () => {
    const plan = choice.value || undefined;
    /** @param {Tenant} changes */
    const touched = (changes) => compare(view, standing, changes).filter(({ before, after }) => before.beneath !== after.beneath);
    const hiding = touched({ plan }).flatMap(({ after }) => (after.allows === after.beneath ? [] : after.overrides));
    const changes = { plan, overrides: standing.tenant?.overrides?.filter((o) => !(lift.checked && hiding.includes(o))) };
    return { changes, hidden: hiding.length > 0, limits: touched(changes) };
  };
  const preview = () => {
    const { hidden, limits } = draft();
    lifting.hidden = !hidden;
    fill(effects, limits.length > 0 ? limits.map((change) => h("p", {}, outcome(change, false))) : h("p", {}, "No figure will change."));
  };
  preview();
  ask(view, {
    title: ["Change the plan of ", name(view.params.tenant)],
    text: ["The usage so far is kept.", REACH, replaces(standing.tenant, "the plan")],
    fields: h("div", { class: "stack", input: preview }, field("Plan", choice), effects, lifting),
    verb: "Change plan",
    doubt: ({ plan }) => plan !== current && doubtTenant(view, standing),
    async make({ plan }) {
      if (plan === current) return UNCHANGED;
      const { changes, hidden, limits } = draft();
      await save(view, standing, changes);
      const done = plan ? `The plan is now ${plan}` : "The tenant has no plan now";
      if (!hidden || lift.checked) return `${done}.`;
      return { title: `${done}, but an override is in force`, content: limits.map((change) => h("p", {}, outcome(change, true))) };
    },
  });
}

/** @param {string} value @returns {[string, string]} */
const option = (value) => [value, value];

/** @param {View} view @param {Standing} standing @param {Allowance} allowance */
export function grantOverride(view, standing, { policy, limit, usage, terms }) {
  /** @param {string} label @param {string} member @param {number} now */
  const amount = (label, member, now) =>
    field(label, input(member, { type: "number", min: 1, max: Number.MAX_SAFE_INTEGER, required: true, value: usage.unlimited || now === 0 ? "" : 2 * now }),
      `Now ${usage.unlimited ? "unlimited" : count(now)}, set by ${terms.why}.`);
  // One that ended before the period does would only put the refusals off.
  const suggested = DURATIONS.find(([hours]) => Number(hours) >= Math.max(usage.reset_ms / HOUR_MS, 24))?.[0] ?? "744";
  ask(view, {
    title: ["Override ", name(limit.name), " in ", name(policy.name), " for ", name(view.params.tenant)],
    text: [`The override${isPersonal(limit) ? ` is for each ${limit.per} of the tenant, and` : ""} ends by itself.`, REACH],
    fields: [
      amount("New limit", "limit", usage.limit),
      usage.algorithm === "token_bucket" && amount("New burst", "burst", usage.capacity),
      field("For", select({ name: "hours" }, DURATIONS, suggested)),
    ],
    verb: "Grant",
    doubt: () => doubtTenant(view, standing),
    async make(values) {
      const now = view.client.now();
      const granted = {
        policy: policy.name, name: limit.name, limit: Number(values.limit), burst: Number(values.burst) || undefined,
        expires: new Date(now + Number(values.hours) * HOUR_MS).toISOString(),
      };
      // Earlier overrides stay, and apply again when this one ends.
      await save(view, standing, { overrides: [...liveOverrides(standing.tenant, now), granted] });
      return `${limit.name} now allows ${count(granted.limit)}.`;
    },
  });
}

/** @param {View} view @param {Standing} standing @param {Override} override */
export function removeOverride(view, standing, override) {
  const changes = { overrides: standing.tenant?.overrides?.filter((other) => other !== override) };
  const change = compare(view, standing, changes).find(({ before }) => before.overrides.includes(override));
  ask(view, {
    title: ["Remove an override of ", name(view.params.tenant)],
    subject: facts({
      Limit: [name(override.policy), " / ", name(override.name)], Sets: sets(override), Ends: override.expires ? view.when(override.expires) : "never",
    }),
    text: [change ? outcome(change, false) : "It does nothing, as no policy has that limit.", REACH],
    verb: "Remove",
    async make() {
      await save(view, standing, changes);
      return `The override is removed. ${change ? outcome(change, true) : ""}`;
    },
  });
}

/** @param {View} view @param {Standing} standing */
export function block(view, standing) {
  const { tenant, dryRun, accounts } = standing;
  const lenient = dryRun.active || accounts.some(({ policy }) => policy.dry_run) ? ", except by a policy in a dry run" : "";
  ask(view, {
    title: ["Block ", name(view.params.tenant)],
    text: [`Every check of it is refused until you unblock it${lenient}.`, tenant?.exempt && tenant.source !== "config" && " An exemption that the config file does not give is lost.", REACH],
    verb: "Block",
    grave: true,
    doubt: () => doubtTenant(view, standing),
    async make() {
      await save(view, standing, { blocked: true, exempt: false });
      return dryRun.active ? "The tenant is blocked, but passes until the dry run ends." : "The tenant is blocked.";
    },
  });
}

/** @param {View} view @param {Standing} standing */
export function unblock(view, standing) {
  ask(view, {
    title: ["Unblock ", name(view.params.tenant)],
    text: ["Its requests are no longer refused outright.", REACH],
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
  const within = limit.per === "address" ? ", whatever its tenant" : limit.per === "caller" && subject.tenant && [" of ", name(subject.tenant)];
  ask(view, {
    title: ["Reset ", name(limit.name), " in ", name(policy.name), " for ", whose, within],
    text: [`The ${count(usage.used)} used in this period in the namespace `, name(view.namespace),
      ` are forgotten${usage.penalty_left_ms ? ", and the penalty is lifted" : ""}. A meter keeps them. This cannot be undone.`],
    verb: "Reset",
    grave: true,
    async make() {
      await view.post("v1/policies/{}/reset", { name: policy.name, body: { ...subject, limits: [limit.name] } });
      return `${limit.name} is reset.`;
    },
  });
}

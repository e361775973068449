// Says in a sentence whether and why a tenant is refused, with the remedies beside it.

import { h } from "../dom.js";
import { count, plural, span } from "../format.js";
import { button, name, notice } from "../parts.js";
import { topUp } from "./balances.js";
import { listed } from "./catalog.js";
import { changePlan, grantOverride, reset, unblock } from "./remedies.js";
import { isPersonal, ownerOf } from "./standing.js";

/**
 * @import {Allowance, Standing} from "./standing.js"
 * @import {Refusal} from "../types.js"
 * @import {View} from "../view.js"
 */

// A rate limit has room again within moments, so a refusal this recent still counts as the answer.
const RECENT_MS = 15 * 60_000;

/** The cost of the latest refused request, if the limit still has no room for as much. @param {Allowance} allowance */
const unaffordable = ({ refusal, usage }) => (refusal?.cost && refusal.cost > usage.remaining ? refusal.cost : 0);

/** @param {View} view @param {Standing} standing */
export function verdict(view, standing) {
  const { tenant, accounts, refused } = standing;
  if (tenant?.blocked) return blocked(view, standing);
  if (tenant?.exempt) return notice("info", "This tenant is exempt", "The policies of the catalog let every check pass, and count none.");

  /** @param {string} time */
  const isRecent = (time) => view.client.now() - Date.parse(time) < RECENT_MS;
  /** @param {Refusal | undefined} r */
  const recent = (r) => r !== undefined && r.outcome !== "would_refuse" && isRecent(r.time);
  const active = accounts.filter((account) => account.active);
  const allowances = active.flatMap((account) => account.allowances);
  const full = allowances.filter((a) => a.usage.exceeded || unaffordable(a));
  const causes = [full, allowances.filter((a) => recent(a.refusal))].map((some) => some.filter((a) => a.enforced)).find((some) => some.length > 0);
  if (causes) return causes.map((cause) => h("div", { "data-key": keyOf(cause) }, causeNotice(view, standing, cause)));

  const inline = refused.refusals.find((r) => recent(r) && r.limit && !accounts.some(({ policy }) => policy.name === r.policy));
  if (inline) {
    return notice("warn", ["Refused ", view.when(inline.time), " by ", name(inline.limit), " in ", name(inline.policy)],
      "This limit is written in the service or its route, and can only be changed there.");
  }
  if (full.length > 0) {
    const limits = [...new Set(full.map((a) => `${a.limit.name} in ${a.policy.name}`))];
    return notice("warn", "Not being refused", ["Only a dry run lets it through. There is no room in ", listed(limits), "."]);
  }
  const minutes = active.flatMap((account) => account.history.minutes).filter((minute) => isRecent(minute.start));
  const counted = minutes.reduce((sum, minute) => sum + minute.refused, 0);
  const explained = refused.refusals.filter(recent).reduce((sum, r) => sum + r.times, 0);
  if (counted > explained) {
    return notice("warn", `Was refused ${plural(counted, "time")} in the last 15 minutes`,
      "The limits below have room now. Which one refused is not known: it was before a restart, on another node or too many refusals ago.");
  }
  if (accounts.some((account) => account.callers === undefined)) {
    return notice("info", "Its callers are still being counted", "The limits below have room.");
  }
  if (active.length === 0) {
    return accounts.some((account) => account.history.partial)
      ? notice("warn", "No check of this tenant is on record", "Some history is missing, so it may have had some. Names are case-sensitive.")
      : notice("info", "Nothing has been checked for this tenant lately", "Names are case-sensitive. If the name is right, its 429s do not come from a policy here.");
  }
  return allowances.some((a) => a.limit.per === "address" && !ownerOf(a))
    ? notice("info", "No limit of the tenant or its callers is used up", "A limit per address may be. Look the address up below.")
    : notice("good", "Not being refused", "Every limit in force has room.");
}

/** @param {Allowance} allowance */
export const keyOf = ({ policy, limit, subject }) => JSON.stringify([policy.name, limit.name, isPersonal(limit) && ownerOf({ limit, subject })]);

/** @param {View} view @param {Standing} standing */
function blocked(view, standing) {
  const action = view.may("admin") && button("Unblock", () => unblock(view, standing), { class: "primary" });
  if (standing.dryRun.until) {
    return notice("warn", "This tenant is blocked, but a dry run lets it through",
      ["No check is refused until the dry run of the whole server ends, ", view.when(standing.dryRun.until), "."], action);
  }
  const lenient = standing.accounts.filter(({ policy }) => policy.dry_run).map(({ policy }) => policy.name);
  return notice("bad", "This tenant is blocked", lenient.length > 0
    ? ["A dry run lets it through in ", listed(lenient), ". Any other policy refuses it, and waiting will not help."]
    : "Every check is refused, and waiting will not help.", action);
}

/** @param {View} view @param {Standing} standing @param {Allowance} allowance */
function causeNotice(view, standing, allowance) {
  const { policy, limit, usage, refusal, terms } = allowance;
  const which = [" by ", name(limit.name), " in ", name(policy.name)];
  const cost = unaffordable(allowance);
  const costly = cost > 1 && `A request of cost ${count(cost)} was refused, and does not fit in the ${count(usage.remaining)} left. `;
  const refusing = usage.exceeded || cost > 0 || !refusal;
  const title = refusing ? [usage.exceeded ? "Being refused" : `Requests of cost ${count(cost)} are being refused`, which]
    : ["Has room now, but was refused ", view.when(refusal.time), (refusal.cost ?? 0) > 1 && ` at a cost of ${count(refusal.cost ?? 0)}`, which];
  /** @param {import("../dom.js").Content} text */
  const say = (text) => notice(refusing ? "bad" : "warn", title, text, remedies(view, standing, allowance, true));

  if (usage.algorithm === "balance") return say([costly, `The balance is ${count(usage.limit - usage.used)}. Only a top-up raises it.`]);
  if (usage.limit === 0) return say(`This limit is set to 0 by ${terms.why}, and waiting will not help.`);
  const lapses = terms.overrides.some((o) => o.expires && Date.parse(o.expires) < view.client.now() + usage.retry_after_ms);
  const caller = ownerOf(allowance);
  const whose = limit.per === "all" ? "All tenants together have" : isPersonal(limit) ? [caller ? name(caller) : "The unnamed caller", " has"] : "The tenant has";
  return say([
    whose, ` used ${count(usage.used)}${usage.unlimited ? "" : ` of ${count(usage.capacity)}`} (${terms.allows}, set by ${terms.why}). `, costly,
    Boolean(usage.penalty_left_ms) && "A penalty keeps it closed. ",
    usage.exceeded && `There is room ${costly ? "for a cost of 1" : "again"} in ${span(usage.retry_after_ms)}${lapses ? ", unless the override's end changes that" : ""}.`,
    !view.may("admin") && " An admin can raise or reset it.",
  ]);
}

/** @param {View} view @param {Standing} standing @param {Allowance} allowance @param {boolean} prominent */
export function remedies(view, standing, allowance, prominent) {
  const { policy, limit, subject, usage } = allowance;
  if (!view.may("admin")) return false;
  if (usage.algorithm === "balance") return prominent && subject.tenant && button("Top up", () => topUp(view, standing, allowance), { class: "primary" });
  /** @param {string} verb */
  const inRow = (verb) => ({ "aria-label": `${verb} ${limit.name} in ${policy.name} ${(isPersonal(limit) && ownerOf(allowance)) || ""}`.trim() });
  const own = subject.tenant && limit.per !== "all";
  return [
    own && button(prominent ? "Grant an override" : "Override", () => grantOverride(view, standing, allowance), prominent ? { class: "primary" } : inRow("Override")),
    own && prominent && Object.keys(policy.plans ?? {}).length > 0 && button("Change plan", () => changePlan(view, standing)),
    button(prominent ? "Reset usage" : "Reset", () => reset(view, allowance), prominent ? {} : { ...inRow("Reset"), disabled: usage.used === 0 && !usage.penalty_left_ms }),
  ];
}

import { bars } from "../chart.js";
import { h } from "../dom.js";
import { brief, clock, count, period, span } from "../format.js";
import { badge, button, card, code, empty, facts, faint, heading, meter, name, notice, table } from "../parts.js";
import { refusalTable } from "./refusals.js";
import { changePlan, grantOverride, removeOverride, reset, unblock } from "./remedies.js";
import { isPersonal, loadStanding, ownerOf, refusalsOf } from "./standing.js";

/**
 * @import {Account, Allowance, Standing} from "./standing.js"
 * @import {Minute, Override} from "../types.js"
 * @import {View} from "../view.js"
 * @typedef {{from: number, step: number, steps: number}} Range
 */

const MINUTE = 60_000;

// A rate limit has room again within moments, so a refusal this recent still counts as the answer.
const RECENT_MS = 15 * MINUTE;

/** @param {View} view */
export function tenant(view) {
  const subject = { tenant: view.params.tenant, caller: view.params.caller, address: view.params.address };
  return [
    heading(name(subject.tenant ?? subject.address),
      subject.tenant ? "Limits, usage and refusals of this tenant." : "Requests without a tenant are counted by their address."),
    view.region(async () => {
      const range = rangeOf(view);
      const standing = await loadStanding(view, subject, range.from);
      const active = standing.accounts.filter((account) => account.active);
      return [
        active.length === 0 && (await view.elsewhere(async (namespace) => (await refusalsOf(view, subject, namespace)).length)),
        verdict(view, standing),
        (active.length > 0 ? active : standing.accounts).map((account) => accountCard(view, standing, account, range)),
        standing.policies.length === 0 && card("Limits", null, empty("There are no policies", "Add one under ", code("policies"), " in the config file.")),
        subject.tenant && termsCard(view, standing),
        standing.refusals.length > 0 && card("Recent refusals", null, refusalTable(view, standing.refusals)),
      ];
    }, 3000),
  ];
}

/** @param {View} view @returns {Range} */
function rangeOf(view) {
  const [step, steps] = view.params.range === "day" ? [15 * MINUTE, 96] : [MINUTE, 60];
  return { step, steps, from: (Math.floor(view.client.now() / step) + 1 - steps) * step };
}

/** Says in a sentence why the tenant is refused, with the remedies beside it. @param {View} view @param {Standing} standing */
function verdict(view, standing) {
  if (standing.tenant?.blocked) {
    return notice("bad", "This tenant is blocked", "Every check is refused, and waiting will not help.",
      view.may("admin") && button("Unblock", () => unblock(view, standing), { class: "primary" }));
  }
  /** @param {Allowance["refusal"]} r */
  const recent = (r) => (r?.outcome === "refused" || r?.outcome === "out_of_credit") && view.client.now() - Date.parse(r.time) < RECENT_MS;
  const active = standing.accounts.filter((account) => account.active);
  const allowances = active.flatMap((account) => account.allowances).filter((a) => a.enforced);
  const spent = allowances.filter((a) => a.usage.exceeded);
  const causes = spent.length > 0 ? spent : allowances.filter((a) => recent(a.refusal));
  if (causes.length > 0) return causes.map((cause) => causeNotice(view, standing, cause));

  const inline = standing.refusals.find((r) => recent(r) && !standing.policies.some((policy) => policy.name === r.policy));
  if (inline) {
    return notice("warn", ["Refused ", view.when(inline.time), " by ", name(inline.limit), " in ", name(inline.policy)],
      "This limit is written in the service or its route, and can only be changed there.");
  }
  if (active.length === 0) {
    return notice("info", "Nothing has been checked for this tenant lately", "Names are case-sensitive. If the name is right, its 429s do not come from a policy here.");
  }
  return notice("good", "Not being refused", "Every limit in force has room.");
}

/** @param {View} view @param {Standing} standing @param {Allowance} allowance */
function causeNotice(view, standing, allowance) {
  const { policy, limit, usage, refusal } = allowance;
  const which = [" by ", name(limit.name), " in ", name(policy.name)];
  const caller = ownerOf(allowance);
  const whose = limit.per === "all" ? "All tenants together have" : isPersonal(limit) ? [caller ? name(caller) : "The unnamed caller", " has"] : "The tenant has";
  const state = [whose, ` used ${count(usage.used)} of ${count(usage.capacity)} (${terms(allowance)}). `];
  const actions = remedies(view, standing, allowance, true);
  const hint = !view.may("admin") && " An admin can raise or reset it.";
  if (usage.algorithm === "balance") {
    const title = usage.exceeded || !refusal ? "Being refused" : ["Was refused ", view.when(refusal.time)];
    return notice(usage.exceeded ? "bad" : "warn", [title, which],
      [`The balance is ${count(usage.limit - usage.used)}. Waiting will not raise it, but `, code("penstock credits add"), " does."]);
  }
  if (usage.limit === 0) {
    return notice("bad", ["Being refused", which], "The plan or an override sets this limit to 0, and waiting will not help.", actions);
  }
  if (usage.exceeded || !refusal) {
    const penalty = usage.penalty_left_ms ? "A penalty keeps it closed. " : "";
    return notice("bad", ["Being refused", which], [state, penalty, `There is room again in ${span(usage.retry_after_ms)}.`, hint], actions);
  }
  return notice("warn", ["Has room now, but was refused ", view.when(refusal.time), which], [state, hint], actions);
}

/** @param {View} view @param {Standing} standing @param {Allowance} allowance @param {boolean} prominent */
function remedies(view, standing, allowance, prominent) {
  const { policy, limit, subject, usage } = allowance;
  /** @param {string} verb */
  const inRow = (verb) => ({ "aria-label": `${verb} ${limit.name} in ${policy.name} ${subject.caller ?? ""}`.trim() });
  const own = subject.tenant && limit.per !== "all";
  return view.may("admin") && usage.algorithm !== "balance" && [
    own && button(prominent ? "Grant an override" : "Override", () => grantOverride(view, standing, allowance), prominent ? { class: "primary" } : inRow("Override")),
    own && prominent && Object.keys(policy.plans ?? {}).length > 0 && button("Change plan", () => changePlan(view, standing)),
    button(prominent ? "Reset usage" : "Reset", () => reset(view, allowance), prominent ? {} : { ...inRow("Reset"), disabled: usage.used === 0 && !usage.penalty_left_ms }),
  ];
}

/** @param {Allowance} allowance */
function terms({ limit, usage }) {
  if (usage.unlimited) return "unlimited";
  if (usage.algorithm === "balance") return `prepaid ${usage.unit ?? "requests"}`;
  if (usage.limit === 0) return "not in this plan";
  const amount = `${count(usage.limit)} ${usage.unit ?? "requests"}`;
  return usage.algorithm === "concurrency" ? `${amount} at once` : `${amount} per ${limit.calendar ?? period(usage.period_ms)}`;
}

/** @param {View} view @param {Standing} standing @param {Account} account @param {Range} range */
function accountCard(view, standing, { policy, allowances, minutes }, range) {
  const ranges = h("nav", { class: "segments", "aria-label": "Range" }, [["", "1 hour"], ["day", "24 hours"]].map(([value, label]) =>
    h("a", { href: view.hrefWith({ range: value }), "aria-current": (view.params.range ?? "") === value && "true" }, label)));
  return card(["Policy ", name(policy.name)], view.params.tenant && ranges,
    table(allowances, [
      ["Limit", (a) => [name(a.limit.name), " ", scope(a), !a.enforced && badge("warn", "not enforced")]],
      ["Allows", terms],
      ["Used", (a) => (isPersonal(a.limit) && !ownerOf(a) && a.usage.used === 0 ? faint(`counted for each ${a.limit.per}`) : meter(a.usage))],
      ["Resets", (a) => (a.usage.reset_ms > 0 ? `in ${span(a.usage.reset_ms)}` : faint("–"))],
      ["Actions", (a) => remedies(view, standing, a, false), "buttons"],
    ]),
    view.params.tenant && history(minutes, range));
}

/** @param {Allowance} allowance */
function scope(allowance) {
  const [limit, caller] = [allowance.limit, ownerOf(allowance)];
  if (limit.per === "all") return faint("shared by all ");
  return isPersonal(limit) && caller && faint("for ", name(caller), " ");
}

/** @param {Minute[]} minutes @param {Range} range */
function history(minutes, { from, step, steps }) {
  const slots = Map.groupBy(minutes, (minute) => Math.floor((Date.parse(minute.start) - from) / step));
  const xs = Array.from({ length: steps }, (_, i) => i / steps);
  /** @param {string} label @param {import("../parts.js").Tone} tone @param {"allowed" | "refused" | "would_refuse"} outcome */
  const series = (label, tone, outcome) => {
    const values = xs.map((_, i) => (slots.get(i) ?? []).reduce((sum, minute) => sum + minute[outcome], 0));
    return { label, tone, values, figure: count(values.reduce((a, b) => a + b)) };
  };
  const dryRun = minutes.some((minute) => minute.would_refuse > 0) ? [series("let through by a dry run", "warn", "would_refuse")] : [];
  return bars({
    xs, format: brief, ends: [`${span(step * steps)} ago`, "now"],
    series: [series("allowed", "good", "allowed"), series("refused", "bad", "refused"), ...dryRun],
  }, (i) => clock(from + i * step));
}

/** @param {View} view @param {Standing} standing */
function termsCard(view, standing) {
  const { tenant } = standing;
  const overrides = (tenant?.overrides ?? []).filter((o) => !o.expires || Date.parse(o.expires) > view.client.now());
  /** @param {Override} o */
  const figures = (o) => [o.unlimited ? "unlimited" : o.limit !== undefined && `limit ${count(o.limit)}`, o.burst && `burst ${count(o.burst)}`, o.period_ms && `per ${period(o.period_ms)}`];
  return card("Plan and overrides", view.may("admin") && button("Change plan", () => changePlan(view, standing), { "aria-label": "Change plan of the tenant" }),
    facts({
      Plan: tenant?.plan ? name(tenant.plan) : "none",
      Overrides: count(overrides.length),
      Standing: tenant?.blocked ? "blocked" : tenant?.exempt ? "exempt from all limits" : "normal",
      "Set by": tenant && (tenant.source === "config" ? "the config file" : "the API or console"),
    }),
    overrides.length > 0 && table(overrides, [
      ["Override of", (o) => [name(o.policy), faint(" / "), name(o.name)]],
      ["Sets", (o) => figures(o).filter(Boolean).join(", ")],
      ["Ends", (o) => (o.expires ? view.when(o.expires) : "never")],
      ["Actions", (o) => view.may("admin") && button("Remove", () => removeOverride(view, standing, o), { "aria-label": `Remove the override of ${o.name}` }), "buttons"],
    ]));
}

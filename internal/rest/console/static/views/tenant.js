import { bars } from "../chart.js";
import { h } from "../dom.js";
import { brief, clock, count, plural, span } from "../format.js";
import { badge, button, card, empty, facts, faint, field, heading, input, meter, name, notice, search, table } from "../parts.js";
import { apiKeys } from "./apikeys.js";
import { balances } from "./balances.js";
import { setBy } from "./catalog.js";
import { meters } from "./meters.js";
import { refusalsCard } from "./refusals.js";
import { block, changePlan, removeOverride, unblock } from "./remedies.js";
import { CALLERS, isPersonal, ownerOf, refusalsOf, standingOf } from "./standing.js";
import { liveOverrides, sets } from "./terms.js";
import { keyOf, remedies, verdict } from "./verdict.js";

/**
 * @import {Account, Allowance, Standing} from "./standing.js"
 * @import {Override, Subject} from "../types.js"
 * @import {View} from "../view.js"
 * @typedef {{from: number, step: number, steps: number}} Range
 */

const MINUTE = 60_000;

/** @param {View} view */
export function tenant(view) {
  const subject = { tenant: view.params.tenant, caller: view.params.caller, address: view.params.address };
  const load = standingOf(view, subject);
  return [
    heading(name(subject.tenant ?? subject.address),
      subject.tenant ? "Limits, usage and refusals of this tenant." : "Requests without a tenant are counted by their address."),
    view.region(async () => {
      const standing = await load(rangeOf(view).from);
      const range = rangeOf(view); // the replies have set the clock
      const active = standing.accounts.filter((account) => account.active);
      return [
        active.length === 0 && (await view.elsewhere((namespace) => usedIn(view, subject, standing, namespace))),
        verdict(view, standing),
        (active.length > 0 ? active : standing.accounts).map((account) => accountCard(view, standing, account, range)),
        standing.accounts.length === 0 && card("Limits", null, empty("There are no policies", "Add one on the Policies page, or in the config file.")),
        subject.tenant && [balances(view, standing), termsCard(view, standing)],
        standing.refused.total > 0 && refusalsCard(view, standing.refused),
      ];
    }, 3000),
    subject.tenant && [
      card("Callers and addresses", null,
        search("Look up", ({ caller, address }) => view.go(view.hrefWith({ caller, address: address.trim() })),
          field("Caller", input("caller", { value: subject.caller })), field("Address", input("address", { value: subject.address })))),
      apiKeys(view),
      view.may("admin") && meters(view),
      view.region(() => namesakes(view, subject.tenant ?? "")),
    ],
  ];
}

/** @param {View} view @param {Subject} subject @param {Standing} standing @param {string} namespace */
async function usedIn(view, subject, { accounts }, namespace) {
  const histories = subject.tenant ? accounts.map(({ policy }) =>
    view.get("v1/policies/{}/history", { name: policy.name, query: { namespace, tenant: subject.tenant } })) : [];
  const [refused, ...found] = await Promise.all([refusalsOf(view, subject, namespace), ...histories]);
  return refused.total > 0 || found.some(({ minutes }) => minutes.length > 0);
}

/** A search for a whole name comes straight here, and may have been for one of the longer ones. @param {View} view @param {string} tenant */
async function namesakes(view, tenant) {
  const { search } = view.params;
  if (!search) return null;
  const { tenants } = await view.get("v1/tenants", { query: { search: search.trim(), page_size: 2 } });
  return tenants.some((found) => found.name !== tenant) && notice("info", "Other tenants match too", ["Their names also hold ", name(search), "."],
    h("a", { class: "button", href: view.href("tenants", { search, list: "all" }) }, "List them"));
}

/** @param {View} view @returns {Range} */
function rangeOf(view) {
  const [step, steps] = view.params.range === "day" ? [15 * MINUTE, 96] : [MINUTE, 60];
  return { step, steps, from: (Math.floor(view.client.now() / step) + 1 - steps) * step };
}

/** @param {View} view @param {Standing} standing @param {Account} account @param {Range} range */
function accountCard(view, standing, { policy, allowances, history, callers = 0 }, range) {
  const ranges = h("nav", { class: "segments", "aria-label": "Range", "data-key": policy.name }, [["", "1 hour"], ["day", "24 hours"]].map(([value, label]) =>
    h("a", { href: view.hrefWith({ range: value }), "aria-current": (view.params.range ?? "") === value && "true" }, label)));
  return card(["Policy ", name(policy.name)], view.params.tenant && ranges,
    allowances.length > 0 && table(allowances, [
      ["Limit", (a) => [name(a.limit.name), " ", scope(a), !a.enforced && badge("warn", "not enforced")]],
      ["Allows", ({ terms }) => [terms.allows, terms.why !== "the policy" && h("small", {}, `by ${terms.why}`),
        terms.overrides.length > 0 && h("small", {}, `${terms.source} says ${terms.beneath}`)]],
      ["Used", (a) => (isPersonal(a.limit) && !ownerOf(a) && a.usage.used === 0 ? faint(`counted for each ${a.limit.per}`) : meter(a.usage))],
      ["Resets", (a) => (a.usage.reset_ms > 0 ? `in ${span(a.usage.reset_ms)}` : faint("–"))],
      ["Actions", (a) => remedies(view, standing, a, false), "buttons"],
    ], keyOf),
    view.params.tenant && chart(history, range),
    history.partial && h("p", { class: "note" }, badge("warn", "not exact"), " Some history was lost in a crash, was evicted or found no room, so there may have been more checks."),
    callers > CALLERS && h("p", { class: "note" }, `Of ${plural(callers, "caller")}, the ${CALLERS} nearest a limit and the latest refused are shown.`));
}

/** @param {Allowance} allowance */
function scope(allowance) {
  const [limit, caller] = [allowance.limit, ownerOf(allowance)];
  if (limit.per === "all") return faint("shared by all ");
  return isPersonal(limit) && caller && faint("for ", name(caller), " ");
}

/** @param {Account["history"]} history @param {Range} range */
function chart({ minutes, partial }, { from, step, steps }) {
  const slots = Map.groupBy(minutes, (minute) => Math.min(Math.floor((Date.parse(minute.start) - from) / step), steps - 1));
  const xs = Array.from({ length: steps }, (_, i) => i / steps);
  /** @param {string} label @param {import("../parts.js").Tone} tone @param {"allowed" | "refused" | "would_refuse"} outcome */
  const series = (label, tone, outcome) => {
    const values = xs.map((_, i) => (slots.get(i) ?? []).reduce((sum, minute) => sum + minute[outcome], 0));
    return { label, tone, values, figure: `${partial ? "≥ " : ""}${count(values.reduce((a, b) => a + b))}` };
  };
  const dryRun = minutes.some((minute) => minute.would_refuse > 0) ? [series("let through by a dry run", "warn", "would_refuse")] : [];
  return bars({
    xs, format: brief, ends: [`${span(step * steps)} ago`, "now"],
    series: [series("allowed", "good", "allowed"), series("refused", "bad", "refused"), ...dryRun],
  }, (i) => clock(from + i * step));
}

/** @param {View} view @param {Standing} standing */
function termsCard(view, standing) {
  const { tenant, accounts } = standing;
  const overrides = liveOverrides(tenant, view.client.now());
  const planned = accounts.some(({ policy }) => Object.hasOwn(policy.plans ?? {}, tenant?.plan ?? ""));
  /** @param {Override} o */
  const state = (o) => {
    const terms = accounts.flatMap((account) => account.allowances).find((a) => a.terms.overrides.some((other) => other === o))?.terms;
    return !terms ? badge("warn", "no such limit") : terms.overrides.at(-1) === o ? badge("good", "in force") : badge("plain", "under a later one");
  };
  const actions = view.may("admin") && h("div", { class: "actions" },
    button("Change plan", () => changePlan(view, standing), { "aria-label": "Change plan of the tenant" }),
    tenant?.blocked ? button("Unblock", () => unblock(view, standing), { "aria-label": "Unblock the tenant" }) : button("Block", () => block(view, standing)));
  return card("Plan and overrides", actions,
    facts({
      Plan: tenant?.plan ? [name(tenant.plan), " ", !planned && badge("warn", "in no policy")] : "none",
      Overrides: count(overrides.length),
      Standing: tenant?.blocked ? "blocked" : tenant?.exempt ? "exempt from all limits" : "normal",
      "Set by": tenant && setBy(tenant),
    }),
    overrides.length > 0 && table(overrides, [
      ["Override of", (o) => [name(o.policy), faint(" / "), name(o.name), " ", state(o)]],
      ["Sets", sets],
      ["Ends", (o) => (o.expires ? view.when(o.expires) : "never")],
      ["Actions", (o) => view.may("admin") && button("Remove", () => removeOverride(view, standing, o), { "aria-label": `Remove the override of ${o.name}, ${sets(o)}` }), "buttons"],
    ], (o) => JSON.stringify(o)));
}

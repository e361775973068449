import { h } from "../dom.js";
import { period } from "../format.js";
import { badge, button, card, empty, faint, heading, name, table } from "../parts.js";
import { allPolicies, setBy } from "./catalog.js";
import { addLimit, editLimit, editPlan, editWhole, removeFigure } from "./revisions.js";
import { allows, isTailored, patched } from "./terms.js";

/**
 * @import {Policy} from "../types.js"
 * @import {View} from "../view.js"
 */

/** @param {View} view */
export function policies(view) {
  return [
    heading("Policies", "The limits that every tenant gets, and what each plan changes. All namespaces share them."),
    view.region(async () => {
      const all = await allPolicies(view);
      return all.length > 0 ? all.map((policy) => policyCard(view, policy))
        : card("Policies", null, empty("There are no policies", "An admin can add one here, or in the config file."));
    }, 5000),
    view.may("admin") && h("div", { class: "actions" }, button("New policy", () => addLimit(view))),
  ];
}

/** @param {View} view @param {Policy} policy */
function policyCard(view, policy) {
  /** @param {string} verb @param {string} what @param {() => void} act */
  const action = (verb, what, act) => view.may("admin") && button(verb, act, { "aria-label": `${verb} ${what}` });
  const figures = Object.entries(policy.plans ?? {}).flatMap(([plan, patches]) =>
    policy.limits.filter((limit) => Object.hasOwn(patches, limit.name)).map((limit) => ({ plan, limit, patch: patches[limit.name] })));
  const title = [name(policy.name), " ", policy.dry_run && [badge("warn", "dry run"), " "], policy.meter && badge("info", "metered")];
  const actions = view.may("admin") && h("div", { class: "actions" },
    action("Add a limit", `to ${policy.name}`, () => addLimit(view, policy)),
    policy.limits.some(isTailored) && action("Add to a plan", `in ${policy.name}`, () => editPlan(view, policy)),
    action("Edit as JSON", policy.name, () => editWhole(view, policy)));
  return card(title, actions,
    policy.limits.length > 0 && table(policy.limits, [
      ["Limit", (limit) => [name(limit.name), " ", limit.dry_run && badge("warn", "dry run")]],
      ["Allows", (limit) => [allows(limit), limit.penalty_ms !== undefined && h("small", {}, `penalty: ${period(limit.penalty_ms)}`)]],
      ["Counted", (limit) => (limit.per === "all" ? "for all tenants together" : `for each ${limit.per ?? "tenant"}`)],
      ["Algorithm", (limit) => faint((limit.algorithm ?? "fixed_window").replace("_", " "), limit.time_zone && `, ${limit.time_zone}`)],
      ["Actions", (limit) => limit.algorithm !== "balance" && action("Edit", `${limit.name} in ${policy.name}`, () => editLimit(view, policy, limit)), "buttons"],
    ]),
    figures.length > 0 && table(figures, [
      ["Plan", ({ plan }) => name(plan)],
      ["Limit", ({ limit }) => name(limit.name)],
      ["Allows", ({ limit, patch }) => allows(limit, patched(limit, patch))],
      ["Actions", ({ plan, limit }) => [
        action("Edit", `${limit.name} of ${plan} in ${policy.name}`, () => editPlan(view, policy, { plan, limit })),
        action("Remove", `${limit.name} of ${plan} in ${policy.name}`, () => removeFigure(view, policy, plan, limit)),
      ], "buttons"],
    ]),
    h("p", { class: "note" }, `Set by ${setBy(policy)}.`));
}

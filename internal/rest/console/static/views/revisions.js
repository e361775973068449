// The changes that an admin can make to a policy. Each is tried against the counters before it is stored.

import { messageOf } from "../client.js";
import { ask } from "../dialog.js";
import { fill, h } from "../dom.js";
import { count, plural } from "../format.js";
import { button, field, input, name, select } from "../parts.js";
import { listed, REACH, replace, replaces, UNCHANGED } from "./catalog.js";
import { allows, isTailored } from "./terms.js";

/**
 * @import {Values} from "../dialog.js"
 * @import {Content} from "../dom.js"
 * @import {Limit, Patch, Policy, PolicyImpact} from "../types.js"
 * @import {View} from "../view.js"
 */

const PATH = "v1/admin/policies/{}";

/**
 * @param {View} view @param {Policy | undefined} policy as it was shown
 * @param {{title: Content, text?: Content, fields?: Content, verb?: string, draft: (values: Values) => Policy}} revision
 */
function revise(view, policy, { title, text, fields, verb = "Save", draft }) {
  /** @param {Policy} body @returns {Promise<PolicyImpact>} */
  const preview = (body) => view.client.send("POST", `${PATH}/preview`, { name: body.name, body });
  /** @param {Values} values */
  const unchanged = (values) => policy !== undefined && canonical(draft(values)) === canonical(policy);
  /** @type {PolicyImpact | undefined} */
  let impact;

  const effect = h("p", { class: "faint", role: "status" });
  let edits = 0;
  const forget = () => {
    edits++;
    fill(effect, null);
  };
  const tryOut = button("Count who would be refused", async () => {
    if (!tryOut.form?.reportValidity()) return;
    const [turn, values] = [++edits, Object.fromEntries([...new FormData(tryOut.form)].map(([key, value]) => [key, String(value)]))];
    fill(effect, "Counting…");
    const said = await Promise.resolve(values).then(draft).then(preview).then(describe, messageOf);
    if (turn === edits) fill(effect, said);
  });
  ask(view, {
    title, verb,
    text: [text, "The usage so far is kept.", REACH, replaces(policy, "the limits and plans")],
    fields: h("div", { class: "stack", input: forget }, fields, h("div", {}, tryOut, effect)),
    async doubt(values) {
      if (unchanged(values)) return false;
      forget();
      impact = await preview(draft(values));
      return impact.newly_refused > 0 && { title: `This would refuse ${plural(impact.newly_refused, "more tenant")} now`, content: describe(impact) };
    },
    async make(values) {
      if (unchanged(values)) return UNCHANGED;
      const body = draft(values);
      await replace(view, PATH, body.name, policy, body);
      return `${body.name} is saved.${impact ? ` It has no room for ${count(impact.refused_after)} of its ${plural(impact.tenants, "tenant")}.` : ""}`;
    },
  });
}

/** @param {PolicyImpact} impact */
function describe({ tenants, refused_before: before, refused_after: after, newly_refused: newly, names, partial }) {
  return [
    `Of ${plural(tenants, "tenant")}, ${count(after)} would be refused, against ${count(before)} without the change. `,
    newly > 0 && ["Newly refused: ", listed(names), newly > names.length && ` and ${count(newly - names.length)} more`, ". "],
    partial && "Some history is missing, so there may be more. ",
    "A tenant counts if one of its callers is refused. Counters per address are left out.",
  ];
}

/** The same text for policies that say the same. @param {Policy} policy */
function canonical(policy) {
  return JSON.stringify({ ...policy, source: undefined, etag: undefined }, (_, value) =>
    (value === false ? undefined : value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value));
}

/** @type {[string, number][]} */
const UNITS = [["d", 86_400_000], ["h", 3_600_000], ["m", 60_000], ["s", 1000], ["ms", 1]];

/** @param {number | undefined} ms */
function durationText(ms) {
  const [unit, size] = UNITS.find(([, size]) => ms && ms % size === 0) ?? [];
  return ms && size ? `${ms / size}${unit}` : "";
}

/** @param {string | undefined} text */
function parseDuration(text) {
  if (!text?.trim()) return undefined;
  const [, amount, unit] = /^\s*([1-9]\d*)\s*([a-z]+)\s*$/.exec(text) ?? [];
  const size = UNITS.find(([known]) => known === unit)?.[1];
  if (!size) throw new Error(`The period ${text} is not a length such as 500ms, 30s, 5m, 1h or 7d.`);
  return Number(amount) * size;
}

/** @param {string} member @param {number | undefined} value @param {boolean} [required] */
const number = (member, value, required) => input(member, { type: "number", min: 1, max: Number.MAX_SAFE_INTEGER, value, required });

/** @param {string} [value] */
const periodField = (value) => field("Period", input("period", { required: true, value }), "Such as 30s, 5m or 1h, or the calendar's day, week or month.");

/** @param {string} text */
function parsePeriod(text) {
  const calendar = /** @type {const} */ (["day", "week", "month"]).find((unit) => unit === text.trim());
  return { calendar, period_ms: calendar ? undefined : parseDuration(text) };
}

/** @param {View} view @param {Policy} [policy] or none for the first limit of a new one */
export function addLimit(view, policy) {
  revise(view, policy, {
    title: policy ? ["Add a limit to ", name(policy.name)] : "New policy",
    text: policy && "The new limit counts from zero. ",
    fields: [
      !policy && field("Name", input("policy", { required: true })),
      field("Name of the limit", input("name", { required: true, value: policy ? undefined : "rate" })),
      field("Requests", number("limit", undefined, true)),
      periodField("1m"),
      field("Counted", select({ name: "per" },
        [["tenant", "for each tenant"], ["caller", "for each caller"], ["address", "for each address"], ["all", "for all tenants together"]])),
      field("Algorithm", select({ name: "algorithm" }, ["fixed_window", "sliding_window", "token_bucket"].map((kind) => [kind, kind.replace("_", " ")]))),
    ],
    draft(values) {
      const limit = /** @type {Limit} */ ({
        name: values.name.trim(), limit: Number(values.limit), ...parsePeriod(values.period), per: values.per, algorithm: values.algorithm,
      });
      return { ...policy, name: policy?.name ?? values.policy.trim(), limits: [...(policy?.limits ?? []), limit] };
    },
  });
}

/** @param {View} view @param {Policy} policy @param {Limit} limit */
export function editLimit(view, policy, limit) {
  revise(view, policy, {
    title: ["Edit ", name(limit.name), " in ", name(policy.name)],
    text: `It allows ${allows(limit)}. A plan or an override of it still has the last word. `,
    fields: [
      field("Limit", number("limit", limit.limit, true)),
      limit.algorithm !== "concurrency" && periodField(limit.calendar ?? durationText(limit.period_ms)),
      limit.algorithm === "token_bucket" && field("Burst", number("burst", limit.burst), "Without one, it is the limit."),
    ],
    draft(values) {
      const period = values.period === undefined ? undefined : parsePeriod(values.period);
      const revised = { ...limit, ...period, time_zone: period?.calendar && limit.time_zone, limit: Number(values.limit), burst: Number(values.burst) || undefined };
      return { ...policy, limits: policy.limits.map((other) => (other === limit ? revised : other)) };
    },
  });
}

/** Without a patch, a plan that is left empty goes too. @param {Policy} policy @param {string} plan @param {string} limit @param {Patch} [patch] */
function withFigure(policy, plan, limit, patch) {
  const others = Object.entries(policy.plans?.[plan] ?? {}).filter(([other]) => other !== limit);
  const patches = patch ? [...others, [limit, patch]] : others;
  const plans = Object.entries(policy.plans ?? {}).filter(([other]) => other !== plan);
  return { ...policy, plans: Object.fromEntries(patches.length > 0 ? [...plans, [plan, Object.fromEntries(patches)]] : plans) };
}

/** @param {View} view @param {Policy} policy @param {{plan: string, limit: Limit}} [figure] the one to edit, or none to add one */
export function editPlan(view, policy, figure) {
  const patch = figure ? policy.plans?.[figure.plan][figure.limit.name] : undefined;
  const limits = figure ? [figure.limit] : policy.limits.filter(isTailored);
  revise(view, policy, {
    title: figure ? ["Edit ", name(figure.limit.name), " of the plan ", name(figure.plan), " in ", name(policy.name)] : ["Add to a plan in ", name(policy.name)],
    text: "What you leave empty stays as the policy has it. ",
    fields: [
      !figure && [
        field("Plan", input("plan", { required: true }), "A new name makes a new plan."),
        field("Changes", select({ name: "name" }, limits.map((limit) => [limit.name, `${limit.name}: ${allows(limit)}`]))),
      ],
      field("Limit", input("limit", { pattern: "\\d{1,15}|unlimited", value: patch?.unlimited ? "unlimited" : patch?.limit }), "A number, unlimited, or 0 for not in the plan."),
      limits.some((limit) => !limit.calendar && limit.per !== "address") && field("Period", input("period", { value: durationText(patch?.period_ms) }), "Such as 30s, 5m or 1h."),
      limits.some((limit) => limit.algorithm === "token_bucket") && field("Burst", number("burst", patch?.burst)),
    ],
    draft: (values) => withFigure(policy, figure?.plan ?? values.plan.trim(), figure?.limit.name ?? values.name, {
      limit: /^\d+$/.test(values.limit) ? Number(values.limit) : undefined, unlimited: values.limit === "unlimited" || undefined,
      burst: Number(values.burst) || undefined, period_ms: parseDuration(values.period),
    }),
  });
}

/** @param {View} view @param {Policy} policy @param {string} plan @param {Limit} limit */
export function removeFigure(view, policy, plan, limit) {
  revise(view, policy, {
    title: ["Remove ", name(limit.name), " from the plan ", name(plan), " in ", name(policy.name)],
    text: `The tenants on the plan get the policy's ${allows(limit)}. `,
    verb: "Remove",
    draft: () => withFigure(policy, plan, limit.name),
  });
}

/** For the members that have no field. @param {View} view @param {Policy} policy */
export function editWhole(view, policy) {
  const start = { ...policy, name: undefined, source: undefined, etag: undefined };
  revise(view, policy, {
    title: ["Edit ", name(policy.name)],
    fields: field("Policy", h("textarea", { name: "json", rows: 12, required: true, spellcheck: "false" }, JSON.stringify(start, null, 2)),
      "The API page lists the members. A limit under a new name starts with new counters."),
    draft: (values) => ({ ...JSON.parse(values.json), name: policy.name }),
  });
}

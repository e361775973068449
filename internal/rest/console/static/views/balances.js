import { ask } from "../dialog.js";
import { count } from "../format.js";
import { button, card, facts, faint, field, input, name, table } from "../parts.js";
import { doubtName } from "./catalog.js";

/**
 * @import {Allowance, Standing} from "./standing.js"
 * @import {View} from "../view.js"
 */

/** @param {Allowance} allowance */
const left = ({ usage }) => `${count(usage.limit - usage.used)} ${usage.unit ?? "requests"}`;

/** @param {View} view @param {Standing} standing */
export function balances(view, standing) {
  const rows = standing.accounts.flatMap((account) => account.allowances).filter((a) => a.usage.algorithm === "balance");
  return rows.length > 0 && card("Prepaid balances", null, table(rows, [
    ["Balance", (a) => [name(a.policy.name), faint(" / "), name(a.limit.name)]],
    ["Left", left],
    ["Credited", (a) => count(a.usage.limit), "number"],
    ["Spent", (a) => count(a.usage.used), "number"],
    ["Actions", (a) => view.may("admin") && button("Top up", () => topUp(view, standing, a), { "aria-label": `Top up ${a.limit.name} in ${a.policy.name}` }), "buttons"],
  ]));
}

/** The reference is made with the dialog, so that sending it again adds nothing. @param {View} view @param {Standing} standing @param {Allowance} allowance */
export function topUp(view, standing, allowance) {
  const { policy, limit } = allowance;
  const random = [...crypto.getRandomValues(new Uint32Array(2))].map((n) => n.toString(36)).join("");
  ask(view, {
    title: ["Top up ", name(view.params.tenant)],
    subject: facts({ Balance: [name(policy.name), " / ", name(limit.name)], Left: left(allowance), Namespace: name(view.namespace) }),
    text: "A credit is added once for each reference, so it is safe to try again. It cannot be taken back here.",
    fields: [
      field("Amount", input("amount", { type: "number", min: 1, max: Number.MAX_SAFE_INTEGER, required: true })),
      field("Reference", input("id", { required: true, maxlength: 128, value: `console-${random}` }), "Such as the number of the invoice."),
    ],
    verb: "Top up",
    doubt: () => !standing.known && doubtName(view, [view.namespace]),
    async make({ amount, id }) {
      const { balance, duplicate } = await view.post("v1/admin/tenants/{}/credits", {
        name: view.params.tenant, body: { policy: policy.name, name: limit.name, amount: Number(amount), id },
      });
      return `${duplicate ? "This reference was already credited, so nothing more was added" : `Added ${count(Number(amount))}`}. The balance is ${count(balance)}.`;
    },
  });
}

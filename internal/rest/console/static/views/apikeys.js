import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { badge, button, card, code, copyButton, empty, facts, faint, field, input, name, pager, select, table } from "../parts.js";
import { doubtName } from "./catalog.js";

/**
 * @import {APIKey} from "../types.js"
 * @import {View} from "../view.js"
 */

const PATH = "v1/admin/tenants/{}/api-keys";
const DAY_MS = 86_400_000;

/** @type {[days: string, label: string][]} */
const LIVES = [["", "Until it is revoked"], ["1", "1 day"], ["30", "30 days"], ["90", "90 days"], ["365", "1 year"]];

/** @param {View} view */
export function apiKeys(view) {
  const { tenant, after } = view.params;
  return view.region(async () => {
    const { keys, next } = await view.get(PATH, { name: tenant, query: { after, page_size: 25 } });
    /** @param {APIKey} key */
    const expired = (key) => key.expires && Date.parse(key.expires) <= view.client.now();
    return card("API keys", view.may("app") && button("Issue a key", () => issue(view, keys.length > 0)),
      keys.length === 0 ? empty(after ? "No further keys" : "No API keys", "A key tells the proxy or middleware which tenant a request is from.") : table(keys, [
        ["Name", (key) => [name(key.name), " ", expired(key) && badge("warn", "expired"), key.caller !== key.id && h("small", {}, "for ", name(key.caller))]],
        ["Starts with", (key) => (key.prefix ? code(key.prefix) : faint("–"))],
        ["Scopes", (key) => name(key.scopes.join(" "))],
        ["Last used", (key) => (key.last_used ? view.when(key.last_used) : faint("never"))],
        ["Expires", (key) => (key.expires ? view.when(key.expires) : faint("never"))],
        ["Actions", (key) => view.may("app") && button("Revoke", () => revoke(view, key), { "aria-label": `Revoke ${key.name}` }), "buttons"],
      ], (key) => key.id),
      pager(after && view.hrefWith({ after: "" }), next && view.hrefWith({ after: next })));
  }, 10_000);
}

/** @param {View} view @param {boolean} hasKeys */
function issue(view, hasKeys) {
  ask(view, {
    title: ["Issue an API key to ", name(view.params.tenant)],
    text: ["It works at once, in the namespace ", name(view.namespace), " only."],
    fields: [
      field("Name", input("name", { required: true, maxlength: 200 })),
      field("Caller", input("caller"), "Who it stands for within the tenant. Without one, the key is a caller of its own."),
      field("Scopes", input("scopes"), "With spaces between them."),
      field("Lasts", select({ name: "days" }, LIVES)),
    ],
    verb: "Issue",
    doubt: () => !hasKeys && doubtName(view, [view.namespace]),
    async make(values) {
      const { secret } = await view.post(PATH, {
        name: view.params.tenant,
        body: {
          name: values.name, caller: values.caller || undefined, scopes: values.scopes.match(/\S+/g) ?? [],
          expires: values.days ? new Date(view.client.now() + Number(values.days) * DAY_MS).toISOString() : undefined,
        },
      });
      const shown = h("pre", { tabindex: 0 }, secret);
      return { title: "Keep the secret now", content: [h("p", {}, "It cannot be shown again."), shown, h("div", {}, copyButton("Copy the secret", shown))] };
    },
  });
}

/** @param {View} view @param {APIKey} key */
function revoke(view, key) {
  ask(view, {
    title: ["Revoke an API key of ", name(view.params.tenant)],
    subject: facts({
      Name: name(key.name), "Starts with": key.prefix && code(key.prefix),
      Issued: view.when(key.created), "Last used": key.last_used ? view.when(key.last_used) : "never",
    }),
    text: "Requests with it get a 401 within a second. This cannot be undone.",
    verb: "Revoke",
    grave: true,
    async make() {
      await view.client.send("DELETE", `${PATH}/${encodeURIComponent(key.id)}`, { name: view.params.tenant, query: { namespace: view.namespace } });
      return `The key ${key.name} is revoked.`;
    },
  });
}

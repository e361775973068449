import { h } from "../dom.js";
import { badge, card, code, empty, faint, field, form, heading, input, link, name, table } from "../parts.js";

/**
 * @import {Route} from "../types.js"
 * @import {View} from "../view.js"
 */

/** @param {View} view */
export function routes(view) {
  /** The request stays out of the address, as its headers may hold a token. @type {Record<string, string> | undefined} */
  let asked;
  /** @param {Record<string, string>} values */
  const submit = (values) => {
    asked = values;
    void view.refresh();
  };
  return [
    heading("Routes", "The routes of this process's config file. A proxy that runs with --server has a file of its own."),
    card("What would a request meet?", "nothing is sent or charged", form({ class: "stack request" }, submit,
      h("div", { class: "search" },
        field("Method", input("method", { value: "GET", required: true })),
        field("URL or path", input("url", { required: true, placeholder: "https://shop.example/orders" })),
        h("button", { class: "primary" }, "Explain")),
      field("Headers", h("textarea", { name: "headers", rows: 2, spellcheck: "false", placeholder: "X-Tenant-Id: acme" })))),
    view.region(async () => asked && explanation(view, asked)),
    view.region(() => list(view), 5000),
  ];
}

/** @param {View} view @param {Record<string, string>} request */
async function explanation(view, { method, url, headers }) {
  /** @type {{rows: {label?: string, text: string}[], tenant?: string}} */
  const { rows, tenant } = await view.client.send("POST", "v1/routes/explain", { body: { method: method.trim(), url: url.trim(), headers: parseHeaders(headers) } });
  return card("What it would meet", tenant && ["Usage of ", link(view.href("tenants", { tenant }), tenant)],
    h("dl", { class: "steps" }, rows.map(({ label, text }) => [label && h("dt", {}, label), h("dd", {}, name(text.trim()))])));
}

/** @param {string} text one header on each line */
function parseHeaders(text) {
  const pairs = text.split("\n").filter((line) => line.trim()).map((line) => {
    const [, header, value] = /^([^:]+):(.*)$/s.exec(line) ?? [];
    if (!header) throw new Error(`The header "${line.trim()}" is not written as Name: value.`);
    return [header.trim(), value.trim()];
  });
  return Object.fromEntries([...Map.groupBy(pairs, ([header]) => header)].map(([header, same]) => [header, same.map(([, value]) => value)]));
}

/** @param {View} view */
async function list(view) {
  const { routes } = await view.client.get("v1/routes");
  if (routes.length === 0) {
    return card("Routes", null, empty("There are no routes", "The proxy and gateway checks go by ", code("routes"), " in the config file. Middleware needs none."));
  }
  return card("Routes", "in the order of the file", table(routes, [
    ["Request", (r) => [faint(r.methods?.join(", ") ?? "any", " "), name(`${r.host ?? ""}${r.path}`)]],
    ["Tenant", (r) => (r.api_key ? "API key" : name(r.tenant))],
    ["Applies", applies],
    ["Upstream", (r) => name(r.upstream)],
    ["Line", (r) => String(r.line), "number"],
  ]));
}

/** @param {Route} route */
function applies(route) {
  return h("div", { class: "actions" },
    route.token && badge("plain", `token ${route.token}`),
    route.api_key && badge("plain", `API key ${route.api_key}`),
    route.policies?.map((policy) => badge("good", `limit ${policy}`)),
    route.usage && badge("plain", "shows usage"),
    route.idempotency && badge("info", "idempotency"),
    route.cache && badge("warn", "cache"));
}

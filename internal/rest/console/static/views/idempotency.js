import { ifFound } from "../client.js";
import { h } from "../dom.js";
import { bytes, count, span } from "../format.js";
import { badge, button, card, empty, facts, field, heading, input, link, name, notice, pager, search, table } from "../parts.js";
import { free, requestOf, settle } from "./settle.js";
import { storedValue } from "./stored.js";

/**
 * @import {Query} from "../client.js"
 * @import {ReplayRecord, Stored} from "../types.js"
 * @import {View} from "../view.js"
 */

const PAGE_SIZE = 25;

// Up to this many matches are shown in full.
const DETAILED = 3;

/** @param {View} view */
export function recordSearch(view) {
  /** A client may have quoted its key in the header. @param {Record<string, string>} values */
  const submit = ({ tenant, key }) => view.go(view.href("idempotency", { tenant, key: key.trim().replace(/^"(.+)"$/, "$1") }));
  return search("Look up", submit,
    field("Tenant", input("tenant", { value: view.params.tenant })),
    field("Idempotency key", input("key", { value: view.params.key })));
}

/** @param {View} view */
export function idempotency(view) {
  const { tenant, key } = view.params;
  /** An answer may have megabytes, and never changes, so each is read once. @type {Map<string, Stored | undefined>} */
  const answers = new Map();
  return [
    heading("Idempotency", "Find out whether a request ran, and settle those whose outcome is unknown."),
    recordSearch(view),
    view.region(() => (tenant || key ? matches(view, answers) : unknowns(view)), 3000),
  ];
}

/** @param {View} view @param {Query} filter */
async function find(view, filter) {
  const { records, next } = await view.get("v1/idempotency/records", { query: { page_size: PAGE_SIZE, ...filter } });
  return { items: records, next };
}

/** @param {View} view @param {Query} filter */
const elsewhere = (view, filter) => view.elsewhere(async (namespace) => (await find(view, { ...filter, namespace, page_size: 1 })).items.length);

/** @param {View} view */
async function unknowns(view) {
  const page = await view.paged("after", (after) => find(view, { state: "unknown", after }));
  return [
    await elsewhere(view, { state: "unknown" }),
    card("Unknown outcomes", `in the namespace ${view.namespace}`, page.items.length > 0
      ? recordTable(view, page)
      : empty("Nothing to settle", "A request appears here when its service crashed or went silent before it stored an answer.")),
  ];
}

/** @param {View} view @param {Map<string, Stored | undefined>} answers */
async function matches(view, answers) {
  const { tenant, key } = view.params;
  const [page, other] = await Promise.all([view.paged("after", (after) => find(view, { tenant, key, after })), elsewhere(view, { tenant, key })]);
  if (page.items.length === 0) return other || noMatch(view);
  if (!key || page.items.length > DETAILED) return [other, card("Records", null, recordTable(view, page))];
  return [other, await Promise.all(page.items.map(async (record) => {
    const attempt = `${record.attempt_id} ${record.key}`;
    if (record.state === "completed" && view.may("admin") && !answers.has(attempt)) {
      answers.set(attempt, (await ifFound(view.get("v1/idempotency/record", { query: { key: record.key } })))?.stored);
    }
    return h("div", { class: "stack", "data-key": record.key }, verdict(view, record), recordCard(view, record, answers.get(attempt)));
  }))];
}

/** @param {View} view */
async function noMatch(view) {
  const { tenant, key } = view.params;
  const { namespaces } = view.session;
  const anyTenant = tenant && key ? await find(view, { key }) : undefined;
  const searched = view.may("admin")
    ? `Every namespace that has an access key was searched: ${namespaces.join(", ")}.`
    : `Only the namespace ${view.namespace} was searched, as it takes an admin key to look in the others.`;
  return [
    notice("info", "No record", [searched, key && " Either no request claimed this key there, or it was given back or freed, or its record has expired (after 24 hours by default)."]),
    anyTenant && anyTenant.items.length > 0 && card("The same key under other tenants", null, recordTable(view, { items: anyTenant.items })),
  ];
}

/** @param {View} view @param {{items: ReplayRecord[], after?: string, next?: string}} page */
function recordTable(view, { items, after, next }) {
  return [
    table(items, [
      ["Key", (r) => link(view.href("idempotency", { key: r.key }), r.client_key ?? r.key)],
      ["Tenant", (r) => name(r.tenant)],
      ["Caller", (r) => name(r.caller)],
      ["Request", requestOf],
      ["State", stateBadge],
      ["Began", (r) => view.when(r.began)],
    ]),
    pager(after && view.hrefWith({ after: "" }), next && view.hrefWith({ after: next })),
  ];
}

/** @param {ReplayRecord} record */
const stateBadge = ({ state }) => badge(state === "completed" ? "good" : state === "pending" ? "info" : "warn", state);

/** @param {View} view @param {ReplayRecord} record */
function verdict(view, record) {
  const { state, status = 0, database } = record;
  const left = record.expires && span(Date.parse(record.expires) - view.client.now());
  if (state === "pending") return notice("info", "It is still running", "Retries are told to wait.");
  if (state === "completed") {
    const answer = record.response_too_large ? "That answer was too large to store, so retries get 410 in its place" : "Retries get that answer";
    return notice(status >= 400 || record.response_too_large ? "warn" : "good", status ? `It ran, and answered ${status}` : "It ran, and stored a result",
      database
        ? `${answer}. It is committed in the database of ${database}, which decides for how long, so it cannot be freed here.`
        : `${answer}${left ? ` for another ${left}. After that, a request with this key runs again.` : ", and it will not run again."}`,
      view.may("admin") && !database && button("Let it run again", () => free(view, record)));
  }
  if (database) {
    return notice("info", "It needs no settling",
      `The database of ${database} knows whether it committed. If it did, the answer will appear here. If not, the next retry will run it.`);
  }
  const retries = record.on_unknown === "retry" ? "The next retry will run it again." : `Retries are held until someone settles it${left ? `, or the record expires in ${left}` : ""}.`;
  return notice("warn", "It may or may not have run",
    `Its service went silent before it stored an answer. ${retries} Look in that service's own data, then settle it${view.may("app") ? "" : " with an app or admin key"}.`,
    view.may("app") && [button("It ran", () => settle(view, record)), button("It did not run", () => free(view, record))]);
}

/** @param {View} view @param {ReplayRecord} record @param {Stored | undefined} stored */
function recordCard(view, record, stored) {
  return card(name(record.client_key ?? record.key), stateBadge(record),
    facts({
      Tenant: name(record.tenant),
      Caller: name(record.caller),
      Request: requestOf(record),
      Began: [view.when(record.began), h("small", {}, `${record.began.slice(0, 19).replace("T", " ")}Z`)],
      Attempts: count(record.attempt),
      "Attempt ID": record.attempt_id,
      "Lock expires": record.locked_until && view.when(record.locked_until),
      Expires: record.expires && view.when(record.expires),
      Size: record.state === "completed" && !record.response_too_large && bytes(record.size),
    }),
    record.state === "completed" && storedValue(stored));
}

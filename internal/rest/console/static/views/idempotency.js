import { ifFound } from "../client.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { bytes, count } from "../format.js";
import { badge, button, card, empty, facts, field, heading, input, link, name, notice, pager, search, storedValue, table } from "../parts.js";

/**
 * @import {Query} from "../client.js"
 * @import {ReplayRecord} from "../types.js"
 * @import {View} from "../view.js"
 */

const PAGE_SIZE = 25;

// Up to this many matches are shown in full.
const DETAILED = 3;

/** @param {View} view */
export function recordSearch(view) {
  /** A client may have quoted its key in the header. @param {Record<string, string>} values */
  const submit = ({ tenant, key }) => view.go(view.href("idempotency", { tenant: tenant.trim(), key: key.trim().replace(/^"(.+)"$/, "$1") }));
  return search("Look up", submit,
    field("Tenant", input("tenant", { value: view.params.tenant })),
    field("Idempotency key", input("key", { value: view.params.key })));
}

/** @param {View} view */
export function idempotency(view) {
  const { tenant, key } = view.params;
  return [
    heading("Idempotency", "Find out whether a request ran, and settle those whose outcome is unknown."),
    recordSearch(view),
    view.region(() => (tenant || key ? matches(view) : unknowns(view))),
  ];
}

/** @param {View} view @param {Query} filter */
const find = (view, filter) => view.get("v1/idempotency/records", { query: { page_size: PAGE_SIZE, ...filter } });

/** @param {View} view @param {Query} filter */
const elsewhere = (view, filter) => view.elsewhere(async (namespace) => (await find(view, { ...filter, namespace, page_size: 1 })).records.length);

/** @param {View} view */
async function unknowns(view) {
  const page = await find(view, { state: "unknown", after: view.params.after });
  return [
    page.records.length === 0 && (await elsewhere(view, { state: "unknown" })),
    card("Unknown outcomes", button("Refresh", () => view.refresh()), page.records.length > 0
      ? recordTable(view, page)
      : empty("Nothing to settle", "A request appears here when its service crashed or went silent before it stored an answer.")),
  ];
}

/** @param {View} view */
async function matches(view) {
  const { tenant, key, after } = view.params;
  const page = await find(view, { tenant, key, after });
  if (page.records.length === 0) return noMatch(view);
  if (!key || page.records.length > DETAILED) return card("Records", null, recordTable(view, page));
  const records = await Promise.all(page.records.map((record) => ifFound(view.get("v1/idempotency/record", { query: { key: record.key } }))));
  return records.map((record) => record && [verdict(view, record), recordCard(view, record)]);
}

/** @param {View} view */
async function noMatch(view) {
  const { tenant, key } = view.params;
  const [other, anyTenant] = await Promise.all([elsewhere(view, { tenant, key }), tenant && key ? find(view, { key }) : undefined]);
  if (other) return other;
  return [
    notice("info", "No record",
      "Either no request claimed this key, or it was given back without running, or its record has expired (after 24 hours by default). A request with this key would run now."),
    anyTenant && anyTenant.records.length > 0 && card("The same key under other tenants", null, recordTable(view, { records: anyTenant.records })),
  ];
}

/** @param {View} view @param {{records: ReplayRecord[], next?: string}} page */
function recordTable(view, { records, next }) {
  return [
    table(records, [
      ["Key", (r) => link(view.href("idempotency", { key: r.key }), r.client_key ?? r.key)],
      ["Tenant", (r) => name(r.tenant)],
      ["Caller", (r) => name(r.caller)],
      ["Request", request],
      ["State", stateBadge],
      ["Began", (r) => view.when(r.began)],
    ]),
    pager(view.params.after && view.hrefWith({ after: "" }), next && view.hrefWith({ after: next })),
  ];
}

/** @param {ReplayRecord} record */
const request = ({ method, path }) => name([method, path].filter(Boolean).join(" "));

/** @param {ReplayRecord} record */
const stateBadge = ({ state }) => badge(state === "completed" ? "good" : state === "pending" ? "info" : "warn", state);

/** @param {View} view @param {ReplayRecord} record */
function verdict(view, record) {
  const { state, status = 0, database } = record;
  if (state === "pending") {
    return notice("info", "It is still running", "Retries are told to wait.", button("Refresh", () => view.refresh()));
  }
  if (state === "completed") {
    return notice(status >= 400 ? "warn" : "good", status ? `It ran, and answered ${status}` : "It ran, and stored a result",
      `Every retry gets that answer, and it will not run again.${database ? ` The answer is committed in the database of ${database}, so it cannot be freed here.` : ""}`,
      view.may("admin") && !database && button("Let it run again", () => free(view, record)));
  }
  if (database) {
    return notice("info", "It needs no settling",
      `The database of ${database} knows whether it committed. If it did, the answer will appear here. If not, the next retry will run it.`,
      button("Refresh", () => view.refresh()));
  }
  const retries = record.on_unknown === "retry" ? "The next retry will run it again." : "Retries are held until someone settles it.";
  return notice("warn", "It may or may not have run",
    `Its service went silent before it stored an answer. ${retries} Look in that service's own data, then settle it${view.may("app") ? "" : " with an app or admin key"}.`,
    view.may("app") && [button("It ran", () => settle(view, record)), button("It did not run", () => free(view, record))]);
}

/** @param {View} view @param {ReplayRecord} record */
function recordCard(view, record) {
  return card(name(record.client_key ?? record.key), stateBadge(record),
    facts({
      Tenant: name(record.tenant),
      Caller: name(record.caller),
      Request: request(record),
      Began: [view.when(record.began), h("small", {}, `${record.began.slice(0, 19).replace("T", " ")}Z`)],
      Attempts: count(record.attempt),
      "Attempt ID": record.attempt_id,
      "Lock expires": record.locked_until && view.when(record.locked_until),
      Expires: record.expires && view.when(record.expires),
      Size: record.state === "completed" && bytes(record.size),
    }),
    record.state === "completed" && storedValue(record.stored));
}

/** @param {View} view @param {ReplayRecord} record */
function settle(view, record) {
  ask(view, {
    title: "Store the answer that it would have given",
    text: "Every retry will get this response, and the request will never run again. This cannot be undone.",
    fields: [
      field("Status", input("status", { type: "number", min: 200, max: 599, required: true, value: 200 })),
      field("Content type", input("type", { value: "application/json" })),
      field("Body", h("textarea", { name: "body", rows: 5, spellcheck: "false" })),
    ],
    verb: "Store answer",
    async make({ status, type, body }) {
      if (body && /[/+]json\b/i.test(type)) checkJSON(body);
      const headers = body && type ? { "Content-Type": [type] } : undefined;
      await view.post("v1/idempotency/settle", { body: { key: record.key, attempt_id: record.attempt_id, response: { status: Number(status), headers, body } } });
      return "Settled. Retries now get this answer.";
    },
  });
}

/** A slip here would be replayed for as long as the record lives. @param {string} text */
function checkJSON(text) {
  try {
    JSON.parse(text);
  } catch {
    throw new Error("The body is not valid JSON. Correct it, or change the content type.");
  }
}

/** @param {View} view @param {ReplayRecord} record */
function free(view, record) {
  const completed = record.state === "completed";
  ask(view, {
    title: "Free the key",
    text: `${completed ? "The stored answer will be deleted. " : ""}The next retry will run the request. If the first attempt did take effect, it will then have happened twice.`,
    verb: "Free the key",
    grave: true,
    async make() {
      await view.post("v1/idempotency/settle", { body: { key: record.key, attempt_id: record.attempt_id, completed } });
      return "Freed. The next retry will run.";
    },
  });
}

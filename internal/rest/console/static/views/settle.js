// The changes that can be made to an idempotency record.

import { ifFound, Problem } from "../client.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { span } from "../format.js";
import { facts, field, input, name } from "../parts.js";

/**
 * @import {Message} from "../dialog.js"
 * @import {ReplayRecord} from "../types.js"
 * @import {View} from "../view.js"
 */

/** @param {ReplayRecord} record */
export const requestOf = ({ method, path }) => name([method, path].filter(Boolean).join(" "));

/** Tenants and callers may share a key, so it takes all of these to name a record. @param {View} view @param {ReplayRecord} record */
function subject(view, record) {
  return facts({
    Key: name(record.client_key ?? record.key), Tenant: name(record.tenant), Caller: name(record.caller),
    Request: requestOf(record), Namespace: name(view.namespace),
  });
}

/** @param {View} view @param {ReplayRecord} record */
const reread = (view, { key }) => ifFound(view.get("v1/idempotency/record", { query: { key } }));

/** @param {View} view @param {ReplayRecord} record */
export function settle(view, record) {
  const lasts = record.settled_for_ms ? `for ${span(record.settled_for_ms)}. After that, a request with this key runs again.` : "for good.";
  ask(view, {
    title: "Store the answer that it would have given",
    subject: subject(view, record),
    text: `Retries will get this response ${lasts}`,
    fields: [
      field("Status", input("status", { type: "number", min: 200, max: 599, required: true, value: 200 })),
      field("Content type", input("type", { value: "application/json" })),
      field("Body", h("textarea", { name: "body", rows: 4, spellcheck: "false" })),
    ],
    verb: "Store answer",
    doubt: ({ status, body }) => !body.trim() && { title: "Store an empty answer?", content: `Retries will get ${status} with no body, and it cannot be edited afterwards.` },
    async make({ status, type, body }) {
      if (body && /[/+]json\b/i.test(type)) checkJSON(body);
      const headers = body && type ? { "Content-Type": [type] } : undefined;
      const refusal = await send(view, record, { response: { status: Number(status), headers, body } });
      return refusal ?? "Settled.";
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
export function free(view, record) {
  const completed = record.state === "completed";
  ask(view, {
    title: "Free the key",
    subject: subject(view, record),
    text: `${completed ? "The stored answer will be deleted. " : ""}The next retry will run the request. If the first attempt did take effect, it will then have happened twice.`,
    verb: "Free the key",
    grave: true,
    make: async () => (await send(view, record, { completed })) ?? "Freed. The next retry will run.",
  });
}

/**
 * If the record has changed since it was shown, resolves to what it is now.
 *
 * @param {View} view @param {ReplayRecord} record @param {object} settlement @returns {Promise<Message | undefined>}
 */
async function send(view, record, settlement) {
  try {
    await view.post("v1/idempotency/settle", { body: { key: record.key, attempt_id: record.attempt_id, ...settlement } });
    return undefined;
  } catch (error) {
    if (!(error instanceof Problem && error.type === "nothing-to-settle")) throw error;
    return { title: "Nothing was changed", content: [subject(view, record), h("p", {}, whatBecameOf(await reread(view, record)))] };
  }
}

/** @param {ReplayRecord | undefined} now */
function whatBecameOf(now) {
  if (!now) return "The record is gone: someone freed the key first, or it has expired. The next retry will run.";
  if (now.state === "completed") return `The record now has an answer${now.status ? `, with the status ${now.status}` : ""}. Someone settled it first, or an attempt has finished.`;
  if (now.state === "pending") return "The request is running now.";
  return "The key has had another attempt, whose outcome is unknown too. Look into that one before you settle it.";
}

// Reads and changes the catalog, which all namespaces share.

import { Problem } from "../client.js";
import { name } from "../parts.js";

/**
 * @import {Policy} from "../types.js"
 * @import {View} from "../view.js"
 * @typedef {{source?: string, etag?: string}} Entry
 */

export const UNCHANGED = "Nothing was changed.";

/** @param {View} view */
export async function allPolicies(view) {
  /** @type {Policy[]} */
  const all = [];
  let after = "";
  do {
    const page = await view.client.get("v1/admin/policies", { query: { after } });
    all.push(...page.policies);
    after = page.next ?? "";
  } while (after);
  return all;
}

/**
 * Replaces an entry as it was shown, unless someone else has changed it since.
 *
 * @param {View} view @param {string} path @param {string | undefined} name @param {Entry | undefined} shown @param {object} body
 */
export async function replace(view, path, name, shown, body) {
  try {
    await view.client.send("PUT", path, { name, body, headers: shown?.etag ? { "If-Match": shown.etag } : { "If-None-Match": "*" } });
  } catch (error) {
    if (!(error instanceof Problem && error.status === 412)) throw error;
    throw new Error(`Someone else has ${shown ? "changed" : "made"} this ${path.includes("tenants") ? "tenant" : "policy"}. Cancel, look at their change, and try again.`);
  }
}

export const REACH = " This applies in every namespace, from the next request.";

/** Says what a change takes over from the config file. @param {Entry | undefined} entry @param {string} what */
export const replaces = (entry, what) => entry?.source === "config" && ` It replaces ${what} in the config file until you change it back.`;

/** @param {Entry} entry */
export const setBy = (entry) => (entry.source === "config" ? "the config file" : "the API or console");

/** @param {string[]} names */
export const listed = (names) => names.map((text, i) => [i > 0 && ", ", name(text)]);

/**
 * Questions a change to a tenant that none of the namespaces knows, as its name may be mistyped.
 *
 * @param {View} view @param {string[]} namespaces
 */
export async function doubtName(view, namespaces) {
  const tenant = view.params.tenant ?? "";
  const pages = await Promise.all(namespaces.map((namespace) => view.get("v1/tenants", { query: { namespace, search: tenant.trim(), page_size: 1000 } })));
  const names = [...new Set(pages.flatMap((page) => page.tenants.map((found) => found.name)))].sort((a, b) => a.length - b.length);
  return !names.includes(tenant) && {
    title: ["No tenant is named ", name(tenant)],
    content: ["This would make a new one. Names are case-sensitive.", names.length > 0 && [" Did you mean ", listed(names.slice(0, 3)), "?"]],
  };
}

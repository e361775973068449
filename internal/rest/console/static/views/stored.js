import { h } from "../dom.js";
import { listing } from "../parts.js";

/** @import {Stored} from "../types.js" */

/** What a record or a cache entry holds. @param {Stored | undefined} stored */
export function storedValue(stored) {
  if (!stored) return h("p", { class: "note" }, "Only the admin role sees what is stored.");
  const { response, unzipped } = stored;
  if (!response) return listing(stored.value ?? "", stored.encoding);
  const headers = Object.entries(response.headers ?? {}).flatMap(([name, values]) => values.map((value) => `${name}: ${value}`));
  const body = stored.response_too_large ? "(the body was too large to store)" : (unzipped?.body ?? response.body ?? "");
  return [
    listing([`HTTP ${response.status}`, ...headers, "", body].join("\n"), unzipped ? undefined : response.encoding),
    unzipped && h("p", { class: "note" }, `The body is stored with gzip, and is shown unpacked${unzipped.truncated ? " in part" : ""}.`),
  ];
}

// What stands above every screen: that it is not current, and that a dry run is on.

import { Problem } from "./client.js";
import { fill, h } from "./dom.js";
import { notice } from "./parts.js";

/** @typedef {keyof typeof TROUBLES} Trouble */

const LATE_MS = 2500;

// The first that anyone reports is shown.
const TROUBLES = {
  silent: () => notice("bad", "This is not current", "The server does not answer. The page goes on by itself when it does."),
  store: () => notice("bad", "The store is unavailable", "What is shown is not current. The page goes on by itself when the store is back."),
  late: () => notice("warn", "This is not current", "The server has not answered for several seconds."),
  held: () => notice("plain", "Updates are paused", "They go on when no text is selected."),
};

const trouble = h("div", { role: "alert" });
const dryRun = h("div", { role: "status" });
export const banners = h("div", { class: "banners" }, trouble, dryRun);

/** @type {Map<object, Trouble>} */
const reports = new Map();

/** Sets or withdraws what one reader has to report. @param {object} reader @param {Trouble | undefined} kind */
export function report(reader, kind) {
  if (kind) reports.set(reader, kind);
  else reports.delete(reader);
  const reported = new Set(/** @type {Iterable<string>} */ (reports.values()));
  const [worst, content] = Object.entries(TROUBLES).find(([kind]) => reported.has(kind)) ?? [];
  banners.classList.toggle("stale", worst !== undefined && worst !== "held");
  trouble.classList.toggle("aloft", worst === "held");
  show(trouble, content?.());
}

/** The outage that an error means, if any. @param {unknown} error @returns {Trouble | undefined} */
export function troubleOf(error) {
  if (!(error instanceof Problem)) return undefined;
  return error.status === 0 ? "silent" : error.type === "store-unavailable" ? "store" : undefined;
}

/** Calls late if reply takes too long, and goes on waiting. @template T @param {Promise<T>} reply @param {() => unknown} late */
export function unlessLate(reply, late) {
  const timer = setTimeout(late, LATE_MS);
  return reply.finally(() => clearTimeout(timer));
}

/** @param {string | undefined} until */
export function showDryRun(until) {
  const end = until && new Date(until).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  show(dryRun, end ? notice("warn", "A dry run is on", `Until ${end}, policies count every request and refuse none, in all namespaces.`) : undefined);
}

/** A screen reader reads a banner out whenever it is filled. @param {HTMLElement} banner @param {HTMLElement | undefined} content */
function show(banner, content) {
  if (banner.textContent !== (content?.textContent ?? "")) fill(banner, content);
}

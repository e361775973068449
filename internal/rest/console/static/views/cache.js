import { ifFound } from "../client.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { bytes, count } from "../format.js";
import { badge, button, card, empty, facts, faint, field, heading, input, link, name, pager, search, select, table } from "../parts.js";
import { storedValue } from "./stored.js";

/**
 * @import {CachedEntry} from "../types.js"
 * @import {View} from "../view.js"
 * @typedef {{by: "url" | "key" | "tag", value: string}} Target
 */

const PAGE_SIZE = 25;
const KINDS = /** @type {const} */ (["url", "key", "tag"]);
const LABELS = { url: "URL", key: "key", tag: "tag" };

/** Takes a URL with its scheme or, as the list shows it, without. @param {string} url */
const absolute = (url) => (/^([a-z]+:\/)?\//i.test(url) ? url : `//${url}`);

/** @param {View} view */
export function cache(view) {
  const [target] = KINDS.flatMap((by) => {
    const value = view.params[by];
    return value ? [{ by, value }] : [];
  });
  return [
    heading("Cache", "See what is cached, and purge it by URL, key or tag."),
    search("Inspect", ({ by, value }) => view.go(view.href("cache", { [by]: by === "url" ? value.trim() : value })),
      field("Find by", select({ name: "by" }, [["url", "URL"], ["key", "Key"], ["tag", "Tag"]], target?.by)),
      field("URL, key or tag", input("value", { value: target?.value, placeholder: "https://shop.example/catalog" }))),
    view.region(() => (target?.by === "key" ? detail(view, target) : list(view, target))),
  ];
}

/** @param {View} view @param {Target} [target] */
async function list(view, target) {
  const { url, tag } = view.params;
  /** @param {string} namespace @param {string} [after] */
  const find = async (namespace, after) => {
    const { entries, next } = await view.get("v1/cache/entries", { query: { namespace, url: url && absolute(url), tag, after, page_size: PAGE_SIZE } });
    return { items: entries, next };
  };
  const { items: entries, after, next } = await view.paged("after", (after) => find(view.namespace, after));
  if (entries.length === 0) {
    return [
      await view.elsewhere(async (namespace) => (await find(namespace)).items.length),
      card("Entries", controls(view, target), target
        ? empty("Nothing is cached for this", "It has expired, was purged, or may not be stored, as with a known caller, private, no-store or Set-Cookie. A URL must match with its host and query.")
        : empty("The cache is empty", "Entries appear once a route with caching, or a call to fill, has stored one.")),
    ];
  }
  return card("Entries", controls(view, target),
    table(entries, [
      ["Page or key", (e) => [link(view.href("cache", { key: e.key }), e.url?.slice(2) ?? e.key), e.variant && h("small", {}, name(e.variant.join(", ")))]],
      ["Tenant", (e) => [name(e.tenant), e.caller && faint(" / ", name(e.caller))]],
      ["State", stateBadges],
      ["Size", (e) => bytes(e.size), "number"],
      ["Expires", (e) => (e.expires ? view.when(e.expires) : "never")],
    ]),
    pager(after && view.hrefWith({ after: "" }), next && view.hrefWith({ after: next })));
}

/** @param {View} view @param {Target} target */
async function detail(view, target) {
  /** @param {string} namespace */
  const read = (namespace) => ifFound(view.get("v1/cache/entry", { query: { namespace, key: target.value } }));
  const entry = await read(view.namespace);
  if (!entry) {
    return [await view.elsewhere(read), card(name(target.value), controls(view), empty("Nothing is cached for this", "The next reader will load it."))];
  }
  const tags = (entry.tags ?? []).filter((tag) => !tag.startsWith("penstock:url:"));
  return card(name(entry.url?.slice(2) ?? entry.key), controls(view, target),
    facts({
      State: stateBadges(entry),
      Page: entry.url && h("a", { href: view.href("cache", { url: entry.url.slice(2) }) }, "All its entries"),
      Tenant: entry.tenant && name(entry.tenant),
      Caller: entry.caller && name(entry.caller),
      Variant: entry.variant && name(entry.variant.join(", ")),
      Tags: tags.length > 0 && tags.map((tag) => [link(view.href("cache", { tag }), tag), " "]),
      "Goes stale": entry.fresh_until && view.when(entry.fresh_until),
      Expires: entry.expires ? view.when(entry.expires) : "never",
      Size: bytes(entry.size),
    }),
    !entry.pass && storedValue(entry.stored));
}

/** @param {CachedEntry} entry */
function stateBadges({ state, pass, filling }) {
  return [pass ? badge("plain", "not storable") : badge(state === "fresh" ? "good" : "warn", state), " ", filling && badge("info", "rebuilding")];
}

/** A search walks the namespace, so the page does not repeat it by itself. @param {View} view @param {Target} [target] */
function controls(view, target) {
  return [`as of ${new Date(view.client.now()).toLocaleTimeString()} `, button("Refresh", () => view.refresh()), " ", purgeButton(view, target)];
}

/** @param {View} view @param {Target} [target] */
function purgeButton(view, target) {
  if (!target || !view.may("app")) return undefined;
  const reach = { url: "every copy of this page, for all tenants and variants", key: "this entry", tag: "every entry with this tag" };
  return button(`Purge this ${LABELS[target.by]}`, () => ask(view, {
    title: ["Purge ", name(target.value)],
    text: `In the namespace ${view.namespace}, this removes ${reach[target.by]}, stale copies included. The next reader loads it from the origin.`,
    verb: "Purge",
    grave: true,
    async make() {
      const body = { [`${target.by}s`]: [target.by === "url" ? absolute(target.value) : target.value], count: true };
      const { reached, partial } = await view.post("v1/cache/invalidate", { body });
      if (partial) return `Purged every match. Counting them stopped at ${count(reached)}.`;
      if (reached > 0) return `Purged ${count(reached)} ${reached === 1 ? "entry" : "entries"}.`;
      return {
        title: "No such entry is known",
        content: h("p", {}, `Nothing in the namespace ${view.namespace} has the ${LABELS[target.by]} `, name(target.value), ". Check the spelling and the namespace."),
      };
    },
  }));
}

import { h } from "./dom.js";
import { count } from "./format.js";

/**
 * @import {Attributes, Children, Content} from "./dom.js"
 * @import {LimitUsage} from "./types.js"
 * @typedef {"good" | "warn" | "bad" | "info" | "plain"} Tone
 */

/** @param {Content} title @param {Content} lead */
export function heading(title, lead) {
  return h("header", { class: "heading" }, h("h1", { tabindex: -1 }, title), h("p", {}, lead));
}

/** @param {Content} title @param {Content} aside @param {Children} content */
export function card(title, aside, ...content) {
  return h("section", { class: "card" }, h("header", {}, h("h2", {}, title), h("div", { class: "aside" }, aside)), content);
}

/** @param {Tone} tone @param {Content} title @param {Content} text @param {Content} [actions] */
export function notice(tone, title, text, actions) {
  return h("div", { class: `notice ${tone}` }, h("div", {}, h("h2", {}, title), h("p", {}, text)), h("div", { class: "actions" }, actions));
}

/** @param {string} title @param {Children} advice */
export function empty(title, ...advice) {
  return h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, advice));
}

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/** Text that someone else chose. It cannot reorder what stands around it, and its spaces show. @param {string | undefined} text */
export const name = (text) => (text ? h("bdi", { class: text === text.trim() ? "name" : "name padded" }, text) : h("span", { class: "faint" }, "–"));

/** @param {string} text */
export const code = (text) => h("code", {}, text);

/** @param {Children} content */
export const faint = (...content) => h("span", { class: "faint" }, content);

/** @param {string} href @param {string | undefined} text */
export const link = (href, text) => h("a", { href }, name(text));

/** @param {string} label @param {() => unknown} click @param {Attributes} [attributes] */
export const button = (label, click, attributes) => h("button", { type: "button", click, ...attributes }, label);

/** @param {string} label @param {HTMLElement} source holds the text, which is selected where the page has no clipboard */
export function copyButton(label, source) {
  const control = button(label, async () => {
    const copied = await navigator.clipboard?.writeText(source.textContent).then(() => true, () => false);
    if (!copied) getSelection()?.selectAllChildren(source);
    control.textContent = copied ? "Copied" : "Selected, to copy with the keyboard";
    setTimeout(() => (control.textContent = label), 3000);
  });
  return control;
}

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export const field = (label, control, hint) => h("label", {}, h("span", {}, label), control, hint && h("small", {}, hint));

/** @param {string} name @param {Attributes} [attributes] */
export const input = (name, attributes) => h("input", { name, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/** @param {Attributes} attributes @param {[value: string, label: string][]} options @param {string} [chosen] */
export function select(attributes, options, chosen) {
  return h("select", attributes, options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));
}

/** @param {Attributes} attributes @param {(values: Record<string, string>) => unknown} submit @param {Children} content */
export function form(attributes, submit, ...content) {
  const element = h("form", attributes, content);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    submit(Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, String(value)])));
  });
  return element;
}

/** @param {string} label @param {(values: Record<string, string>) => unknown} submit @param {Children} fields */
export function search(label, submit, ...fields) {
  return form({ class: "search", role: "search", "aria-label": label }, submit, fields, h("button", { class: "primary" }, label));
}

/**
 * On a narrow screen each row becomes a list of labelled values.
 *
 * @template Row
 * @param {Row[]} rows
 * @param {[label: string, cell: (row: Row) => Content, style?: "number" | "buttons"][]} columns
 * @param {(row: Row) => string} [key] tells rows apart across refreshes, so that the keyboard stays with its row
 */
export function table(rows, columns, key) {
  return h("table", {},
    h("thead", {}, h("tr", {}, columns.map(([label, , style]) => h("th", { class: style }, h("span", {}, label))))),
    h("tbody", {}, rows.map((row) =>
      h("tr", { "data-key": key?.(row) }, columns.map(([label, cell, style]) => h("td", { "data-label": label, class: style }, h("div", {}, cell(row))))))));
}

/** Pairs without a value are left out. @param {Record<string, Content>} pairs */
export function facts(pairs) {
  return h("dl", { class: "facts" },
    Object.entries(pairs).map(([label, value]) => value && h("div", {}, h("dt", {}, label), h("dd", {}, value))));
}

/** @param {string | false | undefined} first @param {string | false | undefined} next */
export function pager(first, next) {
  const links = [first && h("a", { href: first }, "First page"), next && h("a", { href: next }, "Next page")];
  return (first || next) && h("nav", { class: "pager", "aria-label": "Pages" }, links);
}

/** @param {number} share @param {Tone} tone */
export function track(share, tone) {
  const bar = h("span", { class: tone });
  bar.style.width = `${Math.min(share, 1) * 100}%`;
  return h("span", { class: "track", "aria-hidden": "true" }, bar);
}

/** @param {LimitUsage} usage */
export function meter(usage) {
  if (usage.algorithm === "balance") return h("span", {}, count(usage.used), faint(` spent, ${count(usage.limit - usage.used)} left`));
  if (usage.unlimited || usage.capacity === 0) return h("span", {}, count(usage.used));
  const share = usage.used / usage.capacity;
  return h("div", { class: "meter" },
    track(share, usage.exceeded ? "bad" : share >= 0.8 ? "warn" : "good"),
    h("span", {}, count(usage.used), faint(` of ${count(usage.capacity)}`)));
}

const SHOWN_CHARACTERS = 64_000;

/** @param {string} text @param {string} [encoding] */
export function listing(text, encoding) {
  return [
    h("pre", { tabindex: 0 }, text.slice(0, SHOWN_CHARACTERS) || faint("(empty)")),
    encoding === "base64" && h("p", { class: "note" }, "The data is not text, and is shown as base64."),
    text.length > SHOWN_CHARACTERS && h("p", { class: "note" }, "Only the beginning is shown. The REST API has all of it."),
  ];
}

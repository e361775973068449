// The curl command of an operation on the API page.

import { h } from "../dom.js";
import { code, copyButton } from "../parts.js";

/**
 * @import {Content} from "../dom.js"
 *
 * @typedef {object} Example
 * @property {string} method
 * @property {string} path
 * @property {string} [role]
 * @property {{name: string, in: string, example?: string}[]} parameters
 * @property {Record<string, unknown>} [body]
 * @property {boolean} download the reply is a file
 *
 * @typedef {{from: string, field?: string, replaces?: string}} Input
 *   An x-example-input: the example needs a call of another operation first. A field of its reply replaces a made-up value.
 */

/** @param {Example} example @param {Input} [input] @param {Example} [source] the operation that input names @returns {Content} */
export function commands(example, input, source) {
  if (!input || !source) return command(curl(example));
  const first = command(curl(aboutTheSame(source, example)));
  if (!input.field || !input.replaces) return [first, h("p", {}, "Then:"), command(curl(example))];
  const blank = `PASTE_${input.field.split(".").at(-1)?.toUpperCase()}`;
  return [
    first,
    h("p", { class: "handover" }, "Then put ", code(input.field), " from its reply in place of ", h("mark", {}, blank), ":"),
    command(curl(example).split(input.replaces).map((part, i) => [i > 0 && h("mark", {}, blank), part])),
  ];
}

/** Gives source the key, tenant and so on of example. @param {Example} source @param {Example} example @returns {Example} */
function aboutTheSame(source, example) {
  /** @type {Record<string, unknown>} */
  const given = { ...Object.fromEntries(example.parameters.map((p) => [p.name, p.example])), ...example.body };
  return {
    ...source,
    parameters: source.parameters.map((p) => ({ ...p, example: given[p.name] ? String(given[p.name]) : p.example })),
    body: source.body && Object.fromEntries(Object.entries(source.body).map(([member, value]) => [member, given[member] ?? value])),
  };
}

/** @param {Content} text */
function command(text) {
  const pre = h("pre", { tabindex: 0 }, text);
  return h("div", { class: "command" }, pre, copyButton("Copy", pre));
}

/** @param {Example} example */
function curl({ method, path, role, parameters, body, download }) {
  /** @param {string} text */
  const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const url = new URL(path.slice(1).replace(/\{(\w+)\}/g, (_, name) => parameters.find((p) => p.name === name)?.example ?? name), location.href);
  const headers = [];
  for (const { name, example, ...p } of parameters) {
    if (example && p.in === "query") url.searchParams.set(name, example);
    if (example && p.in === "header") headers.push(`-H ${quote(`${name}: ${example}`)}`);
  }
  return [
    `curl ${method === (body ? "POST" : "GET") ? "" : `-X ${method} `}${quote(url.href)}`,
    role && (role === "gateway" ? '-H "Penstock-Key: $KEY"' : '-H "Authorization: Bearer $KEY"'),
    ...headers,
    body && `--json ${quote(JSON.stringify(body))}`,
    download && `--fail -o penstock.${path.split("/").at(-1)}`,
  ].filter(Boolean).join(" \\\n  ");
}

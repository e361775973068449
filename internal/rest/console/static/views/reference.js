// The API page, drawn from the document that the server publishes.

import { fill, h } from "../dom.js";
import { badge, card, code, empty, faint, field, heading, input, listing, notice, table } from "../parts.js";
import { commands } from "./example.js";

/**
 * @import {Content} from "../dom.js"
 * @import {Example, Input} from "./example.js"
 * @typedef {{$ref?: string, type?: string, format?: string, description?: string, enum?: string[], default?: unknown,
 *   required?: string[], properties?: Record<string, Schema>, additionalProperties?: Schema | boolean, items?: Schema,
 *   allOf?: Schema[], examples?: unknown[]}} Schema
 * @typedef {{$ref?: string, name: string, in: string, required?: boolean, description?: string, schema: Schema, example?: string}} Parameter
 * @typedef {{$ref?: string, description?: string, content?: Record<string, {schema: Schema, example?: Record<string, unknown>}>}} Message
 * @typedef {{operationId: string, tags: string[], summary: string, description: string, "x-role"?: string,
 *   "x-example-input"?: Input, "x-example-note"?: string, parameters?: Parameter[], requestBody?: Message, responses: Record<string, Message>}} Operation
 * @typedef {Operation & {method: string, path: string}} Route
 * @typedef {{info: {description: string}, tags: {name: string, description: string}[], paths: Record<string, Record<string, Operation>>}} Spec
 * @typedef {{name: string, type: string, required?: boolean, about: Schema}} Row
 */

/** @param {Record<string, string | undefined>} params op names the operation to open */
export function reference(params) {
  const body = h("div", { class: "stack", "aria-busy": "true" });
  fetch("openapi.json")
    .then((reply) => reply.json())
    .then((spec) => {
      fill(body, contents(spec, params.op));
      body.querySelector("details[open]")?.scrollIntoView();
    })
    .catch(() => fill(body, notice("bad", "This could not be loaded", "The server does not answer.")))
    .finally(() => body.removeAttribute("aria-busy"));
  return [
    heading("REST API", ["Generate a client from ", h("a", { href: "openapi.yaml" }, "openapi.yaml"), " or ", h("a", { href: "openapi.json" }, "openapi.json"), "."]),
    body,
  ];
}

/** @param {Spec} spec @returns {Route[]} */
function routesOf(spec) {
  return Object.entries(spec.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ ...operation, path, method: method.toUpperCase() })));
}

const ABOUT_EXAMPLES = "The examples run in order against `penstock demo`, and some change what it holds. `$KEY` is a shell variable " +
  "for the secret of your access key, as in `KEY=psk_…`. Leave it unset for a server without access keys, such as the demo.";

/** @param {Spec} spec @param {string} [open] */
function contents(spec, open) {
  const routes = routesOf(spec);
  const list = h("div", { class: "stack" });
  const filter = input("filter", { type: "search", input: () => show() });
  const show = () => {
    const words = filter.value.toLowerCase().split(/\s+/);
    const shown = routes.filter((r) => words.every((word) => [r.method, r.path, r.summary, r.tags].join(" ").toLowerCase().includes(word)));
    fill(list, shown.length === 0 ? empty("No operation matches", "Try a part of its path, such as cache.") : spec.tags.map((tag) => {
      const tagged = shown.filter((route) => route.tags.includes(tag.name));
      return tagged.length > 0 && card(tag.name, tag.description, tagged.map((route) => operation(spec, route, route.operationId === open)));
    }));
  };
  show();
  return [
    h("div", { class: "prose" }, [...spec.info.description.split("\n\n"), ABOUT_EXAMPLES].map((text) => h("p", {}, prose(text)))),
    h("div", { class: "search" }, field("Filter", filter)),
    list,
  ];
}

/** Of Markdown, the document uses only code spans. @param {string} [text] */
const prose = (text = "") => text.split("`").map((part, i) => (i % 2 ? code(part) : part));

/** Follows a reference. What stands beside it wins. @template {{$ref?: string}} T @param {Spec} spec @param {T} node @returns {T} */
function resolve(spec, node) {
  if (!node.$ref) return node;
  const target = node.$ref.split("/").slice(1).reduce((/** @type {any} */ at, name) => at[name], spec);
  return { ...resolve(spec, target), ...node, $ref: undefined };
}

/** @param {Spec} spec @param {Route} route @param {boolean} open */
function operation(spec, route, open) {
  const body = h("div", { class: "stack" });
  const toggle = () => {
    if (!body.hasChildNodes()) fill(body, details(spec, route));
  };
  return h("details", { class: "operation", open, toggle },
    h("summary", {}, h("b", { class: route.method.toLowerCase() }, route.method), code(route.path), faint(route.summary), badge("plain", route["x-role"] ?? "no key")),
    body);
}

/** @param {Spec} spec @param {Route} route */
function details(spec, route) {
  const parameters = (route.parameters ?? []).map((parameter) => resolve(spec, parameter));
  const request = route.requestBody?.content?.["application/json"];
  const responses = Object.entries(route.responses).map(([status, response]) => ({ ...resolve(spec, response), status }));
  const reply = responses[0].content?.["application/json"]?.schema;
  const example = reply && resolve(spec, reply).examples?.[0];
  const needs = route["x-example-input"];
  const source = routesOf(spec).find((other) => other.operationId === needs?.from);
  return [
    h("p", {}, prose(route.description), " ", h("a", { href: `#api?op=${route.operationId}` }, "Link")),
    commands(exampleOf(spec, route), needs, source && exampleOf(spec, source)),
    route["x-example-note"] && h("p", {}, prose(route["x-example-note"])),
    rowTable("Parameter", parameters.map(({ name, required, description, schema, ...p }) =>
      ({ name, required, type: `${typeOf(spec, schema)} in ${p.in}`, about: { ...resolve(spec, schema), description } }))),
    request && rowTable("Request field", fields(spec, request.schema, "")),
    reply && rowTable("Reply field", fields(spec, reply, "")),
    example !== undefined && listing(JSON.stringify(example, null, 2)),
    table(responses, [["Status", (r) => code(r.status)], ["Meaning", (r) => prose(r.description)]]),
  ];
}

/** @param {string} label @param {Row[]} rows @returns {Content} */
function rowTable(label, rows) {
  return rows.length > 0 && table(rows, [
    [label, (row) => code(row.name)],
    ["Type", (row) => [row.type, row.required && faint(", required")]],
    ["Meaning", ({ about }) => [
      prose(about.description),
      about.enum && [" One of ", about.enum.map((value, i) => [i > 0 && ", ", code(value)]), "."],
      about.default !== undefined && [" Default ", code(JSON.stringify(about.default)), "."],
    ]],
  ]);
}

/**
 * Lists the members of a schema at every depth, but not again where it contains itself.
 * @param {Spec} spec @param {Schema} node @param {string} path @param {string[]} outer the references that lead here
 * @returns {Row[]}
 */
function fields(spec, node, path, outer = []) {
  if (node.$ref && outer.includes(node.$ref)) return [];
  const within = node.$ref ? [...outer, node.$ref] : outer;
  const schema = resolve(spec, node);
  if (schema.allOf) return schema.allOf.flatMap((part) => fields(spec, part, path, within));
  if (schema.items) return fields(spec, schema.items, `${path}[]`, within);
  if (typeof schema.additionalProperties === "object") return fields(spec, schema.additionalProperties, `${path}.*`, within);
  return Object.entries(schema.properties ?? {}).flatMap(([member, child]) => {
    const name = path ? `${path}.${member}` : member;
    return [{ name, type: typeOf(spec, child), required: schema.required?.includes(member), about: resolve(spec, child) }, ...fields(spec, child, name, within)];
  });
}

/** @param {Spec} spec @param {Schema} node @returns {string} */
function typeOf(spec, node) {
  const { type = "object", format, items } = resolve(spec, node);
  if (items) return `${typeOf(spec, items)}[]`;
  return format === "date-time" ? format : type;
}

/** @param {Spec} spec @param {Route} route @returns {Example} */
function exampleOf(spec, route) {
  return {
    method: route.method, path: route.path, role: route["x-role"],
    parameters: (route.parameters ?? []).map((parameter) => resolve(spec, parameter)),
    body: route.requestBody?.content?.["application/json"]?.example,
    download: "application/octet-stream" in (route.responses[200]?.content ?? {}),
  };
}

// Signs in, and shows the page that the address names.

import { Client, Problem } from "./client.js";
import { fill, h } from "./dom.js";
import { badge, button, code, field, form, heading, input, name, notice, select } from "./parts.js";
import { View } from "./view.js";
import { cache } from "./views/cache.js";
import { idempotency } from "./views/idempotency.js";
import { jobs } from "./views/jobs.js";
import { overview } from "./views/overview.js";
import { reference } from "./views/reference.js";
import { tenants } from "./views/tenants.js";

/**
 * @import {Content} from "./dom.js"
 * @import {Session} from "./view.js"
 */

/** A page without show needs no key. @type {{page: string, title: string, show?: (view: View) => Content}[]} */
const pages = [
  { page: "overview", title: "Overview", show: overview },
  { page: "tenants", title: "Tenants", show: tenants },
  { page: "idempotency", title: "Idempotency", show: idempotency },
  { page: "cache", title: "Cache", show: cache },
  { page: "jobs", title: "Jobs", show: jobs },
  { page: "api", title: "API" },
];

// The secret lasts as long as the tab. It is never in a cookie, which the browser would send by itself.
const SECRET = "penstock.secret";

const sidebar = h("header", { class: "sidebar" });
const main = h("main", { tabindex: -1 });

/** @type {Session | undefined} */
let session;
let visit = new AbortController();

/** Returns why the secret does not work, or "". @param {string} secret */
async function signIn(secret) {
  const client = new Client(secret, () => {
    if (session?.client === client) signOut(secret ? "The access key was revoked or changed." : "The server now has access keys.");
  });
  try {
    const grant = await client.get("v1/whoami");
    const { namespaces } = grant.role === "admin" ? await client.get("v1/admin/namespaces") : { namespaces: [] };
    session = { client, grant, namespaces, samples: [] };
    sessionStorage.setItem(SECRET, secret);
    return "";
  } catch (error) {
    if (error instanceof Problem && error.status === 401 && !secret) return "";
    return error instanceof Error ? error.message : String(error);
  }
}

/** @param {string} [reason] */
function signOut(reason) {
  session = undefined;
  sessionStorage.removeItem(SECRET);
  render(reason);
}

/** @param {string} [reason] */
function signInPage(reason) {
  const fault = h("p", { class: "error", role: "alert" }, reason);
  /** @param {Record<string, string>} values */
  const submit = async ({ secret }) => {
    fill(fault, await signIn(secret.trim()));
    if (session) navigate();
  };
  return form({ class: "card stack sign-in" }, submit,
    heading("Sign in", ["Use the secret of an access key, from ", code("access_keys"), " in the config file or from an admin."]),
    field("Access key", input("secret", { type: "password", required: true }), "A read key can look. App and admin keys can also fix."),
    fault,
    h("button", { class: "primary" }, "Sign in"));
}

/** @param {View} view */
function account(view) {
  const { grant, namespaces } = view.session;
  /** @param {Event} event */
  const change = ({ target }) => target instanceof HTMLSelectElement && view.go(view.hrefWith({ namespace: target.value, after: "" }));
  const choices = [...new Set([...namespaces, grant.namespace, view.namespace])];
  return h("div", { class: "account" },
    choices.length > 1
      ? field("Namespace", select({ change }, choices.map((choice) => [choice, choice]), view.namespace))
      : h("p", {}, "Namespace ", name(view.namespace)),
    h("p", { class: "who" }, grant.name ? name(grant.name) : "No access keys", " ", badge("plain", grant.role)),
    grant.name && button("Sign out", () => signOut()));
}

/** @param {string} [reason] why the user has to sign in */
function render(reason) {
  visit.abort();
  visit = new AbortController();
  document.querySelector("dialog")?.close();
  const [, path, query] = /^#?([^?]*)(.*)$/.exec(location.hash) ?? [];
  const params = Object.fromEntries(new URLSearchParams(query));
  const current = pages.find(({ page }) => page === (path || "overview"));
  const view = session && new View(session, current?.page ?? "", params, visit.signal);

  document.title = `${current?.title ?? "No such page"} · Penstock`;
  fill(sidebar, [
    h("p", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), "Penstock"),
    h("nav", { "aria-label": "Console" }, pages.map(({ page, title }) =>
      h("a", { href: view?.href(page) ?? `#${page}`, "aria-current": page === current?.page && "page" }, title))),
    view && account(view),
  ]);
  if (!current) fill(main, notice("warn", "No such page", "Choose one from the menu."));
  else if (!current.show) fill(main, reference(params));
  else fill(main, view ? current.show(view) : signInPage(reason));
  if (!view) main.querySelector("input")?.focus();
}

function navigate() {
  render();
  scrollTo(0, 0);
  if (session) main.querySelector("h1")?.focus();
}

/** @param {KeyboardEvent} event */
function focusSearch(event) {
  if (event.key !== "/" || document.activeElement?.closest("input, select, textarea, dialog")) return;
  event.preventDefault();
  main.querySelector("input")?.focus();
}

document.body.append(
  button("Skip to the content", () => main.focus(), { class: "skip" }),
  sidebar, main, h("div", { class: "toasts", role: "status" }));
addEventListener("keydown", focusSearch);
render(await signIn(sessionStorage.getItem(SECRET) ?? ""));
addEventListener("hashchange", navigate);

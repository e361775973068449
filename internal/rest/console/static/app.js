// Signs in, and shows the page that the address names.

import { banners } from "./banners.js";
import { messageOf, Problem } from "./client.js";
import { dismiss } from "./dialog.js";
import { fill, h } from "./dom.js";
import { pages } from "./pages.js";
import { badge, button, code, field, form, heading, input, name, notice, select } from "./parts.js";
import { keptSecret, Session, signOutEverywhere } from "./session.js";
import { View } from "./view.js";
import { reference } from "./views/reference.js";

const sidebar = h("header", { class: "sidebar" });
const main = h("main", { tabindex: -1 });

/** @type {Session | undefined} */
let session;
/** @type {View | undefined} */
let view;
let visit = new AbortController();

/** Returns why the secret does not work, or "". @param {string} secret */
async function signIn(secret) {
  try {
    session = await Session.open(secret, {
      grant: () => render(),
      namespaces: () => renderSidebar(),
      end(reason) {
        session = undefined;
        render(reason);
      },
    });
    return "";
  } catch (error) {
    return error instanceof Problem && error.status === 401 && !secret ? "" : messageOf(error);
  }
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
  const change = ({ target }) => target instanceof HTMLSelectElement && view.go(view.hrefWith({ namespace: target.value, after: "", from: "" }));
  const choices = [...new Set([...namespaces, grant.namespace, view.namespace])];
  return h("div", { class: "account" },
    choices.length > 1
      ? field("Namespace", select({ name: "namespace", change }, choices.map((choice) => [choice, choice]), view.namespace))
      : h("p", {}, "Namespace ", name(view.namespace)),
    h("p", { class: "who" }, grant.name ? name(grant.name) : "No access keys", " ", badge("plain", grant.role)),
    grant.name && button("Sign out", signOutEverywhere));
}

function address() {
  const [, path, query] = /^#?([^?]*)(.*)$/.exec(location.hash) ?? [];
  return { current: pages.find(({ page }) => page === (path || "overview")), params: Object.fromEntries(new URLSearchParams(query)) };
}

function renderSidebar() {
  const { current } = address();
  fill(sidebar, [
    h("p", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), "Penstock"),
    h("nav", { "aria-label": "Console" }, pages.map(({ page, title }) =>
      h("a", { href: view?.href(page) ?? `#${page}`, "aria-current": page === current?.page && "page" }, title))),
    view && account(view),
  ]);
}

/** @param {string} [reason] why the user has to sign in */
function render(reason) {
  visit.abort();
  visit = new AbortController();
  dismiss();
  const { current, params } = address();
  view = session && new View(session, current?.page ?? "", params, visit.signal);

  document.title = `${current?.title ?? "No such page"} · Penstock`;
  renderSidebar();
  main.replaceChildren(); // nothing of one page carries over to the next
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
  sidebar, h("div", { class: "content" }, banners, main), h("div", { class: "toasts", role: "status" }));
addEventListener("keydown", focusSearch);
render(await signIn(keptSecret()));
addEventListener("hashchange", navigate);

import { report, troubleOf, unlessLate } from "./banners.js";
import { messageOf, queryString } from "./client.js";
import { fill, h } from "./dom.js";
import { relative } from "./format.js";
import { notice } from "./parts.js";

/**
 * @import {Call, Query} from "./client.js"
 * @import {Content} from "./dom.js"
 * @import {Session} from "./session.js"
 * @import {Replies} from "./types.js"
 */

const RETRY_MS = 2000;

/** A View is one visit to a page, whose address holds all its state. */
export class View {
  #signal;
  /** @type {(() => Promise<void>)[]} */
  #regions = [];

  /**
   * @param {Session} session @param {string} page @param {Record<string, string | undefined>} params
   * @param {AbortSignal} signal ends the visit
   */
  constructor(session, page, params, signal) {
    this.session = session;
    this.client = session.client;
    this.page = page;
    this.params = params;
    this.namespace = params.namespace ?? session.grant.namespace;
    this.#signal = signal;
  }

  /** @param {"app" | "admin"} role */
  may(role) {
    return [role, "admin"].includes(this.session.grant.role);
  }

  /** Reads in the view's namespace. @template {keyof Replies} Path @param {Path} path @param {Call} [call] */
  get(path, call) {
    return this.client.get(path, { ...call, query: { namespace: this.namespace, ...call?.query } });
  }

  /** Acts in the view's namespace. @param {string} path @param {Call} call */
  post(path, call) {
    return this.client.send("POST", path, { ...call, query: { namespace: this.namespace } });
  }

  /** @param {string} page @param {Query} [params] */
  href(page, params) {
    return `#${page}${queryString({ namespace: this.params.namespace, ...params })}`;
  }

  /** The address of this page with some parameters changed. @param {Query} changes */
  hrefWith(changes) {
    return this.href(this.page, { ...this.params, ...changes });
  }

  /** @param {string} href */
  go(href) {
    if (location.hash === href) void this.refresh();
    else location.hash = href;
  }

  /** @param {string} time */
  when(time) {
    const date = new Date(time);
    return h("time", { datetime: time, title: date.toLocaleString() }, relative(date.getTime() - this.client.now()));
  }

  /** Loads every region again, as after a change. */
  async refresh() {
    await Promise.all(this.#regions.map((load) => load()));
  }

  /**
   * Returns a part of the page that shows what load returns, again and again if every is given.
   * When a load fails or is late, the last content stays, dimmed and under a notice. An outage is waited out.
   *
   * @param {() => Promise<Content>} load @param {number} [every] in milliseconds
   */
  region(load, every) {
    const fault = h("div", { class: "fault", role: "alert" });
    const body = h("div", { class: "stack", "aria-busy": "true" });
    const signal = this.#signal;
    signal.addEventListener("abort", () => report(body, undefined));
    let [latest, timer, shown] = [0, 0, false];

    /** @param {number | undefined} ms */
    const again = (ms) => {
      if (ms) timer = setTimeout(() => (inUse(body) ? again(ms) : update()), ms);
    };
    const update = async () => {
      clearTimeout(timer);
      if (signal.aborted) return;
      const turn = ++latest;
      const current = () => turn === latest && !signal.aborted;
      try {
        const content = await unlessLate(load(), () => current() && shown && report(body, "late"));
        if (!current()) return;
        fill(body, content);
        fill(fault, null);
        report(body, undefined);
        shown = true;
        again(every);
      } catch (error) {
        if (!current()) return;
        const trouble = troubleOf(error);
        report(body, trouble);
        again(trouble ? RETRY_MS : every);
        if (trouble) return; // a banner says so
        const content = notice("bad", shown ? "This is not current" : "This could not be loaded", messageOf(error));
        if (fault.textContent !== content.textContent) fill(fault, content);
      }
      body.removeAttribute("aria-busy");
    };
    this.#regions.push(update);
    void update();
    return h("div", { class: "region" }, fault, body);
  }

  /**
   * Reads the page of a list that a parameter of the address names. It is empty only if the whole list is: an empty
   * page gives way to the next, and one past the end to the first.
   *
   * @template Item
   * @param {string} param @param {(after?: string) => Promise<{items: Item[], next?: string}>} read
   */
  async paged(param, read) {
    /** @param {string} [after] */
    const from = async (after) => {
      let page = await read(after);
      while (page.items.length === 0 && page.next) page = await read(page.next);
      return { ...page, after };
    };
    const page = await from(this.params[param]);
    return page.items.length === 0 && page.after ? from() : page;
  }

  /**
   * Points an admin to the other namespaces in which probe finds something, so
   * that an empty result in the wrong one is not taken for the answer.
   *
   * @param {(namespace: string) => Promise<unknown>} probe
   */
  async elsewhere(probe) {
    const others = (await this.session.readNamespaces()).filter((name) => name !== this.namespace);
    const found = await Promise.all(others.map(probe));
    const links = others
      .filter((_, i) => found[i])
      .map((namespace) => h("a", { class: "button", href: this.hrefWith({ namespace, after: "", from: "" }) }, `Look in ${namespace}`));
    return links.length > 0 && notice("info", "Another namespace has a match", `You are looking at ${this.namespace}.`, links);
  }
}

/** Whether replacing an element now would spoil a click, a selection or a dialog, or be seen by nobody. @param {HTMLElement} element */
function inUse(element) {
  const selection = getSelection();
  const selected = selection && !selection.isCollapsed && element.contains(selection.anchorNode);
  if (selected) report(element, "held");
  return document.hidden || selected || element.matches(":active") || document.querySelector("dialog");
}

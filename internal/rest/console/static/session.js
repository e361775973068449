// Who is signed in, kept current for as long as the tab is open.

import { report, showDryRun, troubleOf, unlessLate } from "./banners.js";
import { Client, Problem } from "./client.js";

/**
 * @import {DryRun, Grant} from "./types.js"
 * @import {Sample} from "./views/overview.js"
 * @typedef {{grant: () => void, namespaces: () => void, end: (reason?: string) => void}} Listeners hear of changes
 */

const EVERY_MS = 2000;

// The secret lasts as long as the tab. It is never in a cookie, which the browser would send by itself.
const SECRET = "penstock.secret";

// Each sign-out changes this value for all tabs. One that was asleep finds it changed when it wakes.
const SIGN_OUT = "penstock.sign-out";

const lastSignOut = () => localStorage.getItem(SIGN_OUT) ?? "";
const signedOut = () => sessionStorage.getItem(SIGN_OUT) !== lastSignOut();

export function keptSecret() {
  if (signedOut()) sessionStorage.removeItem(SECRET);
  return sessionStorage.getItem(SECRET) ?? "";
}

export function signOutEverywhere() {
  localStorage.setItem(SIGN_OUT, String(Math.random()));
  dispatchEvent(new StorageEvent("storage")); // the browser tells only the other tabs
}

export class Session {
  /** @type {Grant} */
  grant = { role: "", namespace: "" };
  /** All of them for an admin, and none for other roles. @type {string[]} */
  namespaces = [];
  /** @type {DryRun} */
  dryRun = { active: false };
  /** What the Overview has read. @type {Sample[]} */
  samples = [];

  /** Set from sign-in to the end. @type {Listeners | undefined} */
  #listeners;

  /** @param {string} secret */
  constructor(secret) {
    this.client = new Client(secret, () => this.#end(secret ? "The access key was revoked or changed." : "The server now has access keys."));
  }

  /** @param {string} secret @param {Listeners} listeners */
  static async open(secret, listeners) {
    const session = new Session(secret);
    await session.#read();
    sessionStorage.setItem(SECRET, secret);
    sessionStorage.setItem(SIGN_OUT, lastSignOut());
    session.#listeners = listeners;
    showDryRun(session.dryRun.until);
    addEventListener("storage", () => signedOut() && session.#end());
    void session.#watch();
    return session;
  }

  async readNamespaces() {
    const { namespaces } = this.grant.role === "admin" ? await this.client.get("v1/admin/namespaces") : { namespaces: [] };
    const changed = String(namespaces) !== String(this.namespaces);
    this.namespaces = namespaces;
    if (changed) this.#listeners?.namespaces();
    return namespaces;
  }

  async #read() {
    const [grant, dryRun] = await Promise.all([this.client.get("v1/whoami"), this.client.get("v1/admin/dry-run")]);
    const changed = JSON.stringify(grant) !== JSON.stringify(this.grant);
    [this.grant, this.dryRun] = [grant, dryRun];
    if (changed) this.#listeners?.grant();
    await this.readNamespaces().catch((error) => {
      // A 403 means that the role has just changed, which the next read shows.
      if (!(error instanceof Problem && error.status === 403)) throw error;
    });
  }

  async #watch() {
    while (this.#listeners) {
      await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
      if (signedOut()) this.#end();
      if (document.hidden || !this.#listeners) continue;
      const reads = this.#read().then(() => this.client.get("readyz"));
      const error = await unlessLate(reads, () => this.#listeners && report(this, "late")).then(() => undefined, (error) => error);
      if (!this.#listeners) return;
      report(this, troubleOf(error));
      showDryRun(this.dryRun.until);
      if (error instanceof Problem && error.status === 403) this.#end(error.message);
    }
  }

  /** @param {string} [reason] */
  #end(reason) {
    const listeners = this.#listeners;
    if (!listeners) return;
    this.#listeners = undefined;
    sessionStorage.removeItem(SECRET);
    report(this, undefined);
    showDryRun(undefined);
    listeners.end(reason);
  }
}

/**
 * @import {Replies} from "./types.js"
 * @typedef {Record<string, string | number | undefined>} Query
 * @typedef {{name?: string, query?: Query, body?: unknown, headers?: Record<string, string>}} Call
 *   name fills the {} of the path
 */

/** A call that failed. */
export class Problem extends Error {
  /** @param {number} status is 0 if it did not answer @param {string} message @param {string} [type] the last part of the problem's type */
  constructor(status, message, type) {
    super(message);
    this.status = status;
    this.type = type;
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** Resolves to undefined in place of a 404. @template T @param {Promise<T>} reply */
export function ifFound(reply) {
  return reply.catch((error) => {
    if (error instanceof Problem && error.status === 404) return undefined;
    throw error;
  });
}

/** Leaves out what is empty. @param {Query} query */
export function queryString(query) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

const PATIENCE_MS = 30_000;

/** The REST API, as one access key sees it. */
export class Client {
  #secret;
  #rejected;
  #skew = 0;

  /** @param {string} secret @param {() => void} rejected is called on a 401 */
  constructor(secret, rejected) {
    this.#secret = secret;
    this.#rejected = rejected;
  }

  /** The server's time, as the browser's may be wrong. */
  now() {
    return Date.now() + this.#skew;
  }

  /** @template {keyof Replies} Path @param {Path} path @param {Call} [call] @returns {Promise<Replies[Path]>} */
  get(path, call) {
    return this.send("GET", path, call);
  }

  /** @param {string} method @param {string} path @param {Call} [call] */
  async send(method, path, { name = "", query = {}, body, headers } = {}) {
    // A browser drops the path segments "." and "..", however they are escaped.
    const segment = /^\.\.?$/.test(name) ? name : undefined;
    const request = new Request(path.replace("{}", segment ? "-" : encodeURIComponent(name)) + queryString({ ...query, segment }), {
      method,
      headers: {
        ...headers,
        ...(this.#secret && { Authorization: `Bearer ${asBytes(this.#secret)}` }),
        ...(body !== undefined && { "Content-Type": "application/json" }),
      },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const silence = () => Promise.reject(new Problem(0, `The server does not answer.${method === "GET" ? "" : " The change may still have been made."}`));
    const reply = await fetch(request).catch(silence);
    if (reply.ok) {
      // Date counts whole seconds, so a small difference means nothing.
      const skew = Date.parse(reply.headers.get("Date") ?? "") + 500 - Date.now();
      if (method === "GET") this.#skew = Math.abs(skew) > 1500 ? skew : 0;
      if (reply.status === 204) return undefined;
      return (reply.headers.get("Content-Type")?.includes("json") ? reply.json() : reply.text()).catch(silence);
    }
    const problem = await reply.json().catch(() => ({}));
    if (reply.status === 401) this.#rejected();
    if (!problem.type && reply.status >= 502) return silence(); // a proxy in front of the server answered
    const type = problem.type?.split(/[/#:]/).at(-1);
    const detail = problem.detail ?? `The server answered ${reply.status}.`;
    throw new Problem(reply.status, type === "store-unavailable" ? `${problem.title}. ${detail}` : detail, type);
  }
}

/** A header holds bytes, which fetch takes one to a character. @param {string} text */
function asBytes(text) {
  return String.fromCharCode(...new TextEncoder().encode(text));
}

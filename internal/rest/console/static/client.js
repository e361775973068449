/**
 * @import {Replies} from "./types.js"
 * @typedef {Record<string, string | number | undefined>} Query
 * @typedef {{name?: string, query?: Query, body?: unknown, headers?: Record<string, string>}} Call
 *   name fills the {} of the path
 */

/** An error that the server answered with. */
export class Problem extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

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
    const request = new Request(path.replace("{}", encodeURIComponent(name)) + queryString(query), {
      method,
      headers: {
        ...headers,
        ...(this.#secret && { Authorization: `Bearer ${asBytes(this.#secret)}` }),
        ...(body !== undefined && { "Content-Type": "application/json" }),
      },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const reply = await fetch(request).catch(() => {
      throw new Error(`The server does not answer.${method === "GET" ? "" : " The change may still have been made."}`);
    });
    // Date counts whole seconds, so a small difference means nothing.
    const skew = Date.parse(reply.headers.get("Date") ?? "") - Date.now();
    this.#skew = Math.abs(skew) > 5000 ? skew : 0;

    if (reply.ok) return reply.status === 204 ? undefined : reply.json();
    const problem = await reply.json().catch(() => ({}));
    if (reply.status === 401) this.#rejected();
    throw new Problem(reply.status, problem.detail ?? `The server answered ${reply.status}.`);
  }
}

/** A header holds bytes, which fetch takes one to a character. @param {string} text */
function asBytes(text) {
  return String.fromCharCode(...new TextEncoder().encode(text));
}

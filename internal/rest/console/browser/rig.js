// The servers, and the service's side of each story. stage_test.go runs them.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import net from "node:net";
import { text } from "node:stream/consumers";
import tls from "node:tls";
import { openTab } from "./tab.js";

const { env } = process;
export const keys = { admin: env.ADMIN_KEY, app: env.APP_KEY, read: env.READ_KEY, gateway: env.GATEWAY_KEY };

/** The tests run twice: on the embedded store, and on a Valkey node over TLS. */
export const onValkey = Boolean(env.ON_VALKEY);

export const CONFIG = readFileSync("penstock.yaml", "utf8");

export const inShop = (page, params) => `#${page}?${new URLSearchParams({ namespace: "shop", ...params })}`;

async function stage(path, body) {
  const reply = await fetch(`${env.STAGE_URL}/${path}`, { method: "POST", body });
  assert.ok(reply.ok, path);
  return reply.json();
}

const stopAfter = (t, id) => t?.after(() => stage(`${id}/stop`));

/** Starts a server of the test's own, for one that moves the clock, restarts, pauses or changes what others read. */
export async function serve(t, config = CONFIG) {
  const { id, url, resp } = await stage("serve", config);
  stopAfter(t, id);
  return {
    ...clientOf(url, resp),
    /** Moves the server's clock on, and resolves to its time. */
    advance: (ms) => stage(`${id}/advance`, String(Math.round(ms))),
    restart: () => stage(`${id}/restart`),
    pause: () => stage(`${id}/pause`),
    resume: () => stage(`${id}/resume`),
    /** These two need onValkey. */
    pauseStore: () => stage(`${id}/pause-store`),
    resumeStore: () => stage(`${id}/resume-store`),
    /** Starts a proxy that uses this server with the app key, and resolves to its URL. */
    async proxy(t, routes) {
      const started = await stage(`proxy?server=${resp}`, routes);
      stopAfter(t, started.id);
      return started.front;
    },
  };
}

/** Starts a proxy with a store and a console of its own. Requests to front go through it. */
export async function proxy(t, config) {
  const { id, url, front } = await stage("proxy", config);
  stopAfter(t, id);
  return { ...clientOf(url), front };
}

export async function demo(t) {
  const { id, url } = await stage("demo");
  stopAfter(t, id);
  return clientOf(url);
}

/** The server of the tests that keep to names of their own. */
export const shared = await serve();

function clientOf(url, resp) {
  async function call(method, path, body, key = keys.admin) {
    const reply = await fetch(`${url}/v1/${path}`, {
      method, body: JSON.stringify(body), headers: { Authorization: `Bearer ${key}`, "Content-Type": "application/json" },
    });
    const answer = await reply.text();
    assert.ok(reply.ok, `${path}: ${answer}`);
    return answer && JSON.parse(answer);
  }
  const post = (path, body) => call("POST", path, body, keys.app);
  const allowed = async (tenant, caller) => (await post("policies/api/check", { tenant, caller })).allowed;
  const begin = (tenant, key, more) => post("idempotency/begin", { tenant, caller: "ada", key, fingerprint: "20 EUR", ...more });

  /** Sends RESP commands in one pipeline, and returns the bulk strings of the replies. */
  async function commands(...list) {
    const encode = (words) => `*${words.length}\r\n${words.map((word) => `$${Buffer.byteLength(word)}\r\n${word}\r\n`).join("")}`;
    const [host, port] = resp.split(":");
    const socket = (onValkey ? tls : net).connect(Number(port), host);
    socket.write([["AUTH", keys.app], ...list, ["QUIT"]].map(encode).join(""));
    return [...(await text(socket)).matchAll(/\$\d+\r\n(.*)\r\n/g)].map((match) => match[1]);
  }

  return {
    url, call, post, allowed, begin, commands,
    open: (t, options) => openTab(t, { url, ...options }),

    /** Uses up the tenant's daily limit, and is refused once. */
    async exhaust(tenant) {
      for (let i = 0; i < 10; i++) await allowed(tenant, `user-${i}`);
      assert.equal(await allowed(tenant, "late"), false);
    },

    /** Without a response the service is lost before it answers. */
    async pay(tenant, key, response, more) {
      const { token } = await begin(tenant, key, more);
      await post(`idempotency/${response ? "complete" : "abandon"}`, { tenant, caller: "ada", key, token, response });
    },

    async cached(key, value, tags) {
      const { token } = await post("cache/get", { key });
      await post("cache/fill", { key, token, value, tags, ttl_ms: 3_600_000 });
    },

    /** Makes a dead letter, and returns the ID of its job. */
    async bury(queue, payload, reason) {
      await commands(["JOB.ADD", queue, payload]);
      const [id, receipt] = await commands(["JOB.FETCH", queue, "worker"]);
      await commands(["JOB.BURY", queue, receipt, reason]);
      return id;
    },
  };
}

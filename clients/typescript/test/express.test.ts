// What only Express can get wrong. The shared scenarios cover the rest, with probe.ts.
import assert from "node:assert/strict";
import { once } from "node:events";
import { ServerResponse, request } from "node:http";
import type { AddressInfo } from "node:net";
import { PassThrough, Readable, pipeline } from "node:stream";
import { type TestContext, test } from "node:test";

import compression from "compression";
import express, { type ErrorRequestHandler, type Express, type RequestHandler } from "express";

import { middleware } from "../src/express/index.js";
import { Penstock, unwrap } from "../src/index.js";

const settings = { url: process.env.PENSTOCK_URL, accessKey: process.env.PENSTOCK_KEY, timeoutMs: 60_000 };
const { idempotency } = middleware(new Penstock(settings));

/** Returns a function that posts to the application, always with one key. */
async function serve(t: TestContext, app: Express) {
  const server = app.set("env", "test").listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  const headers = { "Idempotency-Key": crypto.randomUUID(), "Content-Type": "application/json" };
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  const post = async (body: unknown = "{}") => {
    const response = await fetch(url, { method: "POST", headers, body, duplex: "half", signal: AbortSignal.timeout(60_000) } as RequestInit);
    return `${response.status} ${await response.text()}`;
  };
  return Object.assign(post, { url, headers });
}

test("each way to answer is replayed as it was sent", async (t) => {
  const ways: RequestHandler[] = [
    (_, res) => void res.status(201).send("paid"),
    (_, res, next) => (res.status(201).send("paid"), next()),
    (_, res) => void res.writeHead(201, "Made", ["X-A", "1", "X-A", "2"]).end("70616964", "hex"),
    (_, res) => (res.status(201).flushHeaders(), res.write("pa"), void setImmediate(() => res.end("id"))),
    (_, res) => void Readable.from(["pa", "id"]).pipe(res.status(201).set("Content-Length", "4")),
  ];
  const gzip = compression({ threshold: 0, filter: () => true });
  for (const way of ways) {
    for (const chain of [[idempotency()], [gzip, idempotency()], [idempotency(), gzip]]) {
      let runs = 0;
      const post = await serve(t, express().post("/", ...chain, (req, res, next) => (runs++, way(req, res, next))));
      assert.deepEqual([await post(), await post(), runs], ["201 paid", "201 paid", 1], String(way));
    }
  }
});

test("a piped answer outlives its client", async (t) => {
  for (const pipe of [(from: Readable, to: express.Response) => from.pipe(to), (from: Readable, to: express.Response) => pipeline(from, to, () => {})]) {
    let closed: Promise<unknown> | undefined;
    const app = express().post("/", idempotency({ waitMs: 30_000 }), (req, res) => {
      const source = new PassThrough();
      pipe(source, res);
      source.write("pa");
      req.socket.once("close", () => setImmediate(() => source.end("id")));
      closed = once(res, "close");
    });
    const post = await serve(t, app);
    const [first] = await once(request(post.url, { method: "POST", headers: post.headers }).end("{}"), "response");
    first.destroy();
    assert.equal(await post(), "200 paid");
    await closed;
  }
});

test("a parser that comes later gets a body of unknown length", async (t) => {
  for (const [parts, want] of [[['{"a"', ":1}"], '200 {"a":1}'], [[], "200 {}"]] as const) {
    const post = await serve(t, express().use(idempotency(), express.json()).post("/", (req, res) => void res.json(req.body ?? {})));
    assert.equal(await post(Readable.from(parts.map((part) => Buffer.from(part)))), want);
  }
});

test("the status of an error frees a key only if someone chose it", async (t) => {
  for (const [expose, retry] of [[undefined, /^409 .*outcome-unknown/], [true, /^429 /]] as const) {
    const fail = () => Promise.reject(Object.assign(new Error("the bank refused"), { status: 429, expose }));
    const answer: ErrorRequestHandler = (error, _req, res, _next) => void res.sendStatus(error.status);
    for (const app of [express().use(idempotency(), express.Router().post("/", fail)).use(answer), express().use(idempotency(), fail)]) {
      const post = await serve(t, app);
      assert.match(await post(), /^429 /);
      assert.match(await post(), retry);
    }
  }
});

test("an error after the headers is never sent or stored as a success", async (t) => {
  const fail: RequestHandler = (_, res) => (res.writeHead(200), Promise.reject(new Error("the bank refused")));
  const answer: ErrorRequestHandler = (error, _req, res, _next) => void res.status(500).json({ error: error.message });
  const post = await serve(t, express().post("/", idempotency({ waitMs: 30_000 }), fail).use(answer));
  await assert.rejects(post(), /fetch failed/);
  assert.match(await post(), /^409 .*outcome-unknown/);
});

test("an answer that is not saved is withheld, and saved later", async (t) => {
  let reachable = false;
  const flaky = (request: Request) => (!reachable && request.url.endsWith("/complete") ? Promise.reject(new Error("lost")) : fetch(request));
  const original = setTimeout;
  t.mock.method(globalThis, "setTimeout", (call: () => void, ms: number, ...args: []) => original(call, ms === 10_000 ? 1 : ms, ...args));
  const guard = middleware(new Penstock({ ...settings, fetch: flaky }), { onError: () => {} }).idempotency({ waitMs: 30_000 });
  const post = await serve(t, express().post("/", guard, (_, res) => void res.send("paid")));
  assert.match(await post(), /^503 .*response-not-saved/);
  t.mock.restoreAll();
  reachable = true;
  assert.equal(await post(), "200 paid");
});

test("a WebSocket holds a permit until it closes", async (t) => {
  const penstock = new Penstock(settings);
  const limits = [{ name: "open", algorithm: "concurrency" as const, limit: 1, period_ms: 3_600_000 }];
  await unwrap(penstock.api.PUT("/v1/admin/policies/{policy}", { params: { path: { policy: "live" } }, body: { limits } }));
  const { limit } = middleware(penstock, { identify: () => ({ tenant: "acme" }) });
  const accept = (req: express.Request) => void req.socket.on("end", () => req.socket.end()).resume().write("HTTP/1.1 101 \r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
  const app = express();
  const server = app.listen(0, "127.0.0.1");
  t.after(() => server.close());

  app.get("/live", limit("live"), (req, res) => {
    res.status(101); // so that a permit is freed as soon as the socket closes
    accept(req);
  });
  server.on("upgrade", (req) => {
    const res = new ServerResponse(req).on("finish", () => req.socket.destroySoon());
    res.assignSocket(req.socket.on("error", () => {}));
    app(req, res.setHeader("Connection", "close"));
  });

  await once(server, "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/live`;
  const connect = () => request(url, { headers: { Connection: "Upgrade", Upgrade: "websocket" } }).end();
  const [, socket] = await once(connect(), "upgrade");
  const [refusal] = await once(connect(), "response");
  socket.destroy();
  assert.equal(refusal.resume().statusCode, 429);
  assert.ok((await penstock.policies.check("live", { tenant: "acme", wait_ms: 30_000 })).permit);
});

// The Express middleware around a handler that the scenario suite controls. Package scenario describes the routes.
import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";

import compression from "compression";
import express, { type Request, type Response } from "express";

import { middleware } from "../src/express/index.js";
import { Penstock } from "../src/index.js";

const [url, origin] = process.argv.slice(2);
const identify = (req: Request) => ({ tenant: req.get("X-Tenant"), caller: req.get("X-Caller") });
const { limit, idempotency } = middleware(new Penstock({ url, timeoutMs: 20_000 }), { identify, maxRequestSize: 1 << 20 });
const raw = express.raw({ type: () => true, limit: "2mb" });
const gzip = compression({ threshold: 0 });

async function ask(req: Request, res: Response): Promise<IncomingMessage> {
  const body = Buffer.isBuffer(req.body) ? req.body : JSON.stringify(req.body) ?? "";
  const { "content-length": _, "transfer-encoding": __, ...own } = req.headers;
  const headers = { ...own, "idempotency-attempt": res.locals.idempotencyAttempt ?? 0 };
  const [answer] = await once(request(origin + req.originalUrl, { method: req.method, headers, agent: false }).end(body), "response");
  return answer;
}

function headersOf({ headers: { date: _date, connection: _connection, "transfer-encoding": _coding, ...own } }: IncomingMessage) {
  return own;
}

async function forward(req: Request, res: Response) {
  const answer = await ask(req, res);
  const body = await buffer(answer);
  res.status(answer.statusCode!).setHeaders(new Map(Object.entries(headersOf(answer)) as [string, string][])).end(body);
}

async function stream(req: Request, res: Response) {
  const answer = await ask(req, res);
  await pipeline(answer, res.writeHead(answer.statusCode!, headersOf(answer)));
}

const app = express().use((req, res, next) => (res.set("X-Request-Id", req.get("X-Request-Id") ?? ""), next()));
app.use((req, _, next) => (Object.assign(req, { user: req.get("X-Member") }), next()));
app.use("/idem/retry", idempotency({ lockMs: 2000, onUnknown: "retry" }));
for (const [route, handlers] of Object.entries({
  "/idem/hold": [idempotency({ lockMs: 2000 }), raw, forward],
  "/idem/retry": [raw, forward],
  "/idem/wait": [idempotency({ required: true, waitMs: 20_000 }), raw, forward],
  "/limit/exact": [limit("probe"), forward],
  "/limit/pair": [limit("pair"), forward],
  "/limit/flight": [limit("flight"), forward],
  "/limit/allow": [limit("probe", { onOutage: "allow" }), forward],
  "/limit/missing": [limit("missing"), forward],
  "/both": [limit("both"), idempotency(), raw, forward],
  "/billed": [limit("billed", { units: () => ({ tokens: 10 }) }), idempotency(), raw, forward],
  "/slow": [idempotency({ lockMs: 4000, onUnknown: "retry" }), raw, forward],
  "/parsed": [express.json({ limit: "2mb" }), idempotency(), forward],
  "/twice": [idempotency(), idempotency(), raw, forward],
  "/stream": [idempotency(), raw, stream],
  "/gzip/inner": [idempotency(), gzip, raw, forward],
  "/gzip/outer": [gzip, idempotency(), raw, forward],
})) {
  app.all(`${route}/:id`, ...(handlers as express.RequestHandler[]));
}
const server = app.listen(0, "127.0.0.1", () => {
  console.log(JSON.stringify({ msg: "ready", listen: `127.0.0.1:${(server.address() as AddressInfo).port}` }));
});
process.once("SIGTERM", () => server.close()).once("beforeExit", () => console.log(JSON.stringify({ msg: "stopping" })));

import { randomUUID } from "node:crypto";
import type { ServerResponse } from "node:http";

import { neverConnected } from "../failover.js";
import type { Schemas } from "../index.js";
import { readBody } from "./body.js";
import { onThrow } from "./errors.js";
import { claims, describe, encoded, handle, keepAlive, send, tooLarge, unavailable } from "./exchange.js";
import type { Request, Service } from "./exchange.js";
import { record } from "./recorder.js";
import { isOutage, within } from "./retry.js";

/** The settings of the idempotency middleware. */
export interface IdempotencyOptions {
  /** Refuses a request without a key with a 400. */
  required?: boolean;
  /** How long a key is remembered. The default is 24 hours. */
  retentionMs?: number;
  /** How long this process may stay silent before the outcome is unknown. The default is 30 seconds. */
  lockMs?: number;
  /** How long a duplicate waits for the first answer before it gets a 409. */
  waitMs?: number;
  /** With "retry", the next request after a crash or a 5xx runs the handler again, which must look at `res.locals.idempotencyAttempt`. */
  onUnknown?: "hold" | "retry";
}

const methods = new Set(["POST", "PUT", "PATCH", "DELETE"]);
const saveWaitMs = 10_000;
const hourMs = 3_600_000;

export function idempotency<Req extends Request>(service: Service<Req>, options: IdempotencyOptions) {
  const { client, retries, onError } = service;
  const terms = { retention_ms: options.retentionMs, lock_ms: options.lockMs, wait_ms: options.waitMs, on_unknown: options.onUnknown };
  let withdrawing = 0; // bytes

  /** Takes back a claim whose reply never came, which would lapse into an unknown outcome although nothing ran. */
  async function withdraw(begin: Schemas["Begin"]) {
    const size = (64 << 10) + begin.request!.body!.length;
    if (withdrawing + size > 64 << 20) return;
    withdrawing += size;
    await retries.insist(hourMs / 6, async () => {
      const { key, token } = await client.idempotency.begin({ ...begin, wait_ms: 0 });
      if (key && token) await client.idempotency.abort({ key, token });
    });
    withdrawing -= size;
  }

  /** Holds a claim while the handler runs, and ends it however the handler ends. */
  function hold(req: Req, res: ServerResponse, ref: Schemas["OperationRef"], lockMs: number, request: Schemas["HTTPRequest"]) {
    const claim = { notRun: false };
    claims.set(req, claim);
    const stop = keepAlive(lockMs, () => client.idempotency.renew(ref), onError);
    let failed = false;
    let orphaned: NodeJS.Timeout | undefined;
    const answer = record(res, 4 << 20, async (answer) => {
      clearInterval(orphaned);
      if (orphaned) setImmediate(tellOfClose);
      const completion = { ...ref, ...answer, request, failed, on_unknown: terms.on_unknown };
      const call = () => (claim.notRun ? client.idempotency.abort(ref) : client.idempotency.complete(completion));
      // A renewal that landed after the claim was abandoned would make it pending again.
      return within(saveWaitMs, stop().then(() => retries.insist(terms.retention_ms ?? 24 * hourMs, call)));
    });
    onThrow(req, () => (failed = true));
    const abandon = () => {
      clearInterval(orphaned);
      void stop().then(() => retries.insist(lockMs, () => client.idempotency.abandon(ref)));
      tellOfClose();
    };
    const tellOfClose = hideClose(res, () => {
      if (answer.ended) return tellOfClose();
      if (failed || res.errored) return abandon();
      // A stream may stop without a word. Should it end after all, its answer is still stored.
      let [size, until] = [answer.size, performance.now() + hourMs];
      orphaned = setInterval(() => {
        if ((answer.begun && answer.size === size) || performance.now() > until) abandon();
        size = answer.size;
      }, Math.min(lockMs, hourMs)).unref();
    });
  }

  return handle<Req>(async (req, res) => {
    const keyed = req.headers["idempotency-key"] !== undefined;
    if (!methods.has(req.method!) || !(keyed || options.required) || claims.has(req)) return true;
    const body = keyed ? await readBody(req, service.maxRequestSize) : Buffer.alloc(0);
    if (body === "cut short") return send(res, unavailable);
    if (body === "too large") return req.resume(), send(res, tooLarge(service.maxRequestSize));

    const { request, ...identity } = await describe(service, req, res);
    const begin = { ...terms, ...identity, claim_id: randomUUID(), request: { ...request, ...encoded(body) } };
    let claim: Schemas["Claim"];
    try {
      claim = await retries.ask(() => client.idempotency.begin(begin), { repeatable: true });
    } catch (error) {
      if (!isOutage(error)) throw error;
      onError(error);
      if (!neverConnected(error)) void withdraw(begin);
      return send(res, unavailable);
    }
    if (claim.response) return send(res, claim.response);

    const ref = { key: claim.key!, token: claim.token! };
    // A parser would skip the body of a client that has left, and the handler's answer to that must not be stored.
    if (!req.socket.readable || res.destroyed || res.headersSent) {
      void retries.insist(hourMs / 6, () => client.idempotency.abort(ref));
      return send(res, unavailable);
    }
    if (claim.accept_encoding) req.headers["accept-encoding"] = claim.accept_encoding;
    Object.assign((res as { locals?: object }).locals ?? {}, { idempotencyAttempt: claim.attempt });
    hold(req, res, ref, claim.lock_ms!, request);
    return true;
  });
}

/** Keeps the close of a response from its listeners until the result is called. A pipe would stop halfway, and leave an unknown outcome. */
function hideClose(res: ServerResponse, onClose: () => void): () => void {
  const { emit } = res;
  let hidden = false;
  res.emit = (event: string | symbol, ...args: unknown[]) => {
    if (event !== "close") return Reflect.apply(emit, res, [event, ...args]);
    hidden = true;
    onClose();
    return true;
  };
  return () => {
    if (!hidden) return;
    hidden = false;
    Reflect.apply(emit, res, ["close"]);
  };
}

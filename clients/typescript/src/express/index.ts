import type { Penstock } from "../index.js";
import { keepBodies } from "./body.js";
import type { Middleware, Options, Request, Service } from "./exchange.js";
import { type IdempotencyOptions, idempotency } from "./idempotency.js";
import { type LimitOptions, limit } from "./limit.js";
import { Retries } from "./retry.js";

export type { IdempotencyOptions, LimitOptions, Middleware, Options };

/** Returns the Express middleware of one service. Mount authentication first, then a limit, then idempotency. */
export function middleware<Req extends Request = Request>(client: Penstock, options: Options<Req> = {}) {
  const { maxRequestSize = 10 << 20, onError = (error) => console.warn("penstock:", error) } = options;
  if (!(maxRequestSize > 0 && maxRequestSize <= 16 << 20)) throw new RangeError("maxRequestSize must be from 1 byte to 16 MiB.");
  const service: Service<Req> = { ...options, client, maxRequestSize, onError, retries: new Retries(client.timeoutMs, onError) };
  keepBodies(maxRequestSize);
  return {
    /** Charges each request to a policy, for its tenant and caller or else for `req.ip`. */
    limit: (policy: string, options: LimitOptions<Req> = {}): Middleware<Req> => limit(service, policy, options),
    /** Runs a POST, PUT, PATCH or DELETE with an Idempotency-Key at most once, and gives every retry the first answer. */
    idempotency: (options: IdempotencyOptions = {}): Middleware<Req> => idempotency(service, options),
    /** Waits up to 20 seconds for saves and refunds that are being retried. A process that ends without `process.exit` does so by itself. */
    drain: (): Promise<void> => service.retries.drain(),
  };
}

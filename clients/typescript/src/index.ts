import createClient, { type Client } from "openapi-fetch";

import { failingOver } from "./failover.js";
import type { components, paths } from "./schema.js";

/** The routes of openapi.yaml. */
export type { paths };

/** The requests and replies of openapi.yaml, by their names there. */
export type Schemas = components["schemas"];

/** The settings of a {@link Penstock}. */
export interface Options {
  /**
   * The server's HTTP port. The default is http://127.0.0.1:8379. Several, separated by commas, must be nodes of one
   * store: the client uses the first, and moves on when it fails or loses its Valkey.
   */
  url?: string;
  /** The secret of an access key. */
  accessKey?: string;
  /** For each call, on top of its `wait_ms`. The default is 5 seconds. */
  timeoutMs?: number;
  /** In place of the global one. */
  fetch?: (request: Request) => Promise<Response>;
}

/** An answer other than a success. A refused check is not one. */
export class PenstockError extends Error {
  override readonly name = "PenstockError";

  constructor(
    readonly status: number,
    /** Absent if something other than Penstock answered. Match on its `type`. */
    readonly problem?: Schemas["Problem"],
  ) {
    super(problem?.detail ?? problem?.title ?? `The server answered ${status}.`);
  }
}

type Reply<T> = { data?: T; error?: unknown; response: Response };

/** Returns the data of a call of {@link Penstock.api}, or throws a {@link PenstockError}. */
export async function unwrap<T>(call: Promise<Reply<T>>): Promise<T> {
  const { data, error, response } = await call;
  if (!response.ok) {
    const isProblem = typeof error === "object" && error !== null && "type" in error;
    throw new PenstockError(response.status, isProblem ? (error as Schemas["Problem"]) : undefined);
  }
  return data as T;
}

// Timers overflow beyond this, and then fire at once.
const longestTimerMs = 2 ** 31 - 1;

/** A client of one store. Each method is one request, and none that may have arrived is sent again. */
export class Penstock {
  /** Every route, typed by its path. These calls have no timeout of their own. */
  readonly api: Client<paths>;
  /** As in {@link Options}. */
  readonly timeoutMs: number;

  constructor({ url = "http://127.0.0.1:8379", accessKey, timeoutMs = 5000, fetch }: Options = {}) {
    this.timeoutMs = timeoutMs;
    const headers = accessKey ? { Authorization: `Bearer ${accessKey}` } : {};
    const urls = url.split(",").map((one) => one.trim().replace(/\/$/, ""));
    this.api = createClient<paths>({ baseUrl: urls[0], fetch: urls.length > 1 ? failingOver(urls, fetch) : fetch, headers });
  }

  #send<Body>(body: Body, waitMs = 0) {
    return { body, signal: AbortSignal.timeout(Math.min(Math.ceil(this.timeoutMs + Math.max(waitMs, 0)), longestTimerMs)) };
  }

  #charge<Body>(policy: string, body: Body, waitMs?: number) {
    return { ...this.#send(body, waitMs), params: { path: { policy } } };
  }

  /** One limit on one key, stated by the caller. */
  readonly limits = {
    check: (body: Schemas["LimitCheck"]) => unwrap(this.api.POST("/v1/limits/check", this.#send(body, body.wait_ms))),
  };

  /** Named sets of limits, held by the server and charged all or none. */
  readonly policies = {
    check: (policy: string, body: Schemas["PolicyCheck"]) =>
      unwrap(this.api.POST("/v1/policies/{policy}/check", this.#charge(policy, body, body.wait_ms))),
    adjust: (policy: string, body: Schemas["PolicyAdjustment"]) =>
      unwrap(this.api.POST("/v1/policies/{policy}/adjust", this.#charge(policy, body))),
    renew: (policy: string, body: Schemas["PermitRef"]) =>
      unwrap(this.api.POST("/v1/policies/{policy}/renew", this.#charge(policy, body))),
    release: (policy: string, body: Schemas["PermitRef"]) =>
      unwrap(this.api.POST("/v1/policies/{policy}/release", this.#charge(policy, body))),
    /** Adds to a prepaid balance, once for each `id`. It needs the admin role. */
    credit: (tenant: string, body: Schemas["Credit"]) =>
      unwrap(this.api.POST("/v1/admin/tenants/{tenant}/credits", { ...this.#send(body), params: { path: { tenant } } })),
  };

  /** Runs an operation at most once and replays its response. */
  readonly idempotency = {
    begin: (body: Schemas["Begin"]) => unwrap(this.api.POST("/v1/idempotency/begin", this.#send(body, body.wait_ms))),
    complete: (body: Schemas["Completion"]) => unwrap(this.api.POST("/v1/idempotency/complete", this.#send(body))),
    renew: (body: Schemas["OperationRef"]) => unwrap(this.api.POST("/v1/idempotency/renew", this.#send(body))),
    abort: (body: Schemas["OperationRef"]) => unwrap(this.api.POST("/v1/idempotency/abort", this.#send(body))),
    abandon: (body: Schemas["OperationRef"]) => unwrap(this.api.POST("/v1/idempotency/abandon", this.#send(body))),
    settle: (body: Schemas["Settlement"]) => unwrap(this.api.POST("/v1/idempotency/settle", this.#send(body))),
  };

  /** Values that one caller at a time rebuilds. */
  readonly cache = {
    get: (body: Schemas["Lookup"]) => unwrap(this.api.POST("/v1/cache/get", this.#send(body, body.wait_ms))),
    fill: (body: Schemas["Fill"]) => unwrap(this.api.POST("/v1/cache/fill", this.#send(body))),
    renew: (body: Schemas["FillRenewal"]) => unwrap(this.api.POST("/v1/cache/renew", this.#send(body))),
    abandon: (body: Schemas["FillRef"]) => unwrap(this.api.POST("/v1/cache/abandon", this.#send(body))),
    invalidate: (body: Schemas["Invalidation"]) => unwrap(this.api.POST("/v1/cache/invalidate", this.#send(body))),
  };

  /** Locks and semaphores that expire unless renewed. */
  readonly leases = {
    acquire: (body: Schemas["Lease"]) => unwrap(this.api.POST("/v1/leases/acquire", this.#send(body, body.wait_ms))),
    renew: (body: Schemas["LeaseRenewal"]) => unwrap(this.api.POST("/v1/leases/renew", this.#send(body))),
    release: (body: Schemas["LeaseRef"]) => unwrap(this.api.POST("/v1/leases/release", this.#send(body))),
  };
}

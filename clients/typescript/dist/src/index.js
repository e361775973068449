import createClient from "openapi-fetch";
/** An answer other than a success. A refused check is not one. */
export class PenstockError extends Error {
    status;
    problem;
    name = "PenstockError";
    constructor(status, 
    /** Absent if something other than Penstock answered. Match on its `type`. */
    problem) {
        super(problem?.detail ?? problem?.title ?? `The server answered ${status}.`);
        this.status = status;
        this.problem = problem;
    }
}
/** Returns the data of a call of {@link Penstock.api}, or throws a {@link PenstockError}. */
export async function unwrap(call) {
    const { data, error, response } = await call;
    if (!response.ok) {
        const isProblem = typeof error === "object" && error !== null && "type" in error;
        throw new PenstockError(response.status, isProblem ? error : undefined);
    }
    return data;
}
// Timers overflow beyond this, and then fire at once.
const longestTimerMs = 2 ** 31 - 1;
/** A client of one server. Each method is one request, and none is retried. */
export class Penstock {
    /** Every route, typed by its path. These calls have no timeout of their own. */
    api;
    #timeoutMs;
    constructor({ url = "http://127.0.0.1:8379", key, timeoutMs = 5000, fetch } = {}) {
        this.#timeoutMs = timeoutMs;
        this.api = createClient({ baseUrl: url, fetch, headers: key ? { Authorization: `Bearer ${key}` } : {} });
    }
    #send(body, waitMs = 0) {
        return { body, signal: AbortSignal.timeout(Math.min(Math.ceil(this.#timeoutMs + Math.max(waitMs, 0)), longestTimerMs)) };
    }
    #charge(policy, body) {
        return { ...this.#send(body), params: { path: { policy } } };
    }
    limits = {
        check: (body) => unwrap(this.api.POST("/v1/limits/check", this.#send(body))),
    };
    policies = {
        check: (policy, body) => unwrap(this.api.POST("/v1/policies/{policy}/check", this.#charge(policy, body))),
        adjust: (policy, body) => unwrap(this.api.POST("/v1/policies/{policy}/adjust", this.#charge(policy, body))),
        renew: (policy, body) => unwrap(this.api.POST("/v1/policies/{policy}/renew", this.#charge(policy, body))),
        release: (policy, body) => unwrap(this.api.POST("/v1/policies/{policy}/release", this.#charge(policy, body))),
    };
    idempotency = {
        begin: (body) => unwrap(this.api.POST("/v1/idempotency/begin", this.#send(body, body.wait_ms))),
        complete: (body) => unwrap(this.api.POST("/v1/idempotency/complete", this.#send(body))),
        renew: (body) => unwrap(this.api.POST("/v1/idempotency/renew", this.#send(body))),
        abort: (body) => unwrap(this.api.POST("/v1/idempotency/abort", this.#send(body))),
        abandon: (body) => unwrap(this.api.POST("/v1/idempotency/abandon", this.#send(body))),
        settle: (body) => unwrap(this.api.POST("/v1/idempotency/settle", this.#send(body))),
    };
    cache = {
        get: (body) => unwrap(this.api.POST("/v1/cache/get", this.#send(body, body.wait_ms))),
        fill: (body) => unwrap(this.api.POST("/v1/cache/fill", this.#send(body))),
        renew: (body) => unwrap(this.api.POST("/v1/cache/renew", this.#send(body))),
        abandon: (body) => unwrap(this.api.POST("/v1/cache/abandon", this.#send(body))),
        invalidate: (body) => unwrap(this.api.POST("/v1/cache/invalidate", this.#send(body))),
    };
    leases = {
        acquire: (body) => unwrap(this.api.POST("/v1/leases/acquire", this.#send(body, body.wait_ms))),
        renew: (body) => unwrap(this.api.POST("/v1/leases/renew", this.#send(body))),
        release: (body) => unwrap(this.api.POST("/v1/leases/release", this.#send(body))),
    };
}

import { type Client } from "openapi-fetch";
import type { components, paths } from "./schema.js";
export type { paths };
/** The requests and replies of openapi.yaml, by their names there. */
export type Schemas = components["schemas"];
export interface Options {
    /** The server's HTTP port. The default is http://127.0.0.1:8379. */
    url?: string;
    /** The secret of an access key. */
    key?: string;
    /** For each call, on top of its `wait_ms`. The default is 5 seconds. */
    timeoutMs?: number;
    /** In place of the global one. */
    fetch?: (request: Request) => Promise<Response>;
}
/** An answer other than a success. A refused check is not one. */
export declare class PenstockError extends Error {
    readonly status: number;
    /** Absent if something other than Penstock answered. Match on its `type`. */
    readonly problem?: Schemas["Problem"] | undefined;
    readonly name = "PenstockError";
    constructor(status: number, 
    /** Absent if something other than Penstock answered. Match on its `type`. */
    problem?: Schemas["Problem"] | undefined);
}
type Reply<T> = {
    data?: T;
    error?: unknown;
    response: Response;
};
/** Returns the data of a call of {@link Penstock.api}, or throws a {@link PenstockError}. */
export declare function unwrap<T>(call: Promise<Reply<T>>): Promise<T>;
/** A client of one server. Each method is one request, and none is retried. */
export declare class Penstock {
    #private;
    /** Every route, typed by its path. These calls have no timeout of their own. */
    readonly api: Client<paths>;
    constructor({ url, key, timeoutMs, fetch }?: Options);
    readonly limits: {
        check: (body: Schemas["LimitCheck"]) => Promise<{
            allowed: boolean;
            remaining: number;
            retry_after_ms: number;
            reset_ms: number;
        }>;
    };
    readonly policies: {
        check: (policy: string, body: Schemas["PolicyCheck"]) => Promise<{
            allowed: boolean;
            outcome: components["schemas"]["Outcome"];
            remaining: number;
            retry_after_ms: number;
            reset_ms: number;
            limits: {
                name: string;
                algorithm: components["schemas"]["Algorithm"];
                limit: number;
                period_ms: number;
                unit?: string | undefined;
                remaining: number;
                retry_after_ms: number;
                reset_ms: number;
                exceeded: boolean;
            }[];
            permit?: string | undefined;
            permit_ttl_ms?: number | undefined;
        }>;
        adjust: (policy: string, body: Schemas["PolicyAdjustment"]) => Promise<undefined>;
        renew: (policy: string, body: Schemas["PermitRef"]) => Promise<undefined>;
        release: (policy: string, body: Schemas["PermitRef"]) => Promise<undefined>;
    };
    readonly idempotency: {
        begin: (body: Schemas["Begin"]) => Promise<{
            state: "acquired" | "pending" | "completed" | "conflict" | "unknown";
            token?: string | undefined;
            attempt?: number | undefined;
            response?: {
                status: number;
                headers?: {
                    [x: string]: string[];
                } | undefined;
                trailers?: {
                    [x: string]: string[];
                } | undefined;
                body?: string | undefined;
                encoding?: components["schemas"]["Encoding"] | undefined;
            } | undefined;
            response_too_large?: boolean | undefined;
            result?: components["schemas"]["Text"] | undefined;
            encoding?: components["schemas"]["Encoding"] | undefined;
        }>;
        complete: (body: Schemas["Completion"]) => Promise<undefined>;
        renew: (body: Schemas["OperationRef"]) => Promise<undefined>;
        abort: (body: Schemas["OperationRef"]) => Promise<undefined>;
        abandon: (body: Schemas["OperationRef"]) => Promise<undefined>;
        settle: (body: Schemas["Settlement"]) => Promise<undefined>;
    };
    readonly cache: {
        get: (body: Schemas["Lookup"]) => Promise<{
            state: "hit" | "stale" | "fill" | "busy" | "miss";
            value?: components["schemas"]["Text"] | undefined;
            kept?: components["schemas"]["Text"] | undefined;
            encoding?: components["schemas"]["Encoding"] | undefined;
            token?: string | undefined;
        }>;
        fill: (body: Schemas["Fill"]) => Promise<undefined>;
        renew: (body: Schemas["FillRenewal"]) => Promise<undefined>;
        abandon: (body: Schemas["FillRef"]) => Promise<undefined>;
        invalidate: (body: Schemas["Invalidation"]) => Promise<undefined>;
    };
    readonly leases: {
        acquire: (body: Schemas["Lease"]) => Promise<{
            acquired: boolean;
            token?: components["schemas"]["Fence"] | undefined;
        }>;
        renew: (body: Schemas["LeaseRenewal"]) => Promise<undefined>;
        release: (body: Schemas["LeaseRef"]) => Promise<undefined>;
    };
}

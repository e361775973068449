import type { ServerResponse } from "node:http";

import type { Schemas } from "../index.js";
import { readBody } from "./body.js";
import { claims, describe, encoded, handle, keepAlive, onClose, send, setHeaders, standIns, unavailable } from "./exchange.js";
import type { Request, Service } from "./exchange.js";
import { passPreflight } from "./preflight.js";
import { record } from "./recorder.js";
import { isOutage, within } from "./retry.js";

/** The settings of the limit middleware. */
export interface LimitOptions<Req> {
  /** What a request is charged on limits without a unit. The default is 1. */
  cost?: (req: Req) => number;
  /** What a request is charged on limits with a unit. */
  units?: (req: Req) => Record<string, number>;
  /** While the server is unavailable, "deny" answers 503, which is the default, and "allow" lets requests pass uncounted. */
  onOutage?: "deny" | "allow";
}

// How long a handler whose client has left keeps its permit.
const orphanMs = 60_000;

// How long a correction is repeated. The server remembers its ID for longer.
const correctionMs = 600_000;

export function limit<Req extends Request>(service: Service<Req>, policy: string, options: LimitOptions<Req>) {
  const { client, retries, onError } = service;

  /** Keeps a permit until the handler has answered, so hanging up frees none, and frees it before the client can ask again. */
  function hold(res: ServerResponse, ref: Schemas["PermitRef"], lifeMs: number) {
    const stop = keepAlive(lifeMs, () => client.policies.renew(policy, ref), onError);
    let orphaned: NodeJS.Timeout | undefined;
    const release = async () => {
      clearTimeout(orphaned);
      void stop();
      await within(1000, retries.insist(lifeMs, () => client.policies.release(policy, ref)));
      return true;
    };
    const answer = record(res, 0, release);
    onClose(res, () => {
      const over = answer.begun || res.statusCode === 101; // a WebSocket's library answers on the socket itself
      if (!answer.ended) orphaned = setTimeout(release, over ? 0 : orphanMs).unref();
    });
  }

  /** Corrects the charge once the answer is known, even if its client has left. */
  function correct(res: ServerResponse, { unauthorized, failed, not_run }: Schemas["Corrections"]) {
    const { end } = res;
    let due: Schemas["PolicyAdjustment"][] | undefined;
    const adjust = async () => {
      const status = res.statusCode;
      due = status === 401 ? unauthorized : [...(status >= 400 ? failed : []), ...(standIns.has(res) ? not_run : [])];
      for (const delta of due) {
        const call = () => client.policies.adjust(policy, delta);
        await (delta.doubted ? call().catch(onError) : retries.insist(correctionMs, call)); // a doubt has no ID of its own
      }
    };
    res.end = (...args: unknown[]) => {
      if (!due) void adjust();
      return Reflect.apply(end, res, args);
    };
  }

  /** Returns what a refused request gets if it repeats one that has run. */
  async function replay(req: Req, begin: Awaited<ReturnType<typeof describe>>, refusal: Schemas["Response"]) {
    const body = await readBody(req, service.maxRequestSize);
    if (typeof body === "string") return req.resume(), refusal;
    const peek = { ...begin, peek: true, request: { ...begin.request, ...encoded(body) } };
    const { state, response = refusal } = await retries.ask(() => client.idempotency.begin(peek), { repeatable: true });
    const wait = refusal.headers?.["Retry-After"];
    return state === "unknown" && wait ? { ...response, headers: { ...response.headers, "Retry-After": wait } } : response;
  }

  async function admit(req: Req, res: ServerResponse) {
    const address = req.ip ?? req.socket.remoteAddress ?? "local";
    const described = await describe(service, req, res);
    // Whoever has signed in sends no preflight, and is counted.
    if (req.user) delete described.request.headers?.["access-control-request-method"];
    const check = { ...described, address, cost: options.cost?.(req), units: options.units?.(req) };
    let decision: Schemas["PolicyDecision"];
    try {
      decision = await retries.ask(() => client.policies.check(policy, check));
    } catch (error) {
      if (!isOutage(error)) throw error;
      onError(error);
      return options.onOutage === "allow" || unavailable;
    }
    const { permit, response, preflight, corrections } = decision;
    if (preflight) passPreflight(req, res, preflight);
    if (corrections) correct(res, corrections);
    if (permit) hold(res, { tenant: check.tenant, caller: check.caller, address, permit }, decision.permit_ttl_ms!);
    if (!res.headersSent) setHeaders(res, decision.headers);
    if (!response || !decision.recorded || claims.has(req)) return response ?? true;
    return replay(req, described, response).catch((error) => (onError(error), unavailable));
  }

  return handle<Req>(async (req, res) => {
    const claim = claims.get(req) ?? { notRun: false };
    claim.notRun = true;
    const answer = await admit(req, res);
    claim.notRun = answer !== true;
    return answer === true || send(res, answer);
  });
}

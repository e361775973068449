import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from "node:http";
import type { TLSSocket } from "node:tls";

import { type Penstock, PenstockError, type Schemas } from "../index.js";
import { type Retries, isNotOwner } from "./retry.js";

/** What the middleware uses of Express's request. */
export interface Request extends IncomingMessage {
  ip?: string | undefined;
  originalUrl?: string;
  user?: unknown;
}

export type Middleware<Req> = (req: Req, res: ServerResponse, next: (error?: unknown) => void) => void;

type Identity = { tenant?: string | undefined; caller?: string | undefined };

/** What all the middleware of a service shares. */
export interface Options<Req> {
  /** Says whose request this is, from something verified. It decides who shares allowances and stored answers. */
  identify?: (req: Req) => Identity | Promise<Identity>;
  /** Headers that count as credentials beside those whose names say so, such as Authorization and Api-Key. */
  credentialHeaders?: string[];
  /** Bounds the body of a request with a key, in bytes. The default is 10 MiB, and the most is 16. */
  maxRequestSize?: number;
  /** Is told of failed calls to the server. The default writes to the console. */
  onError?: (error: unknown) => void;
}

export type Service<Req> = Options<Req> & Required<Pick<Options<Req>, "maxRequestSize" | "onError">> & { client: Penstock; retries: Retries };

/** The requests that hold a claim. One that a limit further in has stopped did not run. */
export const claims = new WeakMap<Request, { notRun: boolean }>();

/** The answers that were sent in place of a handler which did not run. */
export const standIns = new WeakSet<ServerResponse>();

/** Makes middleware of a function that reports whether the request goes on. */
export function handle<Req>(admit: (req: Req, res: ServerResponse) => Promise<boolean>): Middleware<Req> {
  return (req, res, next) => {
    admit(req, res).then(
      (admitted) => admitted && next(),
      // Express would pass a PenstockError's status, such as the 401 of a wrong access key, on to the client.
      (error) => next(error instanceof PenstockError ? new Error(`Penstock refused the call: ${error.message}`, { cause: error }) : error),
    );
  };
}

/** Describes a request, without its body, for the server to apply its rules to. */
export async function describe<Req extends Request>(service: Service<Req>, req: Req, res: ServerResponse) {
  const { tenant, caller } = (await service.identify?.(req)) ?? {};
  const headers: Schemas["Headers"] = Object.create(null);
  for (const [name, value] of Object.entries(req.headers)) {
    // Node drops or joins repeated lines, but what middleware has set is only in req.headers.
    const sent = req.headersDistinct?.[name] ?? [];
    headers[name] = sent.length > 1 && [sent[0], sent.join(", ")].includes(String(value)) ? sent : [value ?? []].flat().map(String);
  }
  const request: Schemas["HTTPRequest"] = {
    method: req.method!,
    target: req.originalUrl ?? req.url!,
    headers,
    header_encoding: "latin1",
    preset_headers: lines(res.getHeaders()),
    credential_headers: service.credentialHeaders,
    certificate: (req.socket as Partial<TLSSocket>).getPeerCertificate?.()?.raw?.toString("base64"),
  };
  return { tenant, caller, request };
}

export function lines(headers: OutgoingHttpHeaders): Schemas["Headers"] {
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, [value ?? []].flat().map(String)]));
}

export function encoded(body: Buffer) {
  return { body: body.toString("base64"), encoding: "base64" as const };
}

export function setHeaders(res: ServerResponse, headers: Schemas["Headers"] = {}) {
  // Middleware that reads a header, as compression does, expects a lone value as a string.
  for (const [name, values] of Object.entries(headers)) res.setHeader(name, values.length === 1 ? values[0]! : values);
}

/** Sends an answer in the handler's place. */
export function send(res: ServerResponse, response: Schemas["Response"]): false {
  const { status, headers, body = "", encoding } = response;
  if (response !== notSaved) standIns.add(res);
  if (res.headersSent) return false; // a timeout further out has answered
  res.statusCode = status;
  setHeaders(res, headers);
  res.end(Buffer.from(body, encoding === "base64" ? "base64" : "utf8"));
  return false;
}

function problem(status: number, name: string, title: string, detail: string): Schemas["Response"] {
  const headers = { "Content-Type": ["application/problem+json"], "Cache-Control": ["no-store"], ...(status === 503 && { "Retry-After": ["1"] }) };
  return { status, headers, body: JSON.stringify({ type: `urn:penstock:problem:${name}`, title, status, detail }) };
}

// The only answers that the server cannot make for us.
export const unavailable = problem(503, "store-unavailable", "The store is unavailable", "The request was not run. Try again.");
export const notSaved = problem(
  503,
  "idempotency-response-not-saved",
  "The request has run, but its answer is not saved yet",
  "Retry with the same key to get the answer.",
);
export const tooLarge = (most: number) => problem(413, "request-too-large", "The request is too large", `The body may have at most ${most} bytes.`);

/** Renews a claim or permit at a third of its life, until it is lost or the result is called. */
export function keepAlive(lifeMs: number, renew: () => Promise<unknown>, onError: (error: unknown) => void) {
  const inFlight = new Set<Promise<unknown>>();
  const failed = (error: unknown) => (isNotOwner(error) ? clearInterval(timer) : onError(error));
  const timer = setInterval(() => {
    const call = renew().catch(failed).finally(() => inFlight.delete(call));
    inFlight.add(call);
  }, Math.min(lifeMs / 3, 60_000)).unref();
  return () => (clearInterval(timer), Promise.all(inFlight));
}

/** Calls back once the client's connection is done with, which may be at once. */
export function onClose(res: ServerResponse, callback: () => void) {
  if (res.closed || res.destroyed) callback();
  else res.once("close", callback);
}

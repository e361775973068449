import type { OutgoingHttpHeader, OutgoingHttpHeaders, ServerResponse } from "node:http";

import type { Schemas } from "../index.js";
import { encoded, lines, notSaved, send } from "./exchange.js";

type Answer = Pick<Schemas["Completion"], "response" | "response_too_large">;

/**
 * Records what a handler sends, up to a size. A stream passes as it is written, but the client gets the end only after `save` has
 * reported true, so nobody holds an answer that a retry might contradict.
 */
export function record(res: ServerResponse, mostStored: number, save: (answer: Answer) => Promise<boolean>) {
  const { setHeader, writeHead, flushHeaders, write, end } = res;
  const outer = copyHeaders(res);
  let head: { status: number; headers: OutgoingHttpHeaders } | undefined;
  let [chunks, size, opened, ended] = [[] as Buffer[], 0, false, false];
  let last: Buffer | undefined;

  // Middleware further in hooks into writeHead, to set its headers at the last moment.
  const takeHead = () => (head ?? res.writeHead(res.statusCode), head!);
  const open = (headers: OutgoingHttpHeaders) => {
    if (opened) return;
    opened = true;
    res.writeHead = writeHead;
    Reflect.deleteProperty(res, "headersSent");
    res.statusCode = head!.status;
    for (const name of res.getHeaderNames()) if (!(name in headers)) res.removeHeader(name);
    for (const [name, value] of Object.entries(headers)) if (String(res.getHeader(name)) !== String(value)) res.setHeader(name, value!);
  };
  const take = ([data, encoding]: unknown[]) => {
    const chunk = typeof data === "string" ? Buffer.from(data, typeof encoding === "string" ? (encoding as BufferEncoding) : "utf8") : Buffer.from(data as Uint8Array);
    takeHead();
    if ((size += chunk.length) <= mostStored) chunks.push(chunk);
    else chunks = [];
    return chunk;
  };
  const callbackIn = (args: unknown[]) => args.find((arg) => typeof arg === "function") as (() => void) | undefined;

  // Node would refuse too. Otherwise an error handler's body would go out under the handler's status.
  res.setHeader = (name, value) => {
    if (head && !opened && !ended) throw Object.assign(new Error("Cannot set headers after they are sent to the client"), { code: "ERR_HTTP_HEADERS_SENT" });
    return setHeader.call(res, name, value);
  };
  res.writeHead = (status: number, ...args: unknown[]) => {
    if (head) return res;
    if (!(status >= 100 && status <= 999)) throw new RangeError(`Invalid status code: ${status}`);
    res.statusCode = status;
    if (typeof args[0] === "string") res.statusMessage = args[0];
    addHeaders(res, args.find((arg) => typeof arg === "object"));
    head = { status, headers: copyHeaders(res) };
    Object.defineProperty(res, "headersSent", { value: true, configurable: true });
    return res;
  };
  res.flushHeaders = () => {
    const { status, headers } = takeHead();
    if (ended || status === 204 || String(headers["content-length"]) === "0") return; // they would be the whole answer
    open(headers);
    flushHeaders.call(res);
  };
  res.write = (...args: unknown[]) => {
    if (ended) return false;
    const chunk = take(args);
    if (size >= Number(head!.headers["content-length"])) {
      last = last ? Buffer.concat([last, chunk]) : chunk;
      process.nextTick(() => callbackIn(args)?.());
      return true;
    }
    open(head!.headers);
    // A slow or lost client must not stall a handler whose answer still fits.
    return write.call(res, chunk, "utf8", () => callbackIn(args)?.()) || size <= mostStored || res.destroyed;
  };
  res.end = (...args: unknown[]) => {
    if (ended) return res;
    const rest = Buffer.concat([...(last ? [last] : []), take(args[0] && typeof args[0] !== "function" ? args : [""])]);
    ended = true;
    Object.defineProperty(res, "writableEnded", { value: true, configurable: true });
    const response = { status: head!.status, headers: lines(head!.headers), ...encoded(Buffer.concat(chunks)) };
    chunks = [];
    save({ response, response_too_large: size > mostStored })
      .then((saved) => {
        Reflect.deleteProperty(res, "writableEnded");
        Object.assign(res, { write, end });
        if (!saved && opened) return void res.destroy();
        open(saved ? head!.headers : outer);
        if (saved) res.end(rest, callbackIn(args));
        else send(res, notSaved);
      })
      .catch((error) => res.destroy(error));
    return res;
  };
  return {
    get begun() {
      return head !== undefined;
    },
    get size() {
      return size;
    },
    get ended() {
      return ended;
    },
  };
}

function copyHeaders(res: ServerResponse): OutgoingHttpHeaders {
  return structuredClone(res.getHeaders());
}

/** Sets the headers that writeHead was given: an object, a list of pairs, or a flat list. */
export function addHeaders(res: ServerResponse, given: unknown) {
  const list: unknown[] = Array.isArray(given) ? given : Object.entries(given ?? {});
  const flat = Array.isArray(list[0]) ? list.flat() : list;
  for (let i = 0; i < flat.length; i += 2) res.removeHeader(String(flat[i]));
  for (let i = 0; i < flat.length; i += 2) res.appendHeader(String(flat[i]), flat[i + 1] as Exclude<OutgoingHttpHeader, number>);
}

import { subscribe } from "node:diagnostics_channel";
import type { IncomingMessage } from "node:http";

const arrived = new WeakMap<IncomingMessage, { chunks: Buffer[]; size: number }>();
let mostKept = 0;

/**
 * Keeps the bytes of every request with a key as they arrive. A body parser that is mounted first leaves only what it
 * made of them, and that would not match a retry which reaches a service in another language.
 */
export function keepBodies(most: number) {
  if (mostKept === 0) subscribe("http.server.request.start", (message) => keep((message as { request: IncomingMessage }).request));
  mostKept = Math.max(mostKept, most);
}

function keep(req: IncomingMessage) {
  if (req.headers["idempotency-key"] === undefined) return;
  const body = { chunks: [] as Buffer[], size: 0 };
  const { push } = req;
  arrived.set(req, body);
  req.push = (chunk: Buffer | null, encoding) => {
    if (chunk && (body.size += chunk.length) <= mostKept) body.chunks.push(chunk);
    else if (chunk) body.chunks = [];
    return push.call(req, chunk, encoding);
  };
}

/** Returns the bytes of a body, and leaves them for a parser that comes later. */
export async function readBody(req: IncomingMessage, most: number): Promise<Buffer | "too large" | "cut short"> {
  if (Number(req.headers["content-length"]) > most) return "too large";
  if (!req.readableDidRead) return readAhead(req, most);
  const body = arrived.get(req);
  if (!body) throw new Error("The body was consumed before Penstock's middleware could read it. Mount that before the body parser.");
  // A multipart parser may leave the end unread.
  if (!req.complete && !req.destroyed) await new Promise((resolve) => req.once("close", resolve).resume());
  return body.size > most ? "too large" : req.complete ? Buffer.concat(body.chunks) : "cut short";
}

async function readAhead(req: IncomingMessage, most: number): Promise<Buffer | "too large" | "cut short"> {
  const chunks: Buffer[] = [];
  await new Promise(setImmediate); // Node has now parsed what came with the headers
  for (let size = 0; ; ) {
    if (req.readableLength > 0) {
      chunks.push(req.read());
      if ((size += chunks.at(-1)!.length) > most) return "too large";
    }
    if (req.complete) {
      const body = Buffer.concat(chunks);
      req.unshift(body); // in the tick of the last read, or the stream would end
      return body;
    }
    if (req.destroyed) return "cut short";
    await new Promise<void>((resolve) => {
      const wake = () => (req.off("readable", wake).off("close", wake), resolve());
      req.on("readable", wake).on("close", wake);
    });
  }
}

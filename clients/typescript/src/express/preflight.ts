import type { ServerResponse } from "node:http";

import type { Schemas } from "../index.js";
import type { Request } from "./exchange.js";
import { addHeaders } from "./recorder.js";

/** Readies a preflight, which nobody is charged for, so that a handler that ignores the method has nothing to act on or to give away. */
export function passPreflight(req: Request, res: ServerResponse, kept: Schemas["Headers"]) {
  req.headers = Object.fromEntries(Object.entries(kept).map(([name, values]) => [name.toLowerCase(), values.join(", ")]));
  req.url = req.url!.split("?")[0]!;
  req.originalUrl &&= req.originalUrl.split("?")[0]!;
  Object.defineProperty(req, "query", { value: {}, configurable: true, writable: true }); // Express 4 has parsed it already

  const { writeHead } = res;
  res.writeHead = (status: number, ...args: unknown[]) => {
    addHeaders(res, args.find((arg) => typeof arg === "object"));
    for (const name of res.getHeaderNames()) {
      if (name !== "vary" && !(status < 300 && name.startsWith("access-control-"))) res.removeHeader(name);
    }
    return writeHead.call(res, 204, "No Content" as never); // after which Node drops any body
  };
}

import type { Request } from "./exchange.js";

type Route = { methods: Record<string, boolean> } & Record<string, (handler: typeof note) => void>;

const listeners = new WeakMap<Request, () => void>();
const watched = new WeakMap<Route, Set<string>>();

/**
 * Calls back if a route's handler throws, rejects or passes an error to `next`. Express shows errors only to error
 * handlers that come later, so this adds one to the end of each route that the request enters.
 */
export function onThrow(req: Request & { route?: Route }, callback: () => void) {
  listeners.set(req, callback);
  let current = req.route;
  const watch = (route?: Route) => {
    current = route;
    const method = route?.methods?.["_all"] ? "all" : req.method!.toLowerCase();
    if (!route?.[method] || watched.get(route)?.has(method)) return;
    watched.set(route, (watched.get(route) ?? new Set<string>()).add(method));
    route[method](note);
  };
  watch(current);
  Object.defineProperty(req, "route", { get: () => current, set: watch, configurable: true, enumerable: true });
}

// An error that http-errors exposes, such as a body parser's 400, is an answer that someone chose.
function note(error: unknown, req: Request, _res: unknown, next: (error: unknown) => void) {
  if ((error as { expose?: unknown }).expose !== true) listeners.get(req)?.();
  next(error);
}

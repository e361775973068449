import type { Request } from "./exchange.js";

type Route = { methods: Record<string, boolean> };

const listeners = new WeakMap<Request, () => void>();
const watched = new WeakMap<object, Set<string>>();

/**
 * Calls back if a handler throws, rejects or passes an error to `next`. Express shows errors only to error
 * handlers that come later, so this adds one to the end of the application and of each route that the request enters.
 */
export function onThrow(req: Request & { route?: Route; app?: object }, callback: () => void) {
  listeners.set(req, callback);
  append(req.app, "use");
  let current = req.route;
  const watch = (route?: Route) => {
    current = route;
    append(route, route?.methods?.["_all"] ? "all" : req.method!.toLowerCase());
  };
  watch(current);
  Object.defineProperty(req, "route", { get: () => current, set: watch, configurable: true, enumerable: true });
}

function append(owner: object | undefined, method: string) {
  if (!owner || watched.get(owner)?.has(method)) return;
  watched.set(owner, (watched.get(owner) ?? new Set<string>()).add(method));
  (owner as Record<string, (handler: typeof note) => void>)[method]?.(note);
}

// An error that http-errors exposes, such as a body parser's 400, is an answer that someone chose.
function note(error: unknown, req: Request, _res: unknown, next: (error: unknown) => void) {
  if ((error as { expose?: unknown }).expose !== true) listeners.get(req)?.();
  next(error);
}

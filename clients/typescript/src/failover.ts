type Fetch = (request: Request) => Promise<Response>;

// What a node without its Valkey answers, or a proxy without its node.
const outages = new Set([502, 503, 504]);

/** Returns a fetch that takes requests made for the first of several URLs to whichever of them works. */
export function failingOver(urls: string[], send: Fetch = (request) => fetch(request)): Fetch {
  const bases = urls.map((url) => new URL(url).href.replace(/\/$/, ""));
  let current = 0;
  // Calls that fail together move the client on only once.
  const leave = (at: number) => {
    if (current === at) current = (at + 1) % bases.length;
  };

  return async (request) => {
    const { method, headers, signal } = request;
    const path = request.url.slice(bases[0]!.length);
    const body = request.body ? await request.arrayBuffer() : null;
    for (let at = current, left = bases.length - 1; ; at = (at + 1) % bases.length, left--) {
      try {
        const response = await send(new Request(bases[at] + path, { method, headers, body, signal }));
        if (outages.has(response.status)) leave(at);
        return response;
      } catch (error) {
        // A caller that gives up says nothing about the node.
        if (!signal.aborted || signal.reason?.name === "TimeoutError") leave(at);
        if (left === 0 || !neverConnected(error)) throw error;
      }
    }
  };
}

// Only Node says why a fetch failed. Elsewhere the call fails, and the next one goes to the next URL.
export function neverConnected(error: unknown): boolean {
  const { syscall, code, cause, errors } = (error ?? {}) as { syscall?: string; code?: string; cause?: unknown; errors?: unknown[] };
  if (syscall === "connect" || syscall === "getaddrinfo" || code === "UND_ERR_CONNECT_TIMEOUT") return true;
  return errors?.length ? errors.every(neverConnected) : cause !== undefined && neverConnected(cause);
}

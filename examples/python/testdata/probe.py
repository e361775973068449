"""The ASGI middleware around a handler that the tests control. internal/test/scenario describes the routes."""

import asyncio
import http.client
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import uvicorn
from penstock_asgi import App, Idempotency, Limit, Message, Penstock, Receive, Scope, Send
from starlette.applications import Starlette
from starlette.authentication import SimpleUser
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Mount, request_response
from starlette.websockets import WebSocket

threads = ThreadPoolExecutor(100)


def identify(scope: Scope) -> tuple[str | None, str | None]:
    return Headers(scope=scope).get("X-Tenant"), Headers(scope=scope).get("X-Caller")


def ask(request: Request, body: bytes) -> http.client.HTTPResponse:
    headers = {name: value for name, value in request.headers.items() if name not in ("content-length", "transfer-encoding")}
    headers |= {"Idempotency-Attempt": str(getattr(request.state, "idempotency_attempt", 0)), "Connection": "close"}
    query = request.scope["query_string"].decode()
    origin = http.client.HTTPConnection(urlsplit(sys.argv[2]).netloc)
    origin.request(request.method, request.url.path + (query and "?" + query), body, headers)
    return origin.getresponse()


async def forward(request: Request) -> Response:
    run = asyncio.get_running_loop().run_in_executor
    answer = await run(threads, ask, request, await request.body())
    headers = {name: value for name, value in answer.getheaders() if name not in ("Date", "Connection", "Transfer-Encoding")}
    if request.url.path.startswith("/stream/"):
        return StreamingResponse(iter(answer.read1, b""), answer.status, headers)
    return Response(await run(threads, answer.read), answer.status, headers)


async def live(scope: Scope, receive: Receive, send: Send) -> None:
    """Gives the server's start and stop to one middleware, as if that stood around the whole application."""

    async def announce() -> Message:
        if (message := await receive())["type"] == "lifespan.shutdown":
            print(json.dumps({"msg": "stopping"}), flush=True)
        return message

    await Limit(Starlette(), penstock, "probe")(scope, announce, send)


async def linger(scope: Scope, receive: Receive, send: Send) -> None:
    """Sends all that the client waits for, but not the message that ends the answer."""
    status = int(scope["query_string"])
    await send({"type": "http.response.start", "status": status, "headers": [(b"content-length", b"2")] if status == 200 else []})
    if status == 200 and scope["method"] != "HEAD":
        await send({"type": "http.response.body", "body": b"v1", "more_body": True})
    while (await receive())["type"] != "http.disconnect":
        pass


async def converse(scope: Scope, receive: Receive, send: Send) -> None:
    websocket = WebSocket(scope, receive, send)
    await websocket.accept()
    await websocket.receive()


def surround(app: App) -> App:
    async def outermost(scope: Scope, receive: Receive, send: Send) -> None:
        async def echo(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["X-Request-Id"] = Headers(scope=scope).get("X-Request-Id", "")
            await send(message)

        if member := scope["type"] == "http" and Headers(scope=scope).get("X-Member"):
            scope["user"] = SimpleUser(member)
        await (live(scope, receive, send) if scope["type"] == "lifespan" else app(scope, receive, echo))

    return outermost


penstock = Penstock(sys.argv[1], identify=identify, max_request_size=1 << 20, timeout=20)
handler = request_response(forward)
routes = {
    # A whole application, whose own error handler sends a 500 and raises again.
    "/idem/hold": Idempotency(Starlette(routes=[Mount("/", handler)]), penstock, lock_ms=2000),
    "/idem/retry": Idempotency(handler, penstock, lock_ms=2000, on_unknown="retry"),
    "/idem/wait": Idempotency(handler, penstock, required=True, wait_ms=20_000),
    "/limit/exact": Limit(handler, penstock, "probe"),
    "/limit/pair": Limit(handler, penstock, "pair"),
    "/limit/flight": Limit(handler, penstock, "flight"),
    "/limit/linger": Limit(linger, penstock, "flight"),
    "/limit/socket": Limit(converse, penstock, "flight", charge=lambda scope: {"cost": int(Request(scope).method == "GET")}),
    "/limit/allow": Limit(handler, penstock, "probe", on_outage="allow"),
    "/limit/missing": Limit(handler, penstock, "missing"),
    "/both": Limit(Idempotency(handler, penstock), penstock, "both"),
    "/billed": Limit(Idempotency(handler, penstock), penstock, "billed", charge=lambda _: {"units": {"tokens": 10}}),
    "/slow": Idempotency(handler, penstock, lock_ms=4000, on_unknown="retry"),
    "/parsed": Idempotency(handler, penstock),
    "/twice": Idempotency(Idempotency(handler, penstock), penstock),
    "/stream": Idempotency(handler, penstock),
    "/gzip/inner": Idempotency(GZipMiddleware(handler, minimum_size=0), penstock),
    "/gzip/outer": GZipMiddleware(Idempotency(handler, penstock), minimum_size=0),
}
listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
print(json.dumps({"msg": "ready", "listen": f"127.0.0.1:{listener.getsockname()[1]}"}), flush=True)
app = surround(Starlette(routes=[Mount(path, inner) for path, inner in routes.items()]))
uvicorn.Server(uvicorn.Config(app, lifespan="on", log_level="warning")).run([listener])

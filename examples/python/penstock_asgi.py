"""ASGI middleware for Penstock's limits and idempotency, as for Starlette or FastAPI.

Copy this file into your project. It needs Python 3.11 and asyncio. The server
applies every rule, so the records are those of the Go, .NET and Express middleware.
"""

import asyncio
import base64
import http.client
import json
import logging
import math
import selectors
import ssl
import time
import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, Literal
from urllib.parse import quote, urlsplit

Json = dict[str, Any]
Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]
Headers = dict[str, list[str]]

log = logging.getLogger("penstock")

MOST_STORED = 4 << 20  # bytes of an answer
SAVE_WAIT = 10  # seconds for which a client waits while a failed save is retried
HOUR = 3600
DRAIN_WAIT = 20  # seconds for which a stop waits for saves and refunds
CORRECTION_TIME = 600  # seconds for which a correction is repeated; the server remembers its ID for longer


class Outage(Exception):
    """The server failed or gave no answer. The call may have had its effect."""


class NotSent(Outage):
    """The server took no connection, so the call had no effect."""


class Refused(Exception):
    """The server refused the call, as for a wrong access key or an unknown policy."""

    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(f"Penstock answered {status}: {body.decode(errors='replace')}")
        self.status = status


class Penstock:
    """A server, and what all the middleware of a service shares.

    identify returns the tenant and caller of a request, from something verified.
    credential_headers count as credentials beside those whose names say so.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8379",
        access_key: str | None = None,
        *,
        identify: Callable[[Scope], tuple[str | None, str | None]] = lambda _: (None, None),
        credential_headers: Iterable[str] = (),
        max_request_size: int = 10 << 20,
        timeout: float = 5,
    ) -> None:
        if not 0 < max_request_size <= 16 << 20:
            raise ValueError("max_request_size must be from 1 byte to 16 MiB")
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https"):
            raise ValueError("url must start with http:// or https://")
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {access_key}"} if access_key else {})
        self._identify, self._credential_headers, self._timeout = identify, list(credential_headers), timeout
        self.max_request_size = max_request_size
        self._idle: deque[http.client.HTTPConnection] = deque()
        self._down_since = math.inf
        # Duplicates that wait must not take the threads that renew and complete what they wait for.
        self._threads, self._waiting = ThreadPoolExecutor(64), ThreadPoolExecutor(256)

    async def ask(self, route: str, body: Json, *, repeatable: bool = False) -> Json:
        """Makes a call that a request waits for. It waits out a restart, until the server has refused connections
        for a whole timeout. A call that may have arrived is made once more only if it is repeatable."""
        began, in_doubt = time.monotonic(), None
        while True:
            try:
                return await self.call(route, body)
            except Outage as error:
                if isinstance(error, NotSent):
                    again, self._down_since = True, min(began, self._down_since)
                else:
                    again, in_doubt = repeatable and not in_doubt, error
                if not again or time.monotonic() - min(began, self._down_since) >= self._timeout:
                    raise in_doubt or error
            await asyncio.sleep(0.05)

    async def call(self, route: str, body: Json) -> Json:
        wait = body.get("wait_ms", 0) / 1000
        posting = (self._waiting if wait else self._threads).submit(self._post, route, body, self._timeout + wait)
        try:
            status, reply = await asyncio.wait_for(asyncio.wrap_future(posting), self._timeout + wait)
        except (OSError, http.client.HTTPException) as error:
            raise Outage(f"{route}: {error!r}") from error
        self._down_since = math.inf
        if status >= 300:
            raise Outage(f"{route}: {Refused(status, reply)}") if status >= 500 else Refused(status, reply)
        return dict(json.loads(reply or "{}"))

    def _post(self, route: str, body: Json, timeout: float) -> tuple[int, bytes]:
        connection = self._connection()
        try:
            connection.sock.settimeout(timeout)
            connection.request("POST", f"{self._url.path.rstrip('/')}/v1/{route}", json.dumps(body).encode(), self._headers)
            response = connection.getresponse()
            reply = response.read()
        except BaseException:
            connection.close()
            raise
        if connection.sock:
            self._idle.append(connection)
        return response.status, reply

    def _connection(self) -> http.client.HTTPConnection:
        with suppress(IndexError), selectors.DefaultSelector() as selector:
            while connection := self._idle.pop():
                selector.register(connection.sock, selectors.EVENT_READ)
                if not selector.select(0):
                    return connection
                selector.unregister(connection.sock)  # the server has closed it
                connection.close()
        connect = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        connection = connect(self._url.netloc, timeout=self._timeout)
        try:
            connection.connect()
        except OSError as error:
            raise NotSent(f"{self._url.netloc}: {error!r}") from error
        return connection

    def describe(self, scope: Scope) -> Json:
        """Describes a request, without its body, for the server to apply its rules to."""
        tenant, caller = self._identify(scope)
        path = scope.get("raw_path") or quote(scope["path"])
        path = path.encode() if isinstance(path, str) else path  # an older uvicorn gives a WebSocket's as text
        chain = (scope.get("extensions") or {}).get("tls", {}).get("client_cert_chain", ())
        request = {
            "method": scope["method"],
            "target": (path.partition(b"?")[0] + b"?" + scope["query_string"]).decode("latin-1"),
            "headers": _named(scope["headers"]),
            "header_encoding": "latin1",
            "preset_headers": dict(scope.get("penstock.limits", {})),
            "credential_headers": self._credential_headers,
            "certificate": next((base64.b64encode(ssl.PEM_cert_to_DER_cert(pem)).decode() for pem in chain), None),
        }
        return {"tenant": tenant, "caller": caller, "request": request}


class Limit:
    """Charges each request to a policy, for its tenant and caller or else for the client's address.

    A WebSocket's handshake counts as a GET, and keeps its permit while the socket is open.
    charge returns the cost or units of a request. While the server is unavailable,
    on_outage="deny" answers 503, and "allow" lets requests pass uncounted.
    """

    def __init__(
        self, app: App, penstock: Penstock, policy: str, *, charge: Callable[[Scope], Json] = lambda _: {}, on_outage: Literal["deny", "allow"] = "deny"
    ) -> None:
        self.app, self.penstock, self.charge, self.on_outage = app, penstock, charge, on_outage
        self.route = f"policies/{quote(policy, safe='')}/"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] not in ("http", "websocket"):
            return await self.app(scope, receive, _draining(send))
        request = scope if scope["type"] == "http" else {**scope, "type": "http", "method": "GET"}
        claim: _Claim | None = scope.get("penstock.claim")
        if claim:
            claim.not_run = True
        described = self.penstock.describe(request)
        if getattr(scope.get("user"), "is_authenticated", False):  # whoever has signed in sends no preflight, and is counted
            described["request"]["headers"].pop("access-control-request-method", None)
        subject = {"tenant": described["tenant"], "caller": described["caller"], "address": (scope.get("client") or [None])[0] or "local"}
        try:
            decision = await self.penstock.ask(self.route + "check", self.charge(request) | described | subject)
        except Outage as error:
            log.warning("%s", error)
            decision = {} if self.on_outage == "allow" else {"response": _UNAVAILABLE}
        if "preflight" in decision:
            return await _pass_preflight(self.app, scope, send, decision["preflight"])

        # Limits further in put their own figures here, together with these.
        outermost, headers = "penstock.limits" not in scope, scope.get("penstock.limits", {})
        headers.update(decision.get("headers", {}))
        ending, status = scope.setdefault("penstock.ending", {}), 500

        async def announce(message: Message) -> None:
            nonlocal status
            if message["type"] in ("http.response.start", "websocket.http.response.start", "websocket.accept"):
                status = message.get("status", 101)
                message = {**message, "headers": [*(message.get("headers") or ()), *(_lines(headers) if outermost else ())]}
            await send(message)

        if refusal := decision.get("response"):
            if decision.get("recorded") and not claim and request is scope:
                refusal = await self._replay(scope, receive, described, refusal)
            return await _stand_in(scope, announce, refusal)
        if claim:
            claim.not_run = False
        scope["penstock.limits"] = headers
        try:
            if "permit" in decision:
                await self._hold(scope, receive, announce, subject | {"permit": decision["permit"]}, decision["permit_ttl_ms"])
            else:
                await self.app(scope, receive, announce)
        finally:
            if "corrections" in decision:
                _spawn(self._correct(decision["corrections"], status, "not_run" in ending))

    async def _correct(self, corrections: Json, status: int, not_run: bool) -> None:
        due = (corrections["failed"] if status >= 400 else []) + (corrections["not_run"] if not_run else [])
        for delta in corrections["unauthorized"] if status == 401 else due:
            # A doubt has no ID of its own, so it is sent once.
            await _insist(partial(self.penstock.call, self.route + "adjust", delta), 0 if delta.get("doubted") else CORRECTION_TIME)

    async def _hold(self, scope: Scope, receive: Receive, send: Send, permit: Json, life_ms: int) -> None:
        """Keeps a permit until the handler has answered, and frees it before the client can ask again."""
        renewal, held, due = _Renewal(self.penstock, self.route + "renew", permit, life_ms), True, math.inf

        async def release() -> None:
            nonlocal held
            if held:
                held = False
                renewal.stop()
                await asyncio.wait([_spawn(_insist(lambda: self.penstock.call(self.route + "release", permit), life_ms / 1000))], timeout=1)

        async def send_last(message: Message) -> None:
            nonlocal due
            if message["type"] == "http.response.start":
                due = _due(message, scope["method"])
            elif message["type"] == "http.response.body":
                due = due - len(message.get("body", b"")) if message.get("more_body") else 0
            if due <= 0:
                await release()
            await send(message)

        try:
            await self.app(scope, receive, send_last)
        finally:
            await release()

    async def _replay(self, scope: Scope, receive: Receive, described: Json, refusal: Json) -> Json:
        """Returns what a refused request gets if it repeats one that has run."""
        body = await _read(scope, receive, self.penstock.max_request_size)
        if not isinstance(body, bytes):
            return refusal
        try:
            claim = await self.penstock.ask("idempotency/begin", _with_body(described, body) | {"peek": True}, repeatable=True)
        except Outage:
            return _UNAVAILABLE
        response: Json = claim.get("response", refusal)
        if claim["state"] == "unknown" and "Retry-After" in refusal["headers"]:
            response["headers"]["Retry-After"] = refusal["headers"]["Retry-After"]
        return response


class Idempotency:
    """Runs a POST, PUT, PATCH or DELETE with an Idempotency-Key at most once, and gives every retry the first answer.

    With on_unknown="retry", the next request after a crash or a 5xx runs the handler
    again, which must look at request.state.idempotency_attempt.
    """

    def __init__(
        self,
        app: App,
        penstock: Penstock,
        *,
        required: bool = False,
        retention_ms: int = 24 * HOUR * 1000,
        lock_ms: int | None = None,
        wait_ms: int = 0,
        on_unknown: Literal["hold", "retry"] = "hold",
    ) -> None:
        self.app, self.penstock, self.required = app, penstock, required
        self.terms: Json = {"retention_ms": retention_ms, "lock_ms": lock_ms, "wait_ms": wait_ms, "on_unknown": on_unknown}
        self._withdrawing = 0  # bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"].upper() not in ("POST", "PUT", "PATCH", "DELETE") or "penstock.claim" in scope:
            return await self.app(scope, receive, _draining(send))
        keyed = "idempotency-key" in _named(scope["headers"])
        if not keyed and not self.required:
            return await self.app(scope, receive, send)
        body = await _read(scope, receive, self.penstock.max_request_size) if keyed else b""
        if not isinstance(body, bytes):
            return await _stand_in(scope, send, body)

        described = self.penstock.describe(scope)
        begin = self.terms | _with_body(described, body) | {"claim_id": uuid.uuid4().hex}
        try:
            granted = await self.penstock.ask("idempotency/begin", begin, repeatable=True)
        except asyncio.CancelledError:
            _spawn(self._withdraw(begin))
            raise
        except Outage as error:
            log.warning("%s", error)
            if not isinstance(error, NotSent):
                _spawn(self._withdraw(begin))
            return await _stand_in(scope, send, _UNAVAILABLE)
        if "response" in granted:
            return await _stand_in(scope, send, granted["response"])

        del begin
        claim = scope["penstock.claim"] = _Claim(self, granted, described["request"], body, receive, send)
        scope.setdefault("state", {})["idempotency_attempt"] = granted["attempt"]
        # An answer that went by an extension, as a file may, would not be recorded.
        scope["extensions"] = {name: value for name, value in scope.get("extensions", {}).items() if not name.startswith("http.response.")}
        if coding := granted.get("accept_encoding"):
            scope["headers"] = [line for line in scope["headers"] if line[0].lower() != b"accept-encoding"] + _lines({"accept-encoding": [coding]})
        await claim.run(scope)

    async def _withdraw(self, begin: Json) -> None:
        """Takes back a claim whose reply never came, which would lapse into an unknown outcome although nothing ran."""

        async def take_back() -> None:
            claim = await self.penstock.call("idempotency/begin", begin | {"wait_ms": 0})
            if "token" in claim:
                await self.penstock.call("idempotency/abort", {"key": claim["key"], "token": claim["token"]})

        size = (64 << 10) + len(begin["request"]["body"])
        if self._withdrawing + size <= 64 << 20:
            self._withdrawing += size
            await _insist(take_back, HOUR / 6)
            self._withdrawing -= size


class _Claim:
    """One run of the application. A stream passes as it is written, but the client gets
    the end only once that is stored, so nobody holds an answer that a retry might contradict."""

    def __init__(self, owner: Idempotency, granted: Json, request: Json, body: bytes, receive: Receive, send: Send) -> None:
        self.owner, self.request, self.client_receive, self.client_send = owner, request, receive, send
        self.ref = {"key": granted["key"], "token": granted["token"]}
        self.renewal = _Renewal(owner.penstock, "idempotency/renew", self.ref, granted["lock_ms"])
        self.unread: list[Message] = [{"type": "http.request", "body": body}]
        self.held: list[Message] = []  # what the client has yet to get
        self.start: Message = {}
        self.body, self.size, self.due = bytearray(), 0, math.inf
        self.whole = self.streaming = self.ending = self.not_run = False
        self.ended, self.orphaned_at = asyncio.Event(), time.monotonic() + HOUR

    async def run(self, scope: Scope) -> None:
        try:
            await self.owner.app(scope, self.receive, self.send)
        except BaseException:
            await self.end(failed=True)
            raise
        await self.end(failed=False)

    async def receive(self) -> Message:
        """Hides that the client has left, for an hour, since a handler that stopped halfway would leave an unknown outcome."""
        if self.unread:
            return self.unread.pop()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.ended.wait(), self.orphaned_at - time.monotonic())
        return await self.client_receive()

    async def send(self, message: Message) -> None:
        if self.whole:
            return
        if message["type"] == "http.response.start":
            # Middleware further out changes the list in place.
            self.start = {**message, "headers": list(message.get("headers", ()))}
            self.held.append({**message, "headers": list(self.start["headers"])})
            self.due = _due(self.start, self.request["method"])
            return
        self.held.append(message)
        self.size += len(message.get("body", b""))
        if self.size <= MOST_STORED:
            self.body += message.get("body", b"")
        self.whole = not message.get("more_body")
        if self.whole and self.start["status"] < 500:  # an error handler sends its 500 before it raises again
            await self.end(failed=False)
        elif not self.whole and self.size < self.due:
            self.streaming = True
            await self.flush()

    async def flush(self) -> None:
        held, self.held = self.held, []
        with suppress(OSError):  # the client has left
            for message in held:
                await self.client_send(message)

    async def end(self, failed: bool) -> None:
        if self.ending:
            return
        self.ending = True
        saving = _spawn(self.save(failed))  # which outlives a cancelled request
        await asyncio.wait([saving], timeout=SAVE_WAIT)
        self.ended.set()
        if not self.whole:
            return
        if saving.done() and saving.result():
            await self.flush()
        elif self.streaming:
            raise Outage("the answer is not saved yet, so its stream is cut")
        else:
            await _answer(self.client_send, _NOT_SAVED)

    async def save(self, failed: bool) -> bool:
        route, body = "abort" if self.not_run else "abandon", self.ref
        if self.whole and not self.not_run:
            too_large = self.size > MOST_STORED
            response = {"status": self.start["status"], "headers": _named(self.start["headers"]), **_encoded(b"" if too_large else self.body)}
            details = {"request": self.request, "on_unknown": self.owner.terms["on_unknown"], "failed": failed, "response_too_large": too_large}
            route, body = "complete", self.ref | details | {"response": response}
        await self.renewal.stop()  # one that landed after the claim was abandoned would make it pending again
        return await _insist(lambda: self.owner.penstock.call("idempotency/" + route, body), self.owner.terms["retention_ms"] / 1000)


class _Renewal:
    """Renews a claim or permit at a third of its life, until it is lost or stopped."""

    def __init__(self, penstock: Penstock, route: str, ref: Json, life_ms: int) -> None:
        self._stopped = asyncio.Event()
        self._task = _spawn(self._renew(penstock, route, ref, life_ms / 3000))

    def stop(self) -> Awaitable[None]:
        self._stopped.set()
        return self._task

    async def _renew(self, penstock: Penstock, route: str, ref: Json, pause: float) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), pause)
                return
            try:
                await penstock.call(route, ref)
            except (Outage, Refused) as error:
                if isinstance(error, Refused) and error.status == 409:
                    return
                log.warning("%s", error)


async def _insist(call: Callable[[], Awaitable[object]], seconds: float) -> bool:
    """Repeats a call through an outage, and reports whether the server came to accept or refuse it."""
    pause, until = 0.05, time.monotonic() + seconds
    while True:
        try:
            await call()
            return True
        except (Outage, Refused) as error:
            log.warning("%s", error)
            if isinstance(error, Refused) and error.status not in (401, 403):
                return True
        if time.monotonic() + pause >= until:
            return False
        await asyncio.sleep(pause)
        pause = min(2 * pause, 1)


_tasks: set[asyncio.Task[Any]] = set()  # the loop keeps only weak references


def _spawn(work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
    task = asyncio.create_task(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


async def drain() -> None:
    """Waits for saves and refunds that are being retried. Middleware around a whole application does so by itself when the server stops."""
    ours = {task for task in list(_tasks) if task.get_loop() is asyncio.get_running_loop()}
    if ours and (left := (await asyncio.wait(ours, timeout=DRAIN_WAIT))[1]):
        log.error("stopping with %d saves or refunds that the server has not taken", len(left))
        for task in left:
            task.cancel()


def _draining(send: Send) -> Send:
    async def drained(message: Message) -> None:
        if message["type"].startswith("lifespan.shutdown."):
            await drain()
        await send(message)

    return drained


async def _read(scope: Scope, receive: Receive, most: int) -> bytes | Json:
    """Returns the body of a request, or else the answer to send."""
    body = bytearray()
    while max(len(body), _length(scope["headers"]) or 0) <= most:
        message = await receive()
        if message["type"] != "http.request":
            return _UNAVAILABLE  # the client has left
        body += message.get("body", b"")
        if not message.get("more_body") and len(body) <= most:
            return bytes(body)
    return _problem(413, "request-too-large", "The request is too large", f"The body may have at most {most} bytes.")


async def _pass_preflight(app: App, scope: Scope, send: Send, kept: Headers) -> None:
    """Nobody is charged for a preflight, so a handler that ignores the method gets nothing to act on, and gives nothing away."""
    unread, answered = [{"type": "http.request"}], asyncio.Event()

    async def receive() -> Message:
        if not unread:
            await answered.wait()
        return unread.pop() if unread else {"type": "http.disconnect"}

    async def only_cors(message: Message) -> None:
        if message["type"] == "http.response.start":
            named, allows = _named(message.get("headers", ())), message["status"] < 300
            cors = {name: named[name] for name in named if name == "vary" or allows and name.startswith("access-control-")}
            await _answer(send, {"status": 204, "headers": cors})
            answered.set()

    await app({**scope, "headers": _lines(kept), "query_string": b""}, receive, only_cors)


async def _stand_in(scope: Scope, send: Send, response: Json) -> None:
    """Answers in place of the application, which each limit further out then leaves unbilled."""
    scope.get("penstock.ending", {})["not_run"] = True
    if scope["type"] == "http":
        await _answer(send, response)
    elif "websocket.http.response" in (scope.get("extensions") or {}):
        await _answer(send, response, "websocket.http")
    else:
        await send({"type": "websocket.close"})  # which the server turns into a 403


async def _answer(send: Send, response: Json, protocol: str = "http") -> None:
    text = response.get("body", "")
    body = base64.b64decode(text) if response.get("encoding") == "base64" else text.encode()
    length = {} if response["status"] in (204, 304) else {"content-length": [str(len(body))]}
    await send({"type": f"{protocol}.response.start", "status": response["status"], "headers": _lines(response.get("headers", {}) | length)})
    await send({"type": f"{protocol}.response.body", "body": body})


def _named(lines: Iterable[tuple[bytes, bytes]]) -> Headers:
    headers: Headers = {}
    for name, value in lines:
        headers.setdefault(name.decode("latin-1").lower(), []).append(value.decode("latin-1"))
    return headers


def _lines(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, values in headers.items() for value in values]


def _length(lines: Iterable[tuple[bytes, bytes]]) -> int | None:
    return next((int(value) for name, value in lines if name.lower() == b"content-length" and value.isdigit()), None)


def _due(start: Message, method: str) -> float:
    """Returns after how many bytes the client has a whole answer, though the message that ends it may come later."""
    length = 0 if start["status"] in (204, 304) else _length(start.get("headers", ()))
    return math.inf if length is None else 0 if method == "HEAD" else length


def _encoded(body: bytes | bytearray) -> Json:
    return {"body": base64.b64encode(body).decode(), "encoding": "base64"}


def _with_body(described: Json, body: bytes) -> Json:
    return described | {"request": described["request"] | _encoded(body)}


def _problem(status: int, name: str, title: str, detail: str) -> Json:
    headers = {"Content-Type": ["application/problem+json"], "Cache-Control": ["no-store"]} | ({"Retry-After": ["1"]} if status == 503 else {})
    body = {"type": f"urn:penstock:problem:{name}", "title": title, "status": status, "detail": detail}
    return {"status": status, "headers": headers, "body": json.dumps(body)}


# The only answers that the server cannot make for us.
_UNAVAILABLE = _problem(503, "store-unavailable", "The store is unavailable", "The request was not run. Try again.")
_NOT_SAVED = _problem(
    503, "idempotency-response-not-saved", "The request has run, but its answer is not saved yet", "Retry with the same key to get the answer."
)

"""Penstock's three jobs from Python, with nothing but the standard library.

    penstock serve --memory &
    python3 examples/python/shop.py

PENSTOCK_URL names another server, and PENSTOCK_KEY holds an access key.
"""

from __future__ import annotations

import hashlib
import json
import os
import sys
import threading
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

URL = os.environ.get("PENSTOCK_URL", "http://127.0.0.1:8379").rstrip("/")
KEY = os.environ.get("PENSTOCK_KEY")
WAIT_MS = 20_000


class PenstockError(Exception):
    """A problem from the server, or a state in which the caller cannot go on."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def call(route: str, **body: Any) -> Any:
    headers = {"Content-Type": "application/json"}
    if KEY:
        headers["Authorization"] = f"Bearer {KEY}"
    request = urllib.request.Request(f"{URL}/v1/{route}", json.dumps(body).encode(), headers)
    try:
        with urllib.request.urlopen(request, timeout=10 + body.get("wait_ms", 0) / 1000) as reply:
            return json.loads(reply.read() or "null")
    except urllib.error.HTTPError as error:
        raise PenstockError(f"{error.code}: {error.read().decode(errors='replace')}", error.code) from None


def once(key: str, request: Any, operation: Callable[[Any], Any]) -> Any:
    """Runs operation(request) at most once for the key. Retries get its result.

    The lock lasts 30 seconds. A longer operation calls idempotency/renew.
    """
    fingerprint = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
    claim = call("idempotency/begin", key=key, fingerprint=fingerprint, wait_ms=WAIT_MS)
    if claim["state"] == "completed":
        return json.loads(claim["response"]["body"])
    if claim["state"] != "acquired":
        raise PenstockError(claim["state"])  # pending, conflict or unknown
    try:
        result = operation(request)
    except Exception:
        # It may have had its effect. Only a failure that surely had none may abort.
        call("idempotency/abandon", key=key, token=claim["token"])
        raise
    call("idempotency/complete", key=key, token=claim["token"], response={"status": 200, "body": json.dumps(result)})
    return result


def cached(key: str, ttl_ms: int, load: Callable[[], str]) -> str:
    """Returns the text under the key. Of all who find it missing, one calls load()."""
    entry = call("cache/get", key=key, wait_ms=WAIT_MS)
    if "token" not in entry:
        if "value" not in entry:
            raise PenstockError(entry["state"])  # busy: the loader outlasted the wait
        return str(entry["value"])
    try:
        value = load()
    except Exception:
        call("cache/abandon", key=key, token=entry["token"])  # a waiter takes over
        raise
    try:
        call("cache/fill", key=key, token=entry["token"], value=value, ttl_ms=ttl_ms)
    except PenstockError as error:
        if error.status != 409:  # a purge during the load only means that it is not stored
            raise
    return value


def main() -> None:
    run = uuid.uuid4()  # new keys, so that the example can be run again
    work, lock = [], threading.Lock()

    def slowly(name: str, result: str) -> str:
        time.sleep(0.1)
        with lock:
            work.append(name)
        return result

    def login(_: int) -> Any:
        return call("limits/check", key=f"login:{run}", limit=3, period_ms=3_600_000, algorithm="token_bucket")["allowed"]

    def pay(_: int) -> Any:
        return once(f"pay:{run}", {"cents": 2000}, lambda _: slowly("charge", str(uuid.uuid4())))

    def menu(_: int) -> str:
        return cached(f"menu:{run}", 60_000, lambda: slowly("load", "soup"))

    with ThreadPoolExecutor(8) as pool:
        logins, receipts, menus = (list(pool.map(job, range(8))) for job in (login, pay, menu))
    print(f"8 logins: {sum(logins)} allowed")
    print(f"8 tries to pay: {work.count('charge')} charge, {len(set(receipts))} receipt")
    print(f"8 readers: {work.count('load')} load, {menus.count('soup')} served")


if __name__ == "__main__":
    try:
        main()
    except (PenstockError, OSError) as error:
        sys.exit(f"{URL}: {error}")

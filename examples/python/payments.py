"""A service behind penstock proxy whose payments heal themselves after a crash.

    python3 examples/python/payments.py 8080 payments.db &
    penstock proxy --listen :8000 --upstream 127.0.0.1:8080 --config examples/python/payments.yaml
    curl localhost:8000/payments -H 'Idempotency-Key: pay-42' --json '{"amount": 5}'
"""

import json
import re
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

SCHEMA = """
CREATE TABLE IF NOT EXISTS payments (
    id INTEGER PRIMARY KEY, tenant TEXT, caller TEXT, key TEXT, amount INTEGER,
    UNIQUE (tenant, caller, key));
-- No attempt with this number or a lower one may pay.
CREATE TABLE IF NOT EXISTS fences (
    tenant TEXT, caller TEXT, key TEXT, attempt INTEGER,
    PRIMARY KEY (tenant, caller, key));
"""

Scope = tuple[str, str, str]  # the tenant, caller and key
Json = dict[str, Any]


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    """Takes the write lock first, so that pay and resolve never overlap."""
    with closing(sqlite3.connect(sys.argv[2], timeout=30)) as db, db:
        db.execute("BEGIN IMMEDIATE")
        yield db


def receipt(db: sqlite3.Connection, scope: Scope) -> Json | None:
    row = db.execute("SELECT id, amount FROM payments WHERE (tenant, caller, key) = (?, ?, ?)", scope).fetchone()
    return {"id": row[0], "amount": row[1]} if row else None


def pay(scope: Scope, attempt: int, amount: int) -> Json | None:
    """Returns the receipt, or None if the attempt has been fenced off."""
    with transaction() as db:
        # The check and the payment are one transaction, however long we stalled before it.
        if db.execute("SELECT 1 FROM fences WHERE (tenant, caller, key) = (?, ?, ?) AND attempt >= ?", (*scope, attempt)).fetchone():
            return None
        db.execute("INSERT OR IGNORE INTO payments (tenant, caller, key, amount) VALUES (?, ?, ?, ?)", (*scope, amount))
        return receipt(db, scope)


def resolve(scope: Scope, attempt: int) -> Json:
    with transaction() as db:
        if paid := receipt(db, scope):
            headers = {"Content-Type": ["application/json"]}
            return {"outcome": "ran", "response": {"status": 201, "headers": headers, "body": json.dumps(paid)}}
        # The attempt has not paid yet. The fence commits before we answer, so it never will.
        db.execute("INSERT INTO fences VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET attempt = max(attempt, excluded.attempt)", (*scope, attempt))
        return {"outcome": "not_run"}


def unquote(key: str) -> str:
    """The resolver is asked about a quoted key without its quotes and parameters."""
    quoted = re.match(r'"((?:[^"\\]|\\.)*)"', key)
    return re.sub(r"\\(.)", r"\1", quoted[1]) if quoted else key


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        try:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/resolve":
                self.answer(200, resolve((body["tenant"], body["caller"], body["key"]), body["attempt"]))
            elif self.path != "/payments":
                self.answer(404, {"error": "no such path"})
            elif paid := pay(self.scope(), int(self.headers["Idempotency-Attempt"]), int(body["amount"])):
                self.answer(201, paid)
            else:  # Penstock does not store a 503 with Retry-After
                self.answer(503, {"error": "this attempt came too late"})
        except (KeyError, TypeError, ValueError) as error:
            self.answer(400, {"error": f"malformed request: {error}"})

    def scope(self) -> Scope:
        """Finds what the route finds. http.server reads headers as Latin-1, and Penstock as UTF-8."""
        names = "X-Tenant", "X-User", "Idempotency-Key"
        tenant, caller, key = (", ".join(self.headers.get_all(name, [])).encode("latin-1").decode() for name in names)
        return tenant, caller, unquote(key)

    def answer(self, status: int, body: Json) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if status == 503:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(data)


if __name__ == "__main__":
    with closing(sqlite3.connect(sys.argv[2])) as setup:
        setup.executescript(SCHEMA)
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()

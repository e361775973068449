// "go test" starts the server, and names it in PENSTOCK_URL and PENSTOCK_KEY.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Penstock, PenstockError, unwrap } from "../src/index.js";

const { PENSTOCK_URL: url, PENSTOCK_KEY: accessKey } = process.env;
assert.ok(url && accessKey, "run these with go test");
const penstock = new Penstock({ url, accessKey, timeoutMs: 60_000 });
const hour = 3_600_000;

function problem(status: number, type: string, field?: string) {
  return (error: unknown) => {
    assert.ok(error instanceof PenstockError);
    assert.deepEqual([error.status, error.problem?.type, error.problem?.field], [status, `urn:penstock:problem:${type}`, field]);
    return true;
  };
}

test("a limit admits exactly its allowance", async () => {
  const check = () => penstock.limits.check({ key: "login", limit: 3, period_ms: hour, algorithm: "token_bucket" });
  const decisions = await Promise.all(Array.from({ length: 10 }, check));
  assert.equal(decisions.filter((d) => d.allowed).length, 3);
  assert.ok(decisions.every((d) => d.allowed || d.retry_after_ms > 0));
});

test("a policy counts permits and corrections", async () => {
  const tenant = "a/b é";
  await unwrap(
    penstock.api.PUT("/v1/admin/policies/{policy}", {
      params: { path: { policy: "api" } },
      body: {
        limits: [
          { name: "daily", algorithm: "token_bucket", limit: 10, period_ms: 24 * hour },
          { name: "busy", algorithm: "concurrency", limit: 1, period_ms: hour },
        ],
      },
    }),
  );
  const { permit } = await penstock.policies.check("api", { tenant });
  assert.ok(permit);
  assert.equal((await penstock.policies.check("api", { tenant })).outcome, "refused");
  await penstock.policies.renew("api", { tenant, permit });
  await penstock.policies.release("api", { tenant, permit });
  await penstock.policies.adjust("api", { tenant, cost: 4 });
  const usage = await unwrap(penstock.api.GET("/v1/policies/{policy}/usage", { params: { path: { policy: "api" }, query: { tenant } } }));
  assert.deepEqual(usage.limits.map((limit) => limit.used), [5, 0]);
});

test("racing retries run once and get one answer", async () => {
  let runs = 0;
  const pay = async () => {
    const claim = await penstock.idempotency.begin({ key: "pay-1", fingerprint: "20 EUR", wait_ms: hour });
    if (!claim.token) return claim.response?.body;
    const response = { status: 201, body: `charge ${++runs}` };
    await penstock.idempotency.renew({ key: "pay-1", token: claim.token });
    await penstock.idempotency.complete({ key: "pay-1", token: claim.token, response });
    return response.body;
  };
  assert.deepEqual(await Promise.all([pay(), pay(), pay()]), ["charge 1", "charge 1", "charge 1"]);
});

test("an aborted key is free, and an abandoned one is held until it is settled", async () => {
  const begin = () => penstock.idempotency.begin({ key: "pay-2", fingerprint: "f" });
  await penstock.idempotency.abort({ key: "pay-2", token: (await begin()).token! });
  const token = (await begin()).token!;
  await penstock.idempotency.abandon({ key: "pay-2", token });
  assert.equal((await begin()).state, "unknown");
  await penstock.idempotency.settle({ key: "pay-2", attempt_id: token, response: { status: 402 } });
  assert.equal((await begin()).response?.status, 402);
});

test("one caller fills, until a tag is purged", async () => {
  const get = () => penstock.cache.get({ key: "menu" });
  await penstock.cache.abandon({ key: "menu", token: (await get()).token! });
  const token = (await get()).token!;
  assert.equal((await get()).state, "busy");
  await penstock.cache.renew({ key: "menu", token, fill_ms: hour });
  await penstock.cache.fill({ key: "menu", token, value: "soup", ttl_ms: hour, tags: ["food"] });
  assert.equal((await get()).value, "soup");
  await penstock.cache.invalidate({ tags: ["food"] });
  assert.equal((await get()).state, "fill");
});

test("a lease has one holder", async () => {
  const lease = { key: "nightly", ttl_ms: hour };
  const token = (await penstock.leases.acquire(lease)).token!;
  assert.equal((await penstock.leases.acquire(lease)).acquired, false);
  await penstock.leases.renew({ ...lease, token });
  await penstock.leases.release({ key: lease.key, token });
  await assert.rejects(penstock.leases.renew({ ...lease, token }), problem(409, "not-owner"));
});

test("errors carry the problem, and the types catch a wrong field", async () => {
  const check = { key: "k", limit: 1, period_ms: hour };
  await assert.rejects(new Penstock({ url, timeoutMs: 60_000 }).limits.check(check), problem(401, "unauthorized"));
  // @ts-expect-error: the field is period_ms
  await assert.rejects(penstock.limits.check({ ...check, period: 1 }), problem(422, "invalid-request", "period"));
  const gateway = new Penstock({ url, fetch: async () => new Response("<h1>Bad Gateway</h1>", { status: 502 }) });
  await assert.rejects(gateway.limits.check(check), { status: 502, problem: undefined });
});

test("a silent server times out, but not within a wait that was asked for", async () => {
  const slow = (request: Request) =>
    new Promise<Response>((resolve, reject) => {
      request.signal.addEventListener("abort", () => reject(request.signal.reason));
      setTimeout(() => request.signal.aborted || resolve(fetch(request)), 100);
    });
  const hasty = new Penstock({ url, accessKey, timeoutMs: 1, fetch: slow });
  await assert.rejects(hasty.cache.get({ key: "slow" }), { name: "TimeoutError" });
  assert.equal((await hasty.cache.get({ key: "slow", wait_ms: 2 ** 40 })).state, "fill");
});

test("a node that fails is left, and only what it never got is sent again", async () => {
  const { PENSTOCK_STOPPED_URL: stopped, PENSTOCK_LOST_URL: lost } = process.env;
  const check = { key: "failover", limit: 9, period_ms: hour };
  const client = new Penstock({ url: `${stopped}, ${lost}/, ${url}`, accessKey, timeoutMs: 60_000 });
  await assert.rejects(client.limits.check(check), problem(503, "store-unavailable"));
  assert.equal((await client.limits.check(check)).remaining, 8);

  const asked: string[] = [];
  const losesFirstReply = async (request: Request) => {
    const response = await fetch(request);
    if (asked.push(request.url) === 1) throw new TypeError("fetch failed");
    return response;
  };
  const unlucky = new Penstock({ url: `${url},${url}`, accessKey, timeoutMs: 60_000, fetch: losesFirstReply });
  await assert.rejects(unlucky.limits.check(check), TypeError);
  assert.equal((await unlucky.limits.check(check)).remaining, 6);
});

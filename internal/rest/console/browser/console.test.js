import assert from "node:assert/strict";
import { test } from "node:test";
import { inShop, keys, serve, shared } from "./rig.js";

const { allowed, begin, bury, cached, call, exhaust, open, pay, post } = shared;

test("did that payment run?", async (t) => {
  await pay("acme", "paid", { status: 201, body: '{"id":42}' });
  await pay("acme", "lost-1");
  await pay("acme", "lost-2");
  await begin("acme", "slow");
  const tab = await open(t, { key: keys.admin, at: inShop("idempotency") });
  const lookUp = async (tenant, key) => {
    await tab.type("Tenant", tenant);
    await tab.type("Idempotency key", key);
    await tab.click("Look up");
  };

  await tab.click("lost-1");
  await tab.heading("It may or may not have run");
  await tab.click("It ran");
  await tab.type("Body", '{"id":');
  await tab.click("Store answer");
  await tab.sees("not valid JSON");
  await tab.type("Body", '{"id":43}');
  await tab.confirm("Store answer");
  await tab.heading("It ran, and answered 200");
  assert.equal((await begin("acme", "lost-1")).response.body, '{"id":43}');

  await lookUp("acme", "lost-2");
  await tab.click("It did not run");
  await tab.confirm("Free the key");
  await tab.heading("No record");
  assert.equal((await begin("acme", "lost-2")).state, "acquired");

  await lookUp("acme", '"paid"');
  await tab.heading("It ran, and answered 201");
  await tab.sees('{"id":42}');
  await lookUp("acme", "slow");
  await tab.heading("It is still running");
  await lookUp("acne", "paid");
  await tab.heading("The same key under other tenants");
  await tab.visit("#idempotency?tenant=acme&key=paid");
  await tab.heading("Another namespace has a match");
});

test("freeing names the attempt that was looked at", async (t) => {
  await pay("acme", "twice");
  const tab = await open(t, { key: keys.admin, at: inShop("idempotency", { tenant: "acme", key: "twice" }) });
  await tab.click("It did not run");

  // Meanwhile another operator frees the key, and the retry is lost too.
  const key = "penstock:idem:acme:ada:twice";
  const { attempt_id } = await call("GET", `idempotency/record?namespace=shop&key=${key}`);
  await post("idempotency/settle", { key, attempt_id });
  await pay("acme", "twice");
  await tab.page.getByRole("dialog").getByRole("button", { name: "Free the key", exact: true }).click();
  await tab.sees("another attempt");
  assert.equal((await begin("acme", "twice")).state, "unknown");
});

test("an admin lets a completed request run again", async (t) => {
  const ref = { tenant: "acme", caller: "ada", key: "blip" };
  const { token } = await post("idempotency/begin", { ...ref, fingerprint: "20 EUR", method: "POST", path: "/payments" });
  await post("idempotency/complete", { ...ref, token, response: { status: 500 } });
  const tab = await open(t, { key: keys.admin, at: inShop("idempotency", { tenant: "acme", key: "blip" }) });
  await tab.sees("POST /payments");
  await tab.click("Let it run again");
  await tab.confirm("Free the key");
  await tab.heading("No record");
  assert.equal((await begin("acme", "blip")).state, "acquired");
});

test("purging and requeueing", async (t) => {
  const page = "penstock:cache:::shop.example:%2Fmenu";
  await cached(page, "cache/2 response anyone   0 1000 0 \n", ["penstock:url:shop.example/menu"]);
  await cached("price:1", "10", ["prices"]);
  await cached("stock:1", "3", []);
  const tab = await open(t, { key: keys.app, at: "#cache" });
  for (const [by, value, key] of [["URL", "https://shop.example/menu", page], ["tag", "prices", "price:1"], ["key", "stock:1", "stock:1"]]) {
    const state = async () => (await post("cache/get", { key, peek: true })).state;
    assert.equal(await state(), "hit");
    await tab.page.getByLabel("Find by").selectOption(by.toLowerCase());
    await tab.type("URL, key or tag", value);
    await tab.click("Inspect");
    await tab.click(`Purge this ${by}`);
    await tab.confirm("Purge");
    await tab.sees("Nothing is cached for this");
    assert.equal(await state(), "miss");
  }

  const [first, second] = [await bury("mail", "a", "timeout"), await bury("mail", "b", "bounced")];
  await tab.click("Jobs");
  await tab.click("mail");
  await tab.click(`Requeue ${first}`);
  await tab.confirm("Requeue");
  await tab.click(`Discard ${second}`);
  await tab.confirm("Discard");
  await tab.sees("No dead letters");
  const { ready, dead } = await call("GET", "queues/mail?namespace=shop");
  assert.deepEqual({ ready, dead }, { ready: 1, dead: 0 });
});

test("roles", async (t) => {
  await exhaust("initech");
  await pay("initech", "done", { status: 200, body: "card 4242" });
  await pay("initech", "lost");
  await cached("private", "card 4242", []);
  await bury("private", "card 4242", "declined");
  await call("PUT", "admin/keys/guest", { role: "read", secret: "the-sécret-of-a-guest" });

  const tab = await open(t);
  await tab.signIn("a wrong secret");
  await tab.sees("The access key is wrong");
  await tab.signIn(keys.gateway);
  await tab.sees("needs the read role");

  const pages = [
    inShop("tenants", { tenant: "initech" }), inShop("idempotency", { key: "done" }), inShop("idempotency", { key: "lost" }),
    inShop("cache", { key: "private" }), inShop("jobs", { queue: "private" }),
  ];
  const offers = ["Grant an override", "Reset usage", "Let it run again", "It ran", "Purge this key", "Requeue"];
  for (const [role, buttons, bodies] of [["read", [], 0], ["app", offers.slice(3), 0], ["admin", offers, 3]]) {
    await tab.signIn(keys[role]);
    await tab.sees("Sign out");
    const seen = { buttons: [], bodies: 0 };
    for (const hash of pages) {
      await tab.visit(hash);
      seen.buttons.push(...(await tab.page.locator("main button").allTextContents()).filter((label) => offers.includes(label)));
      seen.bodies += await tab.page.locator("pre", { hasText: "card 4242" }).count();
    }
    assert.deepEqual(seen, { buttons, bodies }, role);
    await tab.click("Sign out");
    assert.doesNotMatch(await tab.page.evaluate(() => JSON.stringify([sessionStorage, localStorage, document.cookie])), /secret/);
  }

  await tab.visit("#overview");
  await tab.signIn("the-sécret-of-a-guest");
  await tab.heading("Overview");
  await tab.page.reload();
  await tab.heading("Overview");
  await call("DELETE", "admin/keys/guest");
  await tab.sees("The access key was revoked");
});

test("hostile names stay text, and fit a narrow dark screen", async (t) => {
  const hostile = `<img src=x onerror=alert(1)>"'/?&#%\u202e${"w".repeat(120)}`;
  await exhaust(hostile);
  await pay(hostile, hostile, { status: 200, headers: { "X-Name": ["<img src=x>"] }, body: hostile });
  await cached(hostile, hostile, [hostile]);
  await bury("hostile", hostile, hostile);
  const tab = await open(t, { key: keys.admin, viewport: { width: 360, height: 700 }, colorScheme: "dark" });
  const fits = () => tab.page.evaluate(() => document.documentElement.scrollWidth <= innerWidth);

  for (const hash of [
    inShop("tenants"), inShop("idempotency", { tenant: hostile }), inShop("idempotency", { key: hostile }), inShop("cache"),
    inShop("cache", { key: hostile }), inShop("jobs", { queue: "hostile" }), inShop("tenants", { tenant: hostile }),
  ]) {
    await tab.visit(hash);
    assert.ok((await tab.page.locator("main").textContent()).includes(hostile), hash);
    assert.equal(await tab.page.locator("main img").count(), 0, hash);
    assert.ok(await fits(), hash);
  }
  await tab.click("Grant an override");
  await tab.confirm("Grant");
  assert.equal(await allowed(hostile, "late"), true);
  for (const hash of ["#overview", "#api?op=putPolicy"]) {
    await tab.visit(hash);
    assert.ok(await fits(), hash);
  }

  const brightness = () => tab.page.evaluate(() => {
    const style = getComputedStyle(document.body);
    return [style.backgroundColor, style.color].map((colour) => (Number(colour.match(/\d+/)[0]) > 128 ? "light" : "dark"));
  });
  assert.deepEqual(await brightness(), ["dark", "light"]);
  await tab.page.emulateMedia({ colorScheme: "light" });
  assert.deepEqual(await brightness(), ["light", "dark"]);
});

test("a new server says what to do, charts its first traffic, and owns up to an outage", async (t) => {
  const { url, open, pause, resume } = await serve(t, "");
  const tab = await open(t);
  await tab.heading("No traffic yet");
  for (const [page, advice] of Object.entries({ Tenants: "Add a policy", Idempotency: "Nothing to settle", Cache: "The cache is empty", Jobs: "no queues" })) {
    await tab.click(page);
    await tab.sees(advice);
  }
  await tab.click("Overview");
  const body = JSON.stringify({ key: "k", limit: 1, period_ms: 3_600_000 });
  for (let i = 0; i < 9; i++) await fetch(`${url}/v1/limits/check`, { method: "POST", body, headers: { "Content-Type": "application/json" } });
  await tab.sees(/^(?!0 )[\d.]+ refused$/);
  await tab.sees(/s 99th percentile$/);

  await pause();
  await tab.heading("This is not current");
  await resume();
  await tab.gone("This is not current");
});

test("the API page shows every operation, without a key", async (t) => {
  const tab = await open(t, { at: "docs" });
  await tab.heading("Limits");
  const spec = await (await fetch(`${shared.url}/openapi.json`)).json();
  const operations = Object.values(spec.paths).flatMap(Object.keys).length;
  await tab.page.locator("details").evaluateAll((all) => all.forEach((details) => (details.open = true)));
  await tab.page.locator("pre", { hasText: /^curl/ }).nth(operations - 1).waitFor();
  await tab.sees("limits[].retry_after_ms");
  await tab.type("Filter", "limits/check");
  assert.deepEqual(await tab.page.locator("summary code").allTextContents(), ["/v1/limits/check"]);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { inShop, keys, onValkey, serve, shared } from "./rig.js";

const { allowed, bury, cached, call, exhaust, open, pay } = shared;

const storeAside = { skip: onValkey && "it does not depend on the store" };

test("roles", storeAside, async (t) => {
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

test("hostile names stay text, and fit a narrow dark screen", storeAside, async (t) => {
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
  for (const hash of ["#overview", "#routes", "#api?op=completeOperation"]) {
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

test("the shell follows the server", async (t) => {
  const server = await serve(t);
  const secret = "the-secret-of-the-night-shift";
  await server.call("PUT", "admin/keys/night", { role: "admin", secret });
  await server.call("PUT", "admin/dry-run", { duration_ms: 600_000 });
  await server.pay("acme", "lost");
  const tab = await server.open(t, { key: secret, at: inShop("idempotency", { key: "lost" }) });

  await t.test("a dry run shows on every screen, until it ends", async () => {
    for (const hash of await tab.page.locator(".sidebar nav a").evaluateAll((links) => links.map((a) => a.hash))) {
      await tab.visit(hash);
      assert.match(await tab.page.locator(".banners").textContent(), /A dry run is on/, hash);
    }
    await tab.visit(inShop("idempotency", { key: "lost" }));
    await tab.shot("dry-run");
    await server.advance(600_000);
    await server.call("PUT", "admin/keys/billing", { role: "app", namespace: "billing" });
    await tab.gone("A dry run is on");
  });

  await t.test("a new namespace can be chosen", () => tab.page.locator("option", { hasText: "billing" }).waitFor({ state: "attached" }));

  await t.test("a paused server is not current, and a slow save cannot be cancelled", async () => {
    await tab.click("It did not run");
    await server.pause();
    await tab.press("Free the key");
    await tab.sees("Working…");
    await tab.page.keyboard.press("Escape");
    await tab.page.keyboard.press("Escape");
    await tab.dialog.getByText("Cancel").dispatchEvent("click");
    await tab.sees("This is not current");
    await tab.shot("paused");
    assert.ok(await tab.dialog.isVisible());
    await server.resume();
    await tab.sees("Freed.");
    await tab.gone("This is not current");
  });

  await t.test("a paused Valkey is named, and waited out", { skip: !onValkey }, async () => {
    await server.pauseStore();
    await tab.click("Cache");
    await tab.heading("The store is unavailable");
    await tab.shot("store");
    assert.doesNotMatch(await tab.page.locator("body").textContent(), /may still have/);
    await server.resumeStore();
    await tab.sees("The cache is empty");
    await tab.gone("The store is unavailable");
  });

  await t.test("a change of role shows", async () => {
    await tab.visit("#jobs");
    // The worst moment is between the console's reading of the role and its call as an admin.
    await tab.page.route("**/v1/admin/namespaces", async (route) => {
      await server.call("PUT", "admin/keys/night", { role: "read" });
      await route.continue();
    }, { times: 1 });
    await tab.page.locator(".who", { hasText: "read" }).waitFor();
    assert.equal(await tab.page.locator(".account select").count(), 0);
  });

  await t.test("signing out ends every tab", async (t) => {
    const other = await server.open(t, { key: keys.app, at: "#jobs" });
    await tab.click("Sign out");
    await other.heading("Sign in");
    assert.doesNotMatch(await other.page.evaluate(() => JSON.stringify(sessionStorage)), /secret/);
  });
});

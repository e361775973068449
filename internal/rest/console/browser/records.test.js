import assert from "node:assert/strict";
import { test } from "node:test";
import { inShop, keys, serve } from "./rig.js";

test("did that payment run?", async (t) => {
  const { advance, begin, call, open, pay, post, proxy } = await serve(t);
  const tab = await open(t, { key: keys.admin, at: inShop("idempotency") });
  const show = (tenant, key) => tab.visit(inShop("idempotency", { tenant, key }));
  const payments = { method: "POST", path: "/payments" };
  const attemptOf = async (tenant, key) => (await call("GET", `idempotency/records?namespace=shop&tenant=${tenant}&key=${key}`)).records[0];

  await t.test("each state is told, and a near miss is pointed out", async () => {
    await pay("acme", "paid", { status: 201, body: '{"id":42}' });
    await begin("acme", "slow");
    await tab.type("Tenant", "acme");
    await tab.type("Idempotency key", '"paid"');
    await tab.click("Look up");
    await tab.heading("It ran, and answered 201");
    await tab.sees('{"id":42}');
    await show("acme", "slow");
    await tab.heading("It is still running");
    await show("acne", "paid");
    await tab.heading("The same key under other tenants");
  });

  await t.test("settling names the record, and asks before it stores an empty answer", async () => {
    for (const tenant of ["acme", "globex", "initech"]) await pay(tenant, "shared", undefined, payments);
    await show("", "shared");
    await tab.page.getByRole("button", { name: "It ran" }).nth(1).focus();
    await tab.refreshed();
    await tab.page.keyboard.press("Enter");
    assert.equal(await tab.dialog.locator(".facts").textContent(), "KeysharedTenantglobexCalleradaRequestPOST /paymentsNamespaceshop");
    await tab.type("Status", "201");
    await tab.page.keyboard.press("Enter");
    await tab.sees("Store an empty answer?");
    await tab.page.keyboard.press("Enter");
    await tab.shot("settle");
    await tab.type("Body", '{"id":');
    await tab.press("Store answer");
    await tab.sees("not valid JSON");
    assert.equal((await attemptOf("globex", "shared")).state, "unknown");
    await tab.type("Body", '{"id":43}');
    await tab.confirm("Store answer");
    assert.equal((await begin("globex", "shared")).response.body, '{"id":43}');
    await tab.heading("It ran, and answered 201");
    await tab.shot("records");
  });

  await t.test("a refused settle shows the record as it is now", async () => {
    await show("acme", "shared");
    await tab.click("It ran");
    const { key, attempt_id } = await attemptOf("acme", "shared");
    await post("idempotency/settle", { key, attempt_id, response: { status: 402 } });
    await tab.press("Store answer");
    await tab.press("Store answer anyway");
    await tab.sees("now has an answer, with the status 402");
    await tab.confirm("Close");
    await tab.heading("It ran, and answered 402");
  });

  await t.test("freeing names the record, and the attempt that was looked at", async () => {
    await show("initech", "shared");
    await tab.click("It did not run");
    assert.match(await tab.dialog.textContent(), /KeysharedTenantinitechCalleradaRequestPOST \/payments/);
    const { key, attempt_id } = await attemptOf("initech", "shared");
    await post("idempotency/settle", { key, attempt_id });
    await pay("initech", "shared");
    await tab.press("Free the key");
    await tab.sees("another attempt");
    await tab.confirm("Close");
    assert.equal((await begin("initech", "shared")).state, "unknown");
  });

  await t.test("an admin lets a completed request run again", async () => {
    await show("acme", "paid");
    await tab.click("Let it run again");
    await tab.confirm("Free the key");
    await tab.sees("was searched: default, shop.");
    assert.equal((await begin("acme", "paid")).state, "acquired");
  });

  await t.test("a payment is found in a namespace that was made after sign-in", async () => {
    const { secret } = await call("PUT", "admin/keys/billing", { role: "app", namespace: "billing" });
    await call("POST", "idempotency/begin", { tenant: "acme", key: "elsewhere", fingerprint: "f" }, secret);
    await show("acme", "elsewhere");
    await tab.click("Look in billing");
    await tab.heading("It is still running");
  });

  await t.test("an answer that was too large is not promised to retries", async () => {
    const front = await proxy(t, "routes: [{path: /large, idempotency: {}}]");
    const send = () => fetch(`${front}/large?size=${5 << 20}`, { method: "POST", headers: { "Idempotency-Key": "large" } });
    assert.equal((await (await send()).arrayBuffer()).byteLength, 5 << 20);
    assert.equal((await send()).status, 410);
    await show("", "large");
    await tab.sees("too large to store, so retries get 410");
  });

  await t.test("a record near its end says how long a settled answer lasts", async () => {
    await pay("acme", "brief", undefined, { on_unknown: "retry", retention_ms: 600_000 });
    await advance(540_000);
    await show("acme", "brief");
    await tab.click("It ran");
    await tab.sees("Retries will get this response for 10 minutes. After that, a request with this key runs again.");
    await tab.type("Body", "{}");
    await tab.confirm("Store answer");
    await tab.sees("Retries get that answer for another 10 minutes");
    await advance(570_000);
    assert.equal((await begin("acme", "brief")).state, "completed");
    await tab.sees(/for another \d+ seconds/);
    await advance(31_000);
    assert.equal((await begin("acme", "brief")).state, "acquired");
  });

  await t.test("a key that cannot look elsewhere says so", async () => {
    await tab.click("Sign out");
    await tab.signIn(keys.read);
    await tab.sees("Sign out");
    await show("acme", "elsewhere");
    await tab.sees("Only the namespace shop was searched");
  });
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { inShop, keys, shared } from "./rig.js";

const { allowed, call, exhaust, open, post } = shared;

test("why is this customer getting 429s?", async (t) => {
  await exhaust("acme");
  const tab = await open(t, { key: keys.admin });

  await t.test("the answer, though the admin starts in the wrong namespace", async () => {
    await tab.page.getByRole("search", { name: "Find tenant" }).getByLabel("Tenant").fill(" acme ");
    await tab.click("Find tenant");
    await tab.click("Look in shop");
    await tab.heading("Being refused by daily in api");
    await tab.sees("has used 10 of 10");
  });

  await t.test("an override lets it in until it is removed", async () => {
    await tab.click("Grant an override");
    await tab.type("New limit", "50");
    await tab.confirm("Grant");
    await tab.sees("50 requests per day");
    assert.equal(await allowed("acme", "late"), true);
    const [{ expires }] = (await call("GET", "admin/tenants/acme")).overrides;
    assert.equal(Math.round((Date.parse(expires) - Date.now()) / 3_600_000), 24);

    await tab.click("Remove the override of daily, limit 50");
    await tab.confirm("Remove");
    await tab.heading("Being refused by daily in api");
    assert.equal(await allowed("acme", "late"), false);
  });

  await t.test("a change of plan does not overwrite someone else's change", async () => {
    const choosePro = async () => {
      await tab.click("Change plan of the tenant");
      await tab.page.getByRole("dialog").getByRole("combobox").selectOption("pro");
    };
    await choosePro();
    await call("PUT", "admin/tenants/acme", { blocked: true, billing_day: 7 });
    await tab.page.getByRole("dialog").getByRole("button", { name: "Change plan" }).click();
    await tab.sees("Someone else has changed this tenant");
    await tab.confirm("Cancel");
    await tab.click("Unblock");
    await tab.confirm("Unblock");
    await tab.heading("Being refused by daily in api");
    await choosePro();
    await tab.confirm("Change plan");
    assert.equal(await allowed("acme", "late"), true);
    assert.equal((await call("GET", "admin/tenants/acme")).billing_day, 7);
  });

  await t.test("one caller's limit is found and reset, and no other", async () => {
    for (let i = 0; i < 4; i++) await allowed("globex", "bob");
    await tab.visit(inShop("tenants", { tenant: "globex" }));
    await tab.heading("Being refused by user in api");
    await tab.sees("bob has used 3 of 3");
    await tab.click("Reset usage");
    await tab.confirm("Reset");
    const { limits } = await post("policies/api/check", { tenant: "globex", caller: "bob" });
    assert.deepEqual(limits.map((limit) => limit.remaining), [6, 2]);
  });

  await t.test("a locked-out address is found and let in, and 0 and unlimited are named", async (t) => {
    t.after(() => call("DELETE", "admin/policies/login"));
    t.after(() => call("DELETE", "admin/tenants/hooli"));
    const limits = [{ name: "tries", limit: 1, period_ms: 60_000, per: "address", penalty_ms: 900_000 }, { name: "extra", limit: 9, period_ms: 60_000 }];
    await call("PUT", "admin/policies/login", { limits });
    const attempt = async () => (await post("policies/login/check", { tenant: "hooli", caller: "gavin", address: "192.0.2.7" })).outcome;
    assert.deepEqual([await attempt(), await attempt()], ["allowed", "refused"]);
    await tab.visit(inShop("tenants", { tenant: "hooli" }));
    await tab.sees("192.0.2.7 has used 1 of 1");
    await tab.sees("A penalty keeps it closed");
    await tab.click("Reset usage");
    await tab.confirm("Reset");
    assert.equal(await attempt(), "allowed");

    const overrides = [{ policy: "login", name: "tries", unlimited: true }, { policy: "login", name: "extra", limit: 0 }];
    await call("PUT", "admin/tenants/hooli", { overrides });
    await tab.visit(inShop("tenants", { tenant: "hooli", range: "day" }));
    await tab.heading("Being refused by extra in login");
    await tab.sees("not in this plan");
    await tab.sees("unlimited");
  });

  await t.test("a dry run is not blamed", async (t) => {
    t.after(() => call("DELETE", "admin/dry-run"));
    await call("PUT", "admin/dry-run", { duration_ms: 600_000 });
    for (let i = 0; i < 4; i++) await allowed("trial", "eve");
    await tab.visit(inShop("tenants", { tenant: "trial" }));
    await tab.heading("Not being refused");
    await tab.sees("Only a dry run lets it through");

    await call("PUT", "admin/tenants/trial", { blocked: true });
    await tab.visit(inShop("tenants", { tenant: "trial", range: "day" }));
    await tab.heading("This tenant is blocked, but a dry run lets it through");
    assert.equal(await tab.page.getByText("Every check is refused").count(), 0);
  });
});

test("the keyboard alone lifts a limit, and keeps its place through a refresh", async (t) => {
  await exhaust("hooli");
  const tab = await open(t, { key: keys.admin, at: inShop("overview") });
  const { keyboard } = tab.page;
  await keyboard.type("/hooli\n");
  await tab.heading("Being refused by daily in api");
  await keyboard.press("Tab");
  await allowed("hooli", "late");
  await tab.sees("2 refused");
  assert.equal(await tab.focused(), "Grant an override");
  await keyboard.press("Enter");
  await keyboard.press("Escape");
  assert.equal(await tab.focused(), "Grant an override");
  await keyboard.press("Enter");
  await keyboard.press("Enter");
  await tab.sees("daily now allows 20");
  assert.equal(await allowed("hooli", "late"), true);
});

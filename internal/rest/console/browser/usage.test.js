import assert from "node:assert/strict";
import { test } from "node:test";
import { inShop, keys, serve } from "./rig.js";

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];

const checks = (n, whose) => Array.from({ length: n }, (_, i) => ["POLICY.CHECK", "api", "TENANT", ...whose(i)]);

test("what the console says of a tenant is true", async (t) => {
  const server = await serve(t);
  const { allowed, call, commands, post } = server;
  const tab = await server.open(t, { key: keys.admin, at: inShop("tenants", { list: "all" }) });
  let visits = 0;
  const show = (tenant, more) => tab.visit(inShop("tenants", { tenant, visit: ++visits, ...more }));
  const row = (text) => tab.page.getByRole("row").filter({ hasText: text });

  await t.test("history crosses midnight, and an override ends", async () => {
    const now = await server.advance(0);
    const late = await server.advance(DAY - (new Date(now).getTime() % DAY) + DAY - 5 * MINUTE);
    const expires = new Date(new Date(late).getTime() + 30 * MINUTE).toISOString();
    await call("PUT", "admin/tenants/owl", { overrides: [{ policy: "api", name: "daily", limit: 50, expires }] });
    await commands(...checks(7, (i) => ["owl", "CALLER", `c${i}`]));
    await server.advance(10 * MINUTE);
    await commands(...checks(12, (i) => ["owl", "CALLER", `d${i}`]));
    await show("owl");
    await tab.sees("19 allowed");
    assert.equal(await tab.page.locator(".chart rect").count(), 2);
    await tab.sees("by an override that ends in 20 minutes");
    await tab.sees("Of 19 callers, the 5 nearest");

    await server.advance(21 * MINUTE);
    await tab.heading("Being refused by daily in api");
    await tab.sees("10 requests per day, set by the policy");
    assert.equal(await allowed("owl", "e"), false);
    await server.advance(2 * HOUR);
  });

  await t.test("a late one of 5,000 tenants has its figures, and is nearest its limit", async () => {
    await commands(...checks(4999, (i) => [`crowd-${i}`, "CALLER", "ann"]), ...checks(14, (i) => ["Late", "CALLER", `c${i}`]));
    await show("Late");
    await tab.sees("10 allowed");
    await tab.sees("4 refused");
    await tab.visit(inShop("tenants"));
    await tab.sees("of 5,000 active");
    assert.match(await tab.page.getByRole("row").nth(1).innerText(), /^Late.*10 of 10/s);
    await tab.shot("tenants");
  });

  await t.test("tenants are found by part of a name, a page at a time", async () => {
    await tab.page.getByRole("textbox", { name: "Tenant" }).fill("OWD-49");
    await tab.click("Find tenant");
    await row("crowd-490").first().waitFor();
    await tab.shot("tenant-search");
    await tab.click("Next page");
    await row("crowd-4930").waitFor();
    assert.equal(await tab.page.getByRole("link", { name: "crowd-49", exact: true }).count(), 0);

    await tab.visit(inShop("tenants", { search: "crowd-49" }));
    await tab.heading("crowd-49");
    await tab.click("List them");
    await row("crowd-490").first().waitFor();
  });

  await t.test("names with spaces at the ends, . and .. are found and changed", async () => {
    for (const tenant of [" pad ", ".", ".."]) {
      await allowed(tenant, "ann");
      await tab.visit(inShop("tenants", { search: tenant }));
      await tab.sees("1 allowed");
      await tab.click("Block");
      await tab.confirm("Block");
      await tab.heading("This tenant is blocked");
      assert.equal(await allowed(tenant, "ann"), false);
    }
    assert.equal(await allowed("pad", "ann"), true);
  });

  await t.test("244 refusals are 244, though 50 other tenants are refused meanwhile", async () => {
    await commands(...checks(247, () => ["initech", "CALLER", "bob"]), ...checks(200, (i) => [`other-${i % 50}`, "CALLER", "eve"]));
    await show("initech");
    await tab.sees("bob has used 3 of 3");
    assert.equal(await row("refused").locator('[data-label="Times"]').innerText(), "244");
  });

  await t.test("the cost of a refused request is named", async () => {
    for (const caller of ["a", "b", "c", "d"]) await post("policies/api/check", { tenant: "heavy", caller, cost: 3 });
    await show("heavy");
    await tab.heading("Requests of cost 3 are being refused by daily in api");
    await tab.sees("A request of cost 3 was refused, and does not fit in the 1 left");
    await tab.shot("tenant-cost");
  });

  await t.test("after a restart the caller is still named, and any can be looked up", async () => {
    await commands(...checks(6, (i) => ["initech", "CALLER", `c${i}`]));
    await server.restart();
    await show("initech");
    await tab.heading("Being refused by user in api");
    await tab.sees("bob has used 3 of 3");
    await tab.sees("244 refused");
    await tab.page.getByRole("textbox", { name: "Caller" }).fill("c5");
    await tab.click("Look up");
    await row("for c5").getByText("1 of 3").waitFor();

    await tab.click("Reset user in api bob");
    await tab.heading("Reset user in api for bob of initech");
    await tab.confirm("Reset");
    await tab.heading("Was refused 244 times in the last 15 minutes");
  });

  await t.test("history that found no room is not passed off as exact", async () => {
    await commands(...Array.from({ length: 100 }, (_, i) => ["POLICY.CHECK", `inline-${i}`, "TENANT", "x".repeat(500), "LIMIT", "rate", "fixed_window", "9", "60000"]));
    await server.restart();
    await show("x".repeat(500));
    await tab.heading("No check of this tenant is on record");
    await tab.visit(inShop("tenants"));
    await tab.sees("tenants may be missing");
  });
});

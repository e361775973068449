import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { CONFIG, inShop, keys, serve } from "./rig.js";

const BILLED = `policies:
  llm:
    meter: true
    limits: [{name: credit, algorithm: balance}]
`;

test("a change says what it will touch, and what it did", async (t) => {
  const server = await serve(t, `${CONFIG.replace("policies:\n", BILLED)}tenants:\n  globex: {plan: pro}\n`);
  const { allowed, call, exhaust, post } = server;
  const tab = await server.open(t, { key: keys.admin, at: inShop("policies") });
  const { page, dialog } = tab;
  let visits = 0;
  const show = (tenant) => tab.visit(inShop("tenants", { tenant, visit: ++visits }));
  const says = (words) => dialog.getByText(words).first().waitFor();
  const daily = (limit, more) => ({ policy: "api", name: "daily", limit, ...more });
  const choosePlan = async (plan) => {
    await tab.click("Change plan of the tenant");
    await dialog.getByRole("combobox").selectOption(plan);
  };

  await t.test("a plan under a live override names the figure in force", async () => {
    await call("PUT", "admin/tenants/acme", { overrides: [daily(10)] });
    await exhaust("acme");
    await show("acme");
    await choosePlan("pro");
    await says("daily in api will still allow 10 requests per day, set by an override without an end, though the plan pro says 1,000");
    await says("applies in every namespace");
    await tab.shot("plan-dialog");
    await tab.press("Change plan");
    await says("The plan is now pro, but an override is in force");
    await tab.confirm("Close");
    await tab.sees("the plan pro says 1,000 requests per day");
    assert.equal(await allowed("acme", "late"), false);

    await call("PUT", "admin/tenants/acme", { overrides: [daily(10)] });
    await show("acme");
    await choosePlan("pro");
    await dialog.getByRole("checkbox").check();
    await says("will allow 1,000 requests per day, set by the plan pro");
    await tab.confirm("Change plan");
    assert.equal(await allowed("acme", "late"), true);
  });

  await t.test("of two overrides, the one with the focus goes", async () => {
    const expires = (hours) => new Date(Date.now() + hours * 3_600_000).toISOString();
    const overrides = [daily(5, { expires: expires(9) }), daily(70, { expires: expires(3) })];
    await call("PUT", "admin/tenants/acme", { plan: "pro", overrides });
    await show("acme");
    await tab.shot("tenant-overrides");
    await page.getByRole("button", { name: "Remove the override" }).last().focus();
    await tab.refreshed();
    await page.keyboard.press("Enter");
    await says("limit 70");
    await says("will allow 5 requests per day, set by an override that ends in 9 hours");
    await page.keyboard.press("Enter");
    await tab.sees("daily in api now allows 5 requests per day");
    await tab.sees("unless the override's end changes that");
    assert.deepEqual((await call("GET", "admin/tenants/acme")).overrides.map((o) => o.limit), [5]);
  });

  await t.test("a tenant is unblocked though its plan and its override have lost their policy", async () => {
    await call("PUT", "admin/policies/old", { limits: [{ name: "a", limit: 1, period_ms: 1000 }], plans: { gold: { a: { limit: 2 } } } });
    await call("PUT", "admin/tenants/relic", { blocked: true, plan: "gold", overrides: [{ policy: "old", name: "a", limit: 3, expires: "2020-01-01T00:00:00Z" }] });
    await call("DELETE", "admin/policies/old");
    await show("relic");
    await tab.sees("in no policy");
    await tab.click("Unblock");
    await tab.confirm("Unblock");
    assert.equal(await allowed("relic", "ann"), true);
  });

  await t.test("a typo is questioned, and saving nothing changes nothing", async () => {
    await show("Globex");
    await choosePlan("pro");
    await tab.press("Change plan");
    await says("Did you mean globex?");
    await tab.confirm("Cancel");
    assert.deepEqual((await call("GET", "tenants?search=globex")).tenants.map((found) => found.name), ["globex"]);

    await show("globex");
    await choosePlan("pro");
    await tab.confirm("Change plan");
    await tab.sees("Nothing was changed");
    assert.equal((await call("GET", "admin/tenants/globex")).source, "config");
    await tab.click("Override daily in api");
    await says("applies in every namespace");
    await tab.confirm("Cancel");
  });

  await t.test("a tenant of the config file is the file's again after a block", async () => {
    await show("globex");
    for (const [verb, source] of [["Block", "api"], ["Unblock", "config"]]) {
      await tab.click(verb === "Block" ? verb : "Unblock the tenant");
      await tab.confirm(verb);
      assert.equal((await call("GET", "admin/tenants/globex")).source, source);
    }
  });

  await t.test("a top-up that is sent twice, or again after a lost reply, adds once", async () => {
    await post("policies/llm/check", { tenant: "acme" });
    await show("acme");
    await tab.click("Top up credit in llm");
    await tab.type("Amount", "500");
    await page.route("**/credits*", (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await dialog.getByRole("button", { name: "Top up" }).evaluate((button) => [button.click(), button.click()]);
    await says("The change may still have been made");
    await tab.confirm("Top up");
    await tab.sees("nothing more was added. The balance is 500");
  });

  await t.test("metered usage is charted by day, and its CSV is the tenant's alone", async () => {
    await call("POST", "admin/tenants/other/credits?namespace=shop", { policy: "llm", name: "credit", amount: 5, id: "1" });
    await post("policies/llm/check", { tenant: "other" });
    await post("policies/llm/check", { tenant: "acme", cost: 2, units: { tokens: 1200 } });
    await show("acme");
    await tab.sees("1,200 tokens in llm");
    await tab.shot("meters");
    const [download] = await Promise.all([page.waitForEvent("download"), tab.click("Download CSV")]);
    assert.match(await text(await download.createReadStream()), /^day,tenant,policy,unit,amount\r\n[\d-]+,acme,llm,requests,2\r\n[\d-]+,acme,llm,tokens,1200\r\n$/);
  });

  await t.test("the proxy's answers follow a key, a limit, a block and a revocation", { timeout: 120_000 }, async (t) => {
    const front = await server.proxy(t, "routes:\n  - {path: /*, api_key: required, limit: api}\n");
    await allowed("hooli", "ann");
    await show("hooli");
    await tab.click("Issue a key");
    await dialog.getByLabel("Name").fill("checkout");
    await tab.press("Issue");
    const secret = await dialog.locator("pre").innerText();
    await tab.confirm("Close");
    const status = async () => (await fetch(front, { headers: { Authorization: `Bearer ${secret}` } })).status;
    assert.deepEqual([await status(), await status(), await status(), await status()], [200, 200, 200, 429]);

    await show("hooli");
    await tab.shot("tenant");
    await tab.click("Grant an override");
    await tab.confirm("Grant");
    assert.equal(await status(), 200);
    await tab.click("Block");
    await tab.confirm("Block");
    assert.equal(await status(), 403);
    await tab.click("Unblock");
    await tab.confirm("Unblock");
    assert.equal(await status(), 200);
    await tab.click("Revoke checkout");
    await tab.confirm("Revoke");
    await tab.heading("API keys");
    await tab.sees("No API keys");
    while ((await status()) !== 401) await page.waitForTimeout(100); // the proxy keeps a key for a moment
    await call("PUT", "admin/tenants/hooli", { overrides: [{ policy: "api", name: "user", unlimited: true }] }); // however much that used
  });

  await t.test("a policy is edited, once it has said who would be refused", async () => {
    await tab.visit(inShop("policies"));
    await tab.shot("policies");
    for (const edit of ["Edit daily in api", "Edit daily of pro in api", "Edit as JSON api"]) {
      await tab.click(edit);
      await tab.confirm("Save");
      assert.equal((await call("GET", "admin/policies/api")).source, "config");
    }

    await tab.click("Edit daily in api");
    await dialog.getByLabel("Limit").fill("1");
    await tab.press("Save");
    await says("This would refuse 2 more tenants now");
    await says("Newly refused: hooli, relic");
    await tab.shot("policy-dialog");
    assert.equal((await call("GET", "admin/policies/api")).limits[0].limit, 10);
    await tab.confirm("Save anyway");
    await tab.sees("1 request per day");
    assert.equal(await allowed("relic", "bob"), false);

    await tab.click("Add to a plan in api");
    await dialog.getByRole("textbox", { name: "Plan A new name" }).fill("gold");
    await dialog.getByRole("textbox", { name: "Limit" }).fill("unlimited");
    await tab.press("Count who would be refused");
    await says("2 would be refused, against 3 without the change");
    await tab.confirm("Save");
    assert.equal(await allowed("relic", "bob"), true);
    await tab.click("Remove daily of gold in api");
    await tab.press("Remove");
    await tab.confirm("Remove anyway");
    assert.equal(await allowed("relic", "bob"), false);

    await tab.click("Add a limit to api");
    await tab.type("Name of the limit", "monthly");
    await tab.type("Requests", "2");
    await tab.type("Period", "month");
    await tab.confirm("Save");
    await tab.sees("2 requests per month");
    assert.deepEqual([await allowed("globex", "a"), await allowed("globex", "b"), await allowed("globex", "c")], [true, true, false]);

    await tab.click("New policy");
    await tab.type("Requests", "100");
    await dialog.getByRole("textbox", { name: "Name", exact: true }).fill("api");
    await tab.press("Save");
    await says("Someone else has made this policy");
    await dialog.getByRole("textbox", { name: "Name", exact: true }).fill("fresh");
    await tab.confirm("Save");
    await tab.heading("fresh");
  });
});

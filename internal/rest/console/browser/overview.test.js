import assert from "node:assert/strict";
import { test } from "node:test";
import { keys, serve } from "./rig.js";

test("a new server says what to do, and charts only the traffic that it saw", { timeout: 180_000 }, async (t) => {
  const { url, open } = await serve(t, "");
  const body = JSON.stringify({ key: "k", limit: 1, period_ms: 3_600_000 });
  const burst = async () => {
    for (let i = 0; i < 9; i++) await fetch(`${url}/v1/limits/check`, { method: "POST", body, headers: { "Content-Type": "application/json" } });
  };
  const tab = await open(t);
  await tab.heading("No traffic yet");
  // A figure covers only the last few seconds, so the traffic goes on until it has been seen.
  for (const figure of [/^(?!0 )[\d.]+ refused$/, /s 99th percentile$/]) {
    while (!(await tab.page.getByText(figure).count())) await burst().then(() => tab.page.waitForTimeout(250));
  }

  const advice = { tenants: "No tenant has been checked", idempotency: "Nothing to settle", cache: "The cache is empty", jobs: "no queues", routes: "no routes" };
  for (const [page, words] of Object.entries(advice)) {
    await tab.visit(`#${page}`);
    await tab.sees(words);
  }
  await burst();
  await tab.visit("#overview");
  const limits = tab.page.locator(".chart").first();
  assert.match(await limits.textContent(), /[–0] refused/);
  await tab.sees(/^0 refused$/);
  assert.ok((await limits.locator(".bad .line").getAttribute("d")).split("M").length > 2, "the line has a gap");
});

test("the Overview shows unknown outcomes with their age, and each pool", async (t) => {
  const server = await serve(t);
  await server.pay("acme", "z-older", undefined, { method: "POST", path: "/payments" });
  await server.advance(3 * 3_600_000);
  await server.pay("globex", "a-newer");
  const tab = await server.open(t, { key: keys.admin });
  const rows = tab.page.locator("section", { hasText: "Unknown outcomes" }).locator("tbody tr");
  assert.match(await rows.first().textContent(), /^z-older.*shop.*POST \/payments3 hours$/);
  await tab.sees("Memory and disk pools");
  const { pools } = await server.call("GET", "stats");
  assert.deepEqual((await tab.page.locator(".pools dt").allTextContents()).map((text) => text.split(" ")[0]), pools.map((pool) => pool.name));
  await tab.click("z-older");
  await tab.heading("It may or may not have run");
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { CONFIG, keys, proxy } from "./rig.js";

const ROUTES = `routes:
  - {path: /menu, methods: [GET], cache: {ttl: 1h}}
  - {path: /orders, methods: [POST], tenant: {header: X-Tenant-Id}, limit: {policy: api}, idempotency: {}}
`;

test("the proxy's console shows its routes, and what a request would meet", async (t) => {
  const { call, front, open } = await proxy(t, CONFIG + ROUTES);
  await call("PUT", "admin/tenants/acme", { blocked: true });
  const tab = await open(t, { key: keys.admin, at: "#routes" });
  await tab.sees("limit api");
  assert.deepEqual(await tab.page.locator("td:first-child").allTextContents(), ["GET, HEAD /menu", "POST /orders"]);

  await tab.type("URL or path", "/orders");
  await tab.click("Explain");
  await tab.sees("differs only in method, host or case");

  await tab.type("Method", "post");
  await tab.type("Headers", "x-tenant-id: acme");
  await tab.click("Explain");
  await tab.sees("the tenant is blocked");
  await tab.shot("routes");
  const reply = await fetch(`${front}/orders`, { method: "POST", headers: { "X-Tenant-Id": "acme" } });
  assert.equal((await reply.json()).title, "The tenant is blocked");
});

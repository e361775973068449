import assert from "node:assert/strict";
import { test } from "node:test";
import { inShop, keys, shared } from "./rig.js";

const { bury, call, open } = shared;

test("dead letters", async (t) => {
  await call("POST", "queues/mail/jobs", { payload: "later", delay_ms: 3_600_000 }, keys.app);
  const tab = await open(t, { key: keys.admin, at: inShop("jobs") });
  const depth = () => call("GET", "queues/mail?namespace=shop");
  let first;

  await t.test("a job that dies while its queue is open appears, in view and with its line breaks", async () => {
    await tab.click("mail");
    await tab.sees("No dead letters");
    first = await bury("mail", "a", "panic: no address\n  at render");
    await tab.sees("panic: no address");
    assert.equal(await tab.page.getByText("panic: no address").innerText(), "panic: no address\n  at render");
    assert.match(await tab.page.locator("main h2").first().textContent(), /^Dead letters of mail/);
  });

  await t.test("a refresh keeps the keyboard on its row, and a payload open", async () => {
    const second = await bury("mail", "the payload", "bounced");
    await tab.page.locator("tr", { hasText: second }).getByText("Payload", { exact: true }).click();
    await tab.shot("jobs");
    await tab.page.getByRole("button", { name: `Discard ${second}` }).focus();
    const { letters } = await call("GET", "queues/mail/dead?namespace=shop");
    await call("POST", "queues/mail/dead/discard?namespace=shop", { letters: [letters[0].id] });
    await tab.gone(first);
    assert.ok(await tab.page.getByText("the payload", { exact: true }).isVisible());
    await tab.page.keyboard.press("Enter");
    await tab.heading(`Discard ${second}`);
    await tab.confirm("Discard");
    assert.equal((await depth()).dead, 0);
  });

  await t.test("requeueing the last page leads back to the list", async () => {
    for (let i = 0; i < 30; i++) await bury("mail", "x", "timeout");
    await tab.visit(inShop("jobs", { queue: "mail", from: "a" }));
    await tab.click("Next page");
    await tab.click("Requeue these 5");
    await tab.confirm("Requeue");
    await tab.sees("Requeue these 25");
    const { ready, dead } = await depth();
    assert.deepEqual({ ready, dead }, { ready: 5, dead: 25 });
  });
});

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtemp, readdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { test } from "node:test";
import { promisify } from "node:util";
import { demo, onValkey } from "./rig.js";

test("the API page", { skip: onValkey && "the demo has its own store" }, async (t) => {
  const { url, open, call } = await demo(t);
  const tab = await open(t, { at: "docs" });
  await tab.heading("Limits");

  await t.test("an example is marked and copied", async () => {
    await tab.sees("$KEY is a shell variable");
    await tab.type("Filter", "idempotency/complete");
    assert.deepEqual(await tab.page.locator("summary code").allTextContents(), ["/v1/idempotency/complete"]);
    await tab.page.locator("summary").click();
    const last = tab.page.locator(".command").nth(1);
    assert.equal(await last.locator("mark").textContent(), "PASTE_TOKEN");
    await tab.page.evaluate(() => void (window.setTimeout = () => 0)); // or the button soon says Copy again
    await last.getByRole("button").click();
    await tab.sees("Copied");
    assert.equal(await tab.page.evaluate(() => navigator.clipboard.readText()), await last.locator("pre").textContent());
    await tab.shot("api");
    await tab.type("Filter", "");
  });

  await t.test("every example works, in order, on the demo", async (t) => {
    const spec = await (await fetch(`${url}/openapi.json`)).json();
    const examples = await tab.page.locator("details").evaluateAll((all) => all.map((details) => {
      details.dispatchEvent(new Event("toggle"));
      return {
        commands: [...details.querySelectorAll(".command pre")].map((pre) => pre.textContent),
        field: details.querySelector(".handover code")?.textContent,
        setsKey: details.textContent.includes("Set KEY to the secret"),
      };
    }));
    assert.equal(examples.length, Object.values(spec.paths).flatMap(Object.keys).length);
    while ((await call("GET", "queues/receipts", undefined, "")).dead < 2) await tab.page.waitForTimeout(50);

    const cwd = await mkdtemp(`${tmpdir()}/examples`);
    t.after(() => rm(cwd, { recursive: true }));
    const env = { PATH: process.env.PATH };
    const failures = [];
    for (const { commands, field, setsKey } of examples) {
      let reply;
      for (const shown of commands) {
        const command = shown.replace(/PASTE_\w+/, () => field.split(".").reduce((at, name) => at?.[name], JSON.parse(reply)));
        const { stdout } = await promisify(execFile)("sh", ["-c", `${command} -sS -w '\\n%{http_code}'`], { cwd, env });
        reply = stdout.slice(0, -4);
        // These answers are a 200, and still mean that the example named something that is not there.
        if (!/\n20\d$/.test(stdout) || /"(found":0|valid":false|ok":false|held":false)/.test(reply)) failures.push(`${command}\n${stdout}`);
      }
      if (setsKey) env.KEY = JSON.parse(reply).secret;
    }
    assert.deepEqual(failures, []);
    assert.deepEqual(await readdir(cwd), ["penstock.backup"]);
  });
});

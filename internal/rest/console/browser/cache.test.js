import assert from "node:assert/strict";
import { test } from "node:test";
import { inShop, keys, serve } from "./rig.js";

test("finding and purging pages", async (t) => {
  const { cached, open, post, proxy } = await serve(t);
  const front = await proxy(t, "routes: [{path: /menu, cache: {ttl: 1h}}]");
  const read = async (language, query = "") => (await fetch(`${front}/menu${query}`, { headers: { "Accept-Language": language } })).text();
  const listed = `${new URL(front).host}/menu`;
  const tab = await open(t, { key: keys.admin, at: inShop("cache") });
  const purge = async (by) => {
    await tab.click(`Purge this ${by}`);
    await tab.press("Purge");
  };

  await t.test("a URL is found as the list shows it, with its variants told apart", async () => {
    for (const language of ["en", "de", "en", "de"]) await read(language);
    await tab.type("URL, key or tag", listed);
    await tab.click("Inspect");
    await tab.sees("Purge this URL");
    assert.deepEqual(await tab.page.locator("td a").allTextContents(), [listed, listed]);
    assert.deepEqual((await tab.page.locator("td small").allTextContents()).map((text) => text.split(",")[0]), ["en", "de"]);
    await tab.shot("cache");
  });

  await t.test("a purge says how many entries it reached", async () => {
    const before = await read("de");
    await purge("URL");
    await tab.sees("Purged 2 entries.");
    assert.notEqual(await read("de"), before);
    await cached("stock:1", "3", []);
    await tab.visit(inShop("cache", { key: "stock:1" }));
    await purge("key");
    await tab.sees("Purged 1 entry.");
  });

  await t.test("a mistyped URL, or a tag of another namespace, is not called purged", async () => {
    await cached("price:1", "10", ["prices"]);
    for (const [by, hash] of [["URL", inShop("cache", { url: `${listed}e` })], ["tag", "#cache?tag=prices"]]) {
      await tab.visit(hash);
      await purge(by);
      await tab.heading("No such entry is known");
      await tab.confirm("Close");
    }
    assert.equal((await post("cache/get", { key: "price:1", peek: true })).state, "hit");
    await tab.click("Look in shop");
    await tab.sees("price:1");
    await purge("tag");
    await tab.sees("Nothing is cached for this");
  });

  await t.test("a gzip body is readable, up to a bound", async () => {
    for (let i = 0; i < 2; i++) await read("en", "?gzip=1&size=3000000");
    await tab.visit(inShop("cache", { url: `${listed}?gzip=1&size=3000000` }));
    await tab.page.locator("td a").click();
    await tab.sees("shown unpacked in part");
    assert.match(await tab.page.locator("pre").textContent(), /\n\ncall \d+\.{1000}/);
    await tab.shot("entry");
  });
});

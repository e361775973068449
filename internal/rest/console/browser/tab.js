// A browser tab, as the tests drive it.

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

export const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});

const VIEWPORT = { width: 1100, height: 700 };
const context = await browser.newContext({ viewport: VIEWPORT, ignoreHTTPSErrors: true, permissions: ["clipboard-read", "clipboard-write"] });
context.setDefaultTimeout(30_000);

// A new page costs more than most tests do, so they are used again.
const idle = [];

/**
 * Opens a tab, signed in if there is a key. The test fails on any script error,
 * breach of the content security policy, or request to another origin.
 */
export async function openTab(t, { url, key, at = "", viewport = VIEWPORT, colorScheme = "light" }) {
  const page = idle.pop() ?? (await context.newPage());
  await Promise.all([page.setViewportSize(viewport), page.emulateMedia({ colorScheme })]);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && !message.text().startsWith("Failed to load resource") && faults.push(message.text()));
  page.on("request", (request) => !request.url().replace(/^blob:/, "").startsWith(url) && faults.push(request.url()));
  t.after(async () => {
    if (t.passed === false || t.error) t.diagnostic(await page.locator("body").innerText());
    await page.unrouteAll({ behavior: "ignoreErrors" });
    await page.evaluate(() => sessionStorage.clear());
    await page.goto("about:blank");
    for (const event of ["pageerror", "console", "request"]) page.removeAllListeners(event);
    idle.push(page);
    assert.deepEqual(faults, []);
  });

  const tab = {
    page,
    heading: (name) => page.getByRole("heading", { name, exact: true }).waitFor(),
    sees: (words) => page.getByText(words).first().waitFor(),
    click: (name) => page.getByRole("button", { name, exact: true }).or(page.getByRole("link", { name, exact: true })).click(),
    type: (label, value) => page.getByLabel(label).fill(value),
    async confirm(name) {
      await page.getByRole("dialog").getByRole("button", { name, exact: true }).click();
      await page.getByRole("dialog").waitFor({ state: "detached" });
    },
    async visit(hash) {
      await page.evaluate((hash) => new Promise((resolve) => {
        addEventListener("hashchange", resolve, { once: true });
        location.hash = hash;
      }), hash);
      await page.locator("[aria-busy]").first().waitFor({ state: "detached" });
    },
    gone: (words) => page.getByText(words).first().waitFor({ state: "detached" }),
    dialog: page.getByRole("dialog"),
    /** Clicks a button of the dialog, and does not wait for that to close. */
    press: (name) => tab.dialog.getByRole("button", { name, exact: true }).click(),
    focused: () => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent),
    /** Waits until the region around the focus has been drawn again. */
    refreshed: () => page.evaluate(() => new Promise((resolve) => {
      new MutationObserver(() => resolve()).observe(document.activeElement.closest(".region > .stack"), { childList: true });
    })),
    /** Saves the page in light, dark and narrow, if SCREENSHOTS names a directory. */
    async shot(name) {
      if (!process.env.SCREENSHOTS) return;
      for (const [look, width, scheme] of [["light", 1280, "light"], ["dark", 1280, "dark"], ["narrow", 380, "light"]]) {
        await Promise.all([page.setViewportSize({ width, height: 760 }), page.emulateMedia({ colorScheme: scheme })]);
        await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${look}.png`, fullPage: true });
      }
      await Promise.all([page.setViewportSize(viewport), page.emulateMedia({ colorScheme })]);
    },
    async signIn(secret) {
      await tab.type("Access key", secret);
      await page.keyboard.press("Enter");
    },
  };
  await page.goto(`${url}/${at}`);
  if (key) {
    await tab.signIn(key);
    await page.getByRole("button", { name: "Sign out" }).waitFor();
  }
  return tab;
}

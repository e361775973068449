// A browser tab, as the tests drive it.

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

export const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
    // These save CPU: no pages for the browser's own toolbar, and one renderer that is kept.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,WebUIReloadButton,PreloadTopChromeWebUI,RenderDocument,PaintHolding,Translate,OptimizationHints,MediaRouter,SpareRendererForSitePerProcess",
    "--disable-site-isolation-trials", "--in-process-gpu", "--disable-smooth-scrolling",
    "--enable-features=NetworkServiceInProcess2", "--js-flags=--max-lazy --no-opt --no-maglev",
  ],
});

const VIEWPORT = { width: 1100, height: 700 };
const context = await browser.newContext({
  viewport: VIEWPORT, ignoreHTTPSErrors: true, permissions: ["clipboard-read", "clipboard-write"],
  deviceScaleFactor: process.env.SCREENSHOTS ? 1 : 0.25, // fewer pixels to draw
});
context.setDefaultTimeout(60_000);

// These two timers of dialog.js stop waiting for a refresh and take a toast away, which a slow test must not see.
await context.addInitScript(() => {
  const real = setTimeout;
  window.setTimeout = (run, ms) => ([6000, 8000].includes(ms) ? 0 : real(run, ms));
});

// A new page costs more than most tests do, so they are used again.
const idle = [];

/** Goes by the keyboard. A click waits for several frames, which on a busy machine outlast the next refresh. */
function use(within, name) {
  const control = within.getByRole("button", { name, exact: true, disabled: false }).or(within.getByRole("link", { name, exact: true }));
  return control.press("Enter");
}

/**
 * Opens a tab, signed in if there is a key. The test fails on any script error or
 * breach of the content security policy, which forbids requests to other origins.
 */
export async function openTab(t, { url, key, at = "", viewport = VIEWPORT, colorScheme = "light" }) {
  const page = idle.pop() ?? (await context.newPage());
  await Promise.all([page.setViewportSize(viewport), page.emulateMedia({ colorScheme })]);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && !message.text().startsWith("Failed to load resource") && faults.push(message.text()));
  t.after(async () => {
    if (t.passed === false || t.error) t.diagnostic(await page.locator("body").innerText());
    await page.unrouteAll({ behavior: "ignoreErrors" });
    await page.evaluate(() => sessionStorage.clear());
    await page.goto("about:blank");
    for (const event of ["pageerror", "console"]) page.removeAllListeners(event);
    idle.push(page);
    assert.deepEqual(faults, []);
  });

  const tab = {
    page,
    heading: (name) => page.getByRole("heading", { name, exact: true }).waitFor(),
    sees: (words) => page.getByText(words).first().waitFor(),
    click: (name) => use(page, name),
    type: (label, value) => page.getByLabel(label).fill(value),
    async confirm(name) {
      await tab.press(name);
      await tab.dialog.waitFor({ state: "detached" });
    },
    async visit(hash) {
      await page.evaluate((hash) => new Promise((resolve) => {
        addEventListener("hashchange", resolve, { once: true });
        location.hash = hash;
      }), hash);
      await page.locator("[aria-busy]").first().waitFor({ state: "detached" });
    },
    gone: (words) => page.getByText(words).first().waitFor({ state: "detached" }),
    dialog: page.locator("dialog[open]"),
    /** Clicks a button of the dialog, and does not wait for that to close. */
    press: (name) => use(tab.dialog, name),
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

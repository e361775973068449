// A browser, and the service's side of each story. console_test.go starts the servers.

import assert from "node:assert/strict";
import { connect } from "node:net";
import { after } from "node:test";
import { text } from "node:stream/consumers";
import { chromium } from "playwright-core";

const { env } = process;
export const keys = { admin: env.ADMIN_KEY, app: env.APP_KEY, read: env.READ_KEY, gateway: env.GATEWAY_KEY };

const browser = await chromium.launch({
  executablePath: env.CHROMIUM,
  args: ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
after(() => browser.close());

/**
 * Opens a tab, signed in if there is a key. The test fails on any script error,
 * breach of the content security policy, or request to another origin.
 */
export async function open(t, { key, at = "", url = env.SERVER_URL, ...options } = {}) {
  const page = await browser.newPage(options);
  page.setDefaultTimeout(30_000);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && !message.text().startsWith("Failed to load resource") && faults.push(message.text()));
  page.on("request", (request) => !request.url().startsWith(url) && faults.push(request.url()));
  t.after(async () => {
    await page.close();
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

export async function call(method, path, body, key = keys.admin) {
  const reply = await fetch(`${env.SERVER_URL}/v1/${path}`, {
    method, body: JSON.stringify(body), headers: { Authorization: `Bearer ${key}`, "Content-Type": "application/json" },
  });
  const answer = await reply.text();
  assert.ok(reply.ok, `${path}: ${answer}`);
  return answer && JSON.parse(answer);
}

export const post = (path, body) => call("POST", path, body, keys.app);

export const allowed = async (tenant, caller) => (await post("policies/api/check", { tenant, caller })).allowed;

/** Uses up the tenant's daily limit, and is refused once. */
export async function exhaust(tenant) {
  for (let i = 0; i < 10; i++) await allowed(tenant, `user-${i}`);
  assert.equal(await allowed(tenant, "late"), false);
}

export const begin = (tenant, key) => post("idempotency/begin", { tenant, caller: "ada", key, fingerprint: "20 EUR" });

/** Without a response the service is lost before it answers. */
export async function pay(tenant, key, response) {
  const { token } = await begin(tenant, key);
  await post(`idempotency/${response ? "complete" : "abandon"}`, { tenant, caller: "ada", key, token, response });
}

export async function cached(key, value, tags) {
  const { token } = await post("cache/get", { key });
  await post("cache/fill", { key, token, value, tags, ttl_ms: 3_600_000 });
}

/** Workers speak RESP. Returns the bulk strings of the reply. */
async function command(...args) {
  const encode = (words) => `*${words.length}\r\n${words.map((word) => `$${Buffer.byteLength(word)}\r\n${word}\r\n`).join("")}`;
  const [host, port] = env.SERVER_RESP.split(":");
  const socket = connect(Number(port), host);
  socket.write([["AUTH", keys.app], args, ["QUIT"]].map(encode).join(""));
  return [...(await text(socket)).matchAll(/\$\d+\r\n(.*)\r\n/g)].map((match) => match[1]);
}

/** Makes a dead letter, and returns the ID of its job. */
export async function bury(queue, payload, reason) {
  await command("JOB.ADD", queue, payload);
  const [id, receipt] = await command("JOB.FETCH", queue, "worker");
  await command("JOB.BURY", queue, receipt, reason);
  return id;
}

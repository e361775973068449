// Runs every test file in one process, so that they share a browser.

import { readdirSync } from "node:fs";
import { after, describe } from "node:test";
import { browser } from "./tab.js";
import "./rig.js";

describe("the console", async () => {
  after(() => browser.close());
  const files = readdirSync(".").filter((name) => name.endsWith(".test.js") && name.match(process.env.CONSOLE_TESTS));
  for (const file of files) await import(`./${file}`);
});

// A demo on a free loopback port, and a browser that has signed in to it.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export const TOKEN = "token-of-the-browser-tests";

export async function startDemo() {
  const folder = await mkdtemp(join(tmpdir(), "weir-browser-"));
  const config = join(folder, "weir.yaml");
  await writeFile(config, `http: {tokens: [{token: ${TOKEN}, scopes: [read, ingest, admin]}]}\n`);
  const demo = spawn(process.env.WEIR, ["demo", "--listen", "127.0.0.1:0", "--config", config, "--json"], {
    stdio: ["ignore", "pipe", "inherit"],
    env: { ...process.env, WEIR_LOG: "warn" },
  });
  process.on("exit", () => demo.kill());
  const exited = once(demo, "exit");
  const failed = exited.then(([code]) => Promise.reject(new Error(`the demo exited with ${code}`)));
  const [line] = await Promise.race([once(createInterface(demo.stdout), "line"), failed]);
  const { console: address, data } = JSON.parse(line);
  return {
    address,
    data,
    /** A GET; or a POST, if there is a body. */
    async api(path, body) {
      const headers = { authorization: `Bearer ${TOKEN}`, "content-type": "application/json" };
      const method = body ? "POST" : "GET";
      const response = await fetch(`${address}api/v1${path}`, { method, headers, body: JSON.stringify(body) });
      if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
      return response.json();
    },
    /** As Ctrl-C does. Gives the exit code. */
    async stop() {
      demo.kill("SIGINT");
      await rm(folder, { recursive: true, force: true });
      return (await exited)[0];
    },
  };
}

/** `faults` collects what must never happen: script errors, breaches of the content policy, and native dialogs. */
export async function startBrowser() {
  const args = ["--disable-gpu", "--disable-quic"];
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args });
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
  page.setDefaultTimeout(20_000);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on(
    "console",
    (message) => /Content Security Policy|> attribute/.test(message.text()) && faults.push(message.text()),
  );
  page.on("dialog", (dialog) => {
    faults.push(`a script opened a dialog: ${dialog.message()}`);
    dialog.dismiss();
  });
  return { browser, page, faults };
}

export async function signIn(page, token) {
  await page.getByLabel("Token", { exact: true }).fill(token);
  await page.keyboard.press("Enter");
}

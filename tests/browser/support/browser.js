// Chromium, and people who each have a tab of their own in it.

import { readFile } from "node:fs/promises";
import { chromium } from "playwright-core";

/** What must never happen: script errors, breaches of the content policy, and native dialogs. */
export const faults = [];

export function startBrowser() {
  return chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
}

function watchForFaults(page) {
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => {
    if (/Content Security Policy|> attribute/.test(message.text())) faults.push(message.text());
  });
  page.on("dialog", (dialog) => {
    faults.push(`a script opened a dialog: ${dialog.message()}`);
    dialog.dismiss();
  });
}

/** Someone who has not yet opened the console at `address`. */
export async function newUser(browser, address) {
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 }, timezoneId: "UTC" });
  page.setDefaultTimeout(20_000);
  watchForFaults(page);
  const button = (name, within = page) => within.getByRole("button", { name, exact: true });
  return {
    page,
    button,
    editor: page.getByLabel("Workflow YAML"),
    card: (name) => page.getByRole("region", { name, exact: true }),
    link: (name, within = page) => within.getByRole("link", { name }).first(),
    sees: (text, within = page) => within.getByText(text).filter({ visible: true }).first().waitFor(),
    figure: (name, within) => within.locator(".stat", { hasText: name }).locator("strong").innerText(),
    open: (fragment) => page.goto(`${address}#${fragment}`),
    /** Waits until the page that the URL names is shown. */
    settled: () => page.locator('main[aria-busy="false"]').waitFor(),
    async signIn(token) {
      await page.getByLabel("Token", { exact: true }).fill(token);
      await page.keyboard.press("Enter");
    },
    /** Presses a button, and then the one that answers its question. */
    async confirm(action, answer = action) {
      await button(action).click();
      await button(answer, page.getByRole("dialog")).click();
    },
    /** The text of the file that the CSV button in `region` saves. */
    async csv(region) {
      const [download] = await Promise.all([page.waitForEvent("download"), button("CSV", region).click()]);
      return readFile(await download.path(), "utf8");
    },
  };
}

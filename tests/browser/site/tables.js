// Keeping a reference table by hand.

import assert from "node:assert/strict";
import { test } from "node:test";

export function tables(world) {
  test("a table's row is added, looked up, edited and deleted, and its text stays text", async () => {
    const key = "<img src=x>/4111 #?";
    const { page, button, card, confirm, link, sees } = await world.visit("/tables");
    const columns = page.getByRole("textbox", { name: "Columns as JSON" });
    await link("blocked").click();
    await link("Add a row").click();
    await page.getByLabel("Key", { exact: true }).fill(key);
    await page.getByLabel("Expires after").fill("24h");
    await columns.fill("[1]");
    await button("Save").click();
    await sees("the row is not a JSON object");
    await columns.fill('{"account": 12345678901234567891, "why": "<b>stolen</b>"}');
    await button("Save").click();
    await sees("<b>stolen</b>", page.getByRole("table"));

    await page.getByRole("searchbox").fill("<img");
    await page.keyboard.press("Enter");
    await page.waitForURL(/find=/);
    await page.reload();
    await link(key, page.getByRole("table")).waitFor();
    await card("Row").waitFor();
    await columns.fill((await columns.inputValue()).replace("stolen", "lost"));
    await button("Save").click();
    await sees('{"account":12345678901234567891,"why":"<b>lost</b>"}', page.getByRole("table"));
    const [stored] = (await world.site.api("/tables/blocked")).items;
    assert.ok(stored.key === key && stored.expiresAt > Date.now() + 23 * 3_600_000);
    assert.equal(await page.locator("main img, main b").count(), 0);

    await confirm("Delete");
    await sees("No key starts with that");
  });
}

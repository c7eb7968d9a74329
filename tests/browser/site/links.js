// A link shows a colleague the same, everything can be reached, and Back returns to where one was.

import assert from "node:assert/strict";
import { test } from "node:test";
import { TOKENS, eventually } from "../support/weir.js";

const fragmentOf = (page) => new URL(page.url()).hash.slice(1);
const queryOf = (page) => new URLSearchParams(fragmentOf(page).split("?")[1]);

export function links(world) {
  test("a link to Explore names the type and key that the page chose by itself", async () => {
    const ann = await world.visit("/explore");
    await ann.link("24h").click();
    await ann.page.locator('[aria-current][data-key="24h"]').waitFor();
    const shown = ["aggregation", "type", "key", "range"].map((name) => queryOf(ann.page).get(name));
    const key = await ann.card("Keys").locator("[aria-current]").innerText();
    assert.deepEqual(shown, ["10m", await ann.page.getByLabel("Type", { exact: true }).inputValue(), key, "24h"]);
    const bob = await world.visit(fragmentOf(ann.page), TOKENS.reader);
    await bob.card(key).waitFor();
  });

  test("a backtrack's link states its terms, and never shows another job after a restart", async () => {
    const ann = await world.visit("/workflows/1/edit");
    const source = (await ann.editor.inputValue()).replace("10000", "20000");
    await ann.editor.fill(source);
    await ann.button("Backtrack this draft").click();
    await ann.page.waitForURL(/job=/);
    const bob = await world.visit(fragmentOf(ann.page), TOKENS.reader);
    await bob.sees("version 1 was active", bob.card("Backtrack"));
    await bob.sees(/Feb 28, 2025, 05:00.* – Mar 1, 2025, 05:0/, bob.card("Backtrack"));
    await bob.page.getByText("A draft of workflow 1").click();
    await bob.sees("sum > 20000", bob.card("Backtrack"));

    await world.site.restart();
    await world.site.api("/backtracks", { source });
    await bob.page.reload();
    await bob.sees("That backtrack is no longer kept");
  });

  test("a key that others begin with, and a type that has long been quiet, can be chosen", async () => {
    const { page, card, sees } = await world.visit("/explore?type=device");
    await page.getByLabel("Find a key").fill("dev-1");
    await page.keyboard.press("Enter");
    await card("dev-1").locator(".selectable").waitFor();
    await page.getByLabel("Type", { exact: true }).selectOption("quiet");
    await card("old").locator(".selectable").waitFor();
    await sees(/^Mar 1, 2025, 00:10 – /, card("old"));
  });

  test("the next page starts at its top and leads back, and Back returns to the same place", async () => {
    const { page, link } = await world.visit("/alerts?workflow=5");
    const firstRow = page.locator("tbody tr").first();
    const first = await firstRow.getAttribute("data-key");
    await link("Next page").click();
    await link("Previous page").click();
    await page.locator(`tr[data-key="${first}"]`).waitFor();

    await page.setViewportSize({ width: 1360, height: 400 });
    await link("Next page").click();
    await link("Previous page").waitFor();
    assert.ok((await firstRow.boundingBox()).y >= 0);

    const last = page.locator("tbody tr").last().getByRole("link");
    await last.scrollIntoViewIfNeeded();
    const top = await page.evaluate(() => scrollY);
    assert.ok(top > 0);
    await last.click();
    await page.getByRole("region", { name: "Why it fired" }).waitFor();
    await page.goBack();
    await link("Previous page").waitFor();
    await eventually(async () => (await page.evaluate(() => scrollY)) === top);
  });
}

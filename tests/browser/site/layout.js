// The console on a phone, and with a record of any size.

import assert from "node:assert/strict";
import { test } from "node:test";

export function layout(world) {
  test("on a phone the header is one line, firing alerts are in view, and severity is in words", async () => {
    const { page, card, sees } = await world.visit("/");
    await page.setViewportSize({ width: 320, height: 700 });
    const brand = await page.locator(".brand").boundingBox();
    assert.ok(brand.height < 35, `${brand.height}`);
    const row = card("Firing alerts").locator("tbody tr").first();
    const { y } = await row.boundingBox();
    assert.ok(y < 600, `${y}`);
    await sees("warning", row);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 320);
  });

  test("a reject of a megabyte does not make a long page", async () => {
    await world.site.api("/events", { type: "huge", body: "word ".repeat(300_000) });
    const { page } = await world.visit("/rejects?reason=too_large");
    await page.setViewportSize({ width: 375, height: 700 });
    await page.getByRole("table").getByRole("link").click();
    await page.getByRole("textbox", { name: "Payload" }).waitFor();
    const height = await page.evaluate(() => document.documentElement.scrollHeight);
    assert.ok(height < 2000, `${height}`);
  });
}

// Correcting and replaying one reject among thousands.

import assert from "node:assert/strict";
import { test } from "node:test";
import { NOW, REJECTS, start } from "../support/site.js";

export function rejects(world) {
  async function openNewest() {
    const user = await world.visit("/rejects?replayed=false");
    await user.page.getByRole("table").getByRole("link").first().click();
    return { ...user, payload: user.page.getByRole("textbox", { name: "Payload" }) };
  }

  test("the newest of thousands of rejects opens, and its replay counts once on the Overview", async () => {
    const { payload, button, card, open, sees } = await openNewest();
    const stored = await payload.inputValue();
    await button("Replay").click();
    await sees("still rejected");
    await payload.fill(" ");
    await sees("There is nothing to replay");
    assert.ok(await button("Replay").isDisabled());
    await payload.fill("[]");
    await button("Replay").click();
    await sees("the payload holds no event");

    const before = (await world.site.api("/status")).counts;
    assert.equal(before.rejected, REJECTS);
    await payload.fill(stored.replace(/"bad-\d+"/, start(NOW)));
    await button("Replay").click();
    await sees("Replayed: 1 stored");
    await payload.waitFor({ state: "detached" });
    await open("/");
    const records = card("Where every record went");
    await sees("5,999 rejected", records);
    await sees(`${(before.stored + 1).toLocaleString("en")} stored`, records);
    await sees(`${before.read.toLocaleString("en")} read`, records);
  });

  test("a typed correction outlasts a filter and a reload", async () => {
    const { page, payload, link } = await openNewest();
    await payload.fill('{"half": "typed');
    await link("bad_time", page.getByRole("navigation", { name: "Reason" })).click();
    await page.locator('[aria-current][data-key="bad_time"]').waitFor();
    assert.equal(await payload.inputValue(), '{"half": "typed');
    await page.reload();
    assert.equal(await payload.inputValue(), '{"half": "typed');
  });
}

// Pages follow the store without moving the user, and say so when they cannot.

import assert from "node:assert/strict";
import { test } from "node:test";
import { NOW, badRecord, event, start } from "../support/site.js";
import { eventually } from "../support/weir.js";

export function freshness(world) {
  test("an open window's events, a workflow and the counts of rejects all refresh", async () => {
    const [events, workflow, rejects] = await Promise.all([
      world.visit(`/explore?type=tick&key=clock&window=${start(NOW)}`),
      world.visit("/workflows/5"),
      world.visit("/rejects"),
    ]);
    const { counts } = await world.site.api("/status");
    await world.site.send([event("tick", "clock", NOW, 4242), badRecord("new")]);
    await world.site.api("/workflows/5/disable", {});
    await events.sees("4,242", events.card("Events").getByRole("table"));
    await workflow.sees("not active");
    await rejects.sees(`All ${(counts.rejected + 1).toLocaleString("en")}`);
  });

  test("a refresh leaves the focus on its row, and the chart's cursor on its window", async () => {
    const [list, explore] = await Promise.all([world.visit("/rejects"), world.visit("/explore?type=volts&key=cell")]);
    const rows = list.page.locator("tbody tr");
    const [newest, chosen] = await rows.evaluateAll((all) => all.map((row) => row.dataset.key));
    await rows.nth(1).getByRole("link").focus();
    const chart = explore.card("cell").locator(".selectable");
    await chart.press("End");
    const tip = await chart.locator(".tip").innerText();
    const bars = await chart.locator(".bar").count();

    await world.site.send([event("volts", "cell", NOW, 3.3), badRecord("newer")]);
    await eventually(async () => (await rows.first().getAttribute("data-key")) !== newest);
    assert.equal(await list.page.evaluate(() => document.activeElement.closest("tr")?.dataset.key), chosen);
    await eventually(async () => (await chart.locator(".bar").count()) > bars);
    assert.equal(await chart.locator(".tip").innerText(), tip);
  });

  test("a page that was opened during an outage appears after it", async () => {
    const { page, open, sees } = await world.visit("/");
    await world.site.restart(async () => {
      await open("/workflows");
      await sees("This page appears as soon as weir can give it");
    });
    await sees("guessing", page.getByRole("table"));
    await sees("Live");
  });

  test("a server that hangs is not shown as live", async () => {
    const { sees } = await world.visit("/");
    await sees("Live");
    world.site.weir.signal("SIGSTOP");
    try {
      await sees("No answer");
      await sees("What you see is from");
    } finally {
      world.site.weir.signal("SIGCONT");
    }
    await sees("Live");
  });
}

// Notes on the Overview. This comes last, since it leaves a note on the site.

import assert from "node:assert/strict";
import { test } from "node:test";
import { NOW, event } from "../support/site.js";

export function notes(world) {
  test("a note appears on an open Overview, and what the events brought stays text", async () => {
    const { card, sees } = await world.visit("/");
    await sees('No stored event has the type "receipt"', card("Notes"));
    assert.equal(await card("Notes").getByText("mixed_units").count(), 0);
    await world.site.send(["120ms", "9<b>s</b>"].map((value) => event("<i>took</i>", "job", NOW, value)));
    await sees("mixed_units", card("Notes"));
    await sees('type "<i>took</i>" came in different units: "<b>s</b>" and "ms"', card("Notes"));
    assert.equal(await card("Notes").locator("i, b").count(), 0);
  });
}

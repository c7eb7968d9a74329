// The raw events of one window.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock, exact, number, period } from "../lib/format.js";
import { download, pager } from "./controls.js";
import { card, empty, facts } from "./parts.js";
import { table } from "./table.js";

/** @import { EventRow, Listing, Visit } from "../lib/types.js" */

const PAGE = 50;

/** @param {EventRow} event */
function body(event) {
  const columns = Object.entries(event).filter(([, value]) => value != null);
  const all = facts(columns.map(([name, value]) => [name, exact(value)]));
  return h("details", { class: "mono" }, h("summary", {}, h("span", { class: "clamp" }, event.body ?? "no body")), all);
}

/**
 * @param {Visit} visit
 * @param {{ aggregation: string, type: string, principal: string, from: number, to: number }} window
 * @param {Node | null} summary
 */
export async function eventsCard({ query, signal }, window, summary = null) {
  /** @type {Listing<EventRow>} */
  const events = await get("/events", { ...window, format: "rows", limit: PAGE, cursor: query.get("cursor") }, signal);
  const rows = table(events.items, [
    ["Time", (event) => clock(event.eventTime, 2), "mono"],
    ["Principal", (event) => h("span", { class: "cut" }, event.principal), "wide"],
    ["Value", (event) => number(event.value), "number"],
    ["Body", body, "grow"],
  ]);
  const content = events.items.length ? h("div", { class: "scrolls" }, rows) : empty("No events in this window");
  const aside = [period(window.from, window.to), download("events", window)];
  return card("Events", aside, summary, content, pager(events.next));
}

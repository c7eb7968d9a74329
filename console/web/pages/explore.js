// One type and key over time, and the events of any of its windows.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { DAY, HOUR } from "../lib/format.js";
import { live } from "../lib/live.js";
import { go, here, integer, link } from "../lib/route.js";
import { recent, status } from "../lib/status.js";
import { keyText } from "../ui/alerts.js";
import { MOST_ROWS, download, search, segments, select } from "../ui/controls.js";
import { eventsCard } from "../ui/events.js";
import { card, empty, muted, notice, page, stat } from "../ui/parts.js";
import { figures, windowChart } from "../ui/window-chart.js";

/** @import { Aggregation, Alert, Listing, Page, Period, Series, Visit, WindowRow } from "../lib/types.js" */
/** @typedef {{ aggregation: string, type: string, principal: string }} Subject */
/** @typedef {{ items: Series[], types: string[], truncated: boolean }} Known */

/** @type {Record<string, number>} */
const RANGES = { "1h": HOUR, "6h": 6 * HOUR, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY };
const FAIR_WINDOWS = 24;

/**
 * The shortest range that shows a fair number of windows.
 * @param {Aggregation} aggregation
 */
export function usualRange({ slide }) {
  const [name, span] = Object.entries(RANGES).find(([, span]) => span >= FAIR_WINDOWS * slide) ?? ["30d", 30 * DAY];
  return { name, span };
}

/**
 * @param {AbortSignal} signal
 * @param {Subject} subject
 * @param {Period} period
 */
export async function loadSeries(signal, subject, { start, end }) {
  const query = { ...subject, from: start, to: end, limit: MOST_ROWS };
  /** @type {[Listing<WindowRow>, Listing<Alert>]} */
  const [windows, alerts] = await Promise.all([get("/windows", query, signal), get("/alerts", query, signal)]);
  const period = { start: Math.min(windows.items[0]?.windowStart ?? start, end - (end - start) / 2), end };
  return { windows: windows.items, alerts: alerts.items, period, isCut: Boolean(windows.next) };
}

/**
 * @param {Known} known
 * @param {string | undefined} current
 * @param {string} type
 */
function keysCard({ items, truncated }, current, type) {
  const links = items.map(({ key }) => {
    const href = here({ type, key, window: null, to: null });
    return h("a", { href, title: key, "aria-current": key === current && "true" }, keyText(key));
  });
  const list = links.length ? h("nav", { class: "keys scrolls" }, links) : empty("No recent key fits");
  return card("Keys", `${items.length}${truncated ? "+" : ""}`, search("Find a key", "find"), list);
}

/**
 * @param {Visit} visit
 * @param {Aggregation} aggregation
 * @param {Subject} subject
 * @param {number | undefined} newest The start of the key's newest window.
 */
async function seriesCards(visit, aggregation, subject, newest) {
  const { query, signal } = visit;
  const range = Object.hasOwn(RANGES, query.get("range") ?? "") ? query.get("range") : usualRange(aggregation).name;
  const [span = DAY, selected] = [RANGES[range ?? ""], integer(query, "window")];
  const present = async () => ((await status()).events?.end ?? Date.now()) + aggregation.slide;
  const focus = selected ?? newest ?? Infinity;
  const to = integer(query, "to") ?? (focus < (await present()) - span ? focus + span / 2 : null);
  const load = async () => {
    const end = to ?? (await present());
    const rounded = end - (end % aggregation.slide);
    return loadSeries(signal, subject, { start: rounded - span, end: rounded });
  };
  const pinned = { type: subject.type, key: subject.principal, to };
  const end = to ?? (await present());
  const later = end + span / 2 < (await present()) ? end + span / 2 : null;
  const steps = segments("Move in time", [
    ["Earlier", here({ ...pinned, to: end - span / 2, window: null }), false],
    ["Later", here({ ...pinned, to: later, window: null }), false],
  ]);
  const ranges = segments(
    "Range",
    Object.keys(RANGES).map((name) => [name, here({ range: name }), name === range]),
  );

  /** @type {WindowRow | undefined} */
  let row;
  const chart = await live(signal, 10_000, load, (series) => {
    row = series.windows.find((row) => row.windowStart === selected);
    if (!series.windows.length) return empty("No windows in this period", "Try a longer range, or an earlier one.");
    const href = (/** @type {number} */ window) => here({ ...pinned, window });
    const cut = series.isCut && notice("warn", { message: "Only the first windows are drawn; choose a shorter range" });
    return [cut, windowChart({ ...series, aggregation, selected, href })];
  });
  const actions = [steps, ranges, download("windows", { ...subject, from: end - span, to: end })];
  const top = card(keyText(subject.principal), actions, chart);
  if (selected == null) return [top, h("p", {}, muted("Click a window to see its raw events."))];
  const stats = row && figures(row, aggregation.measures).map(([name, value]) => stat(name, value));
  const window = { ...subject, from: selected, to: row?.windowEnd ?? selected + aggregation.size };
  return [top, await eventsCard(visit, window, stats ? h("div", { class: "figures" }, stats) : null)];
}

/**
 * Where to look first, if the URL does not say.
 * @param {Aggregation} aggregation
 * @param {AbortSignal} signal
 */
async function newestAlert({ name, slide }, signal) {
  const { start: from } = recent(await status(), FAIR_WINDOWS * slide);
  /** @type {Listing<Alert>} */
  const { items } = await get("/alerts", { aggregation: name, from, order: "newest", limit: 1 }, signal);
  return items[0];
}

/** @type {Page} */
export async function explorePage(visit) {
  const { query, signal } = visit;
  const { aggregations } = await status();
  const aggregation = aggregations.find(({ name }) => name === query.get("aggregation")) ?? aggregations[0];
  if (!aggregation) return page({ title: "Explore" }, empty("No aggregation is configured"));
  /** @type {Known} */
  const all = await get("/series", { aggregation: aggregation.name, limit: 1 }, signal);
  const lead = query.has("type") ? undefined : await newestAlert(aggregation, signal);
  const type = query.get("type") ?? lead?.type ?? all.types[0];
  const names = aggregations.map(({ name }) => /** @type {[string, string]} */ ([name, name]));
  const actions = [
    select("Aggregation", names, aggregation.name, (name) => go(link("/explore", { aggregation: name }))),
  ];
  if (type === undefined) {
    return page({ title: "Explore", actions }, empty("No windows yet", "They appear soon after the first events."));
  }
  const types = [...new Set([...all.types, type])].map((name) => /** @type {[string, string]} */ ([name, name]));
  actions.push(select("Type", types, type, (type) => go(link("/explore", { aggregation: aggregation.name, type }))));

  /** @type {Known} */
  const known = await get("/series", { aggregation: aggregation.name, type, contains: query.get("find") }, signal);
  known.items.sort((a, b) => a.key.localeCompare(b.key, "en", { numeric: true }));
  const alerted = known.items.find(({ key }) => key === lead?.principals);
  // A key that has been quiet for long is not listed, but can be typed in full.
  const key = (known.items.length ? null : query.get("find")) ?? query.get("key") ?? (alerted ?? known.items[0])?.key;
  const newest = known.items.find((series) => series.key === key)?.windowStart;
  const cards =
    key === undefined
      ? empty("No key has recent windows", "Type a key in full to look further back.")
      : await seriesCards(visit, aggregation, { aggregation: aggregation.name, type, principal: key }, newest);
  const content = h("div", { class: "sided" }, keysCard(known, key, type), h("div", { class: "stack" }, cards));
  return page({ title: "Explore", about: "Windows by type and key, and the events behind them", actions }, content);
}

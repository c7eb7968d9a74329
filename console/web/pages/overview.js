// Is the pipeline keeping up, where did every record go, and what is firing?

import { get } from "../lib/api.js";
import { h, svg, swap } from "../lib/dom.js";
import { HOUR, NONE, clock, compact, counted, duration, moment, number, period, sentence } from "../lib/format.js";
import { holdsSelection, live } from "../lib/live.js";
import { link } from "../lib/route.js";
import { RATE_SPAN, onStatus, rates, recent, status } from "../lib/status.js";
import { alertLink, alertTable, alertTone } from "../ui/alerts.js";
import { badge, card, empty, muted, notice, padded, page, stat } from "../ui/parts.js";
import { canvas, legend, path, scale, shares } from "../ui/plot.js";
import { table } from "../ui/table.js";
import { timeline } from "../ui/timeline.js";

/** @import { Aggregation, Alert, Counts, Listing, Page, Status, Tone } from "../lib/types.js" */

const [FIRING_SHOWN, MOST_MARKS] = [6, 200];
const FIRING = link("/alerts", { state: "firing" });

function sparkline() {
  const points = rates();
  return canvas(36, "Events a second, over the last two minutes", (width) => {
    const end = points.at(-1)?.time ?? 0;
    const x = scale(Math.max(end - RATE_SPAN, points[0]?.time ?? 0), end, 0, width);
    const y = scale(0, Math.max(...points.map((point) => point.rate)), 35, 3);
    const line = points.map((point) => [x(point.time), y(point.rate)]);
    const area = `${path([[0, 36], ...line, [width, 36]])}Z`;
    return line.length > 1 && [svg("path", { class: "band", d: area }), svg("path", { class: "line", d: path(line) })];
  });
}

/** @param {Status} status */
function headline({ now, watermark, partitions, firing, counts }) {
  const rate = rates().at(-1)?.rate;
  const lags = partitions.flatMap((partition) => partition.lag ?? []);
  const lag = lags.length ? compact(lags.reduce((sum, lag) => sum + lag)) : NONE;
  const behind = watermark == null ? "no event yet" : `${duration(now - watermark)} behind the clock`;
  const speed = stat("Events a second", rate === undefined ? NONE : compact(Number(rate.toPrecision(3))), "as read");
  speed.append(sparkline());
  return [
    speed,
    stat("Lag", lag, lags.length ? `unread, in ${counted(partitions.length, "partition")}` : "no source reports one"),
    stat("Watermark", watermark == null ? NONE : clock(watermark, 1), behind),
    stat(
      "Open episodes",
      h("a", { class: "name", href: FIRING }, number(firing)),
      `of ${counted(counts.alerts, "alert")} so far`,
    ),
  ];
}

/** @param {[string, Tone, number][]} parts */
function breakdown(parts) {
  return [shares(parts), legend(parts.map(([label, tone, count]) => [[h("b", {}, number(count)), ` ${label}`], tone]))];
}

/** @param {Counts} counts */
function records({ read, stored, duplicate, rejected, empty: blank, reasons = {} }) {
  const title = "Where every record went";
  if (!read) return card(title, null, empty("Nothing has been read yet", "Send events to POST /api/v1/events."));
  const outcomes = breakdown([
    ["stored", "accent", stored],
    ["duplicate", "violet", duplicate],
    ["rejected", "bad", rejected],
    ["empty", "plain", blank],
  ]);
  const links = Object.entries(reasons).map(([reason, count]) =>
    h("a", { class: "badge plain", href: link("/rejects", { reason }) }, `${reason} ${number(count)}`),
  );
  const rejects = links.length > 0 && h("div", { class: "row" }, links);
  return card(title, `${number(read)} read`, padded(outcomes, rejects));
}

/** @param {Status} status */
function partitionsCard({ partitions }) {
  const rows = table(partitions, [
    ["Partition", (partition) => partition.name, "grow"],
    ["State", (partition) => badge(partition.state, partition.state === "active" ? "good" : "plain")],
    ["Lag", (partition) => number(partition.lag), "number"],
    ["Watermark", (partition) => moment(partition.watermark), "number"],
  ]);
  const content = partitions.length ? h("div", { class: "scrolls" }, rows) : empty("No source has been read");
  return card("Partitions", "furthest behind first", content);
}

/**
 * @param {Aggregation} aggregation
 * @param {Counts} counts
 */
function openWindow({ name, openKeys, oldestOpen }, counts) {
  const { on_time = 0, late = 0, too_late = 0 } = counts.aggregations[name] ?? {};
  const title = h("a", { class: "name", href: link("/explore", { aggregation: name }) }, name);
  return h(
    "li",
    {},
    h("div", { class: "row spread" }, title, oldestOpen && muted(period(oldestOpen.start, oldestOpen.end))),
    h("p", {}, sentence(oldestOpen?.why ?? "no window with events is open")),
    h(
      "small",
      {},
      `${counted(openKeys, "key")} · ${number(on_time)} on time · ${number(late)} late · ${number(too_late)} too late`,
    ),
  );
}

/** @param {Status} status */
function details(status) {
  const open = status.aggregations.map((aggregation) => openWindow(aggregation, status.counts));
  return [
    h("div", { class: "stack" }, records(status.counts), partitionsCard(status)),
    card("Why the oldest window is open", null, h("ul", { class: "entries" }, open)),
  ];
}

/** @param {AbortSignal} signal */
async function loadAlerts(signal) {
  const span = recent(await status(), 6 * HOUR);
  /** @type {[Listing<Alert>, Listing<Alert>]} */
  const [firing, lately] = await Promise.all([
    get("/alerts", { state: "firing", order: "newest", limit: FIRING_SHOWN }, signal),
    get("/alerts", { from: span.start, order: "newest", limit: MOST_MARKS }, signal),
  ]);
  return { span, firing, lately };
}

/** @param {Awaited<ReturnType<typeof loadAlerts>>} alerts */
function alertCards({ span, firing, lately }) {
  const marks = lately.items.map((alert) => ({
    lane: alert.name,
    start: alert.windowStart,
    // A join's alert is about one moment, and most never resolve.
    end: JSON.parse(alert.trace ?? "{}").window ? (alert.resolvedWindowStart ?? span.end) : undefined,
    isOver: alert.state === "resolved",
    tone: alertTone(alert),
    title: alert.message ?? alert.name,
    href: alertLink(alert),
  }));
  marks.sort((a, b) => a.lane.localeCompare(b.lane));
  const all = h("a", { href: FIRING }, firing.next ? "More are firing" : "Open the list");
  const shown = lately.next ? `the newest ${marks.length}` : period(span.start, span.end);
  return [
    marks.length > 0 && card("Recent alerts", shown, padded(timeline("Recent alerts", span, marks))),
    card("Firing alerts", all, firing.items.length ? alertTable(firing.items) : empty("Nothing is firing")),
  ];
}

/** @type {Page} */
export async function overviewPage({ signal }) {
  const [first, alerts] = await Promise.all([status(), live(signal, 10_000, () => loadAlerts(signal), alertCards)]);
  const stale = h("div", { class: "contents" });
  const [top, lower] = [h("div", { class: "stats" }, headline(first)), h("div", { class: "halves" }, details(first))];
  onStatus((status) => {
    swap(stale, !status && notice("warn", { message: "These figures are the last that weir gave" }));
    if (!status) return;
    swap(top, headline(status));
    if (!holdsSelection(lower)) swap(lower, details(status));
  }, signal);
  return page({ title: "Overview", about: `On ${first.store}` }, stale, top, lower, alerts);
}

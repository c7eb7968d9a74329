// One alert: why it fired, and on which events.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { exact, number } from "../lib/format.js";
import { jsonText, parseJson } from "../lib/json.js";
import { live } from "../lib/live.js";
import { link } from "../lib/route.js";
import { isAdmin, status } from "../lib/status.js";
import { definition } from "../lib/versions.js";
import { keyText, lasted, stateBadge } from "../ui/alerts.js";
import { code } from "../ui/code.js";
import { eventsCard, loadWindow } from "../ui/events.js";
import { flowTree } from "../ui/flow.js";
import { badge, card, empty, facts, notice, padded, page, when } from "../ui/parts.js";
import { windowChart } from "../ui/window-chart.js";
import { loadSeries, usualRange } from "./explore.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Aggregation, Alert, Explanation, Listing, Page, Subject, Trace, Visit, WindowRow } from "../lib/types.js" */

const COMPARED = ["count", "sum", "avg", "min", "max", "matches"];

/** @param {Alert} alert */
function resolution(alert) {
  if (alert.resolvedWindowStart != null) return [when(alert.resolvedWindowStart), `, after ${lasted(alert)}`];
  if (alert.resolvedAt != null) return [when(alert.resolvedAt), ", when its workflow was stopped or replaced"];
  return "not yet";
}

/** @param {Alert} alert */
function episode(alert) {
  const [id, version] = alert.workflowVersion.split(":");
  /** @type {[string, Child][]} */
  const outputs = Object.entries(parseJson(alert.outputs ?? "{}")).map(([name, value]) => [name, exact(value)]);
  return facts([
    ["State", h("div", { class: "row" }, stateBadge(alert), alert.shadow > 0 && badge("shadow", "violet"))],
    ["Severity", alert.severity],
    ["Key", keyText(alert.principals)],
    ["Type", alert.type],
    ["Workflow", h("a", { href: link(`/workflows/${id}`, { version }) }, `${alert.name}, version ${version}`)],
    ["Window", when(alert.windowStart)],
    ["Resolved", resolution(alert)],
    ["Judged at", when(alert.firedAt)],
    ...outputs,
    ["Id", h("code", {}, alert.alertId)],
  ]);
}

/** @param {Trace} trace */
function joinedEvents({ left, right }) {
  const shown = (/** @type {Trace["right"]} */ side) => {
    if (!side) return empty("No partner came in time");
    return side.event ? code(jsonText(side.event, 2)) : empty(`The alert keeps no copy. Its row in ODS is ${side.row}`);
  };
  return h("div", { class: "halves" }, card("Left event", null, shown(left)), card("Right event", null, shown(right)));
}

/**
 * Says how the stored row differs from the one that the rules read.
 * @param {WindowRow} judged
 * @param {WindowRow | undefined} row
 * @param {Aggregation} aggregation
 */
function changeNotice(judged, row, { measures }) {
  // An open window's stored row can be a few seconds behind what was judged.
  if (!row || (!row.closed && row.count <= judged.count)) return null;
  const text = (/** @type {unknown} */ value) =>
    typeof value === "number" || value == null ? number(value) : exact(value);
  const changed = [...COMPARED, ...measures].filter((name) => name in judged && text(judged[name]) !== text(row[name]));
  if (!changed.length) return null;
  return notice("warn", {
    message: "This window has changed since it was judged",
    detail: changed.map((name) => `${name} was ${text(judged[name])}, and is ${text(row[name])}`).join("\n"),
  });
}

/**
 * @param {Visit} visit
 * @param {Subject} subject
 * @param {Aggregation} aggregation
 * @param {number} selected
 */
function aroundCard({ signal }, subject, aggregation, selected) {
  const { span } = usualRange(aggregation);
  const load = async () => {
    const newest = (await status()).events?.end ?? 0;
    const end = Math.max(selected, Math.min(selected + span / 2, newest)) + aggregation.slide;
    const rounded = end - ((end - selected) % aggregation.slide);
    return loadSeries(signal, subject, { start: rounded - span, end: rounded });
  };
  const href = (/** @type {number} */ window) => link("/explore", { ...subject, window });
  return live(signal, load, (series) => {
    if (!series.windows.length) return null;
    const chart = windowChart({ ...series, aggregation, selected, href });
    return card("Around it", h("a", { href: href(selected) }, "Open in Explore"), chart);
  });
}

/**
 * @param {Visit} visit
 * @param {Explanation} explanation
 * @returns {Promise<{ change?: Child, below: Child }>}
 */
async function evidence(visit, { alert, trace }) {
  const judged = trace.window;
  if (!judged) return { below: joinedEvents(trace) };
  const aggregation = (await status()).aggregations.find(({ name }) => name === trace.aggregation);
  if (!aggregation) return { below: empty("Its aggregation is no longer configured") };
  const subject = { aggregation: aggregation.name, type: alert.type ?? "", key: alert.principals ?? "" };
  const loadRow = () => loadWindow(visit.signal, subject, alert.windowStart);
  const [change, ...below] = await Promise.all([
    live(visit.signal, loadRow, (row) => changeNotice(judged, row, aggregation)),
    aroundCard(visit, subject, aggregation, alert.windowStart),
    eventsCard(visit, subject, aggregation, alert.windowStart),
  ]);
  return { change, below };
}

/**
 * A look-up by the alert's window costs far less than its explanation, which reads events.
 * @param {Alert} alert
 * @param {AbortSignal} signal
 */
async function reload(alert, signal) {
  const { windowStart, principals, workflowVersion } = alert;
  const query = { from: windowStart, to: windowStart + 1, key: principals, workflow: workflowVersion.split(":")[0] };
  /** @type {Listing<Alert>} */
  const { items } = await get("/alerts", query, signal);
  return items.find(({ alertId }) => alertId === alert.alertId) ?? alert;
}

/** @type {Page} */
export async function alertPage(visit) {
  const { signal } = visit;
  /** @type {Explanation} */
  const explanation = await get(`/alerts/${visit.id}`, {}, signal);
  const { alert, trace } = explanation;
  const [id = "", version = ""] = alert.workflowVersion.split(":");
  const [state, { change, below }, { content }, mayChange] = await Promise.all([
    live(signal, () => reload(alert, signal), episode),
    evidence(visit, explanation),
    definition(id, version, signal),
    isAdmin(),
  ]);
  const inARow = content.alert?.for ?? 1;
  const run =
    inARow > 1 &&
    notice("plain", {
      message: `It needed ${inARow} windows in a row (for: ${inARow})`,
      detail: "This is the last of them.",
    });
  const why = padded(run, flowTree(trace), change);
  const actions = mayChange && h("a", { class: "button", href: link(`/workflows/${id}/edit`) }, "Edit the workflow");
  return page(
    { title: alert.message || alert.name, parent: ["Alerts", "#/alerts"], actions },
    h("div", { class: "leaning" }, card("Why it fired", "as it was judged", why), card("Episode", null, padded(state))),
    below,
  );
}

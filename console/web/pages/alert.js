// One alert: why it fired, and on which events.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { exact } from "../lib/format.js";
import { live } from "../lib/live.js";
import { link } from "../lib/route.js";
import { status } from "../lib/status.js";
import { keyText, lasted, stateBadge } from "../ui/alerts.js";
import { code } from "../ui/code.js";
import { eventsCard } from "../ui/events.js";
import { flowTree } from "../ui/flow.js";
import { badge, card, empty, facts, padded, page, when } from "../ui/parts.js";
import { windowChart } from "../ui/window-chart.js";
import { loadSeries, usualRange } from "./explore.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Alert, Explanation, Page, Trace, Visit } from "../lib/types.js" */

/** @param {Alert} alert */
function episode(alert) {
  const [id, version] = alert.workflowVersion.split(":");
  /** @type {[string, Child][]} */
  const outputs = Object.entries(JSON.parse(alert.outputs ?? "{}")).map(([name, value]) => [name, exact(value)]);
  const end = alert.resolvedWindowStart;
  return facts([
    ["State", h("div", { class: "row" }, stateBadge(alert), alert.shadow > 0 && badge("shadow", "violet"))],
    ["Severity", alert.severity],
    ["Key", keyText(alert.principals)],
    ["Type", alert.type],
    ["Workflow", h("a", { href: link(`/workflows/${id}`, { version }) }, `${alert.name}, version ${version}`)],
    ["Window", when(alert.windowStart)],
    ["Resolved", end == null ? "not yet" : [when(end), `, after ${lasted(alert)}`]],
    ["Judged at", when(alert.firedAt)],
    ...outputs,
    ["Id", h("code", {}, alert.alertId)],
  ]);
}

/** @param {Trace} trace */
function joinedEvents({ left, right }) {
  const side = (/** @type {string} */ title, /** @type {Trace["right"]} */ row) =>
    card(title, null, row ? code(JSON.stringify(row.event, null, 2)) : empty("No partner came in time"));
  return h("div", { class: "halves" }, side("Left event", left), side("Right event", right));
}

/**
 * @param {Visit} visit
 * @param {Explanation} explanation
 */
async function evidence(visit, { alert, trace }) {
  if (!trace.window) return joinedEvents(trace);
  const { aggregations, events } = await status();
  const aggregation = aggregations.find(({ name }) => name === trace.aggregation);
  if (!aggregation) return empty("Its aggregation is no longer configured");
  const subject = { aggregation: aggregation.name, type: alert.type ?? "", principal: alert.principals ?? "" };
  const { span } = usualRange(aggregation);
  const selected = alert.windowStart;
  const end = Math.max(selected, Math.min(selected + span / 2, events?.end ?? 0)) + aggregation.slide;
  const [series, list] = await Promise.all([
    loadSeries(visit.signal, subject, { start: end - span, end }),
    eventsCard(visit, { ...subject, from: selected, to: trace.window.windowEnd }),
  ]);
  const href = (/** @type {number} */ window) =>
    link("/explore", { aggregation: subject.aggregation, type: subject.type, key: subject.principal, window });
  const chart = series.windows.length > 0 && windowChart({ ...series, aggregation, selected, href });
  return [chart && card("Around it", h("a", { href: href(selected) }, "Open in Explore"), chart), list];
}

/** @type {Page} */
export async function alertPage(visit) {
  /** @returns {Promise<Explanation>} */
  const load = () => get(`/alerts/${visit.id}`, {}, visit.signal);
  const explanation = await load();
  const { alert, trace } = explanation;
  const [state, below] = await Promise.all([
    live(visit.signal, 10_000, async () => (alert.state === "firing" ? (await load()).alert : alert), episode),
    evidence(visit, explanation),
  ]);
  const why = padded(flowTree(trace));
  const edit = link(`/workflows/${alert.workflowVersion.split(":")[0]}/edit`);
  const actions = h("a", { class: "button", href: edit }, "Edit the workflow");
  return page(
    { title: alert.message || alert.name, parent: ["Alerts", "#/alerts"], actions },
    h("div", { class: "leaning" }, card("Why it fired", "as it was judged", why), card("Episode", null, padded(state))),
    below,
  );
}

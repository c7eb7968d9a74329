// Alerts wherever they are listed.

import { h } from "../lib/dom.js";
import { NONE, duration } from "../lib/format.js";
import { parseJson } from "../lib/json.js";
import { link } from "../lib/route.js";
import { badge, muted, when } from "./parts.js";
import { table } from "./table.js";

/** @import { Alert, Tone, Trace } from "../lib/types.js" */

/** @param {{ alertId?: string }} alert */
export const alertLink = ({ alertId }) => link(`/alerts/${alertId}`);

/**
 * @param {Alert} alert
 * @returns {Trace}
 */
export const traceOf = (alert) => parseJson(alert.trace ?? "{}");

/** @param {string | null} key */
export const keyText = (key) => key || "(empty key)";

/**
 * @param {Alert} alert
 * @returns {Tone}
 */
export function alertTone({ shadow, severity }) {
  if (shadow) return "violet";
  return severity === "critical" ? "bad" : "warn";
}

/** @param {Alert} alert */
export const stateBadge = (alert) => badge(alert.state, alert.state === "firing" ? alertTone(alert) : "plain");

/**
 * When its episode ended; null while it fires. One that ended with its workflow has no event time for that.
 * @param {Alert} alert
 */
export const endOf = (alert) => alert.resolvedWindowStart ?? alert.resolvedAt;

/**
 * For a mark in a chart, whose colour alone would not tell the severity.
 * @param {Alert} alert
 */
export const alertTitle = ({ severity, name, message }) => `${severity}, ${name}: ${message ?? ""}`;

/** @param {Alert[]} alerts */
export function severities(alerts) {
  return [...new Map(alerts.map((alert) => [alert.shadow ? "shadow" : `${alert.severity}`, alertTone(alert)]))].sort();
}

/** @param {Alert} alert */
export function lasted({ windowStart, resolvedWindowStart }) {
  return resolvedWindowStart == null ? NONE : duration(resolvedWindowStart - windowStart);
}

/** @param {Alert} alert */
export function severity(alert) {
  // Few have risen, and a trace can be long.
  const lower = alert.trace?.includes('"raisedFrom"') ? traceOf(alert).raisedFrom : undefined;
  return [h("span", { class: `key ${alertTone(alert)}` }, alert.severity), lower && muted(`, up from ${lower[0]}`)];
}

/** @param {Alert} alert */
function summary(alert) {
  const name = h("a", { href: alertLink(alert), class: "name" }, alert.name);
  const title = h("div", { class: "row" }, name, muted(keyText(alert.principals)), alert.shadow > 0 && badge("shadow"));
  const small = h("small", { class: "narrow" }, severity(alert), " · ", when(alert.windowStart));
  return [title, h("div", { class: "clamp" }, alert.message), small];
}

/** @param {Alert[]} alerts */
export function alertTable(alerts) {
  return table(alerts, (alert) => alert.alertId, [
    ["State", stateBadge],
    ["Alert", summary, "grow"],
    ["Severity", severity, "wide"],
    ["Since", (alert) => when(alert.windowStart), "wide"],
    ["Lasted", lasted, "wide number"],
  ]);
}

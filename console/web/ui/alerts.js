// Alerts wherever they are listed.

import { h } from "../lib/dom.js";
import { NONE, duration } from "../lib/format.js";
import { link } from "../lib/route.js";
import { badge, muted, when } from "./parts.js";
import { table } from "./table.js";

/** @import { Alert, Tone } from "../lib/types.js" */

/** @param {{ alertId?: string }} alert */
export const alertLink = ({ alertId }) => link(`/alerts/${alertId}`);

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

/** @param {Alert} alert */
export function lasted({ windowStart, resolvedWindowStart }) {
  return resolvedWindowStart == null ? NONE : duration(resolvedWindowStart - windowStart);
}

/** @param {Alert} alert */
function summary(alert) {
  const name = h("a", { href: alertLink(alert), class: "name" }, alert.name);
  const title = h("div", { class: "row" }, name, muted(keyText(alert.principals)), alert.shadow > 0 && badge("shadow"));
  return [title, h("div", { class: "clamp" }, alert.message), h("small", { class: "narrow" }, when(alert.windowStart))];
}

/** @param {Alert[]} alerts */
export function alertTable(alerts) {
  return table(alerts, [
    ["State", stateBadge],
    ["Alert", summary, "grow"],
    ["Severity", (alert) => h("span", { class: `key ${alertTone(alert)}` }, alert.severity), "wide"],
    ["Window", (alert) => when(alert.windowStart), "wide"],
    ["Lasted", lasted, "wide number"],
  ]);
}

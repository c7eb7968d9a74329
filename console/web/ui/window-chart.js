// One key's windows: avg within its min-max band, count and matches below, alerts above.

import { h, svg, swap } from "../lib/dom.js";
import { exact, number, period as periodText } from "../lib/format.js";
import { go } from "../lib/route.js";
import { alertLink, alertTone } from "./alerts.js";
import { facts } from "./parts.js";
import { canvas, legend, path, scale, timeAxis, valueAxis } from "./plot.js";

/** @import { Aggregation, Alert, Period, WindowRow } from "../lib/types.js" */
/** @import { Scale } from "./plot.js" */

/**
 * @typedef {object} Chart
 * @property {Aggregation} aggregation
 * @property {Period} period
 * @property {WindowRow[]} windows Oldest first.
 * @property {Alert[]} alerts
 * @property {number | null} selected A window's start.
 * @property {(start: number) => string} href Where a click on a window leads.
 */

const [LEFT, TOP, AXIS] = [46, 22, 24];

/**
 * @param {WindowRow} row
 * @param {string[]} measures
 * @returns {[string, string][]}
 */
export function figures(row, measures) {
  const shown = ["avg", "min", "max", "count", "matches", ...measures].filter((name) => row[name] != null);
  return shown.map((name) => [name, typeof row[name] === "number" ? number(row[name]) : exact(row[name])]);
}

/**
 * Windows with no value break the line.
 * @param {Chart} chart
 * @param {Scale} x
 * @param {Scale} y
 */
function valueLines({ windows, aggregation: { slide } }, x, y) {
  /** @type {WindowRow[][]} */
  const runs = [];
  for (const row of windows.filter((row) => row.avg != null)) {
    const last = runs.at(-1)?.at(-1);
    if (last && row.windowStart - last.windowStart < 1.5 * slide) runs.at(-1)?.push(row);
    else runs.push([row]);
  }
  const hasDots = x(slide) - x(0) > 8;
  return runs.flatMap((run) => {
    const points = (/** @type {"avg" | "min" | "max"} */ name) =>
      run.map((row) => [x(row.windowStart + slide / 2), y(row[name] ?? 0)]);
    return [
      svg("path", { class: "band", d: `${path([...points("max"), ...points("min").reverse()])}Z` }),
      svg("path", { class: "line", d: path(points("avg")) }),
      ...(hasDots || run.length === 1 ? points("avg") : []).map(([cx, cy]) => svg("circle", { cx, cy, r: 2.5 })),
    ];
  });
}

/**
 * @param {Chart} chart
 * @param {Scale} x
 * @param {Scale} y
 */
function bars({ windows, aggregation: { slide } }, x, y) {
  const slot = x(slide) - x(0);
  const width = Math.max(1, Math.min(slot * 0.7, 40));
  return windows.flatMap((row) => {
    const left = x(row.windowStart) + (slot - width) / 2;
    const bar = (/** @type {string} */ kind, /** @type {number} */ count) =>
      svg("rect", { class: `bar ${kind}`, x: left, width, y: y(count), height: y(0) - y(count), rx: 1.5 });
    return [bar(row.closed ? "plain" : "plain open", row.count), bar("violet", row.matches ?? 0)];
  });
}

/**
 * @param {Chart} chart
 * @param {Scale} x
 * @param {number} bottom
 */
function alertMarks({ alerts, period, aggregation }, x, bottom) {
  return alerts.map((alert) => {
    const [left, right] = [x(alert.windowStart), x(Math.min(alert.resolvedWindowStart ?? Infinity, period.end))];
    const cx = x(alert.windowStart + aggregation.slide / 2);
    const pin = svg("path", { class: "pin", d: `M${cx - 6},6h12l-6,11z` });
    return svg(
      "g",
      { class: alertTone(alert) },
      svg("rect", { class: "episode", x: left, width: Math.max(1, right - left), y: TOP, height: bottom - TOP }),
      svg("a", { href: alertLink(alert) }, svg("title", {}, `${alert.name}: ${alert.message ?? ""}`), pin),
    );
  });
}

/**
 * Lets the pointer and the arrow keys move over the windows, and a click or Enter choose one.
 * @param {HTMLElement} box
 * @param {Chart} chart
 * @param {SVGElement} cursor
 * @param {() => Scale} currentScale
 */
function makeSelectable(box, { windows, aggregation, selected, href }, cursor, currentScale) {
  const tip = box.appendChild(h("div", { class: "tip", role: "status", hidden: true }));
  let place = windows.findIndex((row) => row.windowStart === selected);
  const point = (/** @type {number} */ to) => {
    place = Math.max(0, Math.min(to, windows.length - 1));
    const [row, x] = [windows[place], currentScale()];
    if (!row) return;
    const [left, right] = [x(row.windowStart), x(row.windowStart + aggregation.slide)];
    cursor.setAttribute("x", String(left));
    cursor.setAttribute("width", String(Math.max(1, right - left)));
    const title = periodText(row.windowStart, row.windowEnd) + (row.closed ? "" : " (open)");
    swap(tip, h("strong", {}, title), facts(figures(row, aggregation.measures)));
    tip.hidden = false;
    tip.style.left = `${Math.max(0, left > box.clientWidth / 2 ? left - tip.offsetWidth - 8 : right + 8)}px`;
  };
  const pointAt = (/** @type {MouseEvent} */ event) => {
    const at = event.clientX - box.getBoundingClientRect().left;
    const distances = windows.map((row) => Math.abs(currentScale()(row.windowStart + aggregation.slide / 2) - at));
    point(distances.indexOf(Math.min(...distances)));
  };
  const choose = () => windows[place] && go(href(windows[place]?.windowStart ?? 0));
  const leave = () => {
    tip.hidden = true;
    cursor.setAttribute("width", "0");
  };
  Object.assign(box, { tabIndex: 0, role: "group", ariaLabel: "Windows. Arrow keys move, Enter shows the events." });
  box.classList.add("selectable");
  box.addEventListener("pointermove", pointAt);
  box.addEventListener("pointerleave", leave);
  box.addEventListener("blur", leave);
  box.addEventListener("click", (event) => {
    if (event.target instanceof Element && event.target.closest("a")) return;
    pointAt(event);
    choose();
  });
  box.addEventListener("keydown", (event) => {
    if (event.target !== box || event.altKey || event.metaKey) return;
    if (event.key === "Enter") choose();
    const to = { ArrowLeft: place < 0 ? Infinity : place - 1, ArrowRight: place + 1, Home: 0, End: Infinity }[
      event.key
    ];
    if (to === undefined) return;
    event.preventDefault();
    point(to);
  });
}

/** @param {Chart} chart */
export function windowChart(chart) {
  const { windows, period, selected, aggregation } = chart;
  const values = windows.flatMap((row) => (row.min == null || row.max == null ? [] : [row.min, row.max]));
  const [barsTop, bottom] = values.length ? [250, 316] : [TOP, 200];
  const cursor = svg("rect", { class: "cursor", y: TOP, height: bottom - TOP, width: 0 });
  let x = scale(0, 1, 0, 1);
  const box = canvas(bottom + AXIS, "Windows over time", (width) => {
    x = scale(period.start, period.end, LEFT, width);
    const sides = { left: LEFT, right: width };
    const counts = valueAxis(0, Math.max(...windows.map((row) => row.count)), { ...sides, top: barsTop, bottom }, 1);
    const upper = { ...sides, top: TOP, bottom: barsTop - 42 };
    const value = values.length ? valueAxis(Math.min(...values), Math.max(...values), upper) : null;
    const slot = { width: Math.max(2, x(aggregation.slide) - x(0)), y: TOP, height: bottom - TOP };
    return [
      [counts.axis, value?.axis, timeAxis(period, x, bottom), cursor],
      value && svg("g", { class: "axis" }, svg("text", { x: LEFT, y: barsTop - 7 }, "events")),
      alertMarks(chart, x, bottom),
      selected != null && svg("rect", { class: "selected", x: x(selected), ...slot }),
      bars(chart, x, counts.y),
      value && valueLines(chart, x, value.y),
    ];
  });
  makeSelectable(box, chart, cursor, () => x);

  /** @type {Parameters<typeof legend>[0]} */
  const keys = [["count", "plain"]];
  if (values.length) keys.unshift(["avg", "accent"], ["min to max", "accent faint"]);
  if (windows.some((row) => row.matches != null)) keys.push(["matches", "violet"]);
  if (chart.alerts[0]) keys.push(["alert", alertTone(chart.alerts[0])]);
  return h("div", { class: "padded" }, legend(keys), box);
}

// What the charts share: scales, axes, a legend, and an SVG that follows its box's width.

import { h, svg } from "../lib/dom.js";
import { DAY, HOUR, MINUTE, axisLabels, clock, date, number } from "../lib/format.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Period, Tone } from "../lib/types.js" */
/** @typedef {(value: number) => number} Scale */

const TIME_STEPS = [
  ...[1, 5, 15, 30].map((seconds) => seconds * 1000),
  ...[1, 2, 5, 10, 15, 30].map((minutes) => minutes * MINUTE),
  ...[1, 2, 3, 6, 12].map((hours) => hours * HOUR),
  ...[1, 2, 7, 14, 30].map((days) => days * DAY),
];
const LABEL_WIDTH = 70;
const DIGIT_WIDTH = 7;

/**
 * @param {number} height
 * @param {string} label
 * @param {(width: number) => Child} draw
 */
export function canvas(height, label, draw) {
  const picture = svg("svg", { height, width: "100%", role: "group", "aria-label": label });
  const box = h("div", { class: "plot" }, picture);
  new ResizeObserver(() => box.clientWidth && picture.replaceChildren(svg("g", {}, draw(box.clientWidth)))).observe(
    box,
  );
  return box;
}

/**
 * @param {number} low
 * @param {number} high
 * @param {number} from
 * @param {number} to
 * @returns {Scale}
 */
export function scale(low, high, from, to) {
  return (value) => Math.round((from + ((value - low) / (high - low || 1)) * (to - from)) * 10) / 10;
}

/**
 * Round values that enclose `low` to `high`. `room` is the width that their labels need.
 * @param {number} low
 * @param {number} high
 * @param {{ top: number, bottom: number }} box
 * @param {number} leastStep
 */
export function valueAxis(low, high, { top, bottom }, leastStep = 0) {
  const range = high - low > Math.abs(high) * 1e-10 ? high - low : Math.abs(high) / 100 || 1;
  const rough = Math.max(leastStep, range / Math.max(2, (bottom - top) / 45));
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(low / step);
  const steps = Math.max(1, Math.ceil(high / step) - first);
  const y = scale(first * step, (first + steps) * step, bottom, top);
  const values = Array.from({ length: steps + 1 }, (_, nth) => Number(((first + nth) * step).toPrecision(14)));
  const labels = axisLabels(values);
  const draw = (/** @type {number} */ left, /** @type {number} */ right) => {
    const ticks = values.flatMap((value, nth) => [
      svg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, labels[nth]),
    ]);
    return svg("g", { class: "axis values" }, ticks);
  };
  return { y, draw, room: Math.max(...labels.map((label) => label.length)) * DIGIT_WIDTH + 8 };
}

/**
 * @param {Period} period
 * @param {Scale} x
 * @param {number} bottom
 * @param {number} top Where the grid lines begin.
 */
export function timeAxis({ start, end }, x, bottom, top = bottom) {
  const least = ((end - start) * LABEL_WIDTH) / Math.max(LABEL_WIDTH, x(end) - x(start));
  const step = TIME_STEPS.find((step) => step >= least) ?? Math.ceil(least / DAY) * DAY;
  const offset = new Date(end).getTimezoneOffset() * MINUTE;
  const ticks = [];
  for (let time = Math.ceil((start - offset) / step) * step + offset; x(time) < x(end) - 12; time += step) {
    const label = (time - offset) % DAY === 0 ? date(time) : clock(time);
    ticks.push(svg("line", { x1: x(time), x2: x(time), y1: top, y2: bottom + 4 }));
    ticks.push(svg("text", { x: x(time), y: bottom + 18, "text-anchor": "middle" }, label));
  }
  return svg("g", { class: "axis" }, ticks);
}

/** @param {number[][]} points */
export const path = (points) => `M${points.join("L")}`;

/** @param {[Child, Tone | `${Tone} faint`][]} entries */
export function legend(entries) {
  const keys = entries.map(([label, tone]) => h("span", { class: `key ${tone}` }, label));
  return h("div", { class: "legend" }, keys);
}

/**
 * One bar, divided by shares.
 * @param {[label: string, tone: Tone, count: number][]} parts
 */
export function shares(parts) {
  const pieces = parts.flatMap(([label, tone, count]) => {
    const piece = h("i", { class: tone, title: `${label}: ${number(count)}` });
    piece.style.flexGrow = String(count);
    return count ? [piece] : [];
  });
  return h("div", { class: "shares" }, pieces);
}

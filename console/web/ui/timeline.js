// Episodes over time, one lane for each name.

import { h, svg } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { canvas, scale, timeAxis } from "./plot.js";

/** @import { Period, Tone } from "../lib/types.js" */
/** @typedef {{ lane: string, start: number, end?: number, tone: Tone, isOver?: boolean, title: string,
 * href?: string }} Mark */

const [LANE, MOST_LANES, CHARACTER] = [28, 12, 6.8];

/**
 * A mark with no end is a dot. Lanes come in the order of their first marks.
 * @param {string} label
 * @param {Period} period
 * @param {Mark[]} marks
 */
export function timeline(label, period, marks) {
  const names = [...new Set(marks.map((mark) => mark.lane))];
  const lanes = names.length > MOST_LANES ? names.slice(0, MOST_LANES - 1) : names;
  const labels = lanes === names ? names : [...lanes, `${names.length - lanes.length} more`];
  const bottom = labels.length * LANE;
  const box = canvas(bottom + 24, label, (width) => {
    const room = Math.floor(Math.min(Math.max(...labels.map((name) => name.length)), (width * 0.3) / CHARACTER, 28));
    const x = scale(period.start, period.end, room * CHARACTER + 16, width - 8);
    const texts = labels.map((name, nth) => {
      const text = name.length > room ? `${name.slice(0, room - 1)}…` : name;
      return svg("text", { class: "lane", y: nth * LANE + 18 }, svg("title", {}, name), text);
    });
    const shapes = marks.map(({ lane, start, end, tone, isOver, title, href }) => {
      const y = (lanes.includes(lane) ? lanes.indexOf(lane) : lanes.length) * LANE + LANE / 2;
      const left = x(Math.max(start, period.start));
      const shape =
        end === undefined
          ? svg("circle", { cx: left, cy: y, r: 7 })
          : svg("rect", {
              x: left,
              y: y - 6,
              height: 12,
              rx: 3,
              width: Math.max(5, x(Math.min(end, period.end)) - left),
            });
      const attributes = { class: `mark ${tone}${isOver ? " faint" : ""}`, href, tabindex: href && -1 };
      return svg(href ? "a" : "g", attributes, svg("title", {}, `${moment(start)}: ${title}`), shape);
    });
    return [timeAxis(period, x, bottom, 0), texts, shapes.reverse()];
  });
  return h("div", { class: "timeline" }, box);
}

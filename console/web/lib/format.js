// Numbers and times as people read them. Times are in the browser's time zone.

import { jsonText } from "./json.js";

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const NONE = "–";

/** A double has 15 sure digits; the rest is noise from arithmetic. */
const SURE_DIGITS = 15;
const MOST_DIGITS = 12;
const ROUNDED_DIGITS = 7;
const IN_FULL = new Intl.NumberFormat("en", { maximumSignificantDigits: 21 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
const DATE = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
const FULL_DATE = new Intl.DateTimeFormat("en", { dateStyle: "medium" });

/** @param {number} value */
function digits(value) {
  const size = Math.abs(value);
  if (size === 0) return "0";
  return size >= 1e18 || size < 1e-6 ? value.toExponential() : IN_FULL.format(value);
}

/**
 * The one way to print a number: in full, or if it has too many decimals for that, rounded and marked with "≈".
 * @param {number | null | undefined} value
 */
export function number(value) {
  if (value == null) return NONE;
  if (Number.isSafeInteger(value)) return digits(value);
  const sure = Number(value.toPrecision(SURE_DIGITS));
  // Up to two decimals are always kept, as money needs.
  const withCents = Math.min(SURE_DIGITS, Math.floor(Math.log10(Math.abs(value))) + 3);
  if (sure === Number(value.toPrecision(Math.max(MOST_DIGITS, withCents)))) return digits(sure);
  return `≈${digits(Number(value.toPrecision(Math.max(ROUNDED_DIGITS, withCents))))}`;
}

/**
 * A field of a window. Most are numbers, but a measure may be any JSON value.
 * @param {unknown} value
 */
export function figure(value) {
  return typeof value === "number" || value == null ? number(value) : exact(value);
}

/**
 * For where only the size matters, such as a lag.
 * @param {number} value
 */
export function compact(value) {
  return Math.abs(value) >= 1e4 && Math.abs(value) < 1e15 ? COMPACT.format(value) : number(value);
}

/**
 * Labels for an axis: short ones if they lose no digit of any value.
 * @param {number[]} values
 */
export function axisLabels(values) {
  const isRound = values.every((value) => value === Number(value.toPrecision(4)));
  return values.map(isRound ? compact : number);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {number} time
 * @param {0 | 1 | 2} detail Down to minutes, seconds or milliseconds.
 */
export function clock(time, detail = time % MINUTE ? 1 : 0) {
  const text = `${new Date(time).toTimeString().slice(0, 8)}.${String(time % 1000).padStart(3, "0")}`;
  return text.slice(0, [5, 8, 12][detail]);
}

/** @param {number} time */
export function date(time) {
  return (new Date(time).getFullYear() === new Date().getFullYear() ? DATE : FULL_DATE).format(time);
}

/** @param {number | null} time */
export function moment(time) {
  return time == null ? NONE : `${date(time)}, ${clock(time)}`;
}

/**
 * @param {number} start
 * @param {number} end
 */
export function period(start, end) {
  return `${moment(start)} – ${date(start) === date(end) ? clock(end) : moment(end)}`;
}

/** @param {number} millis */
export function duration(millis) {
  const whole = (/** @type {number} */ unit, /** @type {number} */ within) => Math.floor((millis % within) / unit);
  if (millis < MINUTE) return `${Math.max(0, Math.round(millis / 1000))}s`;
  if (millis < HOUR) return `${whole(MINUTE, HOUR)}m`;
  const text =
    millis < DAY ? `${whole(HOUR, DAY)}h ${whole(MINUTE, HOUR)}m` : `${whole(DAY, Infinity)}d ${whole(HOUR, DAY)}h`;
  return text.replace(/ 0.$/, "");
}

/**
 * A sentence of the server's, with its times as the rest of the page has them.
 * @param {string} text
 */
export function sentence(text) {
  const local = (/** @type {string} */ iso) => {
    const time = Date.parse(iso);
    return date(time) === date(Date.now()) ? clock(time) : moment(time);
  };
  const plain = text.replace(/\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)/g, local).replace(/(?<=\d[dhms])\d+ms\b/g, "");
  return `${plain.charAt(0).toUpperCase()}${plain.slice(1)}.`;
}

/**
 * Any JSON value, with no digit lost.
 * @param {unknown} value
 */
export function exact(value) {
  return typeof value === "string" ? value : jsonText(value);
}

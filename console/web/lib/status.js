// The pipeline's status, polled once for all pages, and the rate of events that follows from its counts.

import { get } from "./api.js";
import { pause } from "./live.js";

/** @import { Period, Status } from "./types.js" */

const EVERY = 2000;
export const RATE_SPAN = 120_000;

/** @type {{ time: number, read: number }[]} */
let samples = [];
/** @type {Status | null} */
let latest = null;
/** @type {Set<(status: Status | null) => void>} */
const listeners = new Set();

/** @returns {Promise<Status>} */
export async function status() {
  return latest ?? get("/status", {});
}

/**
 * @param {(status: Status | null) => void} listener Gets null when the server does not answer.
 * @param {AbortSignal} [signal]
 */
export function onStatus(listener, signal) {
  if (signal?.aborted) return;
  listeners.add(listener);
  signal?.addEventListener("abort", () => listeners.delete(listener));
}

export async function watchStatus() {
  for (; ; await pause(EVERY)) {
    latest = await /** @type {Promise<Status>} */ (get("/status", {})).catch(() => null);
    if (latest) {
      const sample = { time: latest.now, read: latest.counts.read };
      const isComparable = (/** @type {typeof sample} */ old) => old.time < sample.time && old.read <= sample.read;
      samples = [...samples.filter((old) => old.time > sample.time - RATE_SPAN && isComparable(old)), sample];
    }
    listeners.forEach((listener) => listener(latest));
  }
}

/** Records a second, each averaged over the last few polls, since commits come in steps. */
export function rates() {
  return samples.slice(1).map(({ time, read }, before) => {
    const base = samples[Math.max(0, before - 2)] ?? { time: 0, read };
    return { time, rate: ((read - base.read) * 1000) / (time - base.time) };
  });
}

/**
 * The last `span` of event time that has events, so that a store of old data is not shown as empty.
 * @param {Status} status
 * @param {number} span
 * @returns {Period}
 */
export function recent({ events, now }, span) {
  const end = events?.end ?? now;
  return { start: Math.max(end - span, Math.min(events?.start ?? 0, end - 1)), end };
}

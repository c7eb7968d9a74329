// What every page needs to know, polled once for all: the pipeline's status, the rate of events, and what is firing.

import { get } from "./api.js";
import { number } from "./format.js";
import { pause } from "./live.js";

/** @import { Alert, Listing, Period, Status } from "./types.js" */

const EVERY = 2000;
/** Short, since the console says "Live" until this has passed. */
const TIME_LIMIT = 6000;
export const RATE_SPAN = 120_000;
/** For a region drawn from the status alone, whose loads cost no request. */
export const FOLLOW_STATUS = 500;
const MOST_FIRING = 100;

/** @type {{ time: number, read: number }[]} */
let samples = [];
/** @type {Promise<Status> | null} */
let latest = null;

/** @returns {Promise<Status>} */
const fetchStatus = () => get("/status", {}, undefined, TIME_LIMIT);

/** The outcome of the last poll. */
export function status() {
  latest ??= fetchStatus();
  return latest;
}

/** Whether the token may change things. */
export async function isAdmin() {
  return (await status()).scopes.includes("admin");
}

/** @param {Status} status */
function sample({ now, counts }) {
  const comparable = samples.filter(({ time, read }) => time > now - RATE_SPAN && time < now && read <= counts.read);
  samples = [...comparable, { time: now, read: counts.read }];
}

/**
 * Polls for as long as the tab lives.
 * @param {(status: Status) => void} onStatus
 * @param {(error: unknown) => void} onFailure
 */
export async function watchStatus(onStatus, onFailure) {
  for (let poll = status(); ; poll = fetchStatus()) {
    try {
      sample(await poll);
      onStatus(await poll);
    } catch (error) {
      onFailure(error);
    }
    latest = poll;
    await pause(EVERY);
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
 * The newest alerts that fire, and how many fire, as text. The count comes from the list that it links to:
 * `status.firing` leaves out a join's alerts once no partner can resolve them.
 * @param {AbortSignal} [signal]
 */
export async function firingAlerts(signal) {
  /** @type {Listing<Alert>} */
  const { items, next } = await get("/alerts", { state: "firing", order: "newest", limit: MOST_FIRING }, signal);
  const count = next ? `${number(Math.max(items.length, (await status()).firing))}+` : number(items.length);
  dispatchEvent(new CustomEvent("firing", { detail: count }));
  return { items, count };
}

/**
 * The last `span` of event time, up to the newest event, so that a store of old data is not shown as empty. It is not
 * cut at the first event, whose window starts before it.
 * @param {Status} status
 * @param {number} span
 * @returns {Period}
 */
export function recent({ events, now }, span) {
  const end = events?.end ?? now;
  return { start: end - span, end };
}

/**
 * The counts with each record once. The server counts a replayed record twice: when it was rejected, and when it came
 * in again.
 * @param {Status} status
 */
export function outcomes({ counts }) {
  const { read, rejected, replayed = 0 } = counts;
  return { ...counts, read: read - replayed, rejected: rejected - replayed, replayed };
}

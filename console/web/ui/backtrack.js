// Tries a draft on stored events, and shows the alerts that it would add and remove.

import { get, post } from "../lib/api.js";
import { h, swap } from "../lib/dom.js";
import { DAY, HOUR, counted, number, sentence } from "../lib/format.js";
import { pause } from "../lib/live.js";
import { here, integer } from "../lib/route.js";
import { recent, status } from "../lib/status.js";
import { alertLink, keyText } from "./alerts.js";
import { select } from "./controls.js";
import { badge, button, card, empty, failure, muted, notice, padded, stat, when } from "./parts.js";
import { legend } from "./plot.js";
import { table } from "./table.js";
import { timeline } from "./timeline.js";

/** @import { Alert, Backtrack, Difference, Listing, Visit } from "../lib/types.js" */
/** @import { Mark } from "./timeline.js" */

const POLL = 300;
/** Where the text of the last backtrack is kept. */
const TRIED = "weir.tried";
/** @type {[string, string][]} */
const PERIODS = [
  [String(6 * HOUR), "6 hours"],
  [String(DAY), "24 hours"],
  [String(7 * DAY), "7 days"],
  [String(30 * DAY), "30 days"],
  ["Infinity", "everything"],
];

/** @param {Difference} difference */
const isAdded = ({ kind }) => kind === "alert_added";

/** @param {Difference} difference */
function described(difference) {
  const key = keyText(difference.key);
  const name = isAdded(difference) ? h("b", {}, key) : h("a", { class: "name", href: alertLink(difference) }, key);
  const late = difference.late && badge("late data", "warn");
  return [h("div", { class: "row" }, name, muted(when(difference.windowStart)), late), difference.message];
}

/**
 * @param {Backtrack} job
 * @param {Difference[]} differences
 * @param {AbortSignal} signal
 */
async function picture(job, differences, signal) {
  /** @type {Listing<Alert>} */
  const stored = await get("/alerts", { workflow: job.workflow?.split(":")[0], from: job.from, limit: 1000 }, signal);
  const changed = new Set(differences.map((difference) => difference.alertId));
  /** @type {Mark[]} */
  const marks = differences.map((difference) => ({
    lane: keyText(difference.key),
    start: difference.windowStart,
    tone: isAdded(difference) ? "good" : "bad",
    title: `${isAdded(difference) ? "added" : "removed"}: ${difference.message ?? ""}`,
  }));
  marks.sort((a, b) => a.lane.localeCompare(b.lane));
  for (const alert of stored.items.filter((alert) => !alert.shadow && !changed.has(alert.alertId))) {
    const [lane, title] = [keyText(alert.principals), alert.message ?? ""];
    marks.push({ lane, start: alert.windowStart, tone: "plain", title, href: alertLink(alert) });
  }
  const all = recent(await status(), Infinity);
  const period = { start: Math.max(all.start, job.from ?? 0), end: all.end };
  const keys = legend([
    ["added", "good"],
    ["removed", "bad"],
    ["unchanged", "plain"],
  ]);
  return marks.length > 0 && padded(keys, timeline("Alerts added and removed", period, marks));
}

/**
 * @param {Backtrack} job
 * @param {AbortSignal} signal
 */
async function outcome(job, signal) {
  if (job.error) return padded(notice("bad", job.error));
  if (job.state === "cancelled" || !job.summary) return empty("The backtrack was cancelled");
  const { events, rows_changed, alerts, alerts_added, alerts_removed } = job.summary;
  const differences = (job.differences ?? []).filter(({ kind }) => kind !== "row_changed");
  const rows = table(differences, [
    ["Change", (difference) => (isAdded(difference) ? badge("added", "good") : badge("removed", "bad"))],
    ["Alert", described, "grow"],
  ]);
  const figures = [
    stat("Added", number(alerts_added)),
    stat("Removed", number(alerts_removed)),
    stat("Alerts in all", number(alerts)),
    stat("Rows changed", number(rows_changed)),
  ];
  const cut = differences.length < alerts_added + alerts_removed ? " Only the first differences are shown." : "";
  return [
    h("div", { class: "figures" }, figures),
    job.notes?.map((note) => padded(notice("warn", { message: sentence(note) }))),
    await picture(job, differences, signal),
    differences.length ? h("div", { class: "scrolls" }, rows) : empty("The same alerts as before"),
    h("footer", { class: "muted" }, `From ${counted(events, "event")}. Nothing was written or sent.${cut}`),
  ];
}

/**
 * @param {Visit} visit
 * @param {() => string} draft
 */
export function backtrackPanel({ query, signal }, draft) {
  const result = h("div", {}, empty("What would this draft have done?", "Try it on stored events. Nothing is sent."));
  const outdated = padded(notice("warn", { message: "The draft has changed since this backtrack" }));
  let span = DAY;
  let followed = integer(query, "job");
  const edited = () => (outdated.hidden = followed == null || sessionStorage.getItem(TRIED) === draft());

  /** @param {number} id */
  async function follow(id) {
    const bar = h("progress", { max: 1, value: 0, "aria-label": "Backtrack progress" });
    const cancel = button("Cancel", () => post(`/backtracks/${id}/cancel`, {}));
    swap(result, padded(h("div", { class: "row" }, bar, cancel)));
    for (; followed === id; await pause(POLL)) {
      /** @type {Backtrack} */
      const job = await get(`/backtracks/${id}`, {}, signal);
      bar.value = job.progress;
      if (job.state !== "running") return swap(result, await outcome(job, signal));
    }
  }

  /** @param {unknown} error */
  const fail = (error) => swap(result, padded(failure(error)));
  const start = button("Backtrack this draft", async () => {
    const [source, from] = [draft(), span === Infinity ? null : recent(await status(), Infinity).end - span];
    /** @type {Backtrack} */
    const { id } = await post("/backtracks", { source, from });
    if (signal.aborted) return;
    followed = id;
    sessionStorage.setItem(TRIED, source);
    history.replaceState(null, "", here({ job: id }));
    edited();
    await follow(id).catch(fail);
  });
  if (followed != null) follow(followed).catch(fail);
  edited();
  const period = select("Last", PERIODS, String(span), (value) => (span = Number(value)));
  return { element: card("Backtrack", [period, start], outdated, result), start, edited };
}

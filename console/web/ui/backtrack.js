// Tries a draft on stored events, and shows the alerts that it would add and remove.

import { get, nullIfMissing, post } from "../lib/api.js";
import { h, swap } from "../lib/dom.js";
import { DAY, HOUR, counted, moment, number, period as periodText, sentence } from "../lib/format.js";
import { live } from "../lib/live.js";
import { integer, settle } from "../lib/route.js";
import { recent, status } from "../lib/status.js";
import { alertLink, keyText } from "./alerts.js";
import { changes, code } from "./code.js";
import { select } from "./controls.js";
import { badge, button, card, empty, facts, muted, notice, padded, stat, when } from "./parts.js";
import { legend } from "./plot.js";
import { table } from "./table.js";
import { timeline } from "./timeline.js";

/** @import { Alert, Backtrack, Difference, Listing, Period, Visit } from "../lib/types.js" */
/** @import { Mark } from "./timeline.js" */
/** @typedef {{ job: Backtrack, stored: Alert[], events: Period, mayCancel: boolean, hasTables: boolean }} Result */

const POLL = 300;
/** @type {Record<string, [text: string, span: number | null]>} */
const PERIODS = {
  "6h": ["6 hours", 6 * HOUR],
  "24h": ["24 hours", DAY],
  "7d": ["7 days", 7 * DAY],
  "30d": ["30 days", 30 * DAY],
  all: ["everything", null],
};

const TABLES = { then: "as they stood", now: "as they are now" };

/** @param {AbortSignal} signal */
async function anyTables(signal) {
  /** @type {Listing<unknown>} */
  const { items } = await get("/tables", {}, signal);
  return items.length > 0;
}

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
 * @param {Result} result
 * @param {Difference[]} differences
 */
function picture({ job, stored, events }, differences) {
  const changed = new Set(differences.map((difference) => difference.alertId));
  /** @type {Mark[]} */
  const marks = differences.map((difference) => ({
    lane: keyText(difference.key),
    start: difference.windowStart,
    tone: isAdded(difference) ? "good" : "bad",
    title: `${isAdded(difference) ? "added" : "removed"}: ${difference.message ?? ""}`,
  }));
  marks.sort((a, b) => a.lane.localeCompare(b.lane));
  for (const alert of stored.filter((alert) => !alert.shadow && !changed.has(alert.alertId))) {
    const [lane, title] = [keyText(alert.principals), alert.message ?? ""];
    marks.push({ lane, start: alert.windowStart, tone: "plain", title, href: alertLink(alert) });
  }
  const start = Math.min(Math.max(events.start, job.from ?? 0), ...marks.map((mark) => mark.start));
  const period = { start, end: Math.max(events.end, ...marks.map((mark) => mark.start)) };
  const keys = legend([
    ["added", "good"],
    ["removed", "bad"],
    ["unchanged", "plain"],
  ]);
  return marks.length > 0 && padded(keys, timeline("Alerts added and removed", period, marks));
}

/**
 * What was run, on what, and against what: all that someone who was sent the link needs.
 * @param {Result} result
 */
function terms({ job, events, hasTables }) {
  const end = job.to ?? events.end;
  const period = job.from == null ? `All stored events up to ${moment(end)}` : periodText(job.from, end);
  const [id, version] = job.workflow?.split(":") ?? [];
  const active = job.activeVersion == null ? "no version was active" : `version ${job.activeVersion} was active`;
  const ran = version === "draft" ? `A draft of workflow ${id}` : `Version ${version} of workflow ${id}`;
  const text = job.source && h("details", {}, h("summary", {}, ran), code(job.source));
  /** @type {[string, string][]} */
  const tables = hasTables
    ? [["Tables", job.tables === "now" ? "As they were at the start of this backtrack" : "As they stood at the time"]]
    : [];
  return padded(
    facts([
      ["Period", period],
      ["Compared with", id ? `The stored alerts of workflow ${id}; ${active} at the start` : "The stored alerts"],
      ...tables,
      ["Started", when(job.startedAt)],
    ]),
    text,
  );
}

/** @param {Result} result */
function outcome(result) {
  const { job } = result;
  if (job.state === "running") {
    const bar = h("progress", { max: 1, value: job.progress, "aria-label": "Backtrack progress" });
    const cancel = button("Cancel", () => post(`/backtracks/${job.id}/cancel`, {}));
    return padded(h("div", { class: "row" }, bar, result.mayCancel && cancel));
  }
  if (job.error) return padded(notice("bad", job.error));
  if (job.state === "cancelled" || !job.summary) return empty("The backtrack was cancelled");
  const { events, rows_changed, alerts, alerts_added, alerts_removed } = job.summary;
  const differences = (job.differences ?? []).filter(({ kind }) => kind !== "row_changed");
  const rows = table(differences, ({ kind, alertId }) => `${kind} ${alertId}`, [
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
    picture(result, differences),
    differences.length ? h("div", { class: "scrolls" }, rows) : empty("The same alerts as before"),
    h("footer", { class: "muted" }, `From ${counted(events, "event")}. Nothing was written or sent.${cut}`),
  ];
}

/**
 * @param {number} id
 * @param {AbortSignal} signal
 * @returns {Promise<Result | null>}
 */
async function loadResult(id, signal) {
  /** @type {Backtrack | null} */
  const job = await /** @type {Promise<Backtrack>} */ (get(`/backtracks/${id}`, {}, signal)).catch(nullIfMissing);
  if (!job) return null;
  const { events, scopes } = await status();
  const end = Math.min(events?.end ?? Infinity, job.startedAt);
  const query = { workflow: job.workflow?.split(":")[0], from: job.from, to: job.to, limit: 1000 };
  /** @type {Listing<Alert>} */
  const { items } = job.summary ? await get("/alerts", query, signal) : { items: [] };
  const stored = items.filter((alert) => alert.firedAt <= job.startedAt);
  const hasTables = await anyTables(signal);
  return {
    job,
    stored,
    events: { start: events?.start ?? end - 1, end },
    mayCancel: scopes.includes("admin"),
    hasTables,
  };
}

/**
 * The result of one job after another.
 * @param {AbortSignal} signal
 * @param {() => number | null} followed
 * @param {(job: Backtrack | undefined) => void} [onDraw]
 */
export function backtrackResult(signal, followed, onDraw) {
  /** @type {{ id: number | null, result: Result | null }} */
  let known = { id: null, result: null };
  const load = async () => {
    const id = followed();
    if (id !== null && (id !== known.id || known.result?.job.state === "running")) {
      known = { id, result: await loadResult(id, signal) };
    }
    return known;
  };
  const draw = (/** @type {typeof known} */ { id, result }) => {
    onDraw?.(result?.job);
    if (result) return h("div", {}, terms(result), outcome(result));
    if (id === null) return empty("What would this draft have done?", "Try it on stored events. Nothing is sent.");
    return empty("That backtrack is no longer kept", "weir keeps its latest ones until it stops. Run it again.");
  };
  return live(signal, load, draw, POLL);
}

/**
 * @param {Visit} visit
 * @param {() => string} draft
 * @param {(text: string) => unknown} adopt Puts a text in the editor.
 */
export async function backtrackPanel({ query, signal }, draft, adopt) {
  let last = Object.hasOwn(PERIODS, query.get("last") ?? "") ? String(query.get("last")) : "24h";
  let tables = query.get("tables") === "now" ? "now" : "then";
  let followed = integer(query, "job");
  /** @type {string | null | undefined} */
  let tried = null;
  const outdated = h("div");

  function edited() {
    const source = tried;
    if (source == null || source === draft()) return swap(outdated);
    const warning = notice("warn", { message: "This backtrack ran on another text than the editor has" });
    const how = h("details", {}, h("summary", {}, "From that text to the editor's"), changes(source, draft()));
    const use = button("Put its text in the editor", () => adopt(source));
    swap(outdated, padded(warning, how, h("div", {}, use)));
  }

  const start = button("Backtrack this draft", async () => {
    const span = PERIODS[last]?.[1];
    const from = span ? recent(await status(), span).start : null;
    /** @type {Backtrack} */
    const { id } = await post("/backtracks", { source: draft(), from, tables });
    if (signal.aborted) return;
    followed = id;
    settle(signal, { job: id, last });
  });
  /** @type {[string, string][]} */
  const options = Object.entries(PERIODS).map(([name, [text]]) => [name, text]);
  const period = select("Last", options, last, (name) => {
    last = name;
    settle(signal, { last });
  });
  const asOf =
    (await anyTables(signal)) &&
    select("Tables", Object.entries(TABLES), tables, (name) => {
      tables = name;
      settle(signal, { tables });
    });
  const result = await backtrackResult(
    signal,
    () => followed,
    (job) => {
      tried = job?.source;
      edited();
    },
  );
  return { element: card("Backtrack", [period, asOf, start], outdated, result), start, edited };
}

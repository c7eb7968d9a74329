// Asks a workflow's active version for a decision. It never sends `record`, so nothing is stored.

import { get, hasStatus, send } from "../lib/api.js";
import { h, swap } from "../lib/dom.js";
import { dropDraft, loadDraft, saveDraft } from "../lib/drafts.js";
import { figure, period } from "../lib/format.js";
import { jsonText } from "../lib/json.js";
import { status } from "../lib/status.js";
import { kindOf } from "../lib/versions.js";
import { editor } from "./code.js";
import { flowTree, outcome } from "./flow.js";
import { badge, button, card, empty, facts, failure, notice, padded, when } from "./parts.js";
import { readsCard, tableRowsCard, valueFacts } from "./trace.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Content, Decision, Listing, Series } from "../lib/types.js" */

const NO_ARGS = "{}";
const SMALL_PAGE = 20;

/**
 * The API lists events from the oldest. So this looks ever further back from the end, and then halves the period that
 * has some, until one page holds them all.
 * @param {string | undefined} type
 * @param {AbortSignal} signal
 */
async function newestEvent(type, signal) {
  const { events } = await status();
  if (!events) return undefined;
  /** @type {(from: number, to: number) => Promise<Listing<object>>} */
  const list = (from, to) => get("/events", { type, from, to, limit: SMALL_PAGE }, signal);
  let [from, to] = [events.end, events.end];
  /** @type {Listing<object>} */
  let found = { items: [] };
  for (let reach = 10_000; !found.items.length && from > events.start; reach *= 8) {
    to = from;
    from = Math.max(events.start, to - reach);
    found = await list(from, to);
  }
  while (found.next && to - from > 1) {
    const middle = Math.floor((from + to) / 2);
    const later = await list(middle, to);
    if (later.items.length) {
      from = middle;
      found = later;
    } else {
      to = middle;
    }
  }
  return found.items.at(-1);
}

/**
 * A decision takes a record as it is sent. Under `map` that is not the stored event, but usually its body.
 * @param {number} id
 * @param {{ body?: unknown }} stored
 * @param {AbortSignal} signal
 */
async function asSent(id, stored, signal) {
  for (const event of [stored, stored.body]) {
    try {
      await send("POST", `/workflows/${id}/decide`, jsonText({ event: event ?? {} }), signal);
      return event;
    } catch (error) {
      if (!hasStatus(error, 422)) break;
    }
  }
  return stored;
}

/**
 * Text to start from: the newest stored event of the workflow's type, or a key that has a recent window.
 * @param {number} id
 * @param {Content} content
 * @param {AbortSignal} signal
 */
async function example(id, content, signal) {
  const { type, aggregation } = content;
  if (kindOf(content) === "event") {
    const blank = { type, source: { time: Date.now(), principals: ["someone"] }, body: {} };
    const stored = await newestEvent(type, signal);
    return jsonText(stored ? await asSent(id, stored, signal) : blank, 2);
  }
  /** @type {Listing<Series>} */
  const { items } = await get("/series", { type, aggregation, limit: 1 }, signal);
  return items[0]?.key ?? "";
}

/**
 * @param {string} label
 * @param {string} text
 * @returns {HTMLElement | null} A notice, unless the text is one JSON object.
 */
function malformed(label, text) {
  const message = `${label} must be a JSON object`;
  try {
    const value = JSON.parse(text);
    return value && typeof value === "object" && !Array.isArray(value) ? null : notice("bad", { message });
  } catch (error) {
    return notice("bad", { message, detail: error instanceof Error ? error.message : null });
  }
}

/**
 * A key of several parts may be typed as a JSON list, for when a part holds a colon.
 * @param {string} text
 */
function keyJson(text) {
  try {
    if (Array.isArray(JSON.parse(text))) return text;
  } catch {
    // Most keys are not JSON.
  }
  return JSON.stringify(text);
}

/** @param {Decision} decision */
function answer({ result, error, outputs, trace, version, asOf }) {
  /** @type {[string, Child][]} */
  const pairs = [["Result", badge(...outcome({ result: result ?? undefined, error }))], ...valueFacts(outputs)];
  if (trace.key !== undefined) pairs.push(["Key", trace.key]);
  if (trace.window) {
    const { windowStart, windowEnd, count } = trace.window;
    pairs.push(["Window", `${period(windowStart, windowEnd)}, with a count of ${figure(count)}`]);
  }
  pairs.push(["As of", when(asOf)]);
  const problem = error !== undefined && notice("bad", { message: "The flow had no answer", detail: error });
  return [
    card("Decision", `by version ${version.split(":")[1]}`, padded(facts(pairs), problem, flowTree(trace))),
    readsCard(trace),
    tableRowsCard(trace),
  ];
}

/**
 * @param {string} label
 * @param {string} advice
 * @param {HTMLElement} control
 */
const labelled = (label, advice, control) =>
  h("div", { class: "labelled" }, h("b", {}, label), control, h("small", {}, advice));

/**
 * What is typed is kept as a draft, so it outlasts an error, a visit to the editor and a reload.
 * @param {number} id
 * @param {Content} content Of the active version, which judges windows or events.
 * @param {AbortSignal} signal
 */
export function decisionForm(id, content, signal) {
  const isOnEvents = kindOf(content) === "event";
  const name = `decision.${id}.${kindOf(content)}`;
  /** @type {{ subject: string, args: string } | null} */
  const saved = loadDraft(name);
  /** @type {() => void} */
  const keep = () => saveDraft(name, { subject: subject.value, args: args.area.value });
  const event = editor("Event as JSON", "", "", keep);
  const key = h("input", { "aria-label": "Key", autocomplete: "off", autocapitalize: "off", input: keep });
  const args = editor("Args as JSON", NO_ARGS, saved?.args ?? NO_ARGS, keep);
  const subject = isOnEvents ? event.area : key;
  const problem = h("div", { class: "verdict stack" });
  const unasked = () => card("Decision", null, empty("What would it answer now?", "Nothing is stored or sent."));
  const shown = h("div", { class: "stack", "aria-live": "polite" }, unasked());

  /** @param {string} text */
  function fill(text) {
    if (isOnEvents) event.replace(text);
    else key.value = text;
  }

  async function prefill() {
    const before = subject.value;
    const text = await example(id, content, signal);
    if (subject.value !== before) return;
    fill(text);
    if (args.area.value === NO_ARGS) dropDraft(name);
    else keep();
  }

  /** @param {Node} why */
  function refuse(why) {
    swap(problem, why);
    swap(shown, unasked());
  }

  async function decide() {
    const argsText = args.area.value.trim() || NO_ARGS;
    const mistake = (isOnEvents && malformed("The event", subject.value)) || malformed("Args", argsText);
    if (mistake) return refuse(mistake);
    // The texts go as they were typed, so that numbers keep their digits.
    const asked = isOnEvents ? `"event":${subject.value}` : `"key":${keyJson(subject.value)}`;
    try {
      /** @type {Decision} */
      const decision = await send("POST", `/workflows/${id}/decide`, `{${asked},"args":${argsText}}`, signal);
      swap(problem);
      swap(shown, answer(decision));
      shown.firstElementChild?.scrollIntoView({ block: "nearest" });
    } catch (error) {
      refuse(failure(error));
    }
  }

  const submit = button("Decide", decide, "primary");
  key.addEventListener("keydown", (pressed) => pressed.key === "Enter" && !pressed.isComposing && submit.click());
  if (saved) fill(saved.subject);
  else prefill().catch((error) => swap(problem, failure(error)));
  const repeat = "Reads count it as one more event, unless it is a duplicate of a stored one.";
  const form = card(
    "Try a decision",
    isOnEvents && button("Use the newest event", prefill, "quiet"),
    padded(
      isOnEvents
        ? labelled("Event", repeat, event.element)
        : labelled("Key", 'Join several parts with ":", or write a JSON list.', key),
      labelled("Args", "Rules read these as args.", args.element),
    ),
    problem,
    h("footer", { class: "row" }, submit, h("small", {}, "It asks the active version, and records nothing.")),
  );
  return h("div", { class: "halves top decision" }, form, shown);
}

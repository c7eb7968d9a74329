// Rejected records by reason; one of them to correct and replay.

import { get, post } from "../lib/api.js";
import { h, swap } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { live } from "../lib/live.js";
import { go, here, integer, route } from "../lib/route.js";
import { status } from "../lib/status.js";
import { code, editor } from "../ui/code.js";
import { MOST_ROWS, download, pager, search, segments } from "../ui/controls.js";
import { toast } from "../ui/dialogs.js";
import { badge, button, card, empty, facts, failure, muted, notice, padded, page, when } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @import { Listing, Outcomes, Page, Reject, Visit } from "../lib/types.js" */

const REASONS = ["invalid_json", "invalid_event", "bad_time", "future", "too_large"];

/** @param {Reject} reject */
function summary({ ROW, reason, detail, receivedAt, replayedAt }) {
  const name = h(
    "a",
    { class: "name", href: here({ row: ROW, at: receivedAt, cursor: route().query.get("cursor") }) },
    reason,
  );
  const head = h(
    "div",
    { class: "row" },
    name,
    muted(when(receivedAt)),
    replayedAt != null && badge("replayed", "good"),
  );
  return [head, h("div", { class: "clamp" }, detail)];
}

/** @param {Reject} reject */
function correction(reject) {
  const verdict = h("div", { class: "verdict stack", "aria-live": "polite" });
  const { element, area, mark } = editor("Payload", reject.payload ?? "", check);
  const original = area.value;
  function check() {
    try {
      JSON.parse(area.value);
      mark([]);
      swap(verdict);
    } catch (error) {
      const message = error instanceof Error ? error.message : "";
      mark([Number(/line (\d+)/.exec(message)?.[1] ?? 1)]);
      swap(verdict, notice("warn", { message: "Not valid JSON yet", detail: message }));
    }
  }
  const replay = async () => {
    // Unchanged, the stored bytes go in, which may not be the UTF-8 that is shown.
    const payload = area.value === original ? null : area.value;
    try {
      /** @type {Outcomes} */
      const { stored, duplicate } = await post(`/rejects/${encodeURIComponent(reject.ROW)}/replay`, { payload });
      toast(notice("good", { message: `Replayed: ${stored} stored, ${duplicate} duplicate` }));
      go();
    } catch (error) {
      swap(verdict, failure(error));
    }
  };
  check();
  return [
    element,
    verdict,
    h("footer", { class: "row" }, button("Replay", replay, "primary"), muted("A reject can be replayed once.")),
  ];
}

/** @param {Visit} visit */
async function chosen({ query, signal }) {
  const at = integer(query, "at");
  if (at == null) return card("Payload", null, empty("Choose a reject", "Then correct its payload, and replay it."));
  /** @type {Listing<Reject>} */
  const { items } = await get("/rejects", { from: at, to: at + 1, limit: MOST_ROWS }, signal);
  const reject = items.find(({ ROW }) => ROW === query.get("row"));
  if (!reject) return card("Payload", null, empty("That reject is no longer kept"));
  const about = facts([
    ["Cause", reject.detail],
    ["Origin", reject.origin],
    ["Received", when(reject.receivedAt)],
    ["Replayed", reject.replayedAt == null ? "not yet" : when(reject.replayedAt)],
  ]);
  const payload = reject.replayedAt == null ? correction(reject) : code(reject.payload ?? "");
  const element = card("Payload", badge(reject.reason, "bad"), padded(about), payload);
  element.toggleAttribute("data-reveal");
  return element;
}

/** @type {Page} */
export async function rejectsPage(visit) {
  const { query, signal } = visit;
  const [reason, replayed, principal] = ["reason", "replayed", "find"].map((name) => query.get(name));
  const filter = { reason, replayed, principal, order: "newest" };
  /** @returns {Promise<Listing<Reject>>} */
  const load = () => get("/rejects", { ...filter, limit: 50, cursor: query.get("cursor") }, signal);
  const draw = (/** @type {Listing<Reject>} */ { items, next }) => {
    const rows = table(items, [["Reject", summary, "grow"]], ({ ROW }) => ROW === query.get("row"));
    const none = empty(reason || replayed || principal ? "No reject fits these filters" : "Nothing has been rejected");
    return [items.length ? h("div", { class: "scrolls tall" }, rows) : none, pager(next)];
  };
  const [{ counts }, list, detail] = await Promise.all([status(), live(signal, 5000, load, draw), chosen(visit)]);
  const filters = [
    segments("Reason", [
      [`All ${number(counts.rejected)}`, here({ reason: null }), !reason],
      ...REASONS.map((name) => {
        const text = `${name} ${number(counts.reasons?.[name] ?? 0)}`;
        return /** @type {[string, string, boolean]} */ ([text, here({ reason: name }), name === reason]);
      }),
    ]),
    segments("Replayed", [
      ["Any", here({ replayed: null }), !replayed],
      ["Waiting", here({ replayed: false }), replayed === "false"],
      ["Replayed", here({ replayed: true }), replayed === "true"],
    ]),
    search("Text in the payload", "find"),
  ];
  return page(
    {
      title: "Rejects",
      about: "Records that could not be read, kept byte for byte",
      actions: download("rejects", filter),
    },
    h("div", { class: "row" }, filters),
    h("div", { class: "halves top" }, h("section", { class: "card" }, list), detail),
  );
}

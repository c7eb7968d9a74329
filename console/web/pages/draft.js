// The editor: a draft is checked as it is typed, tried on history, then published. It survives a reload of its tab.

import { get, post } from "../lib/api.js";
import { h, swap } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { go, link } from "../lib/route.js";
import { backtrackPanel } from "../ui/backtrack.js";
import { changes, editor } from "../ui/code.js";
import { confirmed, toast } from "../ui/dialogs.js";
import { button, card, failure, notice, padded, page } from "../ui/parts.js";
import { chosenVersion, sourceOf } from "./workflow.js";

/** @import { Check, Listing, Page, TestReport, Visit, Workflow } from "../lib/types.js" */

const CHECK_AFTER = 250;

/** @param {Visit} visit */
async function startingPoint({ id, query, signal }) {
  if (id) {
    /** @type {Workflow} */
    const workflow = await get(`/workflows/${id}`, {}, signal);
    const version = chosenVersion(workflow, query);
    return { workflow, version, source: await sourceOf(workflow, version, signal) };
  }
  /** @type {[Listing<Workflow>, { types: string[] }]} */
  const [{ items }, { types }] = await Promise.all([
    get("/workflows", {}, signal),
    get("/series", { limit: 1 }, signal),
  ]);
  const lines = [
    `id: ${Math.max(10000, ...items.map((workflow) => workflow.id)) + 1}`,
    "name: my-workflow",
    `type: ${JSON.stringify(types[0] ?? "my_type")}`,
    "rules:\n  busy: count > 100",
    'alert:\n  severity: warning\n  message: "{key} sent {count} events"\n',
  ];
  return { workflow: null, version: 0, source: lines.join("\n") };
}

/** @param {Check} check */
function findings({ errors, warnings, workflow }) {
  return [
    errors.map((error) => notice("bad", error)),
    warnings.map((message) => notice("warn", { message })),
    workflow && !errors.length && notice("good", { message: `Valid: ${workflow.name} reads ${workflow.subject}` }),
  ];
}

/** @param {string} source */
async function runTests(source) {
  /** @type {TestReport} */
  const { tests } = await post("/workflows/test", { source });
  const failed = tests.filter((test) => !test.passed);
  if (!failed.length) return notice("good", { message: `${counted(tests.length, "test")} passed` });
  return failed.map((test) => notice("bad", { message: `Failed: ${test.name}`, detail: test.problems.join("\n") }));
}

/**
 * @param {string} source
 * @param {boolean} shadow
 * @returns {Promise<string | null>} The link to the version, unless the author thought better of it.
 */
async function publish(source, shadow) {
  const consequence = shadow
    ? "It runs beside the active version. Its alerts are stored and marked, and sent nowhere."
    : "It becomes the active version within five seconds. Earlier versions stay, so you can roll back.";
  if (!(await confirmed(shadow ? "Publish as a shadow" : "Publish this draft", consequence, "Publish"))) return null;
  /** @type {{ id: number, version: number, state: string, new: boolean }} */
  const { id, version, state, new: isNew } = await post("/workflows", { source, shadow });
  const message = isNew ? `Published version ${version}` : `Version ${version} says the same already, and is ${state}`;
  toast(notice(isNew ? "good" : "warn", { message }));
  return link(`/workflows/${id}`, { version });
}

/** @type {Page} */
export async function draftPage(visit) {
  const { workflow, version, source } = await startingPoint(visit);
  const saved = `weir.draft.${workflow?.id ?? "new"}.${version}`;
  const { element, area, mark } = editor("Workflow YAML", sessionStorage.getItem(saved) ?? source, edited);
  const [verdict, difference] = [h("div", { class: "verdict stack", "aria-live": "polite" }), h("div")];
  const backtrack = backtrackPanel(visit, () => area.value);
  const publisher = (/** @type {boolean} */ shadow) => async () => {
    const published = await publish(area.value, shadow);
    if (!published) return;
    sessionStorage.removeItem(saved);
    go(published);
  };
  const test = button("Run its tests", async () => swap(verdict, await runTests(area.value)));
  const actions = [button("Publish as shadow", publisher(true)), button("Publish", publisher(false), "primary")];
  let timer = 0;

  async function check() {
    const text = area.value;
    swap(difference, changes(source, text));
    try {
      /** @type {Check} */
      const found = await post("/workflows/check", { source: text }, visit.signal);
      if (text !== area.value) return;
      mark(found.errors.map((error) => error.line));
      swap(verdict, findings(found));
      for (const action of [...actions, test, backtrack.start]) action.disabled = !found.ok;
      test.hidden = !found.workflow?.tests;
    } catch (error) {
      swap(verdict, failure(error));
    }
  }

  function edited() {
    clearTimeout(timer);
    timer = setTimeout(check, CHECK_AFTER);
    backtrack.edited();
    sessionStorage.setItem(saved, area.value);
  }

  const discard = async () => {
    if (!(await confirmed("Discard this draft", "Your changes are lost.", "Discard"))) return;
    sessionStorage.removeItem(saved);
    go();
  };
  test.hidden = true;
  await check();
  const text = card("Draft", [test, button("Discard", discard, "quiet")], element, verdict);
  const compared = workflow ? card(`Changes from version ${version}`, null, difference) : primer();
  /** @type {[string, string]} */
  const parent = workflow ? [workflow.name, link(`/workflows/${workflow.id}`)] : ["Workflows", "#/workflows"];
  return page(
    { title: workflow ? `Edit ${workflow.name}` : "New workflow", parent, actions },
    h("div", { class: "halves top" }, h("div", { class: "stack" }, text, compared), backtrack.element),
  );
}

function primer() {
  const names = "key count valueCount sum avg min max variance stddev matches history params".split(" ");
  const chips = names.map((name) => h("code", { class: "input" }, name));
  const about = "Rules are CEL conditions on a window, and may read its aggregation's measures too.";
  return card("What rules can read", null, padded(h("p", {}, about), h("div", { class: "row" }, chips)));
}

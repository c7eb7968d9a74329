// All workflows, and what each runs now.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { link } from "../lib/route.js";
import { isAdmin } from "../lib/status.js";
import { definition, kindOf, subjectText } from "../lib/versions.js";
import { badge, empty, page, readOnly, when } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @import { Listing, Page, Workflow } from "../lib/types.js" */

/** @param {Workflow} workflow */
export function standing({ active, shadow, file, fromFile }) {
  return [
    active == null ? badge("not active") : badge(`version ${active} active`, "good"),
    shadow != null && badge(`version ${shadow} in shadow`, "violet"),
    (file || fromFile) && badge("from a file"),
  ];
}

/**
 * @param {Workflow} workflow
 * @param {AbortSignal} signal
 */
async function described(workflow, signal) {
  const { content } = await definition(workflow.id, workflow.active ?? workflow.versions.at(-1)?.version ?? 1, signal);
  return { ...workflow, about: content.description ?? subjectText(content), kind: kindOf(content) };
}

/** @param {AbortSignal} signal */
async function load(signal) {
  /** @type {Listing<Workflow>} */
  const { items } = await get("/workflows", {}, signal);
  return Promise.all(items.map((workflow) => described(workflow, signal)));
}

/** @param {Awaited<ReturnType<typeof load>>} items */
function list(items) {
  if (!items.length) return empty("No workflows yet", "Write one here, or put a file in the workflows folder.");
  return table(items, (workflow) => workflow.id, [
    [
      "Name",
      ({ id, name, about }) => [
        h("a", { class: "name", href: link(`/workflows/${id}`) }, name),
        h("div", { class: "clamp muted" }, about),
      ],
      "grow",
    ],
    ["Judges", ({ kind }) => `${kind}s`, "wide"],
    ["Id", ({ id }) => id, "wide mono"],
    ["Runs", (workflow) => h("div", { class: "row" }, standing(workflow))],
    ["Versions", ({ versions }) => versions.length, "wide number"],
    ["Last published", ({ versions }) => when(versions.at(-1)?.publishedAt ?? 0), "wide"],
    ["", ({ id }) => h("a", { href: link("/alerts", { workflow: id }) }, "Alerts"), "wide"],
  ]);
}

/** @type {Page} */
export async function workflowsPage({ signal }) {
  const create = h("a", { class: "button primary", href: "#/workflows/new" }, "New workflow");
  const actions = (await isAdmin()) ? create : readOnly();
  return page(
    { title: "Workflows", about: "Versioned rules over windows, events, sequences and joins", actions },
    h("section", { class: "card" }, await live(signal, () => load(signal), list)),
  );
}

// All workflows, and what each runs now.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { link } from "../lib/route.js";
import { badge, empty, page, when } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @import { Listing, Page, Workflow } from "../lib/types.js" */

/** @param {Workflow} workflow */
export function standing({ active, shadow }) {
  return [
    active == null ? badge("not active") : badge(`version ${active} active`, "good"),
    shadow != null && badge(`version ${shadow} in shadow`, "violet"),
  ];
}

/**
 * What each version reads, by its path in the API. Versions never change, so each is fetched once.
 * @type {Map<string, string>}
 */
const subjects = new Map();

/**
 * @param {Workflow} workflow
 * @param {AbortSignal} signal
 */
async function described(workflow, signal) {
  const path = `/workflows/${workflow.id}/versions/${workflow.active ?? workflow.versions.at(-1)?.version}`;
  if (!subjects.has(path)) {
    /** @type {{ content: Record<string, string | undefined> }} */
    const { content } = await get(path, {}, signal);
    const subject = content.join
      ? `the join ${content.join}`
      : [content.type, content.aggregation].filter(Boolean).join(" in ");
    subjects.set(path, content.description ?? `Reads ${subject}`);
  }
  return { ...workflow, about: subjects.get(path) };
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
  return table(items, [
    [
      "Name",
      ({ id, name, about }) => [
        h("a", { class: "name", href: link(`/workflows/${id}`) }, name),
        h("div", { class: "clamp muted" }, about),
      ],
      "grow",
    ],
    ["Id", ({ id }) => id, "wide mono"],
    ["Runs", (workflow) => h("div", { class: "row" }, standing(workflow))],
    ["Versions", ({ versions }) => versions.length, "wide number"],
    ["Last published", ({ versions }) => when(versions.at(-1)?.publishedAt ?? 0), "wide"],
    ["", ({ id }) => h("a", { href: link("/alerts", { workflow: id }) }, "Alerts"), "wide"],
  ]);
}

/** @type {Page} */
export async function workflowsPage({ signal }) {
  const actions = h("a", { class: "button primary", href: "#/workflows/new" }, "New workflow");
  return page(
    { title: "Workflows", about: "Versioned rules over windows and joins", actions },
    h("section", { class: "card" }, await live(signal, 5000, () => load(signal), list)),
  );
}

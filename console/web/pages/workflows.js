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

/** @param {Listing<Workflow>} workflows */
function list({ items }) {
  if (!items.length) return empty("No workflows yet", "Write one here, or put a file in the workflows folder.");
  return table(items, [
    ["Name", ({ id, name }) => h("a", { class: "name", href: link(`/workflows/${id}`) }, name), "grow"],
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
    h("section", { class: "card" }, await live(signal, 5000, () => get("/workflows", {}, signal), list)),
  );
}

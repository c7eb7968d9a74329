// One workflow: its versions, how they differ, and which one runs.

import { get, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { go, here, integer, link } from "../lib/route.js";
import { status } from "../lib/status.js";
import { changes, code } from "../ui/code.js";
import { select } from "../ui/controls.js";
import { confirmed, toast } from "../ui/dialogs.js";
import { badge, button, card, notice, page, when } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { standing } from "./workflows.js";

/** @import { Page, Version, Workflow } from "../lib/types.js" */

/**
 * The version that the URL names; else the active one; else the newest.
 * @param {Workflow} workflow
 * @param {URLSearchParams} query
 */
export function chosenVersion({ active, versions }, query) {
  return integer(query, "version") ?? active ?? versions.at(-1)?.version ?? 1;
}

/**
 * @param {Workflow} workflow
 * @param {number} version
 * @param {AbortSignal} signal
 */
export async function sourceOf({ id }, version, signal) {
  /** @type {{ source: string }} */
  const { source } = await get(`/workflows/${id}/versions/${version}`, {}, signal);
  return source;
}

/**
 * @param {Workflow} workflow
 * @param {Version} version
 */
function activation({ id, active }, { version, state }) {
  if (state === "active") return null;
  const label = state === "shadow" ? "Promote" : version < (active ?? 0) ? "Roll back" : "Activate";
  return button(label, async () => {
    const consequence = `Version ${version} becomes the active one, on every instance, within five seconds.`;
    if (!(await confirmed(`${label}: version ${version}`, consequence, label))) return;
    await post(`/workflows/${id}/activate`, { version });
    toast(notice("good", { message: `Version ${version} is active` }));
    go(link(`/workflows/${id}`));
  });
}

/** @param {Workflow} workflow */
async function disable({ id, name }) {
  const consequence = "It stops running, and its firing alerts resolve. Any version can be activated again.";
  if (!(await confirmed(`Disable ${name}`, consequence, "Disable"))) return;
  await post(`/workflows/${id}/disable`, {});
  go();
}

/**
 * @param {Workflow} workflow
 * @param {number} shown
 */
function versionsCard(workflow, shown) {
  const name = (/** @type {Version} */ { version, publishedAt }) => [
    h("a", { class: "name", href: here({ version, against: null }) }, `Version ${version}`),
    h("div", {}, h("small", {}, when(publishedAt))),
  ];
  const rows = table(
    [...workflow.versions].reverse(),
    [
      ["Version", name, "grow"],
      ["State", ({ state }) => badge(state, state === "active" ? "good" : state === "shadow" ? "violet" : "plain")],
      ["", (version) => activation(workflow, version), "number"],
    ],
    ({ version }) => version === shown,
  );
  return card("Versions", null, h("div", { class: "scrolls" }, rows));
}

/** @param {Workflow} workflow */
async function errorsNotice({ id, active, shadow }) {
  const errors = (await status()).workflowErrors.find((each) => each.id === id);
  if (!errors) return null;
  const { count, example, version } = errors;
  return notice(version === active || version === shadow ? "warn" : "plain", {
    message: `${counted(count, "expression error")} in all`,
    detail: `The latest, in version ${version}: ${example}`,
  });
}

/** @type {Page} */
export async function workflowPage({ id, query, signal }) {
  /** @type {Workflow} */
  const workflow = await get(`/workflows/${id}`, {}, signal);
  const version = chosenVersion(workflow, query);
  const others = workflow.versions.map((other) => other.version).filter((other) => other !== version);
  const against = integer(query, "against") ?? others.findLast((other) => other < version) ?? others[0];
  const [source, base, errors] = await Promise.all([
    sourceOf(workflow, version, signal),
    against === undefined ? null : sourceOf(workflow, against, signal),
    errorsNotice(workflow),
  ]);
  /** @type {[string, string][]} */
  const choices = others.map((other) => [String(other), `version ${other}`]);
  const from = select("From", choices, String(against), (against) => go(here({ against })));
  const texts = [
    base !== null && card(`Changes to reach version ${version}`, from, changes(base, source)),
    card(`Version ${version}`, null, code(source)),
  ];
  const actions = [
    h("a", { class: "button", href: link("/alerts", { workflow: workflow.id }) }, "Its alerts"),
    (workflow.active ?? workflow.shadow) != null && button("Disable", () => disable(workflow), "danger"),
    h("a", { class: "button primary", href: link(`/workflows/${id}/edit`, { version }) }, "Edit"),
  ];
  return page(
    {
      title: workflow.name,
      about: [`Id ${workflow.id}`, standing(workflow)],
      parent: ["Workflows", "#/workflows"],
      actions,
    },
    errors,
    h("div", { class: "leaning right" }, versionsCard(workflow, version), h("div", { class: "stack" }, texts)),
  );
}

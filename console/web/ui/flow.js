// A traced flow as a tree: what each node answered, and what each rule read.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { jsonText } from "../lib/json.js";
import { badge, muted } from "./parts.js";

/** @import { FlowNode, Rule, Tone, Trace, Verdict } from "../lib/types.js" */

/** @type {Record<string, string>} */
const MEANINGS = {
  all: "every branch must be true",
  any: "one true branch is enough",
  not: "the opposite of",
  try: "falls back after an error",
};

/**
 * @param {Verdict} verdict
 * @returns {[string, Tone]}
 */
export function outcome({ result, error, skipped }) {
  if (skipped) return ["not needed", "plain"];
  if (error !== undefined) return ["error", "bad"];
  return result ? ["true", "good"] : ["false", "warn"];
}

/** @param {Rule} rule */
export function ruleBody({ expression, inputs, error }) {
  // Every digit, since the last one may be what made the rule true.
  const values = Object.entries(inputs).map(([name, value]) =>
    h("span", { class: "input" }, muted(`${name} = `), jsonText(value)),
  );
  return [h("code", {}, expression), h("div", { class: "row" }, values), error && h("p", { class: "error" }, error)];
}

/**
 * @param {FlowNode} node
 * @param {Record<string, Rule>} rules
 * @returns {HTMLElement}
 */
function branch(node, rules) {
  const rule = node.name === undefined ? undefined : rules[node.name];
  const [verdict, tone] = outcome(node);
  const note = node.atLeast === undefined ? MEANINGS[node.node] : `at least ${number(node.atLeast)}`;
  const head = h(
    "div",
    { class: "row" },
    node.role && h("em", {}, node.role),
    h("strong", {}, node.name ?? node.node),
    muted(node.weight === undefined ? note : `weight ${number(node.weight)}`),
    node.skipped && rule && muted(`would be ${outcome(rule)[0]}`),
    badge(verdict, tone),
  );
  const outputs = Object.entries(node.outputs ?? {}).map(([name, source]) => h("code", {}, `${name} = ${source}`));
  const classes = `node ${tone} ${node.children ? "joint" : "leaf"}`;
  const children = node.children?.map((child) => branch(child, rules));
  return h(
    "li",
    {},
    h("div", { class: classes }, head, rule && ruleBody(rule), outputs),
    children && h("ul", {}, children),
  );
}

/**
 * The silence is a condition of its own, beside any rules.
 * @param {string} span
 * @param {FlowNode | null} flow
 * @param {Record<string, Rule>} rules
 */
function silence(span, flow, rules) {
  const rule = { expression: `no events for ${span}, from a key that was seen before`, inputs: {} };
  const node = { node: "rule", name: "silent_for", result: true };
  if (!flow) return branch(node, { silent_for: rule });
  const rest = flow.node === "all" ? (flow.children ?? []) : [flow];
  return branch({ node: "all", result: flow.result, children: [node, ...rest] }, { ...rules, silent_for: rule });
}

/** @param {Trace} trace */
export function flowTree({ flow, rules = {}, silentFor, steps }) {
  if (!flow) return muted("The flow was too large to keep.");
  const hasRules = Object.keys(rules).length > 0;
  if (steps && !hasRules && !flow.children?.length && !flow.outputs) {
    return h("p", {}, "The steps matched. The workflow has no rules beside them.");
  }
  return h(
    "ul",
    { class: "flow" },
    silentFor ? silence(silentFor, hasRules ? flow : null, rules) : branch(flow, rules),
  );
}

// The text and content of workflow versions.

import { get } from "./api.js";

/** @import { Content, Definition, Kind } from "./types.js" */

/**
 * Versions never change, so each is fetched once.
 * @type {Map<string, Definition>}
 */
const definitions = new Map();

/**
 * @param {number | string} id
 * @param {number | string} version
 * @param {AbortSignal} signal
 */
export async function definition(id, version, signal) {
  const path = `/workflows/${id}/versions/${version}`;
  /** @type {Definition} */
  const found = definitions.get(path) ?? (await get(path, {}, signal));
  definitions.set(path, found);
  return found;
}

/**
 * @param {Content} content
 * @returns {Kind}
 */
export function kindOf({ join, sequence, evaluate }) {
  if (join) return "join";
  if (sequence) return "sequence";
  return evaluate === "on_event" ? "event" : "window";
}

/**
 * What a version judges, in a line.
 * @param {Content} content
 */
export function subjectText(content) {
  const { type, aggregation, join, sequence, key = "principal" } = content;
  const by = `by ${[key].flat().join(" and ")}`;
  if (sequence) {
    const steps = sequence.steps.map(
      ({ type, times = 1, absent }) => `${absent ? "no " : ""}${times > 1 ? `${times} × ` : ""}${type}`,
    );
    return `Looks for ${steps.join(", then ")} within ${sequence.within}, ${by}`;
  }
  if (kindOf(content) === "event") return `Judges each ${type} event, ${by}`;
  return `Reads ${join ? `the join ${join}` : [type, aggregation].filter(Boolean).join(" in ")}`;
}

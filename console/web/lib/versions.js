// The text and content of workflow versions.

import { get } from "./api.js";

/** @import { Definition } from "./types.js" */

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

// Polling. Calls never overlap, and none is made while the tab is hidden.

import { failure } from "../ui/parts.js";
import { h, swap } from "./dom.js";

/** @import { Child } from "./dom.js" */

/**
 * Resolves after a time, once the tab is visible.
 * @param {number} millis
 */
export async function pause(millis) {
  await new Promise((wake) => setTimeout(wake, millis));
  if (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
}

/** @param {Node} region */
export function holdsSelection(region) {
  const selection = getSelection();
  return selection?.isCollapsed === false && region.contains(selection.anchorNode);
}

/**
 * A region that is drawn again when its data changes. The first failure is thrown; later ones show above the last data.
 * @template T
 * @param {AbortSignal} signal
 * @param {number} every
 * @param {() => Promise<T>} load
 * @param {(data: T) => Child} draw
 */
export async function live(signal, every, load, draw) {
  const first = await load();
  const [notice, content] = [h("div", { class: "contents" }), h("div", { class: "contents" }, draw(first))];
  let drawn = JSON.stringify(first);
  const refresh = async () => {
    const data = await load();
    swap(notice);
    if (JSON.stringify(data) === drawn || holdsSelection(content)) return;
    drawn = JSON.stringify(data);
    swap(content, draw(data));
  };
  (async () => {
    for (await pause(every); !signal.aborted; await pause(every)) {
      await refresh().catch((error) => signal.aborted || swap(notice, failure(error)));
    }
  })();
  return h("div", { class: "contents" }, notice, content);
}

// All that a page shows follows from the URL's fragment, so links and Back work.

/** @import { Query } from "./types.js" */

export function route() {
  const [path = "", ...query] = location.hash.slice(1).split("?");
  return { path: path || "/", query: new URLSearchParams(query.join("?")) };
}

/**
 * Nulls are left out. The empty string is kept, since it is a valid key.
 * @param {Query} query
 */
export function queryText(query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => (value == null ? [] : [[name, String(value)]]));
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/**
 * @param {string} path
 * @param {Query} query
 */
export function link(path, query = {}) {
  return `#${path}${queryText(query)}`;
}

/**
 * This page with some parameters changed, from its first row unless `cursor` is among them.
 * @param {Query} changes
 */
export function here(changes) {
  const { path, query } = route();
  return link(path, { ...Object.fromEntries(query), cursor: null, ...changes });
}

/**
 * Writes what a page chose by itself into the URL, so that a link to it shows the same. It adds no step to the history.
 * @param {AbortSignal} signal Of the page.
 * @param {Query} choices
 */
export function settle(signal, choices) {
  signal.throwIfAborted();
  history.replaceState(history.state, "", here({ cursor: route().query.get("cursor"), ...choices }));
}

/**
 * Names the current entry of the tab's history.
 * @returns {number}
 */
export function historyEntry() {
  if (!history.state) history.replaceState({ entry: Math.random() }, "");
  return history.state.entry;
}

/**
 * Shows a page, afresh if it is the current one.
 * @param {string} href
 */
export function go(href = location.hash) {
  if (href === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = href;
}

/**
 * @param {URLSearchParams} query
 * @param {string} name
 */
export function integer(query, name) {
  const text = query.get(name) ?? "";
  return /^\d{1,16}$/.test(text) ? Number(text) : null;
}

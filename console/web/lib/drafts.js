// Typed work that is not yet sent. It outlasts filters, other pages and a reload, and ends with the tab or a sign-out.

const PREFIX = "weir.draft.";

/**
 * Those that the tab's storage had no room for, which last until a reload.
 * @type {Map<string, string>}
 */
const unstored = new Map();

/**
 * @template T
 * @param {string} name
 * @returns {T | null}
 */
export function loadDraft(name) {
  return JSON.parse(unstored.get(name) ?? sessionStorage.getItem(PREFIX + name) ?? "null");
}

/**
 * @param {string} name
 * @param {unknown} draft
 */
export function saveDraft(name, draft) {
  dropDraft(name);
  try {
    sessionStorage.setItem(PREFIX + name, JSON.stringify(draft));
  } catch {
    unstored.set(name, JSON.stringify(draft));
  }
}

/** @param {string} name */
export function dropDraft(name) {
  unstored.delete(name);
  sessionStorage.removeItem(PREFIX + name);
}

addEventListener("beforeunload", (event) => {
  if (unstored.size > 0) event.preventDefault();
});

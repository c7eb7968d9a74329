// Controls whose value is a parameter of the URL.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go, here, queryText, route } from "../lib/route.js";
import { toast } from "./dialogs.js";
import { button, notice } from "./parts.js";

/** @import { Query } from "../lib/types.js" */

/** The largest page that the API gives. */
export const MOST_ROWS = 5000;

/**
 * @param {string} label
 * @param {[text: string, href: string, isCurrent: boolean][]} choices
 */
export function segments(label, choices) {
  const links = choices.map(([text, href, isCurrent]) => h("a", { href, "aria-current": isCurrent && "true" }, text));
  return h("nav", { class: "segments", "aria-label": label }, links);
}

/**
 * @param {string} label
 * @param {[value: string, text: string][]} options
 * @param {string} current
 * @param {(value: string) => void} choose
 */
export function select(label, options, current, choose) {
  const choices = options.map(([value, text]) => h("option", { value, selected: value === current }, text));
  const element = h("select", { name: label, "aria-label": label }, choices);
  element.addEventListener("change", () => choose(element.value));
  return h("label", { class: "field" }, h("span", {}, label), element);
}

/**
 * Applies on Enter.
 * @param {string} label
 * @param {string} name
 */
export function search(label, name) {
  const value = route().query.get(name);
  const input = h("input", { type: "search", name, value, placeholder: label, "aria-label": label });
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    go(here({ [name]: input.value || null }));
  };
  input.addEventListener("input", (event) => input.value || submit(event));
  return h("form", { role: "search", submit }, input);
}

/** @param {string | null | undefined} next */
export function pager(next) {
  const first = route().query.has("cursor") && h("a", { class: "button", href: here({}) }, "First page");
  const more = next && h("a", { class: "button", href: here({ cursor: next }) }, "Next page");
  return first || more ? h("footer", { class: "row" }, first, more) : null;
}

/**
 * @param {"events" | "windows" | "alerts" | "rejects"} subject
 * @param {Query} query
 */
export function download(subject, query) {
  const save = async () => {
    const response = await call(`/${subject}${queryText({ ...query, format: "csv", limit: MOST_ROWS })}`);
    const href = URL.createObjectURL(await response.blob());
    h("a", { href, download: `weir-${subject}.csv` }).click();
    URL.revokeObjectURL(href);
    if (response.headers.has("weir-next")) {
      toast(notice("warn", { message: "The file has only the first rows", hint: `weir ${subject} --csv gives all` }));
    }
  };
  return button("CSV", save, "quiet");
}

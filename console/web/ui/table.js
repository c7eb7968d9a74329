// A table whose rows follow their first link when clicked.

import { h } from "../lib/dom.js";

/** @import { Child } from "../lib/dom.js" */

/** @param {Event} event */
function followRow({ target, currentTarget }) {
  const isFree = target instanceof Element && !target.closest("a, button, details") && getSelection()?.isCollapsed;
  if (isFree && currentTarget instanceof Element) currentTarget.querySelector("a")?.click();
}

/**
 * A column's classes: `number` aligns right, `wide` is hidden on a phone, `grow` takes the spare width and wraps.
 * @template T
 * @param {T[]} items
 * @param {[heading: string, cell: (item: T) => Child, classes?: string][]} columns
 * @param {(item: T) => boolean} [isCurrent]
 */
export function table(items, columns, isCurrent) {
  const headings = columns.map(([heading, , classes]) => h("th", { scope: "col", class: classes }, heading));
  const rows = items.map((item) => {
    const cells = columns.map(([, cell, classes]) => h("td", { class: classes }, cell(item)));
    return h("tr", { click: followRow, "aria-current": isCurrent?.(item) && "true" }, cells);
  });
  return h("div", { class: "table" }, h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows)));
}

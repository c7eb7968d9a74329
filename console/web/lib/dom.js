// Builds the DOM from elements and text nodes. No string is ever parsed as HTML, so data stays text.

import { notePlace, restorePlace } from "./place.js";

/**
 * @typedef {Node | string | number | boolean | null | undefined} Leaf Booleans and nulls are left out.
 * @typedef {Leaf | (Leaf | Leaf[])[]} Child
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => unknown)>} Attributes
 */

/** @param {Child[]} children */
function nodes(children) {
  const shown = children.flat(2).filter((child) => child != null && typeof child !== "boolean");
  return shown.map((child) => (child instanceof Node ? child : String(child)));
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes A function listens to the event of its name.
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Replaces what `parent` holds, and keeps the user's place in it.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function swap(parent, ...children) {
  const place = notePlace(parent);
  parent.replaceChildren(...nodes(children));
  restorePlace(parent, place, true);
}

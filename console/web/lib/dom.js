// Builds the DOM from elements and text nodes. No string is ever parsed as HTML, so data stays text.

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

/** @param {Element} control */
function identity(control) {
  const name = control.getAttribute("name") ?? control.ariaLabel ?? control.textContent;
  return `${control.tagName} ${name}`;
}

/**
 * Replaces what `parent` holds. The focus and scroll positions pass to the new elements that stand for the old.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function swap(parent, ...children) {
  const focused = document.activeElement;
  /** @param {Element} like */
  const twins = (like) => [...parent.querySelectorAll(like.tagName)].filter((it) => identity(it) === identity(like));
  const place = focused && parent.contains(focused) ? twins(focused).indexOf(focused) : -1;
  const scrolled = [...parent.querySelectorAll(".scrolls")].map((box) => box.scrollTop);
  parent.replaceChildren(...nodes(children));
  parent.querySelectorAll(".scrolls").forEach((box, nth) => (box.scrollTop = scrolled[nth] ?? 0));
  const heir = focused && place >= 0 ? twins(focused)[place] : null;
  if (heir instanceof HTMLElement || heir instanceof SVGElement) heir.focus({ preventScroll: true });
  if (heir instanceof HTMLInputElement) heir.setSelectionRange(heir.value.length, heir.value.length);
}

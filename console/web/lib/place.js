// The user's place in a part of the page, which outlasts drawing that part again: the focus, scroll positions, open
// details, typed text, and whatever an element keeps in `data-state`.
//
// An element is known by what it stands for, never by its position. `data-key` says that, for it and all inside it.

const TRACKED = "a[href], button, input, select, textarea, details, summary, [tabindex], .scrolls";

/**
 * @typedef {object} Place
 * @property {string[]} focus The focused element, then those around it.
 * @property {Map<string, Element>} elements As they were left.
 * @property {Map<string, number>} scrolled
 */

/** @param {Element | null | undefined} element */
function nameOf(element) {
  if (!element) return "";
  const name = element.getAttribute("data-key") ?? element.getAttribute("name") ?? element.ariaLabel;
  return name ?? (element.matches("a, button") ? element.textContent : "");
}

/** @param {Element} parent */
function identify(parent) {
  /** @type {Map<string, Element>} */
  const elements = new Map();
  /** @type {Map<string, number>} */
  const seen = new Map();
  for (const element of parent.querySelectorAll(TRACKED)) {
    const scope = element.parentElement?.closest("[data-key], [aria-label]");
    const name = JSON.stringify([nameOf(scope), element.tagName, nameOf(element)]);
    const nth = seen.get(name) ?? 0;
    seen.set(name, nth + 1);
    elements.set(`${name}${nth}`, element);
  }
  return elements;
}

/**
 * @param {Element} parent
 * @returns {Place}
 */
export function notePlace(parent) {
  /** @type {Place} */
  const place = { focus: [], elements: new Map(), scrolled: new Map() };
  for (const [id, element] of identify(parent)) {
    if (element.contains(document.activeElement)) place.focus.unshift(id);
    if (element.matches(".scrolls, textarea")) place.scrolled.set(id, element.scrollTop);
    // A copy, since the old element is told that it has lost the focus, and would hold the whole old page in memory.
    if (element.matches("input, textarea, details[open], [data-state]")) place.elements.set(id, copyOf(element));
  }
  return place;
}

/**
 * @param {unknown} element
 * @returns {element is HTMLInputElement | HTMLTextAreaElement}
 */
const takesText = (element) => element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement;

/** @param {Element} element */
function copyOf(element) {
  const copy = /** @type {Element} */ (element.cloneNode(takesText(element)));
  if (takesText(element) && takesText(copy)) copySelection(element, copy);
  return copy;
}

/**
 * @param {HTMLInputElement | HTMLTextAreaElement} from
 * @param {HTMLInputElement | HTMLTextAreaElement} to
 */
function copySelection(from, to) {
  to.setSelectionRange(from.selectionStart, from.selectionEnd, from.selectionDirection ?? undefined);
}

/**
 * @param {Element} parent
 * @param {Place} place
 * @param {boolean} withText Whether text typed over the same first value is put back too.
 */
export function restorePlace(parent, place, withText) {
  const heirs = identify(parent);
  for (const [id, old] of place.elements) {
    const heir = heirs.get(id);
    if (heir instanceof HTMLDetailsElement) heir.open = true;
    if (old.hasAttribute("data-state")) heir?.setAttribute("data-state", old.getAttribute("data-state") ?? "");
    if (!takesText(old) || !takesText(heir)) continue;
    if (withText && heir.defaultValue === old.defaultValue && heir.value !== old.value) {
      heir.value = old.value;
      heir.dispatchEvent(new Event("input"));
    }
    if (heir.value === old.value) copySelection(old, heir);
  }
  // If the focused row has gone, the focus goes to its list, and never to another row.
  const focused = place.focus.map((id) => heirs.get(id)).find((heir) => heir !== undefined);
  if (focused instanceof HTMLElement || focused instanceof SVGElement) focused.focus({ preventScroll: true });
  for (const [id, top] of place.scrolled) heirs.get(id)?.scrollTo({ top });
}

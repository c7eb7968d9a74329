// YAML and JSON on the page: read, compared or edited.

import { diff } from "../lib/diff.js";
import { h, swap } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { empty } from "./parts.js";

const TOKENS =
  /(?<comment>(?<!\S)#.*)|(?<name>"[^"]*"(?=:)|\b\w+(?=:(?:\s|$)))|(?<text>"(?:[^"\\]|\\.)*")|(?<constant>\b(?:\d[\d.]*[a-z]?|true|false|null)\b)|\w+|[^\w"#]+|./gs;
const LONGEST_COLOURED = 2000;
/** A longer text would be slow to colour at each key press. */
const LONGEST_PAINTED = 50_000;
const CONTEXT = 3;

/**
 * @param {string} text
 * @param {number} line
 * @param {string} classes
 */
function codeLine(text, line, classes = "") {
  const tokens = text.length > LONGEST_COLOURED ? null : [...text.matchAll(TOKENS)];
  const spans = tokens?.map((token) => {
    const kind = Object.keys(token.groups ?? {}).find((name) => token.groups?.[name] !== undefined);
    return kind ? h("span", { class: `token-${kind}` }, token[0]) : token[0];
  });
  return h("div", { class: `code-line ${classes}`, "data-line": line }, spans ?? text);
}

/** @param {string} text */
const codeLines = (text) => text.split(/\r?\n/).map((line, nth) => codeLine(line, nth + 1));

/**
 * Keeps a long text from making a long page.
 * @param {HTMLElement} lines
 */
const bounded = (lines) => h("div", { class: "scrolls text" }, lines);

/** @param {string} text */
export function code(text) {
  const lines = text.length > LONGEST_PAINTED ? h("div", { class: "code-line" }, text) : codeLines(text.trimEnd());
  return bounded(h("div", { class: "code" }, lines));
}

/**
 * @param {string} before
 * @param {string} after
 */
export function changes(before, after) {
  const lines = diff(before, after);
  if (lines.every((line) => line.change === "same")) return empty("No differences");
  const isShown = (/** @type {number} */ nth) =>
    lines.slice(Math.max(0, nth - CONTEXT), nth + CONTEXT + 1).some((line) => line.change !== "same");
  let folded = 0;
  const rows = lines.map(({ text, line, change }, nth) => {
    folded = isShown(nth) ? 0 : folded + 1;
    if (!folded) return codeLine(text, line, change);
    return (
      (nth === lines.length - 1 || isShown(nth + 1)) && h("div", { class: "fold" }, counted(folded, "unchanged line"))
    );
  });
  return bounded(h("div", { class: "code" }, rows));
}

/**
 * A transparent text area over coloured lines that wrap as it does.
 * @param {string} label
 * @param {string} original
 * @param {string} text What has been typed over it so far.
 * @param {() => void} onInput
 */
export function editor(label, original, text, onInput) {
  const lines = h("div", { "aria-hidden": "true" });
  const area = h("textarea", { "aria-label": label, spellcheck: "false", autocapitalize: "off", autocomplete: "off" });
  const box = h("div", { class: "code editor" }, lines, area);
  const paint = () => {
    const isLong = box.classList.toggle("unpainted", area.value.length > LONGEST_PAINTED);
    swap(lines, !isLong && codeLines(area.value));
  };
  area.defaultValue = original;
  area.value = text;
  paint();
  area.addEventListener("input", () => {
    paint();
    onInput();
  });
  area.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.ctrlKey || event.metaKey || event.isComposing) return;
    const indent = /^ */.exec(area.value.slice(0, area.selectionStart).split("\n").at(-1) ?? "")?.[0];
    // The only way to insert text that Undo knows of.
    if (indent && document.execCommand("insertText", false, `\n${indent}`)) event.preventDefault();
  });
  /** @param {(number | null)[]} wrong Line numbers. */
  const mark = (wrong) => {
    [...lines.children].forEach((line, nth) => line.classList.toggle("wrong", wrong.includes(nth + 1)));
    area.ariaInvalid = String(wrong.length > 0);
  };
  /** @param {string} text */
  const replace = (text) => {
    area.value = text;
    area.dispatchEvent(new Event("input"));
  };
  return { element: bounded(box), area, mark, replace };
}

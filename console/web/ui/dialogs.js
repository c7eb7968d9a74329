// What appears over the page: questions and brief notices.

import { h } from "../lib/dom.js";

/** @import { Child } from "../lib/dom.js" */

const TOAST_FOR = 8000;

/** @param {HTMLElement} notice */
export function toast(notice) {
  document.querySelector(".toasts")?.replaceChildren(notice);
  notice.addEventListener("click", () => notice.remove());
  setTimeout(() => notice.remove(), TOAST_FOR);
}

/**
 * @param {string} title
 * @param {Child} content
 * @param {Child} buttons
 * @returns {Promise<boolean>} Whether the button with the value `yes` closed it.
 */
function ask(title, content, buttons) {
  const form = h("form", { method: "dialog", class: "stack" }, h("h2", {}, title), content, h("footer", {}, buttons));
  const dialog = document.body.appendChild(h("dialog", { "aria-label": title }, form));
  dialog.showModal();
  return new Promise((answer) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      answer(dialog.returnValue === "yes");
    });
  });
}

/** @param {string} label */
const yes = (label) => h("button", { class: "button primary", value: "yes" }, label);

/**
 * @param {string} title
 * @param {string} consequence
 * @param {string} action
 * @param {Child} [warnings]
 */
export function confirmed(title, consequence, action, warnings) {
  const content = [h("p", {}, consequence), h("div", { class: "contents" }, warnings)];
  return ask(title, content, [h("button", { class: "button" }, "Cancel"), yes(action)]);
}

/** @param {boolean} wasRefused */
export async function askToken(wasRefused) {
  const input = h("input", {
    type: "password",
    autocomplete: "off",
    required: true,
    pattern: "[ -~]+",
    "aria-label": "Token",
  });
  const about = "Enter one from http.tokens in weir.yaml. It is kept in this tab only.";
  const content = [h("p", {}, about), wasRefused && h("p", { class: "notice bad" }, "That token was refused."), input];
  // No page can be shown without one.
  while (!(await ask("This console needs a token", content, yes("Sign in"))));
  return input.value.trim();
}

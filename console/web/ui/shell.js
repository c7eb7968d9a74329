// The frame around every page: navigation, the connection's state, the theme.

import { forgetToken, hasToken } from "../lib/api.js";
import { h, svg, swap } from "../lib/dom.js";
import { compact } from "../lib/format.js";
import { route } from "../lib/route.js";
import { onStatus } from "../lib/status.js";
import { button } from "./parts.js";

/** @import { Status, Tone } from "../lib/types.js" */

/** @type {[path: string, label: string, icon: string][]} */
const SECTIONS = [
  ["", "Overview", "M3 12h4l3-8 4 16 3-8h4"],
  ["explore", "Explore", "M4 4v16h16M8 15l4-5 3 3 5-6"],
  ["alerts", "Alerts", "M6 10a6 6 0 0 1 12 0c0 5 2 7 2 7H4s2-2 2-7M10 20.5h4"],
  ["workflows", "Workflows", "M9 3h6v5H9zM3 16h6v5H3zM15 16h6v5h-6zM12 8v4M6 16v-4h12v4"],
  ["rejects", "Rejects", "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M5.6 5.6l12.8 12.8"],
];
const THEME = "weir.theme";
const THEMES = ["auto", "light", "dark"];

/**
 * @param {Status | null} status
 * @returns {[string, Tone]}
 */
function health(status) {
  if (!status) return ["No answer", "bad"];
  if (status.role === "standby") return ["Standby", "plain"];
  return status.running ? ["Live", "good"] : ["Not running", "warn"];
}

function themeSwitch() {
  const element = button("", () => apply(THEMES.indexOf(localStorage.getItem(THEME) ?? "") + 1), "quiet");
  const apply = (/** @type {number} */ place) => {
    const theme = THEMES[place] ?? "auto";
    localStorage.setItem(THEME, theme);
    document.documentElement.dataset.theme = theme;
    element.textContent = `Theme: ${theme}`;
  };
  apply(THEMES.indexOf(localStorage.getItem(THEME) ?? ""));
  return element;
}

/** @param {HTMLElement} firing */
function navigation(firing) {
  const links = SECTIONS.map(([path, label, d]) => {
    const icon = svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d }));
    return h("a", { href: `#/${path}` }, icon, label, path === "alerts" && firing);
  });
  const mark = () => {
    for (const link of links) link.ariaCurrent = link.hash === `#/${route().path.split("/")[1]}` ? "page" : null;
  };
  addEventListener("hashchange", mark);
  mark();
  return h("nav", { "aria-label": "Pages" }, links);
}

/** @param {KeyboardEvent} event */
function focusSearch(event) {
  const search = document.querySelector("input[type=search]");
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  if (event.key !== "/" || isTyping || !(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
}

/** @param {HTMLElement} main */
export function shell(main) {
  const firing = h("span", { class: "badge bad", title: "Open episodes", hidden: true });
  const connection = h("span", { class: "key plain", role: "status" }, "Connecting");
  const build = h("small", { class: "wide muted" });
  const signOut = Object.assign(button("Sign out", forgetToken, "quiet"), { hidden: true });
  onStatus((status) => {
    const [state, tone] = health(status);
    if (connection.textContent !== state) swap(connection, state);
    connection.className = `key ${tone}`;
    signOut.hidden = !hasToken();
    if (!status) return;
    firing.hidden = status.firing === 0;
    swap(firing, compact(status.firing));
    swap(build, `weir ${status.version} · times in ${Intl.DateTimeFormat().resolvedOptions().timeZone}`);
  });
  addEventListener("keydown", focusSearch);
  const brand = h("a", { class: "brand", href: "#/" }, h("img", { src: "assets/icon.svg", alt: "" }), "weir");
  return [
    h("button", { class: "button skip", click: () => main.focus() }, "Skip to the page"),
    h(
      "aside",
      { class: "side" },
      brand,
      navigation(firing),
      h("footer", {}, connection, themeSwitch(), signOut, build),
    ),
    main,
    h("div", { class: "toasts", "aria-live": "polite" }),
  ];
}

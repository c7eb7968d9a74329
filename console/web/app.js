// Shows the page that the URL names. A page is built aside and swapped in whole, so nothing flickers.

import { h, swap } from "./lib/dom.js";
import { route } from "./lib/route.js";
import { watchStatus } from "./lib/status.js";
import { alertPage } from "./pages/alert.js";
import { alertsPage } from "./pages/alerts.js";
import { draftPage } from "./pages/draft.js";
import { explorePage } from "./pages/explore.js";
import { overviewPage } from "./pages/overview.js";
import { rejectsPage } from "./pages/rejects.js";
import { workflowPage } from "./pages/workflow.js";
import { workflowsPage } from "./pages/workflows.js";
import { button, empty, failure, skeleton } from "./ui/parts.js";
import { shell } from "./ui/shell.js";

/** @import { Page } from "./lib/types.js" */

/** @type {[RegExp, Page][]} */
const PAGES = [
  [/^\/$/, overviewPage],
  [/^\/explore$/, explorePage],
  [/^\/alerts$/, alertsPage],
  [/^\/alerts\/([^/]+)$/, alertPage],
  [/^\/workflows$/, workflowsPage],
  [/^\/workflows\/new$/, draftPage],
  [/^\/workflows\/([^/]+)$/, workflowPage],
  [/^\/workflows\/([^/]+)\/edit$/, draftPage],
  [/^\/rejects$/, rejectsPage],
];
const SKELETON_AFTER = 150;

const main = h("main", { tabindex: -1 });
let visit = new AbortController();
let shownPath = "";

/**
 * @param {ReturnType<typeof route>} place
 * @param {AbortSignal} signal
 */
async function build({ path, query }, signal) {
  try {
    for (const [pattern, page] of PAGES) {
      const found = pattern.exec(path);
      if (found) return await page({ id: found[1] ?? "", query, signal });
    }
    return empty("There is no such page", h("a", { href: "#/" }, "Go to the overview"));
  } catch (error) {
    return h("div", { class: "stack" }, failure(error), h("div", {}, button("Try again", show)));
  }
}

async function show() {
  visit.abort();
  visit = new AbortController();
  const [place, { signal }] = [route(), visit];
  const isNew = place.path !== shownPath;
  main.ariaBusy = "true";
  const slow = setTimeout(() => isNew && !signal.aborted && swap(main, skeleton()), SKELETON_AFTER);
  const page = await build(place, signal);
  clearTimeout(slow);
  if (signal.aborted) return;
  swap(main, page);
  main.ariaBusy = "false";
  document.title = `${main.querySelector("h1")?.textContent ?? "Console"} · weir`;
  if (isNew && shownPath) {
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  }
  if (isNew) main.querySelector(".scrolls [aria-current]")?.scrollIntoView({ block: "nearest" });
  main.querySelector("[data-reveal]")?.scrollIntoView({ block: "nearest" });
  shownPath = place.path;
}

document.body.append(...shell(main));
addEventListener("hashchange", show);
watchStatus();
show();

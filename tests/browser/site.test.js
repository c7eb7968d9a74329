// The console on the site of support/site.js. It starts once, and each test has users of its own.

import assert from "node:assert/strict";
import { after, afterEach, before } from "node:test";
import { access } from "./site/access.js";
import { editing } from "./site/editing.js";
import { figures } from "./site/figures.js";
import { freshness } from "./site/freshness.js";
import { layout } from "./site/layout.js";
import { links } from "./site/links.js";
import { notes } from "./site/notes.js";
import { rejects } from "./site/rejects.js";
import { tables } from "./site/tables.js";
import { faults, newUser, startBrowser } from "./support/browser.js";
import { startSite } from "./support/site.js";
import { TOKENS } from "./support/weir.js";

let browser;

const world = {
  site: null,
  /** Someone who has opened this page and signed in. */
  async visit(fragment, token = TOKENS.admin, address = world.site.weir.address) {
    const user = await newUser(browser, address);
    await user.open(fragment);
    await user.signIn(token);
    await user.settled();
    return user;
  },
  /** Someone who has opened the page of a workflow's first alert. */
  async visitAlert(workflow) {
    const [alert] = (await world.site.api(`/alerts?workflow=${workflow}`)).items;
    return world.visit(`/alerts/${alert.alertId}`);
  },
};

before(async () => {
  browser = await startBrowser();
  world.site = await startSite();
});
afterEach(async () => {
  for (const context of browser.contexts()) await context.close();
  assert.deepEqual(faults.splice(0), []);
});
after(() => Promise.all([browser?.close(), world.site?.stop()]));

for (const group of [figures, rejects, editing, links, access, layout, freshness, notes, tables]) group(world);

// Workflows on single events and on sequences: their alerts, their pages, and trying a decision.

import assert from "node:assert/strict";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach, test } from "node:test";
import { faults, newUser, startBrowser } from "./support/browser.js";
import { HTTP, TOKENS, eventually, startWeir } from "./support/weir.js";

const MARKUP = "<img src=x onerror=alert(1)>";

const FILES = {
  "weir.yaml": JSON.stringify({
    http: HTTP,
    // No partition goes idle, so only events move the watermark.
    time: { idle: "1d", refresh: "1s" },
    aggregations: [{ name: "1m", size: "1m" }],
    tables: { cards: { key: "card", file: "cards.csv" } },
  }),
  "cards.csv": `card,owner\nc-1,${MARKUP}\n`,
  "workflows/checkout.yaml": `id: 1
name: checkout
type: payment
evaluate: on_event
read:
  recent: {over: 10m}
rules:
  listed: body.card in tables.cards && !(principal in tables.cards)
  fast: "recent.count >= (has(args.most) ? args.most : 2)"
flow: {all: [listed, fast]}
alert:
  resolve_after: 5m
  labels: {card: {expr: body.card}}
  escalate: [{severity: critical, when: recent.count >= 3}]
`,
  "workflows/unconfirmed.yaml": `id: 2
name: unconfirmed
sequence:
  within: 15m
  steps:
    - {name: fails, type: login, where: body.result == "fail", times: 2}
    - {name: change, type: password_change}
    - {name: confirmed, type: confirmation, absent: true}
alert: {message: "{key} did not confirm"}
`,
  "workflows/busy.yaml": "id: 3\nname: busy\ntype: tick\nrules: {busy: count > args.most}\n",
  "workflows/quiet.yaml":
    "id: 4\nname: quiet\ntype: login\nsilent_for: 5m\nrules: {unlisted: '!(key in tables.cards)'}\nalert: {}\n",
};

const at = (minute) => Date.UTC(2025, 2, 1, 12) + minute * 60_000;
const event = (type, principal, minute, body) => ({
  type,
  source: { time: at(minute), principals: [principal] },
  body,
});

const folder = await mkdtemp(join(tmpdir(), "weir-browser-"));
await mkdir(join(folder, "workflows"));
for (const [name, text] of Object.entries(FILES)) await writeFile(join(folder, name), text);
const [weir, browser] = await Promise.all([startWeir(folder, ["run"]), startBrowser()]);
const { page, editor, open, card, link, button, sees, signIn, settled } = await newUser(browser, weir.address);

afterEach(() => assert.deepEqual(faults.splice(0), []));
after(() => Promise.all([browser.close(), weir.stop()]).then(() => rm(folder, { recursive: true })));

await eventually(async () => (await weir.api("/workflows")).items.length === 4);
await weir.api("/events", [
  ...[0, 1, 2].map((minute) => event("payment", "ann", minute, { card: "c-1" })),
  ...[3, 4].map((minute) => event("login", "bob", minute, { result: "fail" })),
  event("password_change", "bob", 6, {}),
  // More than a page of them, so that the newest has to be searched for.
  ...Array.from({ length: 60 }, (_, nth) => event("payment", `shopper-${nth}`, 7 + nth / 100, { card: "c-2" })),
  event("tick", "clock", 25, 1),
]);
await open("/");
await signIn(TOKENS.admin);

async function openAlert(workflow, state) {
  const found = await eventually(async () => (await weir.api(`/alerts?workflow=${workflow}&state=${state}`)).items[0]);
  await open(`/alerts/${found.alertId}`);
  await sees(found.alertId, card("Episode"));
}

/** Checks that the page fits a phone, and saves its pictures if they are wanted. */
async function fits(name) {
  for (const width of [375, 1360]) {
    await page.setViewportSize({ width, height: 900 });
    await page.waitForFunction(() => document.documentElement.scrollWidth === innerWidth);
    if (!process.env.SCREENSHOTS) continue;
    await page.evaluate(() => scrollTo(0, 0));
    await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${width}-light.png`), fullPage: true });
  }
}

test("an event's alert shows the event, its reads and table rows, its rise and its end", async () => {
  await openAlert(1, "resolved");
  await sees('"c-1"', card("Event"));
  assert.match(await card("Reads").innerText(), /recent\s.*11:52 – 12:02\s+payment in 1m, for ann\s+count\s+2/);
  await sees("no row", card("Table rows").getByRole("listitem").filter({ hasText: "cards: ann" }));
  await sees(MARKUP, card("Table rows"));
  await sees("Rose from warning to critical", card("Rises in severity"));
  assert.match(
    await card("Episode").innerText(),
    /12:07, after 6m\s+By this version's resolve_after, an episode ends 5m after/,
  );
  assert.doesNotMatch(await page.locator("main").innerText(), /window/i);
  assert.equal(await page.locator("main :is(img, svg)").count(), 0);
  await fits("event-alert");
  await link("cards: c-1").click();
  await sees("owner", card("Row"));
});

test("a sequence's alert shows its steps, and the wait for the absent one", async () => {
  await openAlert(2, "firing");
  await card("Steps").locator("rect").waitFor();
  assert.equal(await card("Steps").locator("circle").count(), 3);
  await sees(/None came in the 12m until .*12:18/, card("Steps"));
  await card("Steps").locator("summary").first().press("Enter");
  await sees('"fail"', card("Steps"));
  assert.doesNotMatch(await page.locator("main").innerText(), /window/i);
  await fits("sequence-alert");

  await link("unconfirmed, version 1").click();
  await sees("Looks for 2 × login, then password_change, then no confirmation within 15m, by principal");
  await sees("Matches", card("Sequence"));
  assert.equal(await button("Try a decision").count(), 0);
});

test("the rules beside silent_for are in its alert's tree", async () => {
  await openAlert(4, "firing");
  assert.match(await card("Why it fired").innerText(), /silent_for.*unlisted/s);
});

test("a decision starts from the newest event, records nothing, and keeps what was typed after an error", async () => {
  const { read } = (await weir.api("/status")).counts;
  await open("/workflows/1");
  await button("Try a decision").click();
  const typed = page.getByLabel("Event as JSON");
  await eventually(async () => (await typed.inputValue()).includes("shopper-59"));
  await button("Decide").click();
  await sees("false", card("Decision").locator(".facts"));

  const wrong = JSON.stringify(event("refund", "cy", 25, { card: "c-1" }));
  await typed.fill(wrong);
  await page.getByLabel("Args as JSON").fill('{"most": 1}');
  await button("Decide").click();
  await sees("this one is refund", card("Try a decision"));
  assert.equal(await card("Reads").count(), 0);
  await page.reload();
  assert.equal(await typed.inputValue(), wrong);

  await typed.fill(wrong.replace("refund", "payment"));
  await button("Decide").click();
  await sees("true", card("Decision").locator(".facts"));
  await sees("payment in 1m, for cy", card("Reads"));
  await sees(MARKUP, card("Table rows"));
  assert.equal((await weir.api("/status")).counts.read, read);
  await fits("decision");
});

test("a decision on windows takes a key, and shows a flow's error", async () => {
  await open("/workflows/3");
  const key = page.getByLabel("Key", { exact: true });
  await eventually(async () => (await key.inputValue()) === "clock");
  await key.press("Enter");
  await sees("The flow had no answer", card("Decision"));
  await page.getByLabel("Args as JSON").fill('{"most": 0}');
  await key.press("Enter");
  await sees("true", card("Decision").locator(".facts"));
});

test("the editor starts each kind, shows a wrong decision, and backtracks with today's tables", async () => {
  await open("/workflows/new");
  await link("A sequence").click();
  await sees("Valid: my-workflow reads a sequence");
  await sees("earlier steps by name", card("What rules can read"));
  await fits("new-sequence");
  await link("Each event").click();
  await sees("Valid: my-workflow reads each event");

  await open("/workflows/1/edit");
  await page.getByRole("heading", { name: "Edit checkout" }).waitFor();
  await settled();
  const decisions = [{ event: event("payment", "cy", 0, { card: "c-9" }), result: true }];
  const tests = JSON.stringify([{ name: "unlisted", events: [], decisions }]);
  await editor.fill(`${(await editor.inputValue()).replace(": 2)", ": 1)")}tests: ${tests}\n`);
  await button("Run its tests").click();
  await sees("decisions[0]: expected");
  await page.getByLabel("Tables", { exact: true }).selectOption("now");
  await button("Backtrack this draft").click();
  await sees("As they were at the start of this backtrack", card("Backtrack"));
  await card("Backtrack")
    .getByRole("row", { name: /added.*ann/ })
    .waitFor();
  await fits("event-editor");
});

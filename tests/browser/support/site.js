// A running site with what the demo lacks: awkward numbers, hundreds of keys, thousands of rejects, and workflows that
// name files. With STORE=hbase it reads Kafka and writes HBase.
//
// Its events are in the past, and event time stays in the window NOW.

import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { HTTP, eventually, startWeir } from "./weir.js";

export const NOW = 30;
export const ADDRESS = "203.0.113.7";
export const REJECTS = 6000;

const STACK = fileURLToPath(new URL("../../../deploy/stack", import.meta.url));
const onHbase = process.env.STORE === "hbase";
const stackAddress = (port) => `127.0.0.1:${port + Number(process.env.STACK_PORT_OFFSET)}`;

/** The start of the nth ten-minute window. */
export const start = (nth) => Date.UTC(2025, 2, 1) + nth * 600_000;

export function event(type, principal, window, value, location) {
  return { type, source: { time: start(window) + 10_000, principals: [principal], location }, body: value };
}

const TICK = event("tick", "clock", NOW, 1);

const times = (count, make) => Array.from({ length: count }, (_, nth) => make(nth));

const SETTINGS = {
  http: HTTP,
  // The browser is in UTC.
  timezone: "+08:00",
  // No partition goes idle, or the watermark would follow the wall clock and close NOW in a slow run.
  time: { idle: "1d", refresh: "1s", allowed_lateness: "20m", too_late: "set_aside" },
  aggregations: [
    { name: "10m", size: "10m" },
    { name: "by_ip", size: "10m", types: ["login"], key: "location.ipAddress" },
  ],
  tables: { blocked: { key: "card" } },
  joins: [{ name: "paid", left: "order", right: "receipt", key: "principal", between: ["0s", "5m"], unmatched: true }],
};

const FILES = {
  "large.yaml": "id: 1\nname: large\ntype: payment\nrules:\n  large: sum > 10000\nalert: {severity: critical}\n",
  "guessing.yaml":
    "id: 2\nname: guessing\ntype: login\naggregation: by_ip\nrules:\n  many: count >= 10\nalert: {severity: warning}\n",
  "hot.yaml": `id: 3
version: 4
name: hot
type: heat
match: value > params.limit
params: {file: limits.json}
rules:
  hot: matches >= 1
alert: {for: 3}
tests:
  - {name: three hot windows, events: hot.jsonl, alerts: [{key: boiler}]}
`,
  "limits.json": '{"limit": 80}',
  "hot.jsonl": times(3, (nth) => JSON.stringify(event("heat", "boiler", nth, 90))).join("\n"),
  "unpaid.yaml": "id: 4\nname: unpaid\njoin: paid\nrules:\n  unpaid: right == null\nalert: {}\n",
  "leak.yaml": "id: 5\nname: leak\ntype: leak\nrules:\n  any: count > 0\nalert: {}\n",
};

function history() {
  const events = [
    event("payment", "shop", 0, 10000.04),
    event("payment", "shop", 1, 1234567.89),
    event("quiet", "old", 1, 1),
    event("order", "o-1", 2, 1),
    event("order", "o-2", 2, 1),
    event("device", "dev-1", 5, 1),
    ...times(300, (nth) => event("device", `dev-${nth}`, NOW - 1, 1)).filter((_, nth) => nth !== 1),
    ...times(6, (nth) => event("volts", "cell", NOW - 6 + nth, (33005 + 3 * nth) / 10000)),
    ...times(6, (nth) => event("pressure", "roof", NOW - 6 + nth, 101323 + 2 * nth)),
    ...times(NOW, (nth) => event("flow", "锅炉", nth, nth)),
    ...times(10, (nth) => event("login", `user-${nth}`, NOW - 1, "failed", { ipAddress: ADDRESS })),
    event("login", "user-0", NOW - 1, "fine", { ipAddress: "203.0.113.8" }),
    ...times(3, (nth) => event("heat", "boiler", NOW - 3 + nth, 90)),
    ...times(60, (nth) => event("leak", `pipe-${nth}`, NOW - 1, 1)),
    TICK,
  ];
  return events.sort((a, b) => a.source.time - b.source.time);
}

export const badRecord = (name) => ({ type: "mended", source: { time: `bad-${name}`, principals: ["p"] } });

export async function startSite() {
  const folder = await mkdtemp(join(tmpdir(), "weir-browser-"));
  const name = `b${randomUUID().slice(0, 8)}`;
  const settings = { ...SETTINGS };
  if (onHbase) {
    settings.source = { kafka: { brokers: stackAddress(9092), topics: [name], group: name } };
    settings.store = { schema: name, hbase: { thrift: [stackAddress(9090)] } };
  }
  await writeFile(join(folder, "weir.yaml"), JSON.stringify(settings));
  await mkdir(join(folder, "workflows"));
  for (const [file, text] of Object.entries(FILES)) await writeFile(join(folder, "workflows", file), text);

  const produce = (input, partition = 0) =>
    execFileSync("kcat", ["-P", "-b", stackAddress(9092), "-t", name, "-p", String(partition)], { input });
  if (onHbase) {
    execFileSync(STACK, ["sql"], { input: execFileSync(process.env.WEIR, ["schema"], { cwd: folder }) });
    // This makes the topic, and leaves the watermark to partition 0 of its four.
    for (const partition of [1, 2, 3]) produce(JSON.stringify(TICK), partition);
  }

  const site = {
    folder,
    weir: await startWeir(folder, ["run"]),
    api: (path, body) => site.weir.api(path, body),
    /** Through the site's source. Resolves once they are stored. */
    async send(records) {
      const lines = records.map((record) => `${JSON.stringify(record)}\n`).join("");
      const before = await taken();
      if (onHbase) produce(lines);
      else await site.api("/events", lines);
      await eventually(async () => (await taken()) >= before + records.length, 60);
    },
    /** On the same port, so that open tabs and links stay good. `meanwhile` runs while it is down. */
    async restart(meanwhile) {
      await site.weir.stop();
      try {
        await meanwhile?.();
      } finally {
        site.weir = await startWeir(folder, ["run"], new URL(site.weir.address).port);
      }
    },
    async stop() {
      await site.weir.stop();
      await rm(folder, { recursive: true });
    },
  };
  const taken = async () => (await site.api("/status")).counts.read;
  await eventually(async () => (await site.api("/workflows")).items.length === 5);
  if (onHbase) {
    // Requests are a partition too.
    await site.api("/events", TICK);
    await eventually(async () => (await taken()) === 4, 60);
  }
  await site.send(history());
  await site.send(times(REJECTS, badRecord));
  await eventually(async () => (await site.api("/alerts?workflow=5")).items.length === 60, 60);
  return site;
}

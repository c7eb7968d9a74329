// The editor's help on each kind of workflow, and a text to start each from.

import { h } from "../lib/dom.js";
import { card, padded } from "./parts.js";

/** @import { Kind } from "../lib/types.js" */

const EVENT_NAMES = "id eventType time principal principals value body attributes location";
const READS =
  "Each name under read is a period of an aggregation, with count, sum, avg and the rest, as in recent.count.";
const TABLES = "Look a key up with KEY in tables.NAME, or with tables.NAME[KEY].column.";

/** @type {Record<Kind, { about: string[], names: string }>} */
const HELP = {
  window: {
    about: ["Rules are CEL conditions on a window, and may read its aggregation's measures too.", READS],
    names: "key count valueCount sum avg min max variance stddev matches history args params tables",
  },
  event: {
    about: [
      "Rules are CEL conditions on one event. An episode ends once its key has had no true event for alert.resolve_after.",
      READS,
    ],
    names: `key ${EVENT_NAMES} args params tables`,
  },
  sequence: {
    about: [
      "A step's where sees the event, and earlier steps by name. Rules are optional, and see the steps by name, as in high.value.",
      "A step with times is a list. With next: true it must be the very next event of its type. The last step may have absent: true.",
    ],
    names: "key params tables",
  },
  join: {
    about: ["Rules are CEL conditions on a join's row. In an unmatched row, right is null."],
    names: "key left right params tables",
  },
};

/** @param {Kind} kind */
export function primer(kind) {
  const { about, names } = HELP[kind];
  const chips = names.split(" ").map((name) => h("code", { class: "input" }, name));
  const paragraphs = [...about, TABLES].map((text) => h("p", {}, text));
  return card("What rules can read", null, padded(paragraphs, h("div", { class: "row" }, chips)));
}

/**
 * @typedef {object} Template
 * @property {Kind} kind
 * @property {string} label
 * @property {(type: string) => string} text What follows `id` and `name`, given an event type as YAML.
 */

/** @type {[Template, ...Template[]]} */
export const TEMPLATES = [
  {
    kind: "window",
    label: "Windows",
    text: (type) => `type: ${type}
rules:
  busy: count > 100
alert:
  severity: warning
  message: "{key} sent {count} events"
`,
  },
  {
    kind: "event",
    label: "Each event",
    text: (type) => `type: ${type}
evaluate: on_event
key: principal
read:
  recent: {} # Such as {aggregation: 10m, over: 24h}
rules:
  busy: recent.count > 100
alert:
  severity: warning
  message: "{key} sent {recent.count} events"
  resolve_after: 10m
`,
  },
  {
    kind: "sequence",
    label: "A sequence",
    text: (type) => `key: principal
sequence:
  within: 15m
  steps:
    - {name: low, type: ${type}, where: value < 10, times: 3}
    - {name: high, type: ${type}, where: value > 100}
alert:
  severity: warning
  message: "{key} reached {high.value} after {size(low)} low values"
`,
  },
];

//! A workflow file as it is written. Without `version` and `tests`, and with defaults filled in, it is what is stored.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use weir_schemas::time::span::Span;

/// A weir workflow: rules over windows, events, a join's rows or a sequence, and the alerts that they raise.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "weir workflow")]
pub(super) struct File {
    /// Names the workflow through all its versions.
    pub id: u64,
    /// Without it, a changed file gets the next number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The event type.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub event_type: Option<String>,
    /// The aggregation's name; by default the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aggregation: Option<String>,
    /// The join's name, in place of `type` and `aggregation`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub join: Option<String>,
    /// Steps that a key's events must take, in place of `type` and `aggregation`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<SequenceSettings>,
    /// With `on_event` or `sequence`: what an episode is about. By default `principal`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<KeySource>,
    /// Windows of any aggregation over a period, each merged into one, by the names that rules read them by.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub read: BTreeMap<String, ReadSettings>,
    /// A CEL condition on each event; gives the row's `matches`.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub matcher: Option<String>,
    /// Constants, inline or as {file: PATH}. They are frozen into the version.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub params: Map<String, Json>,
    /// How many earlier windows the rules may read.
    #[serde(default = "one")]
    pub history: u32,
    /// Named CEL conditions.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(extend("additionalProperties" = {"type": ["string", "boolean"]}))]
    pub rules: Map<String, Json>,
    /// How the rules combine; by default all must be true.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<FlowNode>")]
    pub flow: Option<Json>,
    #[serde(default)]
    pub evaluate: Evaluate,
    /// Fires for a key that has had no events for this long, if its rules are true too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silent_for: Option<Span>,
    /// Forgets a silent key, and resolves its episode. With `silent_for` or `on_empty: evaluate` the default is 7d.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forget_after: Option<Span>,
    /// Runs beside the active version; its alerts are stored, marked, and sent nowhere.
    #[serde(default)]
    pub shadow: bool,
    /// Without it, the workflow only counts matches and answers the API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alert: Option<AlertSettings>,
    /// Examples for `weir workflow test`. They are no part of the version.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tests: Vec<Test>,
}

fn one() -> u32 {
    1
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::enum_variant_names, reason = "they are the words of the file")]
pub(crate) enum Evaluate {
    /// When a window closes.
    #[default]
    OnClose,
    /// After every event, without waiting for the window.
    OnUpdate,
    /// Once for each event, with no window of its own.
    OnEvent,
}

/// An expression, or a list of them for a key of several parts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "write a path such as body.card, an expression, or a list of them")]
pub(super) enum KeySource {
    One(String),
    Parts(Vec<String>),
}

impl KeySource {
    pub fn parts(&self) -> &[String] {
        match self {
            Self::One(source) => std::slice::from_ref(source),
            Self::Parts(sources) => sources,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a read, such as {aggregation: 10m, over: 24h}")]
pub(super) struct ReadSettings {
    /// The aggregation's name; by default the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aggregation: Option<String>,
    /// The event type; by default the workflow's.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub event_type: Option<String>,
    /// By default the judged window's key, or with `on_event`, the aggregation's key of the event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<KeySource>,
    /// A multiple of the aggregation's size; by default that size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub over: Option<Span>,
    /// Moves the period back, by a multiple of the slide.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<Span>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SequenceSettings {
    /// From the first event to the last, inclusive.
    pub within: Span,
    pub steps: Vec<StepSettings>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a step, such as {name: ok, type: login}")]
pub(super) struct StepSettings {
    /// What later steps, rules and the message call its event.
    pub name: String,
    /// The event type.
    #[serde(rename = "type")]
    pub event_type: String,
    /// A CEL condition on the event, which may name earlier steps.
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
    /// How many such events it takes. The step is then a list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub times: Option<u32>,
    /// It must be the key's very next event of its type.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub next: bool,
    /// For the last step: no such event may come.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub absent: bool,
}

/// A label's value.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "write text, or {expr: CEL}")]
pub(crate) enum Label {
    Text(String),
    /// Compiling turns this and the next into text.
    Number(serde_json::Number),
    Flag(bool),
    Computed {
        /// An expression that gives the label.
        expr: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a level, such as {severity: critical, when: avg > 40}")]
pub(crate) struct Escalation {
    pub severity: String,
    /// A CEL condition.
    pub when: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AlertSettings {
    pub severity: String,
    /// Sent with the alert; `notify` can filter on them.
    pub labels: BTreeMap<String, Label>,
    /// Text with expressions or outputs in braces, such as "{key} averaged {avg:.1}".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// How many adjacent windows in a row must be true.
    #[serde(rename = "for")]
    pub in_a_row: u32,
    /// A CEL condition that resolves the episode; by default, that the flow is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
    /// No new episode from a window that starts less than this after the last one that fired.
    pub cooldown: Span,
    pub on_empty: OnEmpty,
    /// Raises a firing episode's severity to that of the last entry that is true.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub escalate: Vec<Escalation>,
    /// For events, joins and sequences: an episode resolves this long after it was last true. By default 10m, but for joins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolve_after: Option<Span>,
}

impl Default for AlertSettings {
    fn default() -> Self {
        Self {
            severity: "warning".into(),
            labels: BTreeMap::new(),
            message: None,
            in_a_row: 1,
            until: None,
            cooldown: Span(0),
            on_empty: OnEmpty::Resolve,
            escalate: Vec::new(),
            resolve_after: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OnEmpty {
    /// A window with no events resolves the episode.
    Resolve,
    /// Empty windows neither resolve nor break `for`.
    Keep,
    /// A known key's empty windows are judged, with `count` 0.
    Evaluate,
}

/// Example events, with all the alerts that they must raise, or decisions that must follow them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Test {
    /// Names the test in reports.
    pub name: String,
    /// The events to run the workflow on.
    pub events: TestEvents,
    /// In any order. An empty list expects none.
    #[serde(default)]
    pub alerts: Vec<Expected>,
    /// Rows by the name of their table. They replace those of the table's `file`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tables: BTreeMap<String, Vec<Map<String, Json>>>,
    /// What rules read as `args`, in each decision that gives none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Map<String, Json>>,
    /// Each is asked after the last event, and records nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<ExpectedDecision>,
}

/// A question, and its answer. What is left out of the answer is not compared.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExpectedDecision {
    /// For an `on_event` workflow: the event to decide on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<Json>,
    /// For a workflow on windows: the key to decide on. Several parts are joined by `:`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// What rules read as `args`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Map<String, Json>>,
    /// The flow's answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<bool>,
    /// Some or all of the flow's outputs.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub outputs: Map<String, Json>,
}

/// Where a test's events are.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "write a list of events, or the path of a file of events")]
pub enum TestEvents {
    /// A file of events, relative to the workflow.
    File(PathBuf),
    /// The events themselves.
    Inline(Vec<Json>),
}

/// One episode. What is left out is not compared.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expected {
    /// The key that it fired for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The start of the window that fired it, in ISO 8601.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<String>,
    /// The start of the window that resolved it, in ISO 8601.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved: Option<String>,
    /// When the events end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    /// The highest that it reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<String>,
    /// Its whole message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Some or all of the flow's outputs.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub outputs: Map<String, Json>,
}

/// Whether an episode has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It has not ended.
    Firing,
    /// It has ended.
    Resolved,
}

/// Describes `flow` to editors.
struct FlowNode;

impl JsonSchema for FlowNode {
    fn schema_name() -> Cow<'static, str> {
        "FlowNode".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let node = generator.subschema_for::<Self>();
        let shape = |required: &[&str], properties: Json| json_schema!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        let map_of = |kind: Json| serde_json::json!({"type": "object", "additionalProperties": {"type": kind}});
        json_schema!({"oneOf": [
            {"type": "string", "description": "A rule's name."},
            shape(&["all"], serde_json::json!({"all": {"type": "array", "items": node}})),
            shape(&["any"], serde_json::json!({"any": {"type": "array", "items": node}})),
            shape(&["not"], serde_json::json!({"not": node})),
            shape(&["if", "then"], serde_json::json!({"if": node, "then": node, "else": node})),
            shape(&["try", "else"], serde_json::json!({"try": node, "else": node})),
            shape(&["score", "at_least"], serde_json::json!({"score": map_of("number".into()), "at_least": {"type": "number"}})),
            shape(&["output"], serde_json::json!({"output": map_of(["string", "number", "boolean"].into())})),
        ]})
    }
}

/// The JSON Schema of a workflow file.
pub fn schema() -> Json {
    schemars::schema_for!(File).to_value()
}

//! `map`, from its YAML to the events that it gives.

use serde_json::{Value, json};
use weir_schemas::config::Config;
use weir_schemas::event::Event;
use weir_schemas::table::ods;

use super::{Envelope, Parser};
use crate::record::{Item, Parsed, Reason, Reject};
use crate::testing::{NOW, START, parser};

fn read(parser: &Parser, record: &Value, envelope: &Envelope<'_>) -> Vec<Item> {
    parser.message(record.to_string().as_bytes(), envelope, NOW, &|| "here".into()).into_vec()
}

/// Each item in a word or a few: `type principal value`, `empty`, or a reject's reason.
fn outline(config: &str, record: &Value) -> Vec<String> {
    let line = |item: &Item| match item {
        Item::Event(Parsed { event, .. }) => {
            let value = event.value().map(|value| value.to_string()).unwrap_or_default();
            format!("{} {} {value}", event.event_type(), event.principal()).trim().into()
        }
        Item::Reject(reject) => reject.reason.name().into(),
        Item::Empty => "empty".to_owned(),
    };
    read(&parser(config), record, &Envelope::default()).iter().map(line).collect()
}

fn event(config: &str, record: &Value) -> Event {
    match read(&parser(config), record, &Envelope::default()).remove(0) {
        Item::Event(parsed) => parsed.event,
        other => panic!("{other:?}"),
    }
}

fn rejects(config: &str, record: &Value) -> Vec<Reject> {
    let items = read(&parser(config), record, &Envelope::default()).into_iter();
    items.filter_map(|item| if let Item::Reject(reject) = item { Some(*reject) } else { None }).collect()
}

const NESTED: &str = "map: {each: 'hosts[*].points', type: $.kind, time: at, principal: '$.hosts[*].name'}";

#[test]
fn each_element_is_an_item() {
    let point = |value| json!({"at": START, "value": value});
    let hosts = json!([{"points": [point(1), {"at": "soon"}, null, point(2)], "name": "a"}, {"name": "b", "points": []},
        {"name": "c"}, {"name": "d", "points": {}}, {"name": "e", "points": json!([point(3)]).to_string()}]);
    assert_eq!(
        outline(NESTED, &json!({"hosts": hosts, "kind": "t"})),
        ["t a 1", "bad_time", "empty", "t a 2", "empty", "empty", "invalid_event", "t e 3"]
    );
    assert_eq!(outline(NESTED, &json!([{}, {"hosts": []}])), ["empty", "empty"]);
    let scalars = "map: {each: v, type: {value: t}, time: $.at}";
    assert_eq!(outline(scalars, &json!({"at": START, "v": [1.5, "2 kW", true]})), ["t  1.5", "t  2", "t"]);
}

#[test]
fn a_rejected_element_keeps_what_stood_around_it() {
    let points = json!([{"at": START}, {"t": START, "value": 7}]);
    let record =
        json!({"hosts": [{"name": "z"}, {"points": points, "name": "a"}], "kind": "t", "big": "x".repeat(20_000)});
    let [reject] = &rejects(NESTED, &record)[..] else { panic!() };
    assert_eq!((&*reject.origin, &*reject.detail), ("here, element 2", "at (map.time) is missing"));
    let kept: Value = serde_json::from_slice(&reject.payload).unwrap();
    assert_eq!(kept, json!({"kind": "t", "hosts": [{"name": "a", "points": [{"t": START, "value": 7}]}]}));
    assert_eq!(outline(&NESTED.replace("time: at", "time: t"), &kept), ["t a 7"]);
}

#[test]
fn the_size_limit_is_on_the_element() {
    let config = "map: {each: r, type: {value: t}, time: $.at}";
    let record = json!({"r": [{"pad": "x".repeat(1 << 20)}, {"pad": "x".repeat(1_000_000)}], "at": START});
    assert_eq!(outline(config, &record), ["too_large", "t"]);
    assert_eq!(outline(config, &json!({"r": [], "pad": "x".repeat(16 << 20)})), ["too_large"]);
}

#[test]
fn many_elements_do_not_search_the_record_again() {
    // Were each to search it, this would take hours.
    let hosts = vec![json!({"points": [{"at": START}, {}]}); 20_000];
    let config = "map: {each: 'hosts[*].points', type: {expr: record.meta.kind}, time: at, principal: $.meta.who}";
    let lines = outline(config, &json!({"meta": {"pad": vec![0; 500_000], "kind": "t", "who": "a"}, "hosts": hosts}));
    assert_eq!((lines.len(), &lines[..2]), (40_000, &["t a", "invalid_event"].map(String::from)[..]));
}

#[test]
fn the_first_mapping_that_takes_a_record_reads_it() {
    let config = "map:
      - {when: record.op == 'c', type: {value: made}, time: at, principal: {expr: 'record.?after.id.orValue(0) + 1'}}
      - {when: has(record.op), type: op, time: at, principal: {expr: record.before.id}}";
    assert_eq!(outline(config, &json!({"op": "c", "at": START, "after": {"id": 6}})), ["made 7"]);
    assert_eq!(outline(config, &json!({"op": "d", "at": START, "before": null})), ["d"]);
    assert_eq!(outline(config, &json!({"type": "plain", "source": {"time": START}})), ["plain"]);
    assert!(rejects(config, &json!({}))[0].detail.starts_with("no `when` in `map` is true, and as a RengineEvent"));
    let failed = &rejects(config, &json!({"op": "c", "at": START, "after": {"id": "x"}}))[0];
    assert!(failed.detail.contains("(map[0].principal) has no answer"), "{failed:?}");
}

#[test]
fn a_condition_on_the_element_chooses_for_each() {
    let config = "map:
      - {each: e, when: has(item.v), type: {value: number}, time: $.at}
      - {each: e, when: has(item.vs), type: {value: text}, time: $.at}
      - {when: has(record.other), type: other, time: at}";
    let record = json!({"at": START, "e": [{"vs": "a"}, {"v": 1}, {}]});
    assert_eq!(outline(config, &record), ["text", "number", "invalid_event"]);
    assert_eq!(outline(config, &json!({"at": START, "e": [{}, {}]})), ["invalid_event"; 2]);
    assert_eq!(outline(config, &json!({"at": START, "e": [{}], "other": "o"})), ["o"]);
}

#[test]
fn expressions_read_the_envelope() {
    let config = "map: {type: {expr: 'topic.split(\"/\")[1]'}, time: {expr: received}, principal: {expr: key},
        attributes: {trace: {expr: headers.trace}, none: {expr: headers.none}}}";
    let headers = vec![("trace", &b"old"[..]), ("trace", b"t1")];
    let envelope = Envelope { topic: "plant/heat", key: Some(b"k"), headers, received: Some(START) };
    let parser = parser(config);
    let event = read(&parser, &json!({}), &envelope)[0].parsed().unwrap().event.clone();
    assert_eq!((event.event_type(), event.principal(), event.time()), ("heat", "k", START));
    assert_eq!(event.cells().text(ods::ATTRIBUTES), r#"{"trace":"t1"}"#);
    assert!(parser.reads_headers());
}

#[test]
fn a_received_time_plays_no_part_in_duplicates() {
    for dedup in ["content", "id"] {
        let parser = parser(&format!(
            "{{dedup: {dedup}, map: {{type: k, id: id, time: {{expr: 'record.?at.orValue(received)'}}}}}}"
        ));
        let print = |record: Value, received| {
            let envelope = Envelope { received: Some(received), ..Envelope::default() };
            read(&parser, &record, &envelope)[0].parsed().unwrap().fingerprint.unwrap()
        };
        assert_eq!(print(json!({"k": "t", "id": 1}), START), print(json!({"k": "t", "id": 1}), START + 5));
        let timed = |at: i64| print(json!({"k": "t", "id": 1, "at": at}), START);
        assert_ne!(timed(START), timed(START + 5));
    }
}

#[test]
fn paths_take_dotted_names_and_go_into_strings() {
    let config = "{map: {type: {value: t}, time: log.at, principal: id.host}, values: {t: 'body.log.took[1]'}}";
    let log = json!({"at": START, "took": [0, 1.5]}).to_string();
    assert_eq!(outline(config, &json!({"id.host": "h", "log": log})), ["t h 1.5"]);
    assert_eq!(outline(config, &json!({"id.host": "h", "id": {}, "log": log})), ["t  1.5"]);
    let stored = event(config, &json!({"a.b": 2, "log": log.replace("1.5", "1.50")}));
    assert_eq!(weir_schemas::value::read(&stored, &Config::parse(config).unwrap().values), stored.value());
    for (path, text) in [("body.log.took[1]", "1.50"), ("body.a.b", "2")] {
        assert_eq!(path.parse::<weir_schemas::path::Path>().unwrap().text(&stored).unwrap(), text);
    }
}

#[test]
fn body_location_and_attributes_are_mapped() {
    let config = "map: {type: {value: t}, time: at, body: data, attributes: tags,
        location: {country: geo.cc, latitude: geo.lat, city: geo.none}}";
    let record = json!({"at": START, "data": {"value": 4}, "tags": {"a": 1}, "geo": {"cc": "SE", "lat": 55.6}});
    let stored = event(config, &record);
    assert_eq!((stored.to_raw_json(), stored.value()), (r#"{"value":4}"#.into(), Some(4.0)));
    assert_eq!(stored.location().unwrap(), r#"{"latitude":55.6,"country":"SE"}"#);
    assert_eq!(stored.cells().text(ods::ATTRIBUTES), r#"{"a":1}"#);
    assert_eq!(event(config, &json!({"at": START, "data": "a\"b"})).to_raw_json(), r#""a\"b""#);
    assert_eq!(rejects(config, &json!({"at": START}))[0].detail, "data (map.body) is missing");
}

#[test]
fn times_follow_their_format_and_zone() {
    let time = |field: &str, text: Value| {
        event(&format!("{{timezone: '+08:00', map: {{type: {{value: t}}, time: {field}}}}}"), &json!({"at": text}))
            .time()
    };
    assert_eq!(time("{path: at, format: '%d.%m.%Y %H:%M', zone: Europe/Berlin}", json!("01.03.2025 11:00")), START);
    assert_eq!(time("{path: at, format: '%Y%m%d%H%M%S'}", json!(20_250_301_180_000_i64)), START);
    assert_eq!(time("{path: at, zone: America/New_York}", json!("2025-03-01 05:00")), START);
    assert_eq!(time("{expr: 'timestamp(record.at) + duration(\"1h\")'}", json!("2025-03-01T09:00:00Z")), START);
    let reject = &rejects("map: {type: {value: t}, time: at}", &json!({"at": "01/03/2025  10:00"}))[0];
    assert!(reject.detail.contains("\"01/03/2025  10:00\"") && reject.detail.contains("`format`"), "{reject:?}");
}

#[test]
fn a_value_may_be_computed() {
    let value = |expr: &str, body: Value| {
        let config = format!("{{map: {{type: {{value: t}}, time: at, body: b}}, values: {{t: {{expr: '{expr}'}}}}}}");
        let stored = event(&config, &json!({"at": START, "b": body}));
        assert_eq!(weir_schemas::value::read(&stored, &Config::parse(&config).unwrap().values), stored.value());
        stored.value()
    };
    assert_eq!(value("body.cents / 100", json!({"cents": 150})), Some(1.5));
    assert_eq!(value("body.on ? 1 : 0", json!({"on": false})), Some(0.0));
    assert_eq!(value("value * 2", json!("4 kW")), Some(8.0));
    assert_eq!(value("body.cents / 100", json!({})), None);
}

#[test]
fn a_word_that_python_writes_is_named() {
    for (text, word) in [(r#"{"a": NaN}"#, "NaN"), ("{\"é\": 1,\n\"a\": -Infinity}", "Infinity")] {
        let flaw = parser("").event(text.as_bytes(), NOW).unwrap_err();
        assert!(flaw.reason == Reason::InvalidJson && flaw.detail.contains(word), "{flaw:?}");
    }
}

#[test]
fn a_mapping_that_cannot_work_is_refused() {
    for (map, said) in [
        ("{type: t, time: at, principal: [user]}", "not a list"),
        ("{type: t, time: [at]}", "not a list"),
        ("{type: {value: a, expr: topic}, time: at}", "exactly one"),
        ("{type: t, time: {path: at, format: yyyy-MM-dd}}", "%d.%m.%Y"),
        ("{type: {expr: item.k}, time: at}", "no `each`"),
        ("{type: {expr: body.k}, time: at}", "body"),
        ("{each: 'a[*].b', type: '$.c[*].k', time: at}", "[*]"),
        ("{type: t, time: at, location: {lattitude: y}}", "`latitude`"),
        ("[{type: t, time: at}, {type: u, time: at}]", "never be used"),
        ("[{when: topic, type: t, time: at}]", "true or false"),
    ] {
        let error = format!("{:#?}", Config::parse(&format!("map: {map}")).unwrap_err());
        assert!(error.contains(said), "{map}: {error}");
    }
}

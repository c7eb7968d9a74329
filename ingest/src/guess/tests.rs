use serde_json::{Value, json};

use super::guess;
use crate::record::Item;
use crate::testing::{NOW, START, parser};

/// The guess without its comments, and `type principal seconds value` of the first event that it reads.
fn outcome(records: &[Value]) -> (String, String) {
    let records: Vec<_> = records.iter().map(Value::to_string).collect();
    let yaml = guess(&records, "sample").unwrap().yaml;
    let settings: Vec<_> =
        yaml.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let items = parser(&yaml).items(records[0].as_bytes(), NOW, &String::new);
    let Item::Event(parsed) = &items[0] else { panic!("{yaml}{items:?}") };
    let event = &parsed.event;
    (
        settings.join("|"),
        format!("{} {} {} {:?}", event.event_type(), event.principal(), (event.time() - START) / 1000, event.value()),
    )
}

#[test]
fn a_table_of_readings() {
    let row = |day| json!({"Date": format!("{day:02}.03.2025"), "Time": "10:00:07", "Sensor ID": "007", "Temp (°C)": 70.5, "Unit": "C"});
    assert_eq!(outcome(&[row(1), row(2)]).1, "sample 007 7 Some(70.5)");
    let row = |day| json!({"timestamp": format!("3/{day}/2025 10:00"), "value": 1});
    let (settings, event) = outcome(&(1..14).map(row).collect::<Vec<_>>());
    assert_eq!(settings, "map:|type: {value: sample}|time: {path: timestamp, format: '%m/%d/%Y %H:%M'}");
    assert_eq!(event, "sample  0 Some(1.0)");
    let unsure = guess(&[row(1).to_string()], "sample").unwrap();
    assert!(unsure.yaml.contains("Check which is the day"), "{}", unsure.yaml);
}

#[test]
fn a_wrapper_of_audit_records() {
    let record = |n| {
        json!({"eventVersion": "1.08", "userIdentity": {"type": "IAMUser", "principalId": "AID1", "userName": "ann"},
            "eventTime": "2025-03-01T10:00:00Z", "eventName": "GetObject", "sourceIPAddress": "192.0.2.1",
            "eventID": format!("e{n}"), "resources": [{"ARN": "a"}], "eventType": "AwsApiCall"})
    };
    let (settings, event) = outcome(&[json!({"Records": [record(1), record(2)]})]);
    let expected = "map:|each: Records|type: eventName|time: eventTime|principal: userIdentity.principalId|id: eventID|\
        ip_address: sourceIPAddress";
    assert_eq!((&*settings, &*event), (expected, "GetObject AID1 0 None"));
}

#[test]
fn readings_take_fields_from_around_them() {
    let message =
        json!({"device": "pump", "ts": START, "readings": [{"name": "heat", "v": 3}, {"name": "flow", "v": 4}]});
    assert_eq!(outcome(&[message.clone(), message]).1, "heat pump 0 Some(3.0)");
    let metric = |name, point: Value| json!({"name": name, "gauge": {"dataPoints": [point]}});
    let nanos = format!("{START}000000");
    let metrics = [
        metric("load", json!({"timeUnixNano": nanos, "asDouble": 0.5})),
        metric("jobs", json!({"timeUnixNano": nanos, "asInt": "2"})),
    ];
    let (settings, event) = outcome(&[json!({"scopes": [{"metrics": metrics}]})]);
    assert!(
        settings.contains("each: 'scopes[*].metrics[*].gauge.dataPoints'")
            && settings.ends_with("jobs: body.asInt|load: body.asDouble"),
        "{settings}"
    );
    assert_eq!(event, "load  0 Some(0.5)");
}

#[test]
fn an_events_own_list_is_no_wrapper() {
    let order =
        json!({"at": START, "customer": {"name": "bo"}, "total": 9, "history": [{"at": START + 5000, "step": 1}]});
    assert_eq!(outcome(&[order.clone(), order]).1, "sample bo 0 Some(9.0)");
}

#[test]
fn odd_names_stay_text_and_rengine_events_need_nothing() {
    for name in ["no", "a: b # c", "${HOME}", "it's\n", "007", "[x]"] {
        let record = json!({"type": name, "time": START, format!("{name}!"): 2});
        assert_eq!(outcome(&[record]).1, format!("{name}  0 Some(2.0)"));
    }
    assert_eq!(outcome(&[json!({"type": "t", "source": {"time": START}})]).0, "");
    assert_eq!(outcome(&[json!({"value": 1})]).0, "map:|type: {value: sample}|time: {expr: received}");
}

//! `enrich`: adds attributes to an event before it is stored, from expressions that may read tables.

use weir_schemas::config::Config;
use weir_schemas::event::Event;
use weir_schemas::expr::{Env, Value};
use weir_schemas::json::{self, Object};
use weir_schemas::reference::TableSet;
use weir_schemas::table::ods;
use weir_schemas::{extra, value};

/// An attribute may become part of a row key.
const MAX_ATTRIBUTE_BYTES: usize = 4096;

/// Adds the attributes that the event lacks. `failed` gets the name and the cause of each that had an error other than
/// a missing row or field. An event that has been enriched stays as it is.
pub fn enrich(event: &mut Event, config: &Config, tables: &TableSet, failed: &mut dyn FnMut(&str, String)) {
    let sent = event.cells().text(ods::ATTRIBUTES);
    if config.enrich.is_empty() || event.extra().get(extra::ENRICHED).is_some() || !is_object_or_nothing(sent) {
        return;
    }
    let (mut attributes, mut added) = (copy(sent), Vec::new());
    let was_empty = attributes.is_empty() && !sent.is_empty();
    let env = Env { tables: &|table, key| tables.get(table, key), ..Env::of_event(event) };
    for (name, expr) in config.enrich.iter().filter(|(name, _)| json::member(sent, name).is_none()) {
        match expr.find(env) {
            Ok(Value::Null) => {}
            Ok(found) => match found.to_json().to_string() {
                json if json.len() > MAX_ATTRIBUTE_BYTES => {
                    failed(name, format!("the result is longer than {MAX_ATTRIBUTE_BYTES} bytes"));
                }
                json => {
                    attributes.json(name, &json);
                    added.push(name);
                }
            },
            Err(cause) => failed(name, cause),
        }
    }
    if added.is_empty() {
        return;
    }
    let mut extra = copy(event.extra().0);
    extra.json(extra::ENRICHED, &json::strings(added));
    if was_empty {
        extra.json(extra::EMPTY_ATTRIBUTES, "true");
    }
    for (column, object) in [(ods::ATTRIBUTES, attributes.finish()), (ods::EXTRA, extra.finish())] {
        event.cells = event.cells().replacing(column, |row| _ = row.text(&object));
    }
    // `values` may read attributes, and a backtrack reads the value again from the stored event.
    if config.values.contains_key(event.event_type()) {
        event.set_value(value::read(event, &config.values));
    }
}

fn is_object_or_nothing(json: &str) -> bool {
    json.is_empty() || json.starts_with('{')
}

fn copy(json: &str) -> Object {
    let mut object = Object::default();
    for (name, value) in json::members(json) {
        object.json(&name, value);
    }
    object
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use weir_schemas::reference::TableVersion;

    use super::*;
    use crate::dedup::fingerprint::Fingerprinter;
    use crate::parse::Parser;

    #[test]
    fn it_replaces_nothing_and_leaves_the_event_as_sent() {
        let text =
            "{tables: {devices: {key: id}}, enrich: {site: 'tables.devices[principal].site', bad: '1 / 0 > body'}}";
        let config = Config::parse(text).unwrap();
        let mut devices = TableVersion::default();
        devices.rows.put("a", r#"{"id":"a","site":"north"}"#);
        let tables = TableSet(vec![Arc::new(devices)]);
        for (principal, sent, stored) in [
            ("a", "", r#"{"site":"north"}"#),
            ("a", r#","attributes":{}"#, r#"{"site":"north"}"#),
            ("a", r#","labels":{"x":1.50}"#, r#"{"x":1.50,"site":"north"}"#),
            ("a", r#","attributes":{"site":"mine"}"#, r#"{"site":"mine"}"#),
            ("b", "", ""),
        ] {
            let json = format!(
                r#"{{"id":"1","type":"t","body":"x","source":{{"time":1740823200000,"principals":["{principal}"]}}{sent}}}"#
            );
            let items = Parser::new(&config).unwrap().items(json.as_bytes(), 1_750_000_000_000, &String::new);
            let parsed = items[0].parsed().unwrap();
            let (mut event, mut failures) = (parsed.event.clone(), Vec::new());
            enrich(&mut event, &config, &tables, &mut |name, _| failures.push(name.to_owned()));
            assert_eq!((event.cells().text(ods::ATTRIBUTES), &failures[..]), (stored, &["bad".to_owned()][..]));
            assert_eq!(event.to_json(), parsed.event.to_json());
            assert_eq!(Fingerprinter::new(&config).of(&event), parsed.fingerprint);
        }
    }
}

//! Records in which `each` finds events, read whole and streamed.

use super::*;
use crate::parse::MAX_RECORD_BYTES;

const FLAT: &str = "map: {each: data.items, type: {value: t}, time: at, id: id, principal: $.site}";
const NESTED: &str = "map: {each: 'hosts[*].points', type: {value: t}, time: at, id: id, principal: '$.hosts[*].name'}";
const CHUNK: usize = 128 << 10;

fn items(ids: std::ops::Range<usize>, padding: usize) -> String {
    let item = |id| format!(r#"{{"id":"{id}","at":1740823200,"pad":"{}"}}"#, "x".repeat(padding));
    ids.map(item).collect::<Vec<_>>().join(",")
}

/// Elements that together are too large to read whole, with the ids 0 to 19.
fn large_items() -> String {
    items(0..20, MAX_RECORD_BYTES / 19)
}

fn numbers(ids: std::ops::Range<usize>) -> String {
    ids.map(|id| id.to_string()).collect::<Vec<_>>().join(" ")
}

fn read_once(map: &str, text: &str) -> Vec<Record> {
    read_ahead(map, text.as_bytes(), CHUNK, Position::default(), CHUNK)
}

fn principals(records: &[Record]) -> String {
    let items = records.iter().flat_map(|record| &record.items);
    items.filter_map(Item::parsed).map(|parsed| parsed.event.cells().text(ods::PRINCIPAL)).collect()
}

#[test]
fn a_record_within_the_limit_is_read_whole() {
    let text = format!("{{\"data\": {{\"items\": [\n{}\n]}},\n\"site\": \"n\"}}", items(0..3, 700_000));
    let records = read_once(FLAT, &text);
    assert_eq!((labels(&records), principals(&records)), ("0 1 2".into(), "nnn".into()));
}

#[test]
fn a_larger_one_is_streamed_and_a_bad_element_costs_itself() {
    let bad = format!(r#"{{"id":NaN}}, 7, {{"id":"a" "at":1}}, {{"pad":"{}"}}"#, "x".repeat(MAX_RECORD_BYTES / 2));
    let (first, last) = (items(0..12, 800_000), items(12..14, 0));
    let text = format!(r#"{{"site":"n","data":{{"items":[{first},{bad},{last}]}},"late":1}} {}"#, good(99));
    let records = read_once(&FLAT.replace("{each", "{when: has(record.data), each"), &text);
    assert_eq!(labels(&records), format!("{} ! ! ! ! 12 13 99", numbers(0..12)));
    assert_eq!(principals(&records), "n".repeat(14) + "a");
    let Item::Reject(reject) = &records[13].items[0] else { unreachable!() };
    assert_eq!(reject.origin, "in:1, element 14");
    assert_eq!(reject.payload, br#"{"site":"n","data":{"items":[7]}}"#);
}

#[test]
fn nested_arrays_are_streamed_with_the_members_on_the_way() {
    let hosts = [
        format!(r#"{{"points":[{}],"name":"a"}}"#, items(20..22, 0)),
        format!(r#"{{"name":"b","points":[{}]}}"#, large_items()),
        r#"{"name":"c","points":[]}"#.into(),
        format!(r#"{{"name":"d","points":[{}]}}"#, items(22..23, 0)),
    ];
    let records = read_once(NESTED, &format!("{{\"hosts\": [ // all\n{}\n]}}\n", hosts.join(",\n")));
    assert_eq!(labels(&records), format!("20 21 {} - 22", numbers(0..20)));
    assert_eq!(principals(&records), format!("aa{}d", "b".repeat(20)));
}

#[test]
fn a_long_prefix_is_shared_by_several_elements_and_each_has_a_position() {
    // It is streamed for its broken element, since a reject could not keep it all.
    let elements = format!(r#"{},{{"id":oops!}},{},{}"#, items(0..5, 0), items(5..7, 0), items(7..9, 600_000));
    let text = format!(r#"{{"note":"{}","site":"n","data.items":[{elements}]}}"#, "x".repeat(50));
    let whole = read_once(FLAT, &text);
    assert_eq!(labels(&whole), "0 1 2 3 4 ! 5 6 7 8");
    for (place, record) in whole.iter().enumerate() {
        let rest = read_ahead(FLAT, text.as_bytes(), CHUNK, record.next, CHUNK);
        assert!(format!("{rest:?}") == format!("{:?}", &whole[place + 1..]), "after {place}: {}", labels(&rest));
    }
}

#[test]
fn a_document_that_is_being_written_adds_only_what_is_new() {
    let text = format!(r#"{{"data":{{"items":[{},{}]}}}}"#, large_items(), items(20..22, 0));
    let mut known = Vec::new();
    let mut next = |map, length| run_with(map, &[&text.as_bytes()[..length]], &mut known).unwrap().remove(0);
    assert_eq!(next(FLAT, 2 << 20), "");
    assert_eq!(next(FLAT, text.len() - 10), numbers(0..21));
    assert_eq!(next(FLAT, text.len()), "21");
    assert_eq!(next(FLAT, text.len()), "");
}

#[test]
fn a_small_document_of_several_lines_is_left_until_it_is_whole() {
    let text = Form::Pretty.print(&format!(r#"{{"data":{{"items":[{}]}}}}"#, items(0..2, 0)));
    let mut known = Vec::new();
    for length in text.find('[').unwrap()..text.len() {
        assert_eq!(run_with(FLAT, &[&text.as_bytes()[..length]], &mut known).unwrap(), [""], "{}", &text[..length]);
    }
    assert_eq!(run_with(FLAT, &[text.as_bytes()], &mut known).unwrap(), ["0 1"]);
}

#[test]
fn a_word_that_is_no_json_costs_one_element_of_a_long_record() {
    for word in ["NaN", "Infinity", "-Infinity", "undefined"] {
        let bad = format!(r#"{{"id":"x","parts":[{{"id":1}},{{"id":2}}],"value":{word}}}"#);
        let text = format!(r#"{{"data":{{"items":[{bad},{}]}}}}"#, items(0..2, 600_000));
        assert_eq!(labels(&read_once(FLAT, &text)), "! 0 1", "{word}");
    }
}

#[test]
fn with_no_each_the_reject_names_it_and_the_file_can_be_read_again() {
    let text = format!(r#"{{"data":{{"items":[{}]}}}}"#, items(0..2, 600_000));
    let Item::Reject(reject) = &read_once("", &text)[0].items[0] else { unreachable!() };
    assert!(reject.detail.contains("`each`") && reject.detail.contains("weir init"), "{}", reject.detail);
    let mut known = Vec::new();
    assert_eq!(run_with("", &[text.as_bytes()], &mut known).unwrap(), ["!"]);
    assert_eq!(run_with(FLAT, &[text.as_bytes()], &mut known).unwrap(), ["0 1"]);
}

#[test]
fn a_large_document_without_the_array_is_one_reject() {
    assert_eq!(labels(&read_once(FLAT, &format!(r#"{{"data":{{"other":[{}]}}}}"#, large_items()))), "!");
}

#[test]
fn a_line_that_is_cut_short_does_not_swallow_those_after_it() {
    let line = |id| format!("{{\"data\":{{\"items\":[{}]}}}}\n", items(id..id + 1, 600_000));
    let text = format!("{{\"data\":{{\"items\":[\n{}", (0..3).map(line).collect::<String>());
    assert_eq!(labels(&read_once(FLAT, &text)), "! 0 1 2");
}

#[test]
fn a_sample_of_a_large_document_is_its_start() {
    let text = format!(r#"{{"tags":[1,2],"data":{{"site":"n","items":[{},{}]}}}}"#, items(0..3, 0), large_items());
    let found = sample_of(text.as_bytes(), 2);
    assert_eq!(found.records, [format!(r#"{{"tags":[1,2],"data":{{"site":"n","items":[{}]}}}}"#, items(0..2, 0))]);
    assert_eq!(sample_of(b"[{\"a\":1},\noops,\n{\"a\":2},{\"a\":3}]", 2).records, [r#"{"a":1}"#, r#"{"a":2}"#]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 40, ..ProptestConfig::default() })]

    #[test]
    fn reading_resumes_after_any_item(
        form in prop::sample::select(&FORMS[..]),
        counts in prop::collection::vec(0..4usize, 1..4),
        chunk in 1..200usize,
    ) {
        let wrap = |count: &usize| form.print(&format!(r#"{{"data":{{"items":[{}]}}}}"#, items(0..*count, 0)));
        let text = form.join(&counts.iter().map(wrap).collect::<Vec<_>>());
        prop_assert_eq!(read_once(FLAT, &text).len(), counts.iter().map(|count| *count.max(&1)).sum::<usize>());
        check_steady_with(FLAT, text.as_bytes(), chunk);
    }
}

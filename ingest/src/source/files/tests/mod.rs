#[cfg(feature = "parquet")]
mod parquet;
mod resuming;
mod tables;
mod wrappers;

use std::io::{Cursor, Write};

use flate2::write::GzEncoder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use weir_schemas::table::ods;

use super::*;
use crate::record::{Item, Record};
use crate::testing::{NOW, event, parser};

/// An event's id, `!` for a reject or `-` for an empty item. `None` if the record only moves the position.
fn label(record: &Record) -> Option<String> {
    match &record.items[..] {
        [] => None,
        [Item::Event(parsed)] => Some(parsed.event.cells().text(ods::ID).into()),
        [Item::Reject(_)] => Some("!".into()),
        [Item::Empty] => Some("-".into()),
        _ => panic!("a commit cannot fall between the items of a file's record"),
    }
}

fn labels(records: &[Record]) -> String {
    records.iter().filter_map(label).collect::<Vec<_>>().join(" ")
}

/// Reads with `ahead` bytes parsed before their turn.
fn read_ahead(config: &str, bytes: &[u8], chunk: usize, from: Position, ahead: usize) -> Vec<Record> {
    let (parser, input) = (parser(config), Box::new(Cursor::new(bytes.to_vec())));
    let mut reader = Reader::for_parser("in", input, chunk, true, &parser).unwrap();
    reader.check_for(&parser).unwrap_or_else(|error| panic!("{error}"));
    assert!(from.offset == 0 || reader.resume(from).unwrap());
    let next = || {
        reader.parse_ahead(&parser, NOW, ahead).unwrap();
        reader.read(&parser, || NOW).unwrap()
    };
    std::iter::from_fn(next).collect()
}

/// Reads as a stream is read, and as a file is, with lines parsed ahead. Both must give the same.
fn read_with(config: &str, bytes: &[u8], chunk: usize, from: Position) -> Vec<Record> {
    let [plain, ahead] = [0, 12_800].map(|ahead| read_ahead(config, bytes, chunk, from, ahead));
    assert!(format!("{plain:?}") == format!("{ahead:?}"), "{} against {}", labels(&plain), labels(&ahead));
    ahead
}

fn read(bytes: &[u8], chunk: usize, from: Position) -> Vec<Record> {
    read_with("", bytes, chunk, from)
}

fn file_with(bytes: &[u8]) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

fn sample_of(bytes: &[u8], most: usize) -> Sample {
    sample(file_with(bytes).path(), most).unwrap()
}

fn read_all(text: &str) -> Vec<Record> {
    read(text.as_bytes(), 4096, Position::default())
}

fn good(id: usize) -> String {
    event(0, json!({"id": id.to_string(), "body": {"url": "http://é/\"}{,", "items": [{"n": 1}, {"n": 2}]}}))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A text in one of four encodings.
fn encoded(text: &str, encoding: i32, packed: bool) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    let bytes: Vec<u8> = match encoding {
        0 => text.into(),
        1 => marked.into(),
        2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    };
    if packed { gzip(&bytes) } else { bytes }
}

#[derive(Clone, Copy, Debug)]
enum Form {
    Lines,
    Pretty,
    Unindented,
    LineArray,
    ArrayOfLines,
    PrettyArray,
    HuggingArray,
}

const FORMS: [Form; 7] = [
    Form::Lines,
    Form::Pretty,
    Form::Unindented,
    Form::LineArray,
    Form::ArrayOfLines,
    Form::PrettyArray,
    Form::HuggingArray,
];

impl Form {
    fn print(self, event: &str) -> String {
        let pretty =
            || format!("{:#}", serde_json::from_str::<Value>(event).unwrap()).replace("\"t\",", "\"t\", // a \" {");
        match self {
            Self::Lines | Self::LineArray | Self::ArrayOfLines => event.into(),
            Self::Pretty | Self::HuggingArray => pretty(),
            Self::Unindented => pretty().replace("  ", ""),
            Self::PrettyArray => pretty().replace('\n', "\n  "),
        }
    }

    fn join(self, records: &[String]) -> String {
        match self {
            Self::Lines => records.join("\n") + "\n",
            Self::Pretty | Self::Unindented => format!("// events\n{}\n", records.join("\n\n")),
            Self::LineArray => format!("[{}]\n", records.join(", ")),
            Self::ArrayOfLines => format!("[\n{}\n]\n", records.join(",\n")),
            Self::PrettyArray => format!("[\n  {}\n]\n", records.join(",\n  ")),
            Self::HuggingArray => format!("[{}]\n", records.join(", ")),
        }
    }
}

#[test]
fn one_broken_record_costs_that_record_alone() {
    let damages: [fn(&str) -> String; 8] = [
        |text| text.replacen("\"t\"", "\"t", 1),
        |text| text.replacen("\"t\",", "\"t\"", 1),
        |text| text.replacen("\"t\"", "", 1),
        |text| text.replacen("\"t\"", "NaN", 1),
        |text| text.replacen("\"t\"", "[\"t\"", 1),
        |text| text[..text.len() - 1].trim_end().into(),
        |text| text[..text.find("\"source\":").unwrap() + 9].into(),
        |_| "oops".into(),
    ];
    for form in FORMS {
        for (number, damage) in damages.iter().enumerate() {
            for place in 0..3 {
                let mut records: Vec<_> = (0..3).map(|id| form.print(&good(id))).collect();
                records[place] = damage(&records[place]);
                let text = form.join(&records);
                let wanted = "0 1 2".replace(&place.to_string(), "!");
                assert_eq!(labels(&read_all(&text)), wanted, "{form:?}, damage {number}:\n{text}");
            }
        }
    }
}

#[test]
fn each_bad_line_is_one_reject_with_its_bytes_and_line() {
    let bad = [
        "{\"a\":",
        "junk, more",
        "[1, 2]",
        "{",
        "42",
        "\"x\"",
        "}",
        "[INFO] up",
        "{\"a\":1},\"b\":2}",
        "{} x",
        "[]",
        "null",
    ];
    let text = format!("{}\r\n\r\n{}\r\n{}\r\n", good(0), bad.join("\r\n"), good(1));
    let records = read_all(&text);
    let rejects = records.iter().filter_map(|record| match &record.items[0] {
        Item::Reject(reject) => Some((reject.origin.clone(), str::from_utf8(&reject.payload).unwrap())),
        _ => None,
    });
    let wanted = bad.iter().enumerate().map(|(index, line)| (format!("in:{}", index + 3), *line));
    assert_eq!(rejects.collect::<Vec<_>>(), wanted.collect::<Vec<_>>());
    assert_eq!(records.len(), bad.len() + 2);
}

#[test]
fn a_huge_record_is_one_reject_that_keeps_its_first_mebibyte() {
    let huge = event(0, json!({"body": [{"x": "x".repeat(1 << 20)}, {"y": 1}]}));
    for form in [Form::Lines, Form::LineArray, Form::PrettyArray] {
        let records = read_all(&form.join(&[good(0), huge.clone(), good(1)].map(|each| form.print(&each))));
        assert_eq!(labels(&records), "0 ! 1");
        let Item::Reject(reject) = &records[1].items[0] else { unreachable!() };
        assert_eq!((reject.reason.name(), reject.payload.len()), ("too_large", 1 << 20));
    }
}

/// Over 2 MiB of events, one to a line and not indented.
fn many_items() -> String {
    (0..15_000).map(good).collect::<Vec<_>>().join(",\n")
}

#[test]
fn a_huge_document_with_an_item_to_a_line_is_one_reject() {
    let items = many_items();
    let documents = [
        format!("{{\"items\": [\n{items}\n]}}"),
        format!("{{\"type\":\"batch\",\"items\":[{items}],\n\"note\":\"{}\"}}", "x".repeat(3 << 20)),
        format!("{{\n\"data\": {{\"items\": [\n{items}\n]\n}},\n\"count\": 15000\n}}"),
    ];
    for document in &documents {
        let records = read_all(document);
        assert_eq!(labels(&records), "!");
        let Item::Reject(reject) = &records[0].items[0] else { unreachable!() };
        assert_eq!((reject.reason.name(), &*reject.origin), ("too_large", "in:1"));
        assert!(reject.payload == document.as_bytes()[..1 << 20]);
        assert_eq!(labels(&read_all(&format!("{}\n{document}\n{}\n", good(0), good(1)))), "0 ! 1");
    }
    assert_eq!(labels(&read_all(&format!("[\n{},\n{},\n{}\n]", good(0), documents[0], good(1)))), "0 ! 1");
}

#[test]
fn a_huge_document_that_is_cut_short_costs_no_other_record() {
    let items = many_items();
    let cut = format!("{}\n{{\"items\": [\n{items}", good(0));
    assert_eq!(labels(&read_all(&cut)), "0");
    assert_eq!(labels(&read_all(&format!("{cut}\n{}\n", good(1)))), "0 ! 1");
    assert_eq!(labels(&read_all(&format!("{cut},\n{{\"a\":\"b\n{}\n", good(1)))), "0 ! 1");
    // Here the items are the array's own.
    assert_eq!(read_all(&format!("[\n{{\"type\": [\n{items}\n]\n")).len(), 15_001);
}

#[test]
fn only_a_broken_last_line_with_no_newline_is_left_unread() {
    let huge = event(0, json!({"body": "x".repeat(1 << 20)}));
    let ends =
        [("{\"a\": }", "0"), ("{\"a\": }\n", "0 !"), ("{}", "0 !"), (&huge, "0 !"), (&huge[..huge.len() - 1], "0")];
    for (last, wanted) in ends {
        assert_eq!(labels(&read_all(&format!("{}\n{last}", good(0)))), wanted, "{last:.40}");
    }
}

#[test]
fn lines_that_are_all_cut_short_are_one_reject_each() {
    assert_eq!(read_all(&"{\"a\":[\n".repeat(5000)).len(), 5000);
}

#[test]
fn other_formats_are_named() {
    let files: [(&[u8], &str); 6] = [
        (b"time,value\n1,\"2,5\"\n", "CSV"),
        (&gzip(b"a\tb\n1\t2\n"), "TSV"),
        (b"PAR1\x15\x04", "Parquet"),
        (b"PK\x03\x04", "spreadsheet"),
        (b"{\0\"\0", "UTF-16"),
        (b"\x7fELF\x02\x01\0", "binary"),
    ];
    for (bytes, name) in files {
        let error =
            Reader::new("in", Box::new(Cursor::new(bytes.to_vec())), 64, true).unwrap().check_format().unwrap_err();
        assert!(error.message.contains(name), "{error}");
    }
}

/// Takes up to `most` records of a partition, and adds the marks that a run would commit with them.
fn drain(inbox: &Inbox, partition: usize, most: usize, known: &mut Vec<Mark>) -> Result<Vec<Record>> {
    let (mut records, mut current, mut owns_mark) = (Vec::new(), 0, false);
    while records.len() < most {
        match inbox.take(partition) {
            Some(Delivery::Begin { origin: Origin::File { head }, .. }) => (current, owns_mark) = (head, false),
            Some(Delivery::Records(more)) => {
                records.extend(more.into_iter().take(most - records.len()));
                known.pop_if(|_| owns_mark);
                known.push(Mark { head: current, position: records.last().unwrap().next });
                owns_mark = true;
            }
            Some(Delivery::End) => {}
            Some(Delivery::Finished) => break,
            Some(other) => panic!("{other:?}"),
            None => {
                inbox.failure().map_or(Ok(()), Err)?;
                inbox.wait(ROOM_CHECK);
            }
        }
    }
    Ok(records)
}

/// Reads files as a run does: the labels of each partition. `known` gains the end of each file.
fn run_with(config: &str, contents: &[&[u8]], known: &mut Vec<Mark>) -> Result<Vec<String>> {
    let files: Vec<_> = contents.iter().map(|content| file_with(content).into_temp_path()).collect();
    let paths: Vec<_> = files.iter().map(|file| file.to_path_buf()).collect();
    let inbox = Inbox::default();
    start(&paths, known.clone(), Arc::new(parser(config)), &inbox)?;
    (0..inbox.partitions()).map(|partition| Ok(labels(&drain(&inbox, partition, usize::MAX, known)?))).collect()
}

fn run(contents: &[&[u8]], known: &mut Vec<Mark>) -> Result<Vec<String>> {
    run_with("", contents, known)
}

#[test]
fn a_file_adds_only_what_is_new() {
    let [a, b, c] = [0, 1, 2].map(good);
    let mut known = Vec::new();
    let mut next = |text: String| run(&[text.as_bytes()], &mut known).unwrap().remove(0);
    assert_eq!(next(a.clone()), "0");
    assert_eq!(next(format!("{a}\n{}", &b[..20])), "");
    assert_eq!(next(format!("{a}\n{b}\n")), "1");
    assert_eq!(next(format!("{a}\n{c}\n{b}\n")), "2 1");
    assert_eq!(next(format!("{a}\n{b}\n")), "");
    assert_eq!(next(format!("[{a}]")), "0");
    assert_eq!(next(format!("[{a}, {b}]")), "1");
}

#[test]
fn copies_in_one_run_share_a_partition() {
    let [short, long, other] = [good(0), good(0) + "\n" + &good(1), good(2)].map(String::into_bytes);
    assert_eq!(run(&[&short, &other, &gzip(&long), &long, b""], &mut Vec::new()).unwrap(), ["0 1", "2", ""]);
}

#[test]
fn many_files_are_read_without_staying_open() {
    let files: Vec<_> = (0..MAX_OPEN_FILES + 1).map(|id| good(id) + "\n" + &good(0)).collect();
    let partitions = run(&files.iter().map(String::as_bytes).collect::<Vec<_>>(), &mut Vec::new()).unwrap();
    assert_eq!(partitions, (0..files.len()).map(|id| format!("{id} 0")).collect::<Vec<_>>());
}

#[test]
fn gzip_that_is_cut_short_fails_the_run() {
    let packed = gzip((0..2000).map(|id| good(id) + "\n").collect::<String>().as_bytes());
    let error = run(&[&packed[..packed.len() - 20]], &mut Vec::new()).unwrap_err();
    assert!(error.to_string().contains("cut short"), "{error}");
}

#[test]
fn a_pipe_is_delivered_as_it_arrives() {
    use std::os::fd::AsRawFd;
    let ((output, mut input), inbox) = (std::io::pipe().unwrap(), Inbox::default());
    start(&[format!("/dev/fd/{}", output.as_raw_fd()).into()], Vec::new(), Arc::new(parser("")), &inbox).unwrap();
    let next_records = || loop {
        match inbox.take(0) {
            Some(Delivery::Records(records)) => return labels(&records),
            Some(Delivery::Finished) => return "finished".into(),
            Some(_) => {}
            None => inbox.wait(ROOM_CHECK),
        }
    };
    write!(input, "{}\n{{\"type\"", good(0)).unwrap();
    assert_eq!(next_records(), "0");
    drop(input);
    assert_eq!([next_records(), next_records()], ["!", "finished"]);
}

/// Reading in any chunks, and from any record on, gives what reading at once gives.
fn check_steady_with(config: &str, bytes: &[u8], chunk: usize) {
    let read = |bytes, chunk, from| read_with(config, bytes, chunk, from);
    let describe = |records: &[Record]| format!("{records:?}");
    let whole = read(bytes, 1 << 16, Position::default());
    assert_eq!(describe(&read(bytes, chunk, Position::default())), describe(&whole));
    for (index, record) in whole.iter().enumerate() {
        assert_eq!(describe(&read(bytes, chunk, record.next)), describe(&whole[index + 1..]));
    }
}

fn check_steady(bytes: &[u8], chunk: usize) {
    check_steady_with("", bytes, chunk);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 150, ..ProptestConfig::default() })]

    #[test]
    fn any_form_gives_the_same_records(
        form in prop::sample::select(&FORMS[..]),
        (count, encoding, chunk) in (0..4usize, 0..4, 1..300usize),
        (crlf, last_newline, packed) in any::<(bool, bool, bool)>(),
    ) {
        let text = form.join(&(0..count).map(|id| form.print(&good(id))).collect::<Vec<_>>());
        let text = if last_newline { &text } else { text.trim_end() }.replace('\n', if crlf { "\r\n" } else { "\n" });
        let bytes = encoded(&text, encoding, packed);
        let wanted = (0..count).map(|id| id.to_string()).collect::<Vec<_>>().join(" ");
        prop_assert_eq!(labels(&read(&bytes, chunk, Position::default())), wanted);
        check_steady(&bytes, chunk);
    }

    #[test]
    fn any_text_is_cut_the_same_way_every_time(text in r#"\{(\{"a":|\{\}|\n|\n  |//|[\[\]{}",:\\1x ]){0,40}"#, chunk in 1..8usize) {
        check_steady(text.as_bytes(), chunk);
    }
}

//! The source contract, on files and on pushed records.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tempfile::NamedTempFile;
use weir_ingest::record::{Position, Record};
use weir_ingest::source::push::{Outcome, PushSource};
use weir_ingest::source::{FileSource, Guarantee, Source};
use weir_schemas::time::zone::now;

use crate::support::source_contract::{Input, check, parser};

struct File(NamedTempFile);

impl Input for File {
    const GUARANTEE: Guarantee = Guarantee::Replayable;

    fn holding(records: &[String]) -> Self {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, records.join("\n") + "\n").unwrap();
        Self(file)
    }

    fn source(&self) -> Box<dyn Source> {
        Box::new(FileSource::new(vec![self.0.path().into()], parser()))
    }

    fn missing_source() -> Option<Box<dyn Source>> {
        // The file is deleted as this returns.
        Some(Self::holding(&[]).source())
    }
}

#[derive(Default)]
struct Senders {
    source: PushSource,
    records: Vec<String>,
    sent: usize,
    /// By the place of the record.
    answers: Arc<Mutex<BTreeMap<usize, Outcome>>>,
}

impl Input for Senders {
    const GUARANTEE: Guarantee = Guarantee::Acknowledged;

    fn holding(records: &[String]) -> Self {
        Self { records: records.into(), ..Self::default() }
    }

    fn source(&self) -> Box<dyn Source> {
        Box::new(self.source.clone())
    }

    fn missing_source() -> Option<Box<dyn Source>> {
        None
    }

    fn offer(&mut self) {
        while let Some(text) = self.records.get(self.sent) {
            let items = parser().items(text.as_bytes(), now(), &String::new);
            let (place, answers) = (self.sent, self.answers.clone());
            let receipt = Box::new(move |outcome| _ = answers.lock().unwrap().insert(place, outcome));
            if self.source.push(Record { next: Position::default(), received: now(), items }, receipt).is_err() {
                return;
            }
            self.sent += 1;
        }
    }

    fn answers(&self) -> Vec<Outcome> {
        let answers = self.answers.lock().unwrap();
        assert!(answers.keys().copied().eq(0..answers.len()), "a later record was answered first");
        answers.values().copied().collect()
    }
}

#[test]
fn files() {
    check::<File>();
}

#[test]
fn pushed_records() {
    check::<Senders>();
}

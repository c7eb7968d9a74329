//! Runs that are killed at any point, sorted or not.

use super::*;
use crate::source::{FileSource, Resume, Source};

const MAP: &str = "map: {when: has(record.items), each: items, type: {value: t}, time: at, id: id}";

struct Files {
    folder: tempfile::TempDir,
    known: Vec<Mark>,
}

impl Files {
    fn new(contents: &[String]) -> Self {
        let files = Self { folder: tempfile::tempdir().unwrap(), known: Vec::new() };
        for (number, content) in contents.iter().enumerate() {
            std::fs::write(files.path(number), content).unwrap();
        }
        files
    }

    fn path(&self, number: usize) -> PathBuf {
        self.folder.path().join(number.to_string())
    }

    /// The labels of a run that commits at most `most` records. It sorts if it is given the memory for that.
    fn run(&mut self, numbers: &[usize], memory: Option<usize>, most: usize) -> Vec<String> {
        let (paths, parser) = (numbers.iter().map(|number| self.path(*number)).collect(), Arc::new(parser(MAP)));
        let mut source: Box<dyn Source> = match memory {
            Some(memory) => {
                Box::new(SortedFileSource::new(paths, parser, self.folder.path().into()).with_memory(memory))
            }
            None => Box::new(FileSource::new(paths, parser)),
        };
        let (inbox, mut resume) = (Inbox::default(), Resume::default());
        for mark in &self.known {
            resume.add(Origin::File { head: mark.head }, mark.position, None);
        }
        source.start(&resume, &inbox).unwrap();
        let mut records = Vec::new();
        for partition in 0..inbox.partitions() {
            records.extend(drain(&inbox, partition, most - records.len(), &mut self.known).unwrap());
        }
        inbox.close();
        records.iter().filter_map(label).collect()
    }
}

/// A record with an item for each id, at its second.
fn record(items: &[(String, u8)]) -> String {
    let item = |(id, second): &(String, u8)| json!({"id": id, "at": 1_740_823_200 + u64::from(*second)});
    json!({"items": items.iter().map(item).collect::<Value>()}).to_string() + "\n"
}

fn one(id: &str, second: u8) -> String {
    record(&[(id.into(), second)])
}

const ALL: usize = usize::MAX;

#[test]
fn a_sorted_file_adds_only_what_is_new() {
    let first = one("a", 3) + "oops\n" + &one("b", 1);
    let mut files = Files::new(&[first.clone(), one("c", 2) + &one("d", 0), first.clone() + &one("e", 0)]);
    assert_eq!(files.run(&[0, 0], Some(1), ALL), ["b", "a", "!"]);
    assert_eq!(files.run(&[1, 0], Some(1), ALL), ["d", "c"]);
    assert_eq!(files.run(&[0, 1, 2], None, ALL), ["e"]);
    let marks = files.known.len();
    assert_eq!(files.run(&[2, 1, 0], Some(1), ALL), [""; 0]);
    assert_eq!(files.known.len(), marks);
    assert_eq!(std::fs::read_dir(&files.folder).unwrap().count(), 3, "a spill file was left");
}

#[test]
fn a_file_that_changed_after_a_killed_sort_is_read_again() {
    let start = one("a", 3) + &one("b", 1);
    let mut files = Files::new(&[start.clone(), start + &one("c", 0), one("a", 3) + &one("d", 1)]);
    // Two records are marks.
    assert_eq!(files.run(&[0], Some(1), 3), ["b"]);
    assert_eq!(files.run(&[2], Some(1), ALL), ["d", "a"]);
    assert_eq!(files.run(&[1], Some(1), ALL), ["c", "a"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 150, ..ProptestConfig::default() })]

    #[test]
    fn killed_runs_take_each_item_once(
        seconds in prop::collection::vec(prop::collection::vec(prop::collection::vec(0..4u8, 1..4), 1..4), 3),
        memory in prop::sample::select(&[1, 600, 1 << 20][..]),
        kills in prop::collection::vec((0..12usize, any::<bool>(), prop::collection::vec(0..3usize, 1..4)), 1..5),
    ) {
        let (mut all, mut contents) = (Vec::new(), Vec::new());
        for file in &seconds {
            let mut content = String::new();
            for times in file {
                let items: Vec<_> = (all.len()..).map(|id| id.to_string()).zip(times.iter().copied()).collect();
                content += &record(&items);
                all.extend(items);
            }
            contents.push(content);
        }
        all.sort_by_key(|(_, second)| *second);
        let mut wanted: Vec<_> = all.into_iter().map(|(id, _)| id).collect();

        // The same command each time gives the order of one run.
        let (mut files, mut found) = (Files::new(&contents), Vec::new());
        for most in kills.iter().map(|(most, ..)| *most).chain([ALL, ALL]) {
            found.extend(files.run(&[0, 1, 2], Some(memory), most));
        }
        prop_assert_eq!(&found, &wanted);

        // Any commands give the same items.
        let (mut files, mut found) = (Files::new(&contents), Vec::new());
        for (most, sorts, numbers) in kills.into_iter().chain([(ALL, false, vec![2, 0, 1])]) {
            found.extend(files.run(&numbers, sorts.then_some(memory), most));
        }
        found.sort();
        wanted.sort();
        prop_assert_eq!(found, wanted);
    }
}

use std::ops::ControlFlow;

use weir_schemas::rows::Rows;
use weir_schemas::stored::keys;
use weir_schemas::table::Table;
use weir_schemas::time::span::DAY;
use weir_store::memory::MemoryStore;

use super::log::Kind;
use super::watcher::FollowedFile;
use super::*;

struct World {
    store: Arc<MemoryStore>,
    config: Arc<Config>,
}

impl World {
    fn new() -> Self {
        Self::with("{tables: {t: {key: id}}, retention: {ods: 1d}}")
    }

    fn with(config: &str) -> Self {
        Self { store: Arc::default(), config: Arc::new(Config::parse(config).unwrap()) }
    }

    fn editor(&self) -> Editor<'_> {
        Editor::new(&self.config, "t").unwrap()
    }

    fn log(&self) -> Log<'_> {
        Log::new(&*self.store, "t")
    }

    fn load(&self, text: &str) -> Result<Loaded> {
        self.editor().load(&*self.store, &TableFile::of_stream("f", text.as_bytes())?, Contents::default())
    }

    fn put(&self, key: &str, json: &str, expires_at: Option<i64>) -> u64 {
        self.editor().put(&*self.store, key, json, expires_at).unwrap().0
    }

    fn follower(&self) -> Follower {
        Follower::new(self.store.clone(), self.config.clone(), Arc::default())
    }

    fn rows(&self) -> Vec<String> {
        let contents = read(&*self.store, "t").unwrap();
        contents.page("", "", usize::MAX).iter().map(|entry| format!("{} {}", entry.key, entry.row)).collect()
    }

    fn stored_bytes(&self) -> usize {
        let mut bytes = 0;
        let mut count = |row: weir_schemas::rows::Row| {
            bytes += row.state.len();
            ControlFlow::Continue(())
        };
        self.store.scan(&Table::system(), "table/".."table0", &mut count).unwrap();
        bytes
    }
}

/// Rows that do not compress away. Every `step`th has `value`.
fn numbered(rows: u64, step: u64, value: u64) -> String {
    let row = |n: u64| {
        format!("{n},{},{}\n", n.wrapping_mul(0x9e37_79b9_7f4a_7c15), if n.is_multiple_of(step) { value } else { 0 })
    };
    format!("id,noise,value\n{}", (0..rows).map(row).collect::<String>())
}

#[test]
fn keys_are_the_text_as_written_and_numbers_stay_numbers() {
    let world = World::new();
    world.load("\u{feff}ID;limit\r\n007;1,5\r\n1,50;\r\n41111111111111111111;x\r\n").unwrap();
    let long = r#"41111111111111111111 {"id":41111111111111111111,"limit":"x"}"#;
    assert_eq!(world.rows(), [r#"007 {"id":"007","limit":1.5}"#, r#"1,50 {"id":1.50,"limit":null}"#, long]);
    world.load("[{\"id\": 1.50},\n {\"id\": \"a\\n\"}]").unwrap();
    assert_eq!(world.rows(), [r#"1.50 {"id":1.50}"#, "a\n {\"id\":\"a\\n\"}"]);
    assert_eq!(world.load("id\n1\n1\n2").unwrap(), Loaded { version: 3, rows: 2, changed: 2, removed: 2, repeated: 1 });
    assert_eq!(world.load("id").unwrap().rows, 0);
}

#[test]
fn a_wrong_file_names_its_line_and_changes_nothing() {
    let world = World::new();
    world.load("id\na\n").unwrap();
    for (text, expected) in [
        ("id,n\nb,1\nc\n", "f:3: the row has 1 cell"),
        ("id,n\nb,1\n,2\n", "f:3: the key is empty"),
        ("id,n\nb,1\nc,1\nb,2\n", "f:4: the key b is repeated from line 2"),
        ("card,n\nb,1\n", "f:1: the header has no column `id`"),
        ("4000\n4111\n", "f:1: the header has no column `id`"),
        ("{\"id\":1}\n{\"n\":1}\n", "f:2: the row has no `id`"),
        ("{\"id\":1}\n{\"id\":\n", "f:2: the row is not JSON"),
        ("{\"id\":[1]}", "f:1: the row's `id` is neither"),
        ("[{\"id\":1},\n{\"id\":2}", "f:2: the array has no end"),
        (&format!("id\n{}", "k".repeat(1025)), "f:2: the key is longer"),
        (&format!("id,n\na,{}", "v".repeat(70_000)), "f:2: the row is larger"),
    ] {
        let message = world.load(text).unwrap_err().message;
        assert!(message.starts_with(expected), "{message}");
    }
    assert_eq!((world.rows().len(), world.log().head().unwrap()), (1, 1));
}

#[test]
fn a_load_stores_only_what_differs() {
    let world = World::new();
    world.load(&numbered(20_000, 100, 0)).unwrap();
    let whole = world.stored_bytes();
    assert_eq!(world.load(&numbered(20_000, 100, 0)).unwrap().version, 1);
    assert_eq!(world.stored_bytes(), whole);
    assert_eq!(world.load(&numbered(20_000, 100, 1)).unwrap().changed, 200);
    assert!(world.stored_bytes() - whole < whole / 70);
    assert_eq!(world.rows().len(), 20_000);
}

#[test]
fn writers_side_by_side_lose_nothing_and_loads_never_mix() {
    let world = &World::new();
    std::thread::scope(|scope| {
        for writer in 0..4 {
            scope.spawn(move || (0..50).for_each(|n| _ = world.put(&format!("{writer}-{n}"), "{}", None)));
        }
    });
    assert_eq!((world.rows().len(), world.log().head().unwrap()), (200, 200));
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let rows: String = (0..2000).map(|n| format!("{writer}+{n}\n")).collect();
            scope.spawn(move || world.load(&format!("id\n{rows}")).unwrap());
        }
    });
    assert_eq!(world.rows().len(), 2000);
}

#[test]
fn an_expired_row_is_hidden_at_once_and_then_ended_by_a_change() {
    let (world, past) = (World::new(), Some(zone::now() - 1));
    world.put("gone", "{}", past);
    world.put("renewed", "{}", past);
    world.put("renewed", "{}", None);
    world.put("later", "{}", Some(zone::now() + DAY));
    assert_eq!(world.rows(), [r#"later {"id":"later"}"#, r#"renewed {"id":"renewed"}"#]);
    let follower = world.follower();
    follower.refresh().unwrap();
    let tables = follower.current().tables();
    assert_eq!((tables.0[0].number, tables.0[0].rows.len()), (5, 2));
    follower.poll().unwrap();
    assert!(Arc::ptr_eq(&tables, &follower.current().tables()));
    let history = History::load(&*world.store, "t", 0..=5).unwrap();
    assert_eq!([0, 1, 4, 5].map(|version| history.get(version, "gone").is_some()), [false, true, true, false]);
}

#[test]
fn history_outlasts_snapshots_until_it_is_pruned() {
    let world = World::new();
    let (behind, mut effects) = (world.follower(), Rows::new(Arc::new(Table::system())));
    for version in 1..=12 {
        world.load(&numbered(2000, 1, version)).unwrap();
        effects.put(&keys::table_effect("t", version, "busy"), &[], b"1");
        if version == 1 {
            behind.refresh().unwrap();
            effects.put(&keys::table_effect("t", version, "idle"), &[], b"1");
        }
    }
    world.store.write(&[effects], 1).unwrap();
    let value =
        |history: &History, version| weir_schemas::json::member(history.get(version, "7")?, "value")?.parse().ok();
    for first in [0, 1, 5, 12] {
        let history = History::load(&*world.store, "t", first..=99).unwrap();
        assert_eq!(history.oldest(), first);
        assert!((first..=12).all(|version| value(&history, version).unwrap_or(0) == version));
    }

    let (before, newest) = (world.stored_bytes(), world.log().versions(Kind::Snapshot, 0).unwrap().pop().unwrap());
    upkeep::prune(world.log(), &world.config, zone::now() + 2 * DAY).unwrap();
    assert!(world.stored_bytes() < before / 3);
    let history = History::load(&*world.store, "t", 0..=12).unwrap();
    assert_eq!((history.oldest(), value(&history, 0), value(&history, 12)), (newest, Some(newest), Some(12)));
    let kept = world.store.list(&keys::table_effects("t")..&keys::table_effect("t", newest + 1, "")).unwrap();
    assert_eq!(kept, [keys::table_effect("t", 1, "idle"), keys::table_effect("t", newest, "busy")]);
    behind.refresh().unwrap();
    assert_eq!((behind.current().contents(0).number(), world.put("a", "{}", None)), (12, 13));
}

#[test]
fn a_followed_file_is_read_once_it_rests_and_a_broken_one_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.csv");
    let world = World::with(&format!("tables: {{t: {{key: id, file: '{}'}}}}", path.display()));
    let follower = world.follower();
    let mut file = FollowedFile::all(&follower).remove(0);
    let mut rows_after_a_look = || file.look(&follower).map(|()| follower.current().contents(0).count()).unwrap();
    for (text, expected) in [("id\na\n", [0, 1]), ("id\na\nb,c\n", [1, 1]), ("", [1, 1]), ("id\na\nb\n", [1, 2])] {
        std::fs::write(&path, text).unwrap();
        assert_eq!([rows_after_a_look(), rows_after_a_look()], expected, "{text}");
    }
    assert_eq!(of_files(&world.config).unwrap().get(0, "b"), Some(r#"{"id":"b"}"#));
    std::fs::remove_file(&path).unwrap();
    assert_eq!([rows_after_a_look(), rows_after_a_look()], [2, 2]);
}

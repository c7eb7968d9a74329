use std::path::Path;

use weir_store::Access;

use super::watcher::Folder;
use super::*;

fn registry(home: &Path, config: &str) -> Registry {
    let config = Config::parse(config).unwrap();
    Registry::new(weir_store::open(&config, &home.join("data"), Access::Admin).unwrap(), Arc::new(config))
}

fn text(id: u64, rest: &str) -> String {
    format!("id: {id}\nname: w\ntype: t{id}\n{rest}\n")
}

fn draft(registry: &Registry, id: u64, rest: &str) -> Workflow {
    Workflow::parse("w.yaml", &text(id, rest), None, &registry.config).unwrap()
}

fn active(registry: &Registry) -> Vec<String> {
    registry.load().unwrap().active().map(|workflow| workflow.id().to_string()).collect()
}

#[test]
fn a_change_reaches_another_process() {
    let home = tempfile::tempdir().unwrap();
    let (admin, mut run) = (registry(home.path(), "{}"), registry(home.path(), "{}"));
    assert!(active(&run).is_empty() && run.poll().unwrap().is_none());
    admin.publish(&draft(&admin, 1, "match: value > 1 # as written")).unwrap();
    admin.publish(&draft(&admin, 1, "match: value > 2")).unwrap();
    assert_eq!(run.poll().unwrap().unwrap().matchers().len(), 2);
    assert!(run.poll().unwrap().is_none());
    admin.activate("1:1".parse().unwrap()).unwrap();
    assert_eq!(active(&run), ["1:1"]);
    assert!(run.show("w").unwrap().1.source.contains("# as written"));
    admin.disable(1).unwrap();
    assert!(active(&run).is_empty());
}

#[test]
fn concurrent_publishers_lose_nothing() {
    let home = tempfile::tempdir().unwrap();
    let registries = [0, 1, 2, 3].map(|thread| (thread, registry(home.path(), "{}")));
    std::thread::scope(|threads| {
        for (thread, registry) in &registries {
            threads.spawn(move || {
                for limit in 0..5 {
                    registry.publish(&draft(registry, 1, &format!("match: value > {thread}.{limit}"))).unwrap();
                }
            });
        }
    });
    let versions: Vec<_> = registries[0].1.list().unwrap().iter().map(|listed| listed.version.id.version).collect();
    assert_eq!(versions, (1..=20).collect::<Vec<_>>());
}

#[test]
fn a_version_that_no_longer_fits_only_counts_its_old_rows() {
    let home = tempfile::tempdir().unwrap();
    let before =
        registry(home.path(), "aggregations: [{name: 10m, size: 10m, measures: {users: {distinct: principal}}}]");
    before.publish(&draft(&before, 1, "match: value > 1\nrules: {many: users > 1}")).unwrap();
    let after = Registry::new(before.store.clone(), Arc::default());
    assert!(active(&after).is_empty());
    assert_eq!(after.load().unwrap().matchers()[0].standing, Standing::Retired);
    assert!(after.activate("1:1".parse().unwrap()).unwrap_err().message.contains("unknown name `users`"));
}

#[test]
fn a_folder_is_published_as_it_changes() {
    let home = tempfile::tempdir().unwrap();
    let (registry, path) = (registry(home.path(), "{}"), home.path().join("workflows"));
    assert!(read_files(&path, &registry.config).unwrap().is_empty());
    std::fs::create_dir(&path).unwrap();
    let mut folder = Folder::new(path.clone());
    // Each text has another length, since a file's clock may not tick between two writes.
    let mut write = |name: &str, text: &str| {
        std::fs::write(path.join(name), text).unwrap();
        (0..3).for_each(|_| folder.publish_changes(&registry).unwrap());
        active(&registry)
    };
    let limited = text(1, "params: {file: limits.yaml}\nmatch: value > params.limit");
    assert!(write("a.yaml", &limited).is_empty());
    assert_eq!(write("limits.yaml", "limit: 1"), ["1:1"]);
    assert_eq!(write("limits.yaml", "limit: 22"), ["1:2"]);
    assert_eq!(write("a.yaml", &text(1, "match: value >")), ["1:2"]);
    assert_eq!(write("b.YML", &text(2, "")), ["1:2", "2:1"]);

    registry.publish(&draft(&registry, 2, "match: value > 5")).unwrap();
    assert_eq!(write("b.YML", &text(2, "# only a comment")), ["1:2", "2:2"]);
    assert_eq!(write("a.yaml", &limited), ["1:2", "2:2"]);
    assert_eq!(write("copy.yaml", &text(2, "history: 2")), ["1:2", "2:2"]);
    assert!(read_files(&path, &registry.config).unwrap_err().message.contains("both have the id 2"));
}

#[test]
fn the_watcher_hands_over_new_snapshots() {
    let home = tempfile::tempdir().unwrap();
    let (registry, path, (sender, changes)) =
        (registry(home.path(), "{}"), home.path().join("w.yaml"), std::sync::mpsc::channel());
    registry.load().unwrap();
    std::fs::write(&path, text(1, "")).unwrap();
    let _watcher = Watcher::start(registry, path, Box::new(move |workflows| _ = sender.send(workflows)));
    assert_eq!(changes.recv_timeout(std::time::Duration::from_secs(60)).unwrap().active().count(), 1);
}

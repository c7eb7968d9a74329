use weir_schemas::config::Config;

use super::*;
use Standing::{Active, Retired, Shadow};

fn draft(id: u64, rest: &str) -> Workflow {
    Workflow::parse("w.yaml", &format!("{{id: {id}, name: w{id}, type: t, {rest}}}"), None, &Config::default()).unwrap()
}

fn publish(catalog: &mut Catalog, rest: &str) -> (u32, bool) {
    let published = catalog.publish_files(&[draft(1, rest)], 0).unwrap()[0];
    (published.id.version, published.is_new)
}

fn standings(catalog: &Catalog) -> Vec<Standing> {
    catalog.versions().map(|version| catalog.standing(version.id)).collect()
}

#[test]
fn only_changed_content_gets_a_number() {
    let catalog = &mut Catalog::default();
    assert_eq!(publish(catalog, "match: value > 1"), (1, true));
    assert_eq!(publish(catalog, "history: 1, aggregation: 10m, match: 'value > 1', tests: []"), (1, false));
    assert_eq!(publish(catalog, "match: value > 2, version: 9"), (9, true));
    assert_eq!(publish(catalog, "match: value > 1"), (10, true));
    assert_eq!(standings(catalog), [Retired, Retired, Active]);
    assert_eq!(publish(catalog, "match: value > 2, version: 9"), (9, false));
    assert_eq!(standings(catalog), [Retired, Active, Retired]);
    let error = catalog.publish(&[draft(1, "match: value > 3, version: 9")], 0).unwrap_err();
    assert!(error.message.contains("1:9 is already published"), "{error}");
}

#[test]
fn a_rollback_and_a_disable_outlast_the_same_file() {
    let catalog = &mut Catalog::default();
    publish(catalog, "match: value > 1");
    publish(catalog, "match: value > 2");
    catalog.activate("1:1".parse().unwrap()).unwrap();
    publish(catalog, "match: value > 2");
    assert_eq!(standings(catalog), [Active, Retired]);
    assert_eq!(catalog.find("w1").unwrap().id.version, 1);
    catalog.disable(1).unwrap();
    publish(catalog, "match: value > 2");
    assert_eq!(standings(catalog), [Retired, Retired]);
    assert!(catalog.activate("1:3".parse().unwrap()).is_err() && catalog.disable(2).is_err());
}

#[test]
fn a_shadow_lasts_until_a_newer_version() {
    let catalog = &mut Catalog::default();
    let files = [draft(1, "match: value > 2, shadow: true"), draft(1, "match: value > 1")];
    catalog.publish_files(&files, 0).unwrap();
    catalog.publish_files(&files, 0).unwrap();
    assert_eq!(standings(catalog), [Active, Shadow]);
    publish(catalog, "match: value > 3, shadow: true");
    assert_eq!(standings(catalog), [Active, Retired, Shadow]);
    publish(catalog, "match: value > 4");
    publish(catalog, "match: value > 3, shadow: true");
    assert_eq!(standings(catalog), [Retired, Retired, Retired, Active]);
}

#[test]
fn one_active_workflow_counts_a_row() {
    let catalog = &mut Catalog::default();
    publish(catalog, "match: value > 1");
    let error = catalog.publish(&[draft(2, "match: value > 2")], 0).unwrap_err();
    assert!(error.message.contains("1:1 (w1) already has `match`"), "{error}");
    catalog.publish(&[draft(2, "match: value > 2, shadow: true")], 0).unwrap();
    assert!(catalog.activate("2:1".parse().unwrap()).is_err());
    catalog.publish(&[draft(0, "match: value > 2"), draft(1, "rules: {a: matches > 0}")], 0).unwrap();
    assert_eq!(standings(catalog), [Active, Retired, Active, Shadow]);
}

fn by_command(catalog: &mut Catalog, rest: &str) -> (u32, bool, Standing) {
    let published = catalog.publish(&[draft(1, rest)], 0).unwrap()[0];
    (published.id.version, published.is_new, published.standing)
}

#[test]
fn an_untouched_file_undoes_nothing_that_was_done_by_command() {
    let changes: [fn(&mut Catalog); 4] = [
        |catalog| catalog.disable(1).unwrap(),
        |catalog| catalog.activate("1:1".parse().unwrap()).unwrap(),
        |catalog| _ = by_command(catalog, "match: value > 4, shadow: true"),
        |catalog| {
            by_command(catalog, "match: value > 4, shadow: true");
            catalog.activate("1:4".parse().unwrap()).unwrap();
        },
    ];
    for change in changes {
        let catalog = &mut Catalog::default();
        let files = [draft(1, "match: value > 1"), draft(1, "match: value > 2, shadow: true")];
        catalog.publish_files(&files, 0).unwrap();
        by_command(catalog, "match: value > 3");
        change(catalog);
        let before = catalog.clone();
        catalog.publish_files(&files, 0).unwrap();
        assert_eq!(*catalog, before);
    }
}

#[test]
fn a_publish_by_command_always_leaves_its_content_running() {
    let catalog = &mut Catalog::default();
    by_command(catalog, "match: value > 1");
    by_command(catalog, "match: value > 2");
    catalog.activate("1:1".parse().unwrap()).unwrap();
    assert_eq!(by_command(catalog, "match: value > 1"), (1, false, Active));
    assert_eq!(by_command(catalog, "match: value > 2"), (2, false, Active));
    assert_eq!(by_command(catalog, "match: value > 1"), (3, true, Active));
    catalog.disable(1).unwrap();
    assert_eq!(by_command(catalog, "match: value > 2, version: 2"), (2, false, Active));
    assert_eq!(by_command(catalog, "match: value > 5, shadow: true"), (4, true, Shadow));
    catalog.disable_shadow(1).unwrap();
    assert_eq!(standings(catalog), [Retired, Active, Retired, Retired]);
    assert_eq!(by_command(catalog, "match: value > 5, shadow: true"), (4, false, Shadow));
}

#[test]
fn with_no_record_a_file_equal_to_any_version_counts_as_published() {
    let catalog = &mut Catalog::default();
    by_command(catalog, "match: value > 1");
    by_command(catalog, "match: value > 2");
    assert!(!catalog.is_from_file(1));
    assert_eq!(publish(catalog, "match: value > 1"), (1, false));
    assert_eq!(standings(catalog), [Retired, Active]);
    assert!(catalog.is_from_file(1));
}

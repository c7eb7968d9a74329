//! One aggregation by itself. The runtime's simulator covers the rest with crashes and a store.

use std::collections::BTreeMap;

use weir_schemas::config::Config;
use weir_schemas::event::Event;
use weir_schemas::packed::{Cells, Packer};
use weir_schemas::stored::changes::Changes;
use weir_schemas::table::{Tables, dws, ods};
use weir_schemas::time::assigner::Index;
use weir_schemas::time::span::{MINUTE, Span};
use weir_schemas::window::{VersionId, Windows};

use crate::{Aggregation, StepContext};

fn event(time: i64, value: f64) -> Event {
    let mut cells = Vec::new();
    let mut packer = Packer::new(&mut cells);
    for column in 0..ods::COLUMNS.len() {
        match column {
            ods::TYPE => packer.text("t"),
            ods::EVENT_TIME => packer.int(time),
            ods::VALUE => packer.double(value),
            _ => packer.null(),
        };
    }
    packer.finish();
    drop(packer);
    Event { key: time.to_string(), cells }
}

#[test]
fn long_sliding_windows_equal_a_group_by_in_any_order() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (size, slide) = (random.i64(20..60) * 1000, random.i64(1..4) * 1000);
        let mut config = Config::default();
        (config.aggregations[0].size, config.aggregations[0].slide) = (Span(size), Some(Span(slide)));
        let mut windows = Aggregation::new(&config, &config.aggregations[0], Tables::of(&config).windows[0].clone());
        let mut expected = BTreeMap::<i64, (i64, f64)>::new();
        for step in 0..400 {
            let now = 1_740_000_000_000 + step * 500;
            let (time, value) =
                (now - if random.u8(..10) == 0 { random.i64(0..90_000) } else { 0 }, random.u8(..).into());
            windows.add(&event(time, value), ":t", StepContext::default());
            for start in (time - size + 1..=time - time % slide).rev().step_by(slide as usize) {
                let (count, sum) = expected.entry(start).or_default();
                (*count, *sum) = (*count + 1, *sum + value);
            }
            windows.set_watermark(now - 2000);
            while windows.closing(1).is_some() {
                windows.close_next(StepContext::default());
            }
        }
        while windows.refresh_next(0) {}
        let (mut rows, _) = windows.seal(&mut Changes::default(), 0);
        rows.sort_dedup();
        let found = rows.iter().map(|row| Cells::new(row.cells)).map(|row| {
            (row.int(dws::WINDOW_START).unwrap(), (row.int(dws::COUNT).unwrap(), row.double(dws::SUM).unwrap()))
        });
        assert_eq!(found.collect::<BTreeMap<_, _>>(), expected, "seed {seed}");
    }
}

/// 2025-03-01T10:00:00Z.
const TEN: i64 = 1_740_823_200_000;
const VERSION: VersionId = VersionId { workflow: 1, version: 2 };

/// Windows of a minute with a minute's lateness, and the one that starts at [`TEN`].
fn minutes() -> (Aggregation, Index) {
    let config = Config::parse("aggregations: [{name: a, size: 1m, allowed_lateness: 1m}]").unwrap();
    let windows = Aggregation::new(&config, &config.aggregations[0], Tables::of(&config).windows[0].clone());
    let index = windows.assigner().first_ending_after(TEN);
    (windows, index)
}

fn add(windows: &mut Aggregation, time: i64) {
    windows.add(&event(time, 1.0), ":t", StepContext::default());
}

fn close_until(windows: &mut Aggregation, watermark: i64) {
    windows.set_watermark(watermark);
    while windows.closing(1).is_some() {
        windows.close_next(StepContext::default());
    }
}

#[test]
fn a_watermark_says_whether_anything_closes_or_expires() {
    let (mut windows, _) = minutes();
    assert_eq!([0, 1, MINUTE - 1, MINUTE].map(|later| windows.set_watermark(TEN + later)), [true, false, false, true]);
}

#[test]
fn a_view_has_the_open_windows_and_the_newest_event() {
    let (mut windows, first) = minutes();
    close_until(&mut windows, TEN);
    for time in [TEN + 2 * MINUTE + 5, TEN] {
        add(&mut windows, time);
    }
    assert_eq!(windows.view().open(":t"), [first, first + 2]);
    assert_eq!(windows.view().newest_time(":t"), Some(TEN + 2 * MINUTE + 5));
    let empty = windows.empty_window("other:t", Some(VERSION));
    assert_eq!((&*empty.series, empty.start, empty.count, empty.matches_version), ("other:t", TEN, 0, Some(VERSION)));
}

#[test]
fn a_closed_window_counts_towards_the_commit_and_the_cache() {
    let (mut windows, _) = minutes();
    add(&mut windows, TEN);
    close_until(&mut windows, TEN + MINUTE);
    windows.seal(&mut Changes::default(), 0);
    assert_eq!(windows.pending_bytes(), 0);
    add(&mut windows, TEN + 1);
    assert!(windows.pending_bytes() > 0);
    windows.seal(&mut Changes::default(), 0);
    assert_eq!([4096, 0].map(|limit| windows.trim(limit, 0)), [false, true]);
}

#[test]
fn a_closed_window_asks_for_the_match_of_its_version() {
    let (mut windows, first) = minutes();
    windows.assign(":t", first, Some(VERSION));
    add(&mut windows, TEN);
    close_until(&mut windows, TEN + 5 * MINUTE);
    assert_eq!(Vec::from_iter(windows.missing_matchers_of_closed(":t", TEN)), [VERSION]);
}

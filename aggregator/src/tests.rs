//! Sliding windows against a plain GROUP BY. The runtime's simulator covers the rest with crashes and a store.

use std::collections::BTreeMap;

use weir_schemas::config::Config;
use weir_schemas::event::Event;
use weir_schemas::packed::{Cells, Packer};
use weir_schemas::stored::changes::Changes;
use weir_schemas::table::{Tables, dws, ods};
use weir_schemas::time::span::Span;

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

//! Where events may be read in any order.
//!
//! A closed window does not depend on the order of its events. So if no workflow sees that order, a stretch of time can
//! be read as the store finds it quickest, with the watermark held until its end. Its windows are all open at once,
//! which bounds its length.

use std::ops::Range;

use weir_schemas::Millis;
use weir_schemas::config::Config;

/// A stretch is no longer than this many of the shortest windows.
const MAX_WINDOWS: Millis = 6;
/// Nor is it expected to hold many more than this many times the events that make it pay.
const MAX_GAIN: f64 = 4.0;

/// Cuts a period into stretches that are each expected to hold `fewest` events or more; `None` if there are none such.
pub fn cut(config: &Config, period: &Range<Millis>, events_per_milli: f64, fewest: u64) -> Option<Vec<Range<Millis>>> {
    let shortest = config.aggregations.iter().map(|aggregation| aggregation.size.millis()).min()?;
    let length = period.end - period.start;
    let for_events = (length as f64 * events_per_milli / (fewest as f64 * MAX_GAIN)).round() as Millis;
    let count = for_events.clamp(1, length.max(1)).max((length - 1) / (MAX_WINDOWS * shortest) + 1);
    let each = (length - 1) / count + 1;
    let starts = period.clone().step_by(each.max(1) as usize);
    (each as f64 * events_per_milli >= fewest as f64)
        .then(|| starts.map(|start| start..period.end.min(start + each)).collect())
}

#[cfg(test)]
mod tests {
    use weir_schemas::time::span::{DAY, HOUR};

    use super::*;

    #[test]
    fn stretches_are_bounded_in_time_and_events_and_cover_the_period() {
        let cut =
            |length: Millis, per_second: f64| cut(&Config::default(), &(7..7 + length), per_second / 1e3, 250_000);
        let first = |length, per_second| cut(length, per_second).map(|all| (all.len(), all[0].end - all[0].start));
        assert_eq!(first(1_000_000, 1000.0), Some((1, 1_000_000)));
        assert_eq!(first(HOUR, 10_000.0), Some((36, 100_000)));
        assert_eq!(first(DAY, 100.0), Some((24, HOUR)));
        assert_eq!(first(DAY, 50.0), None);
        assert_eq!(first(100_000, 1000.0), None);

        let all = cut(DAY + 11, 333.0).unwrap();
        assert!(all.windows(2).all(|pair| pair[0].end == pair[1].start));
        assert_eq!((all[0].start, all[all.len() - 1].end), (7, DAY + 18));
    }
}

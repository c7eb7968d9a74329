//! Where an aggregation's windows lie. Windows are numbered, and adjacent ones are one slide apart.

use std::ops::RangeInclusive;

use crate::Millis;
use crate::time::span::{DAY, MINUTE};
use crate::time::zone::{CENTURY, TextTime, Zone};

/// A window's number: how many slides its start is from the epoch, on the local clock.
pub type Index = i64;

/// Turns times into the numbers of windows, and back.
#[derive(Clone, Copy, Debug)]
pub struct WindowAssigner {
    size: Millis,
    slide: Millis,
    /// Only windows of whole days follow daylight saving; for the others this is fixed.
    zone: Zone,
    /// The offset that row keys are printed at; `None` for whole days, which print their own local date.
    key_offset: Option<Millis>,
}

impl WindowAssigner {
    /// `slide` is positive, and at most `size`. `key_offset` is that of the top-level `timezone`.
    pub fn new(size: Millis, slide: Millis, zone: Zone, key_offset: Millis) -> Self {
        if size % DAY == 0 && slide % DAY == 0 {
            Self { size, slide, zone, key_offset: None }
        } else {
            Self { size, slide, zone: Zone::Fixed(zone.standard_offset()), key_offset: Some(key_offset) }
        }
    }

    /// The length of a window on the local clock.
    pub fn size(&self) -> Millis {
        self.size
    }

    /// The distance between the starts of two adjacent windows.
    pub fn slide(&self) -> Millis {
        self.slide
    }

    /// The first instant of a window.
    pub fn start(&self, window: Index) -> Millis {
        self.zone.instant_of(window * self.slide)
    }

    /// The first instant after a window.
    pub fn end(&self, window: Index) -> Millis {
        self.zone.instant_of(window * self.slide + self.size)
    }

    /// The local clock at `time`. Any time may be given: far ones are taken to be a thousand years off.
    fn local(&self, time: Millis) -> Millis {
        let time = time.clamp(-366_000 * DAY, 366_000 * DAY);
        let local = time + self.zone.offset_at(time);
        // Where clocks go back across midnight, the new day has begun all the same.
        let tomorrow = (local.div_euclid(DAY) + 1) * DAY;
        if matches!(self.zone, Zone::Named(_)) && self.zone.instant_of(tomorrow) <= time { tomorrow } else { local }
    }

    /// The first window that ends after `time`. At the watermark `time`, it is the first one still open.
    pub fn first_ending_after(&self, time: Millis) -> Index {
        (self.local(time) - self.size).div_euclid(self.slide) + 1
    }

    /// The first window that starts at `time` or later.
    pub fn first_starting_from(&self, time: Millis) -> Index {
        self.local(time.saturating_sub(1)).div_euclid(self.slide) + 1
    }

    /// The windows that hold `time`; never empty.
    pub fn containing(&self, time: Millis) -> RangeInclusive<Index> {
        let local = self.local(time);
        (local - self.size).div_euclid(self.slide) + 1..=local.div_euclid(self.slide)
    }

    fn printed_start(&self, window: Index) -> Millis {
        self.key_offset.map_or(window * self.slide, |offset| self.start(window) + offset)
    }

    /// Appends the time part of a DWS row key.
    pub fn push_start(&self, key: &mut String, window: Index) {
        let digits = if self.size % MINUTE == 0 && self.slide % MINUTE == 0 { 10 } else { 12 };
        key.push_str(&TextTime::new(self.printed_start(window)).as_str()[..digits]);
    }

    /// The DWS row key of a window. `series` is the encoded `key:type`.
    pub fn row_key(&self, window: Index, series: &str) -> String {
        let mut key = String::with_capacity(13 + series.len());
        self.push_start(&mut key, window);
        key.push(':');
        key.push_str(series);
        key
    }

    /// A bound that the row keys of this window and later ones sort at or above.
    pub fn key_bound(&self, window: Index) -> String {
        let mut bound = String::new();
        match self.printed_start(window) {
            start if start <= CENTURY.start => {}
            start if start >= CENTURY.end => bound.push('~'),
            _ => self.push_start(&mut bound, window),
        }
        bound
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::span::HOUR;

    #[test]
    fn a_slide_need_not_divide_the_size() {
        let assigner = WindowAssigner::new(60 * MINUTE, 25 * MINUTE, Zone::default(), 0);
        assert_eq!(assigner.containing(59 * MINUTE), 0..=2);
        assert_eq!(assigner.containing(60 * MINUTE), 1..=2);
        assert_eq!((assigner.first_starting_from(25 * MINUTE), assigner.first_starting_from(25 * MINUTE + 1)), (1, 2));
    }

    #[test]
    fn every_instant_is_in_the_local_day_that_claims_it() {
        for name in ["America/New_York", "America/Sao_Paulo", "America/St_Johns", "America/Havana", "Pacific/Apia"] {
            let assigner = WindowAssigner::new(DAY, DAY, name.parse().unwrap(), 0);
            // 2010 and 2011, when these zones changed at or across midnight, and one skipped a day.
            for time in (1_262_304_000_000..1_325_500_000_000).step_by(HOUR as usize / 2) {
                let window = assigner.first_ending_after(time);
                assert!((assigner.start(window)..assigner.end(window)).contains(&time), "{name} at {time}");
            }
        }
    }
}

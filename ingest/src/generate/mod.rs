//! Seeded sample events: a fleet of thermometers, about 500 bytes a reading, up to 2 s out of order.
//!
//! Each record is a function of the plan and its own number, so duplicates and shuffling need no memory.

#[cfg_attr(not(feature = "kafka"), path = "without_kafka.rs")]
mod producer;

use std::io::Write;
use std::time::{Duration, Instant};

use fastrand::Rng;
use weir_schemas::Millis;
use weir_schemas::time::span::{DAY, MINUTE, SECOND};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use self::producer::Producer;

/// How far an ordinary event's time may be ahead of its place in the stream.
pub const DISORDER: Millis = 2 * SECOND;
/// How many records back a duplicate or a collision finds its original.
const REACH: u64 = 10_000;
const PLACES: [&str; 3] = [
    r#""city":"Mountain View","region":"California","country":"US""#,
    r#""city":"Frankfurt am Main","region":"Hessen","country":"DE""#,
    r#""city":"Shenzhen","region":"Guangdong","country":"CN""#,
];

/// Which sample records to make. The shares are between 0 and 1, and those other than `hot_key` add up to 1 at most.
#[derive(Clone, Debug)]
pub struct Plan {
    /// How many records to make.
    pub events: u64,
    /// How many devices send them.
    pub keys: u32,
    /// The same seed gives the same records.
    pub seed: u64,
    /// The event time at which the stream starts.
    pub start: Millis,
    /// Events in a second of event time.
    pub rate: f64,
    /// The share of events from one device.
    pub hot_key: f64,
    /// Copies of an earlier event with a later `observedTime`.
    pub duplicates: f64,
    /// 10 s to 10 min behind.
    pub late: f64,
    /// 1 to 7 days behind.
    pub days_old: f64,
    /// Other events with the row key of an earlier one.
    pub colliding: f64,
    /// Records that will be rejected.
    pub broken: f64,
    /// Whether the records come in random order.
    pub shuffle: bool,
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            events: 10_000,
            keys: 10_000,
            seed: 1,
            start: 1_740_787_200_000,
            rate: 1000.0,
            hot_key: 0.0,
            duplicates: 0.0,
            late: 0.0,
            days_old: 0.0,
            colliding: 0.0,
            broken: 0.0,
            shuffle: false,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Duplicate,
    Late,
    DaysOld,
    Colliding,
    Broken,
    Ordinary,
}

#[derive(Clone, Copy)]
struct Reading {
    id: u128,
    device: u32,
    time: Millis,
    tenths: i32,
}

impl Plan {
    /// The kind of a record, and its further random numbers.
    fn draw(&self, number: u64) -> (Kind, Rng) {
        let mut random = Rng::with_seed(xxh3_64_with_seed(&number.to_le_bytes(), self.seed));
        let mut lot = random.f64();
        let shares = [
            (Kind::Duplicate, self.duplicates),
            (Kind::Late, self.late),
            (Kind::DaysOld, self.days_old),
            (Kind::Colliding, self.colliding),
            (Kind::Broken, self.broken),
        ];
        let drawn = shares.into_iter().find(|(_, share)| {
            lot -= share;
            lot < 0.0
        });
        // The first record is ordinary, so that every later one has an original to find.
        match drawn {
            Some((kind, _)) if number > 0 => (kind, random),
            _ => (Kind::Ordinary, random),
        }
    }

    fn sent_at(&self, number: u64) -> Millis {
        self.start.saturating_add((number as f64 * 1000.0 / self.rate) as Millis)
    }

    fn fresh_reading(&self, number: u64, random: &mut Rng) -> Reading {
        let device = if random.f64() < self.hot_key { 0 } else { random.u32(..self.keys.max(1)) };
        let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
        let time = self.sent_at(number).saturating_add(random.i64(0..DISORDER));
        Reading { id: random.u128(..), device, time, tenths: (680.0 + 80.0 * normal).round().max(0.0) as i32 }
    }

    /// The reading of an ordinary record before this one.
    fn earlier_reading(&self, number: u64, random: &mut Rng) -> Reading {
        let mut candidates = std::iter::repeat_with(|| random.u64(number.saturating_sub(REACH)..number)).take(100);
        let earlier = candidates.find(|earlier| self.draw(*earlier).0 == Kind::Ordinary).unwrap_or(0);
        self.fresh_reading(earlier, &mut self.draw(earlier).1)
    }

    /// A permutation of `0..events`: one of the next power of two, repeated until it lands in range.
    fn shuffled(&self, mut place: u64) -> u64 {
        let bits = (u64::BITS - self.events.leading_zeros()).max(2);
        loop {
            for _ in 0..4 {
                place =
                    (place ^ self.seed).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1) & u64::MAX >> (64 - bits);
                place ^= place >> (bits / 2);
            }
            if place < self.events {
                return place;
            }
        }
    }

    /// Appends the record at a place below `events`, with no newline.
    fn write(&self, place: u64, out: &mut Vec<u8>) {
        let number = if self.shuffle { self.shuffled(place) } else { place };
        let (kind, mut random) = self.draw(number);
        let mut reading = self.fresh_reading(number, &mut random);
        match kind {
            Kind::Duplicate => reading = self.earlier_reading(number, &mut random),
            Kind::Late => reading.time -= random.i64(10 * SECOND..10 * MINUTE),
            Kind::DaysOld => reading.time -= random.i64(DAY..7 * DAY),
            Kind::Colliding => {
                let Reading { device, time, .. } = self.earlier_reading(number, &mut random);
                reading = Reading { device, time, ..reading };
            }
            Kind::Broken => reading.time = random.i64(0..1000),
            Kind::Ordinary => {}
        }
        let start = out.len();
        print(reading, self.sent_at(number).saturating_add(DISORDER), out);
        // Half of the broken ones have a clock that was never set, and half are cut short.
        if kind == Kind::Broken && random.bool() {
            out.truncate(random.usize(start + 10..start + 60));
        }
    }

    /// Gives each record to `send`, with no newline. If `paced`, a second of event time takes a second, and `send`
    /// gets `None` before each pause, so that it can flush.
    pub fn emit<E>(&self, paced: bool, mut send: impl FnMut(Option<&[u8]>) -> Result<(), E>) -> Result<(), E> {
        let (began, mut record) = (Instant::now(), Vec::new());
        for place in 0..self.events {
            if paced
                && let Some(early) =
                    Duration::from_millis((self.sent_at(place) - self.start) as u64).checked_sub(began.elapsed())
            {
                send(None)?;
                std::thread::sleep(early);
            }
            record.clear();
            self.write(place, &mut record);
            send(Some(&record))?;
        }
        Ok(())
    }
}

fn print(Reading { id, device, time, tenths }: Reading, observed: Millis, out: &mut Vec<u8>) {
    // Writing to a Vec cannot fail.
    let _ = write!(
        out,
        concat!(
            r#"{{"id":"{:032x}","type":"iot_temp_warn","observedTime":{},"body":"{}.{}","source":{{"time":{},"#,
            r#""principals":["user{}@example.com"],"location":{{"ipAddress":"198.18.{}.{}","ipv6":false,"#,
            r#""isp":"Example Cloud (US) Co., Ltd.","domain":"example.com","elevation":null,"latitude":37.{:03},"#,
            r#""longitude":-122.{:03},"timezone":"GMT-7","zipcode":"{}",{}}}}},"#,
            r#""attributes":{{"org":"AS64496 Example LLC","asn":"AS64496"}}}}"#,
        ),
        id,
        observed,
        tenths / 10,
        tenths % 10,
        time,
        device,
        device >> 8 & 255,
        device & 255,
        device % 997,
        device % 991,
        94_000 + device % 1000,
        PLACES[device as usize % PLACES.len()],
    );
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::testing::{NOW, parser};

    fn records(plan: &Plan) -> Vec<Vec<u8>> {
        let record = |place| {
            let mut record = Vec::new();
            plan.write(place, &mut record);
            record
        };
        (0..plan.events).map(record).collect()
    }

    #[test]
    fn the_shares_come_out_as_planned() {
        let plan =
            Plan { events: 2000, duplicates: 0.1, colliding: 0.2, broken: 0.05, days_old: 0.15, ..Plan::default() };
        let parser = parser("");
        let events: Vec<_> = records(&plan).iter().filter_map(|record| parser.event(record, NOW).ok()).collect();
        let distinct = events.iter().map(|parsed| parsed.fingerprint).collect::<BTreeSet<_>>().len();
        let keys = events.iter().map(|parsed| &parsed.event.key).collect::<BTreeSet<_>>().len();
        let old = events.iter().filter(|parsed| parsed.event.time() < plan.start).count();
        for (found, wanted) in
            [(2000 - events.len(), 100), (events.len() - distinct, 200), (distinct - keys, 400), (old, 300)]
        {
            assert!(found.abs_diff(wanted) < wanted / 4, "{found} is far from {wanted}");
        }
        assert!(events.iter().all(|parsed| parsed.event.extra().0.is_empty() && parsed.event.value().is_some()));
    }

    #[test]
    fn shuffling_changes_only_the_order() {
        for events in [1, 2, 255, 256, 1000] {
            let plan = Plan { events, ..Plan::default() };
            let (ordered, shuffled) = (records(&plan), records(&Plan { shuffle: true, ..plan }));
            assert!(events < 3 || ordered != shuffled);
            assert_eq!(BTreeSet::from_iter(ordered), BTreeSet::from_iter(shuffled));
        }
    }
}

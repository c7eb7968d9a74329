//! An interval join: every matching pair is written once, whichever of its events comes first.
//!
//! An event is held, in memory and in the checkpoint, until any partner would be too late.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_schemas::changes::{Change, Changes, Space};
use weir_schemas::config::{self, Config};
use weir_schemas::event::Event;
use weir_schemas::rows::Rows;
use weir_schemas::table::Table;
use weir_schemas::window::Joined;
use weir_schemas::zone::TextTime;
use weir_schemas::{Millis, Result, rowkey};
use xxhash_rust::xxh3::xxh3_128;

use crate::Faults;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Side {
    Left,
    Right,
}

/// Ordered so that the possible partners of an event are one range.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Slot {
    side: Side,
    key: Arc<str>,
    time: Millis,
    /// The event's ODS key.
    row: Arc<str>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Fate {
    Waiting,
    /// It has a row with no right event.
    Unmatched,
    /// Matched, or never to be reported as unmatched.
    Settled,
}

pub struct Join {
    settings: config::Join,
    lateness: Millis,
    offset: Millis,
    held: BTreeMap<Slot, (Event, Fate)>,
    /// Waiting left events, and all held events, by the last watermark at which they stay so.
    waiting: BTreeSet<(Millis, Slot)>,
    expiring: BTreeSet<(Millis, Slot)>,
    unsaved: BTreeSet<Slot>,
    unsaved_bytes: usize,
    rows: Rows,
    faults: Faults,
}

impl Join {
    pub fn new(config: &Config, settings: &config::Join, table: Arc<Table>) -> Self {
        Self {
            settings: settings.clone(),
            lateness: config.lateness(settings.allowed_lateness),
            offset: config.offset(),
            held: BTreeMap::new(),
            waiting: BTreeSet::new(),
            expiring: BTreeSet::new(),
            unsaved: BTreeSet::new(),
            unsaved_bytes: 0,
            rows: Rows::new(table),
            faults: Faults::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.settings.name
    }

    /// The event's key on one side; `None` if it takes no part there.
    pub fn key_of<'a>(&self, event: &'a Event, side: Side) -> Option<Cow<'a, str>> {
        let (event_type, path) = match side {
            Side::Left => (&self.settings.left, &self.settings.left_key),
            Side::Right => (&self.settings.right, &self.settings.right_key),
        };
        if event.event_type() == event_type { path.text(event) } else { None }
    }

    pub fn is_too_late(&self, time: Millis, watermark: Millis) -> bool {
        time + self.lateness < watermark
    }

    /// The first and last time that a partner can have.
    fn partner_times(&self, slot: &Slot) -> (Millis, Millis) {
        let (lower, upper) = (self.settings.lower.millis(), self.settings.upper.millis());
        match slot.side {
            Side::Left => (slot.time + lower, slot.time + upper),
            Side::Right => (slot.time - upper, slot.time - lower),
        }
    }

    /// Adds an event that is not too late, and gives the rows that it makes.
    pub fn add(&mut self, event: &Event, side: Side, key: &str) -> Vec<Joined> {
        let slot = Slot { side, key: key.into(), time: event.time(), row: event.key.as_str().into() };
        let (first, last) = self.partner_times(&slot);
        let other = if side == Side::Left { Side::Right } else { Side::Left };
        let bound = |time| Slot { side: other, key: slot.key.clone(), time, row: "".into() };
        let mut pairs = Vec::new();
        for (theirs, (partner, fate)) in self.held.range_mut(bound(first)..bound(last + 1)) {
            let (left, right) = if side == Side::Left { (event, &*partner) } else { (&*partner, event) };
            let filter = self.settings.filter.as_ref();
            if theirs.row == slot.row || filter.is_some_and(|it| !self.faults.or_false(it.test_pair(key, left, right)))
            {
                continue;
            }
            let replaces_unmatched = *fate == Fate::Unmatched;
            pairs.push(Joined { key: key.into(), left: left.clone(), right: Some(right.clone()), replaces_unmatched });
            if std::mem::replace(fate, Fate::Settled) != Fate::Settled {
                self.waiting.remove(&(theirs.time + self.settings.upper.millis(), theirs.clone()));
                self.unsaved.insert(theirs.clone());
            }
        }
        pairs.iter().for_each(|pair| self.write(pair));
        let waits = side == Side::Left && self.settings.unmatched && pairs.is_empty();
        self.unsaved_bytes += 2 * event.key.len() + event.cells.len();
        self.unsaved.insert(slot.clone());
        self.hold(slot, event.clone(), if waits { Fate::Waiting } else { Fate::Settled });
        pairs
    }

    fn hold(&mut self, slot: Slot, event: Event, fate: Fate) {
        let (_, last) = self.partner_times(&slot);
        if fate == Fate::Waiting {
            self.waiting.insert((last, slot.clone()));
        }
        self.expiring.insert((last + self.lateness, slot.clone()));
        self.held.insert(slot, (event, fate));
    }

    /// Whether an event's wait or hold ends at this watermark.
    pub fn is_due(&self, watermark: Millis) -> bool {
        [&self.waiting, &self.expiring].iter().any(|set| set.first().is_some_and(|(last, _)| *last < watermark))
    }

    /// The watermark at which no left event waits any more.
    pub fn awaited(&self) -> Option<Millis> {
        self.waiting.last().map(|(last, _)| last + 1)
    }

    /// The next left event that is unmatched at this watermark.
    pub fn next_unmatched(&mut self, watermark: Millis) -> Option<Joined> {
        let (_, slot) = pop_before(&mut self.waiting, watermark)?;
        let (event, fate) = self.held.get_mut(&slot)?;
        *fate = Fate::Unmatched;
        let row = Joined { key: slot.key.to_string(), left: event.clone(), right: None, replaces_unmatched: false };
        self.unsaved_bytes += row.left.cells.len();
        self.unsaved.insert(slot);
        self.write(&row);
        Some(row)
    }

    /// Lets go of one event whose partners would all be too late. Call it once [`Self::next_unmatched`] gives no more.
    pub fn release_next(&mut self, watermark: Millis) -> bool {
        let Some((_, slot)) = pop_before(&mut self.expiring, watermark) else { return false };
        self.held.remove(&slot);
        self.unsaved_bytes += slot.key.len() + slot.row.len();
        self.unsaved.insert(slot);
        true
    }

    /// `yyMMddHHmmss:key:hash`, from the left event's time and both events' keys.
    fn row_key(&self, row: &Joined, right: &str) -> String {
        let mut key = format!("{}:", TextTime::new(row.left.time() + self.offset).as_str());
        rowkey::push_part(&mut key, &row.key);
        format!("{key}:{:032x}", xxh3_128(format!("{}\n{right}", row.left.key).as_bytes()))
    }

    fn write(&mut self, row: &Joined) {
        if row.replaces_unmatched {
            self.rows.delete(&self.row_key(row, ""));
        }
        let right = row.right.as_ref().map_or("", |right| &right.key);
        self.rows.pack(&self.row_key(row, right), &[], |cells| {
            cells.text(&row.key).text(&row.left.key).text(right).int(row.time());
        });
    }

    /// About how much [`Self::seal`] would give.
    pub fn pending_bytes(&self) -> usize {
        self.rows.bytes() + self.unsaved_bytes
    }

    /// Ends a commit: saves what changed, and gives the rows to write.
    pub fn seal(&mut self, changes: &mut Changes) -> Rows {
        for slot in std::mem::take(&mut self.unsaved) {
            match self.held.get(&slot) {
                Some(held) => changes.put(Space::Join, &(self.name(), &slot), held),
                None => changes.delete(Space::Join, &(self.name(), &slot)),
            }
        }
        self.unsaved_bytes = 0;
        self.rows.take()
    }

    /// Takes back one entry of the checkpoint, if it is its own.
    pub fn restore(&mut self, change: Change<'_>) -> Result<()> {
        if change.is_in(Space::Join) {
            let (owner, slot): (&str, Slot) = change.decode_key()?;
            if owner == self.name() {
                let (event, fate) = change.decode_value()?;
                self.hold(slot, event, fate);
            }
        }
        Ok(())
    }

    /// Failed evaluations of `where`.
    pub fn faults(&self) -> &Faults {
        &self.faults
    }
}

pub fn key_of(change: Change<'_>) -> Result<String> {
    change.decode_key().map(|(_, slot): (&str, Slot)| slot.key.to_string())
}

fn pop_before(set: &mut BTreeSet<(Millis, Slot)>, watermark: Millis) -> Option<(Millis, Slot)> {
    if set.first()?.0 < watermark { set.pop_first() } else { None }
}

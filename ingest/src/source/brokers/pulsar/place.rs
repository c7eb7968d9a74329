//! A place in a Pulsar partition, and its form as a [`Position`].

use std::fmt;

use pulsar::proto::MessageIdData;

use crate::record::Position;

/// What the broker stores and acknowledges as one: a message, or a batch of them. Later entries are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntryId {
    pub ledger: i64,
    /// -1 stands before a ledger's first entry.
    pub entry: i64,
}

impl EntryId {
    pub fn of(id: &MessageIdData) -> Self {
        // The protocol calls them unsigned, and sends -1 all the same.
        Self { ledger: id.ledger_id.cast_signed(), entry: id.entry_id.cast_signed() }
    }

    pub fn message_id(self) -> MessageIdData {
        MessageIdData {
            ledger_id: self.ledger.cast_unsigned(),
            entry_id: self.entry.cast_unsigned(),
            ..Default::default()
        }
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.ledger, self.entry)
    }
}

/// The place just after one message. Later places are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub id: EntryId,
    /// How many of the entry's messages are before it, or [`Self::WHOLE`].
    pub taken: u32,
}

/// A position's digest holds the ledger in 64 bits, the entry in 40 and `taken` in 24. This is stored.
const TAKEN_BITS: u32 = 24;

impl Place {
    /// `taken` after an entry's last message.
    pub const WHOLE: u32 = (1 << TAKEN_BITS) - 1;

    pub fn after(id: EntryId) -> Self {
        Self { id, taken: Self::WHOLE }
    }

    /// `None` at the start, when no message has been taken.
    pub fn of(position: Position) -> Option<Self> {
        let (ledger, rest) = ((position.digest >> 64) as i64, position.digest as u64);
        let id = EntryId { ledger, entry: (rest >> TAKEN_BITS).cast_signed() };
        (position.offset > 0).then_some(Self { id, taken: rest as u32 & Self::WHOLE })
    }

    /// `count` is how many messages of the partition the store has taken up to here.
    pub fn position(self, count: u64) -> Position {
        let rest = (self.id.entry.cast_unsigned() << TAKEN_BITS) | u64::from(self.taken);
        Position { offset: count, digest: (u128::from(self.id.ledger.cast_unsigned()) << 64) | u128::from(rest) }
    }

    /// The last entry that is wholly before this place.
    pub fn last_whole(self) -> EntryId {
        if self.taken == Self::WHOLE { self.id } else { EntryId { entry: self.id.entry - 1, ..self.id } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_keeps_its_stored_form() {
        let place = Place { id: EntryId { ledger: 7, entry: 2 }, taken: 3 };
        assert_eq!(place.position(9), Position { offset: 9, digest: 0x7_0000_0000_0200_0003 });
        assert_eq!(Place::of(place.position(9)), Some(place));
        assert_eq!(Place::of(Position::default()), None);
    }

    #[test]
    fn a_batch_is_not_acknowledged_before_its_last_message() {
        let id = EntryId { ledger: 7, entry: 2 };
        assert_eq!(Place { id, taken: 3 }.last_whole(), EntryId { ledger: 7, entry: 1 });
        assert_eq!(Place::after(id).last_whole(), id);
    }
}

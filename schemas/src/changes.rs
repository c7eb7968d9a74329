//! What changed in a task's state since its last commit: puts and deletes of opaque keys.
//!
//! Each part of the pipeline owns the keys of its [`Space`]. On recovery it gets back the last value of every key that
//! was not deleted, in no particular order.

use serde::Serialize;

use crate::{Result, codec};

/// The first byte of a state key. These numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Space {
    Files = 1,
    Aggregation = 2,
    Pane = 3,
    Join = 4,
    Episodes = 5,
}

const DELETED: u32 = u32::MAX;

/// A later entry for the same key wins. Layout of an entry: key length, value length, key, value.
#[derive(Debug, Default)]
pub struct Changes {
    bytes: Vec<u8>,
}

/// One put, or a delete if there is no value.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

impl<'a> Change<'a> {
    pub fn is_in(&self, space: Space) -> bool {
        self.key.first() == Some(&(space as u8))
    }

    /// How many of a set's bytes are this entry's.
    pub fn encoded_len(&self) -> usize {
        8 + self.key.len() + self.value.map_or(0, <[u8]>::len)
    }

    /// The key as it was given to [`Changes::put`].
    pub fn decode_key<K: serde::Deserialize<'a>>(&self) -> Result<K> {
        codec::decode(self.key.get(1..).unwrap_or_default())
    }

    pub fn decode_value<V: serde::Deserialize<'a>>(&self) -> Result<V> {
        codec::decode(self.value.unwrap_or_default())
    }
}

impl Changes {
    pub fn put(&mut self, space: Space, key: &impl Serialize, value: &impl Serialize) {
        let header = self.begin(space, key);
        let start = self.bytes.len();
        codec::append(&mut self.bytes, value);
        let length = (self.bytes.len() - start) as u32;
        self.bytes[header + 4..header + 8].copy_from_slice(&length.to_le_bytes());
    }

    pub fn delete(&mut self, space: Space, key: &impl Serialize) {
        self.begin(space, key);
    }

    fn begin(&mut self, space: Space, key: &impl Serialize) -> usize {
        let header = self.bytes.len();
        self.bytes.extend([0; 4]);
        self.bytes.extend(DELETED.to_le_bytes());
        self.bytes.push(space as u8);
        codec::append(&mut self.bytes, key);
        let length = (self.bytes.len() - header - 8) as u32;
        self.bytes[header..header + 4].copy_from_slice(&length.to_le_bytes());
        header
    }

    /// Copies an entry of another set.
    pub fn push(&mut self, change: Change<'_>) {
        self.bytes.extend((change.key.len() as u32).to_le_bytes());
        self.bytes.extend(change.value.map_or(DELETED, |value| value.len() as u32).to_le_bytes());
        self.bytes.extend(change.key);
        self.bytes.extend(change.value.unwrap_or_default());
    }

    /// Adds all the entries of another set.
    pub fn append(&mut self, later: Self) {
        self.bytes.extend(later.bytes);
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The entries in the bytes of a set, oldest first.
    pub fn parse(mut bytes: &[u8]) -> Result<Vec<Change<'_>>> {
        let mut entries = Vec::new();
        while !bytes.is_empty() {
            entries.push(take_entry(&mut bytes).ok_or_else(|| codec::damaged("a state entry is cut short"))?);
        }
        Ok(entries)
    }
}

fn take_entry<'a>(bytes: &mut &'a [u8]) -> Option<Change<'a>> {
    let mut length = || Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?));
    let (key_length, value_length) = (length()?, length()?);
    let key = bytes.split_off(..key_length as usize)?;
    let value = if value_length == DELETED { None } else { Some(bytes.split_off(..value_length as usize)?) };
    Some(Change { key, value })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_come_back_in_order() {
        let mut changes = Changes::default();
        changes.put(Space::Pane, &("a", 1), &7u64);
        changes.delete(Space::Join, &"b");
        let entries = Changes::parse(changes.as_bytes()).unwrap();
        assert!(entries[0].is_in(Space::Pane));
        assert_eq!(entries[0].decode_key::<(&str, i32)>().unwrap(), ("a", 1));
        assert_eq!(entries[0].decode_value::<u64>().unwrap(), 7);
        assert!(entries[1].is_in(Space::Join) && entries[1].value.is_none());
        assert!(Changes::parse(&changes.as_bytes()[..10]).is_err());
    }
}

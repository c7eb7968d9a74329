//! The rows of one table, packed. A clone shares them, and a change copies little.
//!
//! A reload that changes one row in a hundred touches every bucket. To copy them all would double the table while the
//! old version is still in use, so the changes to a shared bucket first gather in a small one on top of it.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::RandomState;
use hashbrown::HashTable;

const BUCKETS: usize = 256;

/// Keys with their rows, each a JSON object. A row takes its text and its key's, and about 12 bytes more.
#[derive(Clone)]
pub struct TableRows {
    buckets: Vec<Layers>,
    hasher: RandomState,
    len: usize,
    text_bytes: usize,
}

#[derive(Clone, Default)]
struct Layers {
    base: Arc<Bucket>,
    /// Rows that replace those of the base. An empty one is a removal.
    recent: Option<Arc<Bucket>>,
}

#[derive(Clone, Default)]
struct Bucket {
    /// For each row: the lengths of its key and its text, and then those two.
    text: String,
    slots: HashTable<Slot>,
    /// How much of the text belongs to rows that were replaced or removed.
    garbage: usize,
}

/// Where a row starts in its bucket's text. The lengths are in the text, since half of all slots may be empty.
#[derive(Clone, Copy)]
struct Slot(u32);

/// A length is written in ASCII, six bits to a byte from the lowest. This bit says that another byte follows.
const MORE: u8 = 0x40;

fn push_length(text: &mut String, mut length: usize) {
    while length >= usize::from(MORE) {
        text.push(char::from((length as u8 % MORE) | MORE));
        length /= usize::from(MORE);
    }
    text.push(char::from(length as u8));
}

#[inline]
fn read_length(text: &str, at: &mut usize) -> usize {
    let (mut length, mut unit) = (0, 1);
    loop {
        let byte = text.as_bytes()[*at];
        *at += 1;
        length += usize::from(byte % MORE) * unit;
        if byte < MORE {
            return length;
        }
        unit *= usize::from(MORE);
    }
}

/// What the lengths of a short key and row take.
const LENGTH_BYTES: usize = 2;

impl Slot {
    /// The key, and the row.
    #[inline]
    fn read(self, text: &str) -> (&str, &str) {
        let mut at = self.0 as usize;
        let key = read_length(text, &mut at);
        let row = read_length(text, &mut at);
        text[at..at + key + row].split_at(key)
    }

    #[inline]
    fn key(self, text: &str) -> &str {
        self.read(text).0
    }

    fn append(text: &mut String, key: &str, row: &str) -> Self {
        let start = text.len();
        // Growing by an eighth keeps the unused part small.
        let needed = key.len() + row.len() + 4 * LENGTH_BYTES;
        if text.capacity() - start < needed {
            text.reserve_exact(needed + start / 8);
        }
        push_length(text, key.len());
        push_length(text, row.len());
        text.push_str(key);
        text.push_str(row);
        Self(u32::try_from(start).expect("a table is far below a terabyte"))
    }
}

impl Bucket {
    #[inline]
    fn get(&self, hash: u64, key: &str) -> Option<&str> {
        self.slots.find(hash, |slot| slot.key(&self.text) == key).map(|slot| slot.read(&self.text).1)
    }

    fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.slots.iter().map(|slot| slot.read(&self.text))
    }

    fn put(&mut self, hasher: &RandomState, hash: u64, key: &str, row: &str) {
        self.remove(hash, key);
        let slot = Slot::append(&mut self.text, key, row);
        self.slots.insert_unique(hash, slot, |slot| hasher.hash_one(slot.key(&self.text)));
    }

    fn remove(&mut self, hash: u64, key: &str) {
        let Ok(found) = self.slots.find_entry(hash, |slot| slot.key(&self.text) == key) else { return };
        let (slot, _) = found.remove();
        let (key, row) = slot.read(&self.text);
        self.garbage += key.len() + row.len() + LENGTH_BYTES;
        if self.garbage > self.text.len() / 8 {
            let mut text = String::with_capacity(self.text.len() - self.garbage + 4 * LENGTH_BYTES);
            for slot in &mut self.slots {
                let (key, row) = slot.read(&self.text);
                *slot = Slot::append(&mut text, key, row);
            }
            self.text = text;
            self.garbage = 0;
        }
    }
}

impl Layers {
    #[inline]
    fn get(&self, hash: u64, key: &str) -> Option<&str> {
        match self.recent.as_ref().and_then(|recent| recent.get(hash, key)) {
            Some("") => None,
            Some(row) => Some(row),
            None => self.base.get(hash, key),
        }
    }

    fn iter<'a>(&'a self, hasher: &'a RandomState) -> impl Iterator<Item = (&'a str, &'a str)> {
        let is_replaced =
            |key| self.recent.as_ref().is_some_and(|recent| recent.get(hasher.hash_one(key), key).is_some());
        let recent = self.recent.iter().flat_map(|recent| recent.iter()).filter(|(_, row)| !row.is_empty());
        self.base.iter().filter(move |(key, _)| !is_replaced(*key)).chain(recent)
    }

    /// Makes one bucket of the two, which no clone shares.
    fn merge(&mut self, hasher: &RandomState) {
        let (mut rows, mut bytes) = (0, 4 * LENGTH_BYTES);
        for (key, row) in self.iter(hasher) {
            rows += 1;
            bytes += key.len() + row.len() + LENGTH_BYTES;
        }
        let mut merged =
            Bucket { text: String::with_capacity(bytes), slots: HashTable::with_capacity(rows), garbage: 0 };
        for (key, row) in self.iter(hasher) {
            merged.put(hasher, hasher.hash_one(key), key, row);
        }
        *self = Self { base: Arc::new(merged), recent: None };
    }
}

/// A hash table looks at both ends of a hash, so the bucket comes from its middle.
fn bucket_of(hash: u64) -> usize {
    (hash >> 32) as usize % BUCKETS
}

impl TableRows {
    /// No rows, and room for this many bytes of keys and rows. A large table that grows into its room bit by bit leaves
    /// much freed memory behind, which the process keeps.
    pub fn with_capacity(text_bytes: usize) -> Self {
        let mut rows = Self::default();
        for layers in &mut rows.buckets {
            Arc::make_mut(&mut layers.base).text.reserve_exact(text_bytes / BUCKETS * 9 / 8);
        }
        rows
    }

    /// The row of a key.
    #[inline]
    pub fn get(&self, key: &str) -> Option<&str> {
        let hash = self.hasher.hash_one(key);
        self.buckets[bucket_of(hash)].get(hash, key)
    }

    /// Adds or replaces a row.
    pub fn put(&mut self, key: &str, row: &str) {
        self.set(key, row);
    }

    /// Removes a row, if there is one.
    pub fn remove(&mut self, key: &str) {
        if self.get(key).is_some() {
            self.set(key, "");
        }
    }

    /// An empty row is a removal.
    fn set(&mut self, key: &str, row: &str) {
        let hash = self.hasher.hash_one(key);
        let place = bucket_of(hash);
        let layers = &mut self.buckets[place];
        if let Some(old) = layers.get(hash, key) {
            self.len -= 1;
            self.text_bytes -= key.len() + old.len();
        }
        if !row.is_empty() {
            self.len += 1;
            self.text_bytes += key.len() + row.len();
        }
        // From a sixteenth to an eighth of the base, so that the buckets are not all copied by the same change.
        let room = layers.base.slots.len() * (BUCKETS + place) / (16 * BUCKETS);
        let is_shared = Arc::strong_count(&layers.base) > 1;
        if is_shared && layers.recent.as_ref().map_or(0, |recent| recent.slots.len()) < room {
            Arc::make_mut(layers.recent.get_or_insert_default()).put(&self.hasher, hash, key, row);
            return;
        }
        if is_shared || layers.recent.is_some() {
            layers.merge(&self.hasher);
        }
        let base = Arc::make_mut(&mut layers.base);
        if row.is_empty() { base.remove(hash, key) } else { base.put(&self.hasher, hash, key, row) }
    }

    /// How many rows it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The length of all its keys and rows.
    pub fn text_bytes(&self) -> usize {
        self.text_bytes
    }

    /// Each key with its row, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.buckets.iter().flat_map(|layers| layers.iter(&self.hasher))
    }
}

impl Default for TableRows {
    fn default() -> Self {
        Self { buckets: vec![Layers::default(); BUCKETS], hasher: RandomState::default(), len: 0, text_bytes: 0 }
    }
}

impl fmt::Debug for TableRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows", self.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clone_keeps_its_rows_and_changes_leave_little_behind() {
        let mut rows = TableRows::default();
        for key in 0..5000 {
            rows.put(&key.to_string(), r#"{"n":0}"#);
        }
        let first = rows.clone();
        for round in 1..10 {
            for key in 0..5000 {
                rows.put(&key.to_string(), &format!(r#"{{"n":{round}}}"#));
            }
        }
        rows.remove("7");
        let (long_key, long_row) = ("é".repeat(32), "r".repeat(70_000));
        let mut long = TableRows::with_capacity(1000);
        long.put(&long_key, &long_row);
        assert_eq!(long.get(&long_key), Some(&*long_row));
        assert_eq!((first.get("7"), rows.get("7"), rows.get("8")), (Some(r#"{"n":0}"#), None, Some(r#"{"n":9}"#)));
        assert_eq!((first.len(), rows.iter().count()), (5000, 4999));
        let held: usize = rows.buckets.iter().map(|layers| layers.base.text.len()).sum();
        assert!(held < (first.text_bytes() + 5000 * LENGTH_BYTES) * 5 / 4, "{held}");
    }

    #[test]
    fn scattered_changes_beside_a_clone_copy_few_buckets() {
        let mut rows = TableRows::default();
        let mut expected = std::collections::BTreeMap::new();
        for key in 0..50_000 {
            rows.put(&key.to_string(), "{}");
            expected.insert(key.to_string(), "{}".to_owned());
        }
        for round in 0..20 {
            let before = rows.clone();
            for key in (round..50_000).step_by(100).map(|key| key.to_string()) {
                if round % 3 == 0 {
                    rows.remove(&key);
                    expected.remove(&key);
                } else {
                    rows.put(&key, r#"{"n":1}"#);
                    expected.insert(key, r#"{"n":1}"#.into());
                }
            }
            let copied = rows.buckets.iter().zip(&before.buckets).filter(|(a, b)| !Arc::ptr_eq(&a.base, &b.base));
            assert!(copied.count() < BUCKETS / 3);
        }
        assert!(expected.iter().all(|(key, row)| rows.get(key) == Some(row)) && rows.get("0").is_none());
        assert_eq!((rows.len(), rows.iter().count()), (expected.len(), expected.len()));
        assert_eq!(rows.text_bytes(), expected.iter().map(|(key, row)| key.len() + row.len()).sum::<usize>());
    }
}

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

/// Keys with their rows, each a JSON object. A row takes its text and its key's, and about 25 bytes more.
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
    /// Each key, and then its row.
    text: String,
    slots: HashTable<Slot>,
    /// How much of the text belongs to rows that were replaced or removed.
    garbage: usize,
}

#[derive(Clone, Copy)]
struct Slot {
    start: u32,
    key: u32,
    row: u32,
}

impl Slot {
    fn key(self, text: &str) -> &str {
        &text[self.start as usize..][..self.key as usize]
    }

    fn row(self, text: &str) -> &str {
        &text[(self.start + self.key) as usize..][..self.row as usize]
    }

    fn append(text: &mut String, key: &str, row: &str) -> Self {
        let start = text.len();
        // Growing by an eighth keeps the unused part small.
        if text.capacity() - start < key.len() + row.len() {
            text.reserve_exact(key.len() + row.len() + start / 8);
        }
        text.push_str(key);
        text.push_str(row);
        assert!(u32::try_from(text.len()).is_ok(), "a table is far below a terabyte");
        Self { start: start as u32, key: key.len() as u32, row: row.len() as u32 }
    }
}

impl Bucket {
    #[inline]
    fn get(&self, hash: u64, key: &str) -> Option<&str> {
        self.slots.find(hash, |slot| slot.key(&self.text) == key).map(|slot| slot.row(&self.text))
    }

    fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.slots.iter().map(|slot| (slot.key(&self.text), slot.row(&self.text)))
    }

    fn put(&mut self, hasher: &RandomState, hash: u64, key: &str, row: &str) {
        self.remove(hash, key);
        let slot = Slot::append(&mut self.text, key, row);
        self.slots.insert_unique(hash, slot, |slot| hasher.hash_one(slot.key(&self.text)));
    }

    fn remove(&mut self, hash: u64, key: &str) {
        let Ok(found) = self.slots.find_entry(hash, |slot| slot.key(&self.text) == key) else { return };
        let (slot, _) = found.remove();
        self.garbage += (slot.key + slot.row) as usize;
        if self.garbage > self.text.len() / 8 {
            let mut text = String::with_capacity(self.text.len() - self.garbage);
            for slot in &mut self.slots {
                *slot = Slot::append(&mut text, slot.key(&self.text), slot.row(&self.text));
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
        let (mut rows, mut bytes) = (0, 0);
        for (key, row) in self.iter(hasher) {
            rows += 1;
            bytes += key.len() + row.len();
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
        assert_eq!((first.get("7"), rows.get("7"), rows.get("8")), (Some(r#"{"n":0}"#), None, Some(r#"{"n":9}"#)));
        assert_eq!((first.len(), rows.iter().count()), (5000, 4999));
        let held: usize = rows.buckets.iter().map(|layers| layers.base.text.len()).sum();
        assert!(held < first.text_bytes() * 5 / 4, "{held}");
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

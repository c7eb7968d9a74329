//! The rows of one table, packed. A clone shares them, and a change copies only the bucket that it falls in.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::RandomState;
use hashbrown::HashTable;

const BUCKETS: usize = 256;

/// Keys with their rows, each a JSON object. A row takes its text and its key's, and about 25 bytes more.
#[derive(Clone)]
pub struct TableRows {
    buckets: Vec<Arc<Bucket>>,
    hasher: RandomState,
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

/// A hash table looks at both ends of a hash, so the bucket comes from its middle.
fn bucket_of(hash: u64) -> usize {
    (hash >> 32) as usize % BUCKETS
}

impl TableRows {
    /// The row of a key.
    #[inline]
    pub fn get(&self, key: &str) -> Option<&str> {
        let hash = self.hasher.hash_one(key);
        let Bucket { text, slots, .. } = &*self.buckets[bucket_of(hash)];
        slots.find(hash, |slot| slot.key(text) == key).map(|slot| slot.row(text))
    }

    /// Adds or replaces a row.
    pub fn put(&mut self, key: &str, row: &str) {
        let hash = self.hasher.hash_one(key);
        let bucket = Arc::make_mut(&mut self.buckets[bucket_of(hash)]);
        bucket.remove(hash, key);
        let slot = Slot::append(&mut bucket.text, key, row);
        bucket.slots.insert_unique(hash, slot, |slot| self.hasher.hash_one(slot.key(&bucket.text)));
    }

    /// Removes a row, if there is one.
    pub fn remove(&mut self, key: &str) {
        let hash = self.hasher.hash_one(key);
        Arc::make_mut(&mut self.buckets[bucket_of(hash)]).remove(hash, key);
    }

    /// How many rows it has.
    pub fn len(&self) -> usize {
        self.buckets.iter().map(|bucket| bucket.slots.len()).sum()
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The length of all its keys and rows.
    pub fn text_bytes(&self) -> usize {
        self.buckets.iter().map(|bucket| bucket.text.len() - bucket.garbage).sum()
    }

    /// Each key with its row, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let buckets = self.buckets.iter();
        buckets.flat_map(|bucket| bucket.slots.iter().map(|slot| (slot.key(&bucket.text), slot.row(&bucket.text))))
    }
}

impl Default for TableRows {
    fn default() -> Self {
        let empty = Arc::<Bucket>::default();
        Self { buckets: std::iter::repeat_n(empty, BUCKETS).collect(), hasher: RandomState::default() }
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
        let held: usize = rows.buckets.iter().map(|bucket| bucket.text.len()).sum();
        assert!(held < first.text_bytes() * 5 / 4, "{held}");
    }
}

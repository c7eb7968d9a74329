//! The open series, by name and by number. Queues hold numbers, which cost no hashing and no counting of references.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use weir_schemas::rows::head;

use super::series::Series;

/// Another series may get the number of one that was removed.
pub type Number = u32;

#[derive(Default)]
pub struct KeyTable {
    /// Boxed, so that growing copies little.
    slots: Vec<Option<Box<Series>>>,
    free: Vec<Number>,
    /// Each with the hash of its name, so that growing reads no series.
    by_name: HashTable<(Number, u32)>,
    hasher: RandomState,
}

/// The table looks at both ends of a hash.
fn wide(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl KeyTable {
    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    pub fn get(&self, number: Number) -> Option<&Series> {
        self.slots[number as usize].as_deref()
    }

    pub fn get_mut(&mut self, number: Number) -> Option<&mut Series> {
        self.slots[number as usize].as_deref_mut()
    }

    /// Empty if no series has the number.
    fn name(&self, number: Number) -> &str {
        self.get(number).map_or("", |series| &series.name)
    }

    fn hash(&self, name: &str) -> u32 {
        self.hasher.hash_one(name) as u32
    }

    pub fn find(&self, name: &str) -> Option<Number> {
        self.by_name.find(wide(self.hash(name)), |(number, _)| self.name(*number) == name).map(|(number, _)| *number)
    }

    pub fn find_or_add(&mut self, name: &str) -> (Number, &mut Series) {
        let number = self.find(name).unwrap_or_else(|| {
            let number = self.free.pop().unwrap_or_else(|| {
                self.slots.push(None);
                self.slots.len() as Number - 1
            });
            let hash = self.hash(name);
            self.by_name.insert_unique(wide(hash), (number, hash), |(_, hash)| wide(*hash));
            number
        });
        (number, self.slots[number as usize].get_or_insert_with(|| Box::new(Series::new(name.into()))))
    }

    pub fn remove(&mut self, number: Number) {
        let hash = wide(self.hash(self.name(number)));
        if let Ok(entry) = self.by_name.find_entry(hash, |(found, _)| *found == number) {
            entry.remove();
            self.slots[number as usize] = None;
            self.free.push(number);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Series> {
        self.slots.iter().filter_map(Option::as_deref)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Number, &mut Series)> {
        (0..).zip(&mut self.slots).filter_map(|(number, slot)| Some((number, slot.as_deref_mut()?)))
    }

    /// Leaves in a queue each of its wanted series once, so that popping gives them in the order of their names.
    pub fn line_up(&self, queue: &mut Vec<Number>, is_wanted: impl Fn(&Series) -> bool) {
        queue.sort_unstable();
        queue.dedup();
        // Most comparisons end at the heads, which lie next to each other in memory as the names do not.
        let headed = |number| {
            let series = self.get(number).filter(|series| is_wanted(series))?;
            Some((head(series.name.as_bytes()).to_be_bytes(), number))
        };
        let mut order: Vec<_> = queue.drain(..).filter_map(headed).collect();
        order.sort_unstable_by(|a, b| b.0.cmp(&a.0).then_with(|| self.name(b.1).cmp(self.name(a.1))));
        queue.extend(order.into_iter().map(|(_, number)| number));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_differ_at_both_ends() {
        let ends = |shift: u32| std::collections::BTreeSet::from_iter((0..64).map(|hash| wide(hash) >> shift & 127));
        assert!(ends(0).len() > 32 && ends(57).len() > 32);
    }

    #[test]
    fn a_number_that_is_used_again_names_only_its_new_series() {
        let mut table = KeyTable::default();
        let long = |end| format!("{}{end}", "k".repeat(20));
        let mut queue = ["gone", &long("b"), "skipped", &long("a")].map(|name| table.find_or_add(name).0).to_vec();
        table.remove(queue[0]);
        queue.push(table.find_or_add("z").0);
        assert_eq!((table.find("gone"), table.find("z"), table.len()), (None, Some(queue[0]), 4));

        table.line_up(&mut queue, |series| &*series.name != "skipped");
        assert_eq!(queue.iter().map(|number| table.name(*number)).collect::<Vec<_>>(), ["z", &long("b"), &long("a")]);
    }
}

//! Exactly once, on a store with no transactions.
//!
//! A **commit** writes what changed in the state, and an outbox of all its rows, as new blobs, and then swings the
//! task's pointer to them with a compare-and-swap. Only then is the outbox **published** to the tables, again after a
//! crash if need be. So no table ever shows what was not committed, and all that was committed gets there.
//!
//! - A new owner first raises the epoch in the pointer. From then on no swap of an earlier owner succeeds.
//! - Every publish of a commit uses the timestamp stored with it, so a put that lands late loses to any later commit's.
//! - A store with transactions writes the rows in the swap, and has no outbox.

mod blob;
mod layers;
mod lease;
mod pointer;

use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use weir_schemas::changes::{Change, Changes};
use weir_schemas::rows::Rows;
use weir_schemas::table::Table;
use weir_schemas::{Error, ErrorKind, Millis, Result, codec};
use weir_store::Store;
use xxhash_rust::xxh3::xxh3_128;

use self::blob::{Blob, CHUNK, Writer};
pub use self::layers::Folding;
pub use self::lease::{Holder, Lease, TERM};
use self::pointer::Unpublished;
pub use self::pointer::{Pointer, Published};
use crate::patient::Patient;
use crate::progress::Progress;

/// All that a task did since its last commit.
pub struct Commit {
    pub number: u64,
    pub outbox: Outbox,
    pub changes: Changes,
    pub progress: Progress,
}

/// What a commit has for the world outside its task. Stored.
#[derive(Default, Serialize, Deserialize)]
pub struct Outbox {
    pub rows: Vec<Rows>,
    /// In a cluster: records for the next stage.
    pub messages: Vec<Message>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Message {
    pub shard: u32,
    /// That of its commit, which sets it.
    pub stamp: Millis,
    #[serde(with = "codec::bytes")]
    pub bytes: Vec<u8>,
}

/// A commit that is durable, and has yet to be published.
pub struct Committed {
    pub outbox: Outbox,
    /// What holds once it is published.
    pub published: Published,
}

/// Sends an outbox's messages, and returns when they are durable.
pub type Post<'a> = &'a dyn Fn(&[Message]) -> Result<()>;

impl Committed {
    /// May be done any number of times, by any owner.
    pub fn publish(&self, store: &dyn Store, post: Post<'_>) -> Result<()> {
        if !self.outbox.rows.is_empty() {
            store.write(&self.outbox.rows, self.published.stamp)?;
        }
        post(&self.outbox.messages)
    }
}

pub type WallClock = Arc<dyn Fn() -> Millis + Send + Sync>;

#[derive(PartialEq)]
enum Hold {
    Keep,
    Release,
}

/// The owner's side of one task's checkpoint.
pub struct Journal {
    store: Arc<Patient>,
    task: String,
    holder: Holder,
    clock: WallClock,
    pointer: Pointer,
    /// The pointer as the store has it.
    stored: Option<Vec<u8>>,
    blobs_made: u64,
    /// Rows that the stored pointer does not need, and rows that the next one will not.
    garbage: Vec<String>,
    dropped: Vec<String>,
    pub folding: Folding,
}

impl Journal {
    /// Reads the pointer. Nothing changes until [`Self::claim`].
    pub fn open(store: Arc<Patient>, task: &str, holder: Holder, clock: WallClock) -> Result<Self> {
        let (pointer, stored) = Pointer::read_stored(&*store, task)?;
        let (garbage, dropped, folding) = Default::default();
        Ok(Self { store, task: task.into(), holder, clock, pointer, stored, blobs_made: 0, garbage, dropped, folding })
    }

    pub fn pointer(&self) -> &Pointer {
        &self.pointer
    }

    pub fn store(&self) -> &Arc<Patient> {
        &self.store
    }

    /// Becomes the owner, whatever the lease says. Fails with `ErrorKind::Held` if the pointer has moved since `open`.
    pub fn claim(&mut self) -> Result<()> {
        self.pointer.epoch += 1;
        self.swing(Hold::Keep, &[])
    }

    /// Gives back the state, and publishes what earlier owners committed.
    pub fn recover(&mut self, restore: &mut dyn FnMut(Change<'_>) -> Result<()>, post: Post<'_>) -> Result<()> {
        let loaded = self.load(restore, post);
        self.or_taken_over(loaded)?;
        self.acknowledge(self.pointer.last_commit());

        // Earlier owners may have died between writing blobs and swinging to them, or before deleting old ones.
        let earlier = blob::prefix(&self.task)..blob::epoch_bound(&self.task, self.pointer.epoch);
        let needed = self.pointer.blobs().flat_map(|blob| blob.keys(&self.task));
        let needed: HashSet<_> = needed.chain(self.dropped.iter().cloned()).collect();
        self.garbage = self.store.list(&earlier.start..&earlier.end)?;
        self.garbage.retain(|key| !needed.contains(key));
        Ok(())
    }

    fn load(&mut self, restore: &mut dyn FnMut(Change<'_>) -> Result<()>, post: Post<'_>) -> Result<()> {
        self.visit_latest(0, &mut |_, change| if change.value.is_some() { restore(change) } else { Ok(()) })?;
        for Unpublished { commit, stamp, outbox } in self.pointer.unpublished.clone() {
            let chunks = (0..outbox.chunks).map(|chunk| outbox.read(&*self.store, &self.task, chunk));
            let outbox = codec::decode(&chunks.collect::<Result<Vec<_>>>()?.concat())?;
            let published = Published { commit, stamp, ..Published::default() };
            Committed { outbox, published }.publish(&*self.store, post)?;
            self.keep_lease()?;
        }
        Ok(())
    }

    /// Visits the last change of each key in the layers from `first` on, deletes too, holding one chunk at a time.
    fn visit_latest(&mut self, first: usize, visit: &mut dyn FnMut(&Self, Change<'_>) -> Result<()>) -> Result<()> {
        let mut seen = HashSet::default();
        let newest_first: Vec<Blob> = self.pointer.layers[first..].iter().rev().copied().collect();
        for layer in newest_first {
            for chunk in (0..layer.chunks).rev() {
                let bytes = layer.read(&*self.store, &self.task, chunk)?;
                let changes = Changes::parse(&bytes)?.into_iter().rev();
                changes
                    .filter(|change| seen.insert(xxh3_128(change.key)))
                    .try_for_each(|change| visit(self, change))?;
                self.keep_lease()?;
            }
        }
        Ok(())
    }

    /// A blob that is missing is no damage if a successor has deleted it.
    fn or_taken_over<T>(&self, result: Result<T>) -> Result<T> {
        match result {
            Err(error) if error.kind == ErrorKind::Failure => {
                let moved = Pointer::read(&*self.store, &self.task)?.epoch != self.pointer.epoch;
                Err(if moved { self.taken_over() } else { error })
            }
            result => result,
        }
    }

    pub fn commit(&mut self, commit: Commit) -> Result<Committed> {
        let Commit { number, mut outbox, changes, progress } = commit;
        outbox.rows.retain(|rows| !rows.is_empty());
        let stamp = (self.clock)().max(self.pointer.stamp + 1);
        (self.pointer.commit, self.pointer.stamp, self.pointer.progress) = (number, stamp, progress);
        let published = self.pointer.last_commit();
        outbox.messages.iter_mut().for_each(|message| message.stamp = stamp);

        let mut system = self.take_garbage();
        if !changes.is_empty() {
            let layer = self.add_blob(layers::chunks(&changes)?, &mut system);
            self.pointer.layers.push(layer);
        }
        if self.store.is_transactional() {
            outbox.rows.push(system);
            self.pointer.published = published.clone();
            self.swing(Hold::Keep, &std::mem::take(&mut outbox.rows))?;
        } else {
            if !outbox.rows.is_empty() || !outbox.messages.is_empty() {
                outbox.rows.iter_mut().for_each(Rows::settle);
                let mut writer = Writer::new(self.new_blob(), &self.task, &mut system);
                codec::append(&mut writer, &outbox);
                let blob = writer.finish();
                self.pointer.unpublished.push(Unpublished { commit: number, stamp, outbox: blob });
            }
            self.write_system(system)?;
            self.swing(Hold::Keep, &[])?;
        }
        Ok(Committed { outbox, published })
    }

    /// Replaces the task's whole state and lets go of it. Its later commits have stamps after `stamp`.
    pub fn start_over(mut self, changes: Changes, progress: Progress, stamp: Millis) -> Result<()> {
        self.recover(&mut |_| Ok(()), &|_| Ok(()))?;
        for layer in std::mem::take(&mut self.pointer.layers) {
            self.dropped.extend(layer.keys(&self.task));
        }
        self.pointer.stamp = self.pointer.stamp.max(stamp);
        let committed =
            self.commit(Commit { number: self.pointer.commit + 1, outbox: Outbox::default(), changes, progress })?;
        self.acknowledge(committed.published);
        self.release()
    }

    /// Notes that all commits up to this one are in the tables. The next swing records it.
    pub fn acknowledge(&mut self, published: Published) {
        for done in self.pointer.unpublished.extract_if(.., |pending| pending.commit <= published.commit) {
            self.dropped.extend(done.outbox.keys(&self.task));
        }
        if published.commit >= self.pointer.published.commit {
            self.pointer.published = published;
        }
    }

    /// Merges layers of the state, if there are too many. The next swing records it. A large state takes a while, so
    /// a stop cuts this short.
    pub fn fold(&mut self) -> Result<()> {
        let Some(first) = self.folding.first_to_fold(&self.pointer.layers).filter(|_| !self.store.is_hurried()) else {
            return Ok(());
        };
        let (mut folded, mut chunk) = (self.new_blob(), Changes::default());
        let mut flush = |journal: &Self, chunk: Changes| {
            let mut system = Rows::new(Arc::new(Table::system()));
            folded.append(&journal.task, chunk.as_bytes(), &mut system);
            journal.write_system(system)
        };
        let merged = self.visit_latest(first, &mut |journal, change| {
            if journal.store.is_hurried() {
                return Err(Error::failure("stopping"));
            }
            // A delete is needed only while an older layer may have its key.
            if change.value.is_some() || first > 0 {
                chunk.push(change);
            }
            if chunk.as_bytes().len() < CHUNK { Ok(()) } else { flush(journal, std::mem::take(&mut chunk)) }
        });
        if merged.is_err() && self.store.is_hurried() {
            self.garbage.extend(folded.keys(&self.task));
            return Ok(());
        }
        self.or_taken_over(merged)?;
        if !chunk.is_empty() {
            flush(self, chunk)?;
        }
        for layer in self.pointer.layers.splice(first.., [folded]) {
            self.dropped.extend(layer.keys(&self.task));
        }
        Ok(())
    }

    /// If it is time to: extends the lease, records what was published, and deletes what is no longer needed.
    pub fn keep_lease(&mut self) -> Result<()> {
        if self.pointer.lease.as_ref().is_some_and(|lease| lease.is_fresh((self.clock)())) {
            return Ok(());
        }
        self.swing(Hold::Keep, &[])?;
        self.collect_garbage()
    }

    /// Gives up the lease, so that a successor need not wait.
    pub fn release(mut self) -> Result<()> {
        self.swing(Hold::Release, &[])?;
        self.collect_garbage()
    }

    fn swing(&mut self, hold: Hold, with: &[Rows]) -> Result<()> {
        self.pointer.turn += 1;
        self.pointer.lease =
            (hold == Hold::Keep).then(|| Lease { holder: self.holder.clone(), until: (self.clock)() + TERM });
        let (key, new) = (Pointer::key(&self.task), self.pointer.encode());
        if !self.store.swap(&key, self.stored.as_deref(), &new, with, self.pointer.stamp)? {
            return Err(self.taken_over());
        }
        self.stored = Some(new);
        self.garbage.append(&mut self.dropped);
        Ok(())
    }

    fn taken_over(&self) -> Error {
        let lease = Pointer::read(&**self.store.plain(), &self.task).ok().and_then(|pointer| pointer.lease);
        let successor = lease.map_or_else(|| "another process".into(), |lease| lease.holder.to_string());
        Error::new(ErrorKind::Held, format!("{successor} has taken over {}", self.store.describe()))
            .hint("nothing is lost or doubled: it goes on from the last commit")
    }

    fn new_blob(&mut self) -> Blob {
        self.blobs_made += 1;
        Blob { epoch: self.pointer.epoch, number: self.blobs_made, chunks: 0, bytes: 0 }
    }

    fn add_blob(&mut self, chunks: Vec<&[u8]>, system: &mut Rows) -> Blob {
        let mut blob = self.new_blob();
        chunks.into_iter().for_each(|chunk| blob.append(&self.task, chunk, system));
        blob
    }

    fn take_garbage(&mut self) -> Rows {
        let mut system = Rows::new(Arc::new(Table::system()));
        self.garbage.drain(..).for_each(|key| system.delete(&key));
        system
    }

    fn collect_garbage(&mut self) -> Result<()> {
        let deletes = self.take_garbage();
        self.write_system(deletes)
    }

    fn write_system(&self, mut system: Rows) -> Result<()> {
        system.settle();
        // A transaction writes blobs at their commit's stamp, and never late.
        let stamp = if self.store.is_transactional() { self.pointer.stamp } else { blob::STAMP };
        if system.is_empty() { Ok(()) } else { self.store.write(&[system], stamp) }
    }
}

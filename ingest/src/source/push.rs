//! A source that other threads push records into, and that answers each once it is durable. The HTTP API uses it.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use weir_schemas::Result;

use super::inbox::{Delivery, Inbox, Origin, PartitionSender};
use super::{Guarantee, Resume, Source};
use crate::record::{Position, Record};

/// Records that wait for the run may hold this much.
const MAX_WAITING_BYTES: usize = 16 << 20;

/// What became of the items of one record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// Events that are now in ODS.
    pub stored: u64,
    /// Events that were there already.
    pub duplicate: u64,
    /// Items that are now among the rejects.
    pub rejected: u64,
    /// Items that held nothing.
    pub empty: u64,
}

/// Is called once a record is durable and in the tables. If the run ends before that is known, it is dropped.
pub type Receipt = Box<dyn FnOnce(Outcome) + Send>;

/// Why a record was not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The run is behind; try again soon.
    Busy,
    /// This process takes no events: it is a standby, is starting or stopping, or is part of a cluster.
    NotTaking,
}

#[derive(Default)]
struct State {
    /// `None` unless the source has been started.
    open: Option<(Inbox, PartitionSender)>,
    /// Of the records that wait, oldest first, each with the record's size.
    receipts: VecDeque<(Receipt, usize)>,
    bytes: usize,
}

/// One partition, whose records come from [`Self::push`]. Clones are the same source.
#[derive(Clone, Default)]
pub struct PushSource(Arc<Mutex<State>>);

impl PushSource {
    /// Hands a record to the run.
    pub fn push(&self, record: Record, receipt: Receipt) -> std::result::Result<(), Refusal> {
        let mut state = self.0.lock();
        let Some((_, partition)) = state.open.as_ref().filter(|(inbox, _)| !inbox.is_closed()) else {
            return Err(Refusal::NotTaking);
        };
        if state.bytes > MAX_WAITING_BYTES {
            return Err(Refusal::Busy);
        }
        let bytes = record.bytes();
        partition.send(Delivery::Records(vec![record]));
        partition.send(Delivery::CaughtUp);
        state.bytes += bytes;
        state.receipts.push_back((receipt, bytes));
        Ok(())
    }
}

impl Source for PushSource {
    fn guarantee(&self) -> Guarantee {
        Guarantee::Acknowledged
    }

    fn start(&mut self, _: &Resume, inbox: &Inbox) -> Result<()> {
        let partition = inbox.open_partition();
        partition.send(Delivery::Begin { name: "http".into(), origin: Origin::Stream, start: Position::default() });
        partition.send(Delivery::CaughtUp);
        *self.0.lock() = State { open: Some((inbox.clone(), partition)), ..State::default() };
        Ok(())
    }

    fn take_receipt(&mut self) -> Option<Receipt> {
        let mut state = self.0.lock();
        let (receipt, bytes) = state.receipts.pop_front()?;
        state.bytes -= bytes;
        Some(receipt)
    }

    fn stop(&mut self) {
        *self.0.lock() = State::default();
    }
}

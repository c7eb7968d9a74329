//! The names of earlier releases. Nothing in weir uses them.

#![allow(deprecated, missing_docs)]

use crate::task::Read;

#[deprecated = "use `checkpoint`"]
pub mod journal {
    pub use crate::checkpoint::{
        CheckpointLog as Journal, Commit, Committed, CompactionPolicy as Folding, Holder, Lease, Manifest as Pointer,
        Message, Outbox, Post, Published, TERM, WallClock,
    };
}

#[deprecated = "use `checkpoint::counts`"]
pub mod counts {
    pub use crate::checkpoint::counts::*;
}

#[deprecated = "use `checkpoint::progress`"]
pub mod progress {
    pub use crate::checkpoint::progress::*;
}

#[deprecated = "use `checkpoint::snapshot`"]
pub mod snapshot {
    pub use crate::checkpoint::snapshot::*;
}

#[deprecated = "use `checkpoint::topology`"]
pub mod shards {
    pub use crate::checkpoint::topology::{Stage, Topology as Division, TopologyRecord as Record, shard_of};
}

#[deprecated = "use `weir_store::retry`"]
pub mod patient {
    pub use weir_store::retry::RetryingStore as Patient;
}

#[deprecated = "use `task::exchange`"]
pub mod exchange {
    pub use crate::task::exchange::{
        Batch, ExchangeReceiver as Inlet, ExchangeSender as Outlet, Header, Load, Partitioner as Splitter,
        ShardAssignment as Seat,
    };
}

#[deprecated = "use `delivery`"]
pub mod notify {
    pub use crate::delivery::{Dispatcher as Courier, SinkStats};
    pub use crate::task::Notices;
}

#[deprecated = "use `worker` and `run`"]
pub mod live {
    pub use crate::run::{resolve_stopped, run};
    pub use crate::worker::{Handle, Options, Receipt, Refusal, Report, Submission};
}

#[deprecated = "use `query::lookup`"]
pub mod lookup {
    pub use crate::query::lookup::{RowKind as Subject, *};
}

#[deprecated = "use `query::status`"]
pub mod status {
    pub use crate::query::status::{PartitionReport as PartitionStatus, *};
}

#[deprecated = "use `query::explain`"]
pub mod explain {
    pub use crate::query::explain::*;
}

#[deprecated = "use `query::decide`"]
pub mod decide {
    pub use crate::query::decide::*;
}

#[deprecated = "use `tools::backtrack`"]
pub mod backtrack {
    pub use crate::tools::backtrack::*;
}

#[deprecated = "use `tools::replay`"]
pub mod replay {
    pub use crate::tools::replay::*;
}

#[deprecated = "use `tools::demo`"]
pub mod demo {
    pub use crate::tools::demo::*;
}

#[deprecated = "use `tools::workflow_test`"]
pub mod rehearsal {
    pub use crate::tools::workflow_test::*;
}

#[deprecated = "use `tools::workflow_test`"]
pub mod dry_run {
    pub use crate::tools::dry_run::*;
}

/// Exported by [`crate::task`].
pub(crate) mod in_task {
    pub use crate::checkpoint::topology::MAIN;
    pub use crate::task::{Diagnostics as Remarks, KeyFilter as Filter, KeyedStage as Analysis, TaskScope as Role};
}

#[doc(hidden)]
impl journal::Journal {
    #[deprecated = "use `manifest`"]
    pub fn pointer(&self) -> &journal::Pointer {
        self.manifest()
    }

    #[deprecated = "use `compact`"]
    pub fn fold(&mut self) -> weir_schemas::Result<()> {
        self.compact()
    }
}

#[doc(hidden)]
impl snapshot::Snapshot {
    #[deprecated = "use `manifests`"]
    pub fn pointers(&self, stage: shards::Stage) -> impl Iterator<Item = &journal::Pointer> {
        self.manifests(stage)
    }
}

#[doc(hidden)]
impl crate::task::Task {
    #[deprecated = "use `keyed_stage`"]
    pub fn analysis(&self) -> &in_task::Analysis {
        self.keyed_stage()
    }
}

#[doc(hidden)]
impl in_task::Analysis {
    #[deprecated = "drive a `Task`"]
    pub fn settle(
        &mut self,
        read: Read<'_>,
        step: weir_aggregator::StepContext,
        room: usize,
    ) -> weir_schemas::Result<bool> {
        while self.is_due() {
            self.load(read)?;
            if self.advance(step) && self.is_due() && self.can_commit() && self.pending_bytes() >= room {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[deprecated = "drive a `Task`"]
    pub fn want(&mut self, event: &weir_schemas::event::Event, filter: in_task::Filter<'_>) -> usize {
        self.prefetch(event, filter)
    }

    #[deprecated = "drive a `Task`"]
    pub fn load(&mut self, mut read: Read<'_>) -> weir_schemas::Result<()> {
        let mut reads = self.take_reads();
        reads.fetch(&self.config, &mut read)?;
        self.supply(reads)
    }

    #[deprecated = "use `diagnostics`"]
    pub fn remarks(&self) -> in_task::Remarks {
        self.diagnostics()
    }
}

//! The names of earlier releases. Nothing in weir uses them.

#![allow(deprecated, missing_docs)]

#[deprecated = "use `source::files`"]
pub mod files {
    pub use crate::source::files::*;
}

#[deprecated = "use `source::kafka`"]
pub mod kafka {
    use std::collections::{BTreeMap, BTreeSet};
    use std::sync::Arc;

    use weir_schemas::Result;
    use weir_schemas::config::Kafka;
    #[cfg(feature = "kafka")]
    pub use weir_support::kafka::{client_config, refused_settings, set_default};

    use crate::parse::Parser;
    use crate::source::inbox::Inbox;
    pub use crate::source::kafka::*;

    pub fn start(
        settings: &Kafka,
        positions: &BTreeMap<(String, i32), u64>,
        until_caught_up: bool,
        parser: Arc<Parser>,
        inbox: &Inbox,
    ) -> Result<Reader> {
        start_on(settings, None, positions, until_caught_up, parser, inbox)
    }

    pub fn start_on(
        settings: &Kafka,
        only: Option<&BTreeSet<(String, i32)>>,
        positions: &BTreeMap<(String, i32), u64>,
        until_caught_up: bool,
        parser: Arc<Parser>,
        inbox: &Inbox,
    ) -> Result<Reader> {
        let options = ReadOptions { only: only.cloned(), positions: positions.clone(), until_caught_up };
        crate::source::kafka::start(settings, &options, parser, Arc::new(()), inbox)
    }
}

#[deprecated = "use `source::inbox`"]
pub mod inbox {
    pub use crate::source::inbox::{Delivery, Inbox, Origin, PartitionSender as Lane};
}

#[deprecated = "use `dedup`"]
pub mod gate {
    pub use crate::dedup::{Deduplicator as Gate, Read};
}

#[doc(hidden)]
impl crate::source::inbox::Inbox {
    #[deprecated = "use `open_partition`"]
    pub fn open_lane(&self) -> crate::source::inbox::PartitionSender {
        self.open_partition()
    }

    #[deprecated = "use `partitions`"]
    pub fn lanes(&self) -> usize {
        self.partitions()
    }
}

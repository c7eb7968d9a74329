//! The least work that gives the same ODS rows, to measure weir against, and a probe of weir's latency.
//!
//! Each command prints one JSON object. `bench/run` starts them, and measures their time, CPU and memory.

mod events;
mod gateway;
mod latency;
mod put;
mod scan;
mod topic;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;
use serde_json::json;
use weir_schemas::config::Config;
use weir_schemas::{Millis, zone};
use weir_store::Access;

use crate::gateway::Ods;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The bare loops and the latency probe. FILE holds the JSON Lines of `weir generate`.
#[derive(Parser)]
enum Command {
    /// Puts a file's ODS rows into HBase
    Hbase {
        file: PathBuf,
        #[command(flatten)]
        ods: Ods,
    },
    /// Writes a file's ODS rows to a new embedded store
    Sqlite {
        file: PathBuf,
        /// The store's folder
        #[arg(long)]
        data: PathBuf,
    },
    /// Reads a period's ODS rows from HBase
    Scan {
        /// Epoch milliseconds
        from: Millis,
        /// Epoch milliseconds, not included
        to: Millis,
        #[command(flatten)]
        ods: Ods,
    },
    /// Sends a file to Kafka at a steady rate, and times how long its rows take to reach HBase
    Latency(latency::Probe),
    /// Makes a Kafka topic
    Topic {
        name: String,
        #[arg(long)]
        brokers: String,
        #[arg(long)]
        partitions: i32,
    },
}

/// It writes through weir's store, so the table and the durability cannot drift from weir's.
fn write_embedded(file: &Path, data: &Path) -> Result<usize> {
    let store = weir_store::open(&Config::default(), data, Access::Own)?;
    events::in_batches(file, |rows| Ok(store.write(&[rows], zone::now())?))
}

fn main() -> Result<()> {
    let report = match Command::parse() {
        Command::Hbase { file, ods } => json!({"events": put::file(&file, &ods)?}),
        Command::Sqlite { file, data } => json!({"events": write_embedded(&file, &data)?}),
        Command::Scan { from, to, ods } => json!({"events": scan::period(from..to, &ods)?}),
        Command::Latency(probe) => probe.run()?,
        Command::Topic { name, brokers, partitions } => {
            json!({"partitions": topic::create(&brokers, &name, partitions)?})
        }
    };
    println!("{report}");
    Ok(())
}

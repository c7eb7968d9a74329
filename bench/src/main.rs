//! The least work that gives the same ODS rows, to measure weir against, and a probe of weir's latency.
//!
//! Each command prints one JSON object. `bench/run` starts them, and measures their time, CPU and memory.

#[cfg(feature = "full")]
mod brokers;
mod events;
mod gateway;
mod latency;
mod scan;
mod topic;

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use anyhow::Result;
use clap::Parser;
use serde_json::json;
use weir_schemas::Millis;
use weir_schemas::config::Config;
use weir_schemas::time::zone;
use weir_store::Access;

use crate::gateway::Ods;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The bare loops and the latency probe. FILE holds the JSON Lines of `weir generate`.
#[derive(Parser)]
enum Command {
    /// Writes a file's ODS rows to the store of weir.yaml, or else to a new embedded one
    Put { file: PathBuf },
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
    /// Makes a topic or queue on another broker, and fills it with a file's lines
    #[cfg(feature = "full")]
    Publish {
        broker: brokers::Broker,
        name: String,
        #[arg(long)]
        port: u16,
        #[arg(long)]
        file: PathBuf,
    },
    /// Receives and acknowledges messages of another broker, and does nothing with them
    #[cfg(feature = "full")]
    Consume {
        broker: brokers::Broker,
        name: String,
        #[arg(long)]
        port: u16,
        #[arg(long)]
        events: usize,
    },
}

/// It writes through weir's store, so the table and the durability cannot drift from weir's. A batch is read while
/// the one before it is written.
fn put(file: &Path) -> Result<usize> {
    let store = weir_store::open(&Config::load(None)?, Path::new("weir-data"), Access::Own)?;
    let (batches, queue) = mpsc::sync_channel(1);
    std::thread::scope(|scope| {
        let reader = scope.spawn(move || events::in_batches(file, |rows| Ok(batches.send(rows)?)));
        for rows in queue {
            store.write(&[rows], zone::now())?;
        }
        gateway::join(reader)
    })
}

fn main() -> Result<()> {
    let report = match Command::parse() {
        Command::Put { file } => json!({"events": put(&file)?}),
        Command::Scan { from, to, ods } => json!({"events": scan::period(from..to, &ods)?}),
        Command::Latency(probe) => probe.run()?,
        Command::Topic { name, brokers, partitions } => {
            json!({"partitions": topic::create(&brokers, &name, partitions)?})
        }
        #[cfg(feature = "full")]
        Command::Publish { broker, name, port, file } => {
            let lines: Vec<_> = std::fs::read_to_string(file)?.lines().map(String::from).collect();
            broker.create(port, &name)?;
            broker.publish(port, &name, &lines)?;
            json!({"events": lines.len()})
        }
        #[cfg(feature = "full")]
        Command::Consume { broker, name, port, events } => {
            broker.consume(port, &name, events)?;
            json!({"events": events})
        }
    };
    println!("{report}");
    Ok(())
}

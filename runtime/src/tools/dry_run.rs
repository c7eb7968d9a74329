//! Runs workflows on some events that are in ODS form already, with no store.

use std::sync::Arc;

use weir_executor::Workflows;
use weir_executor::alert::Alert;
use weir_schemas::config::Config;
use weir_schemas::event::Event;
use weir_schemas::{Millis, Result};

use super::local::LocalRunner;
use crate::reference;
use crate::task::driver::{Driver, TaskAccess};
use crate::task::{Step, counted_time};

/// Takes the events as one file, and gives each episode as it ended up, in the order of their windows.
pub fn run(config: &Config, workflows: Arc<Workflows>, events: Vec<Event>) -> Result<Vec<Alert>> {
    let mut runner = LocalRunner::new(config, workflows, Arc::new(reference::of_files(config)?));
    for event in events {
        let time = counted_time(&event, Millis::MAX, config.time.cap_by_receipt);
        runner.with_task(|task| task.feed_stored(event, Vec::new()));
        runner.finish([Step::Watermark(time - config.time.out_of_order.millis())])?;
    }
    runner.end()
}

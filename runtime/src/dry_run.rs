//! The real stages with no store, for `workflow test`.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_aggregator::Moment;
use weir_executor::Workflows;
use weir_executor::alert::Alert;
use weir_schemas::changes::Changes;
use weir_schemas::config::Config;
use weir_schemas::event::Event;
use weir_schemas::table::{Table, Tables};
use weir_schemas::zone::now;
use weir_schemas::{Millis, Result};

use crate::counts::Counts;
use crate::task::{Analysis, counted_time};

/// Takes the events as one file, and gives each episode as it ended up, in the order of their windows.
pub fn run(config: &Config, workflows: Arc<Workflows>, events: Vec<Event>) -> Result<Vec<Alert>> {
    let moment = Moment { now: now(), ..Moment::default() };
    // No window is ever evicted, so none is asked for.
    let read = &mut |_: &Table, keys: &[String]| Ok(vec![None; keys.len()]);
    let mut analysis = Analysis::new(config, &Tables::of(config));
    analysis.set_workflows(workflows, moment.now);
    for event in &events {
        analysis.settle(read, moment, usize::MAX)?;
        analysis.add(event, &|_, _| true, moment);
        analysis.set_watermark(
            counted_time(event, Millis::MAX, config.time.cap_by_receipt) - config.time.out_of_order.millis(),
        );
    }
    analysis.end();
    analysis.settle(read, moment, usize::MAX)?;
    let alerts = analysis.seal(&mut Vec::new(), &mut Changes::default(), &mut Counts::default(), moment.now);
    Ok(alerts.into_iter().map(|alert| (alert.id.clone(), alert)).collect::<BTreeMap<_, _>>().into_values().collect())
}

//! The progress of a run, on a terminal.

use std::sync::Arc;

use weir_runtime::worker::Handle;

use crate::output::{Bar, grouped};

pub fn show(handle: Arc<Handle>) -> Bar {
    Bar::follow(move || {
        let (counts, reports) = (handle.counts(), handle.reports());
        let partitions = reports.values().flat_map(|report| &report.progress.partitions);
        let (done, total) = partitions.fold((0, Some(0)), |(done, total), partition| {
            (
                done + partition.position,
                total.zip(partition.end).map(|(total, end)| total + end.max(partition.position)),
            )
        });
        let text = format!(
            "{} read, {} rejected, {} alerts",
            grouped(counts.read),
            grouped(counts.rejected),
            grouped(counts.alerts)
        );
        (total.filter(|total| *total > 0).map(|total| done as f64 / total as f64), text)
    })
}

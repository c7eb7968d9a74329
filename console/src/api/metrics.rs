//! Prometheus's text format, from this process's own reports. No label has a value that an event chose.

use std::collections::BTreeMap;
use std::fmt::Write;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use weir_ingest::record::Reason;
use weir_runtime::counts::Counts;
use weir_runtime::live::Report;
use weir_schemas::Millis;
use weir_schemas::config::Config;

use crate::app::Shared;

#[derive(Default)]
struct Page(String);

impl Page {
    /// Samples with the same labels, as from several tasks, are added up. A name that ends in `_total` is a counter.
    fn metric(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, f64)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let mut sums = BTreeMap::<String, f64>::new();
        samples.into_iter().for_each(|(labels, value)| *sums.entry(labels).or_default() += value);
        let _ = writeln!(self.0, "# HELP weir_{name} {help}\n# TYPE weir_{name} {kind}");
        for (labels, value) in sums {
            let _ = writeln!(self.0, "weir_{name}{labels} {value}");
        }
    }
}

fn labels(pairs: &[(&str, &str)]) -> String {
    let escaped = |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let pairs: Vec<_> = pairs.iter().map(|(name, value)| format!("{name}=\"{}\"", escaped(value))).collect();
    format!("{{{}}}", pairs.join(","))
}

fn sample(pairs: &[(&str, &str)], count: u64) -> (String, f64) {
    (labels(pairs), count as f64)
}

fn plain(count: u64) -> (String, f64) {
    (String::new(), count as f64)
}

fn seconds(time: Millis) -> f64 {
    time as f64 / 1000.0
}

pub async fn scrape(State(app): Shared) -> impl IntoResponse {
    let mut page = Page::default();
    page.metric("store_up", "Whether the store answers.", [plain(app.is_store_up().into())]);
    if let Some(run) = &app.run {
        let reports = run.reports();
        counters(&mut page, &app.config, &run.counts());
        tasks(&mut page, &app.config, &reports);
        notifications(&mut page, &reports);
    }
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.0)
}

fn counters(page: &mut Page, config: &Config, counts: &Counts) {
    let Counts { stored, duplicate, rejected, empty, .. } = *counts;
    let outcomes = [("stored", stored), ("duplicate", duplicate), ("rejected", rejected), ("empty", empty)];
    let outcomes = outcomes.map(|(outcome, count)| sample(&[("outcome", outcome)], count));
    page.metric("records_total", "Records committed, by what became of them.", outcomes);
    let reasons = Reason::ALL.map(Reason::name);
    let reasons = reasons.map(|it| sample(&[("reason", it)], counts.reasons.get(it).copied().unwrap_or_default()));
    page.metric("rejects_total", "Records rejected, by reason.", reasons);
    let events = config.aggregations.iter().flat_map(|aggregation| {
        let taken = counts.aggregations.get(&aggregation.name).copied().unwrap_or_default();
        [("on_time", taken.on_time), ("late", taken.late), ("too_late", taken.too_late)]
            .map(|(timeliness, count)| sample(&[("aggregation", &aggregation.name), ("timeliness", timeliness)], count))
    });
    page.metric("events_total", "Events that each aggregation took, by how late they were.", events);
    page.metric("alerts_fired_total", "Episodes fired.", [plain(counts.alerts)]);
}

fn tasks(page: &mut Page, config: &Config, reports: &BTreeMap<String, Report>) {
    let all = || reports.values();
    page.metric("alerts_firing", "Episodes that are firing.", all().map(|it| plain(it.progress.firing as u64)));
    page.metric("commits_total", "Commits that are in the tables.", all().map(|it| plain(it.commits)));
    let last = all().filter_map(|it| it.last_commit).max().map(|time| (String::new(), seconds(time)));
    page.metric("last_commit_timestamp_seconds", "The wall clock at the last commit.", last);
    let watermarks =
        reports.iter().filter_map(|(task, it)| Some((labels(&[("task", task)]), seconds(it.progress.watermark?))));
    page.metric("watermark_timestamp_seconds", "The event time that each task has reached.", watermarks);
    // The position in a file is in bytes.
    let of_kafka = all().flat_map(|it| &it.progress.partitions).filter(|it| it.name.ends_with(']'));
    let lags = of_kafka.filter(|_| config.source.kafka.is_some());
    let lags = lags.filter_map(|it| Some(sample(&[("partition", &it.name)], it.end?.saturating_sub(it.position))));
    page.metric("partition_lag_records", "Records of each Kafka partition that are not yet committed.", lags);
    let open = all().flat_map(|it| &it.progress.aggregations);
    let open = open.map(|(name, frontier)| sample(&[("aggregation", name)], frontier.open_keys as u64));
    page.metric("open_windows", "Keys that have an open window.", open);
    let errors = all().flat_map(|it| &it.remarks.workflow_errors);
    let errors = errors.map(|it| sample(&[("workflow", &it.version.workflow.to_string())], it.count));
    page.metric("workflow_errors_total", "Expressions of each workflow that had no answer.", errors);
}

fn notifications(page: &mut Page, reports: &BTreeMap<String, Report>) {
    let sinks = || reports.values().flat_map(|report| &report.notifications);
    let queued = sinks().map(|sink| sample(&[("sink", &sink.name)], sink.queued));
    page.metric("notifications_queued", "Notifications that wait to be sent.", queued);
    let ended = sinks().flat_map(|sink| {
        [("sent", sink.sent), ("rejected", sink.rejected), ("dropped", sink.dropped)]
            .map(|(outcome, count)| sample(&[("sink", &sink.name), ("outcome", outcome)], count))
    });
    page.metric("notifications_total", "Notifications that have left the queue, by how.", ended);
}

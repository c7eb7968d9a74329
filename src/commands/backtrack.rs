//! `weir backtrack` and `weir verify`.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, ValueEnum};
use weir_executor::Workflow;
use weir_runtime::registry::Registry;
use weir_runtime::tools::backtrack::{self, Change, Control, Difference, Request, Summary, TablesAsOf};
use weir_schemas::Error;
use weir_schemas::config::Config;
use weir_schemas::time::zone::iso;
use weir_schemas::window::VersionId;
use weir_store::Access;

use super::Common;
use super::period::Period;
use crate::output::{self, Bar, counted, grouped};
use crate::signals;

/// Without `--json`, at most this many rows, and this many alerts, are listed.
const MAX_LISTED: u64 = 50;

#[derive(Args)]
pub struct Backtrack {
    #[command(flatten)]
    period: Period,
    /// Run this version alone [default: the active ones, and for matches each row's own]
    #[arg(long, value_name = "FILE|ID:VERSION")]
    workflow: Option<String>,
    /// Which rows of the reference tables workflows see
    #[arg(long, value_enum, default_value_t = Tables::Then)]
    tables: Tables,
    /// Write the recomputed rows. No run may be going on, and the version must be published
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, ValueEnum)]
enum Tables {
    /// As they stood when the live run did the same work
    Then,
    /// As they are today
    Now,
}

#[derive(Args)]
pub struct Verify {
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    common: Common,
}

impl Verify {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let summary =
            Backtrack { period: self.period, workflow: None, tables: Tables::Then, apply: false, common: self.common }
                .recompute(true)?;
        Ok(if summary.rows_changed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl Backtrack {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        self.recompute(false).map(|_| ExitCode::SUCCESS)
    }

    fn recompute(&self, verify: bool) -> anyhow::Result<Summary> {
        let (config, store) = self.common.open(Access::Read)?;
        let config = Arc::new(config);
        let registry = Registry::new(store.clone(), config.clone()).running_only();
        let workflows = registry.load()?;
        let workflow = self.workflow.as_deref().map(|which| choose(which, &registry, &config)).transpose()?;
        let request = Request { period: self.period.range(&config)?, workflow, verify };
        let control = Arc::<Control>::default();
        let (cancel, watched) = (control.clone(), control.clone());
        signals::on_stop(move || cancel.cancel())?;
        let bar = Bar::follow(move || (Some(watched.share()), counted(watched.events(), "event")));

        let mut listed = [0, 0];
        let mut list = |difference: Difference| {
            let listed = &mut listed[usize::from(matches!(difference, Difference::Alert(_)))];
            *listed += 1;
            let printed = bar.aside(|| match *listed {
                _ if self.common.json => output::json_line(&difference),
                ..=MAX_LISTED => output::line(describe(&difference, &config)),
                number if number == MAX_LISTED + 1 => output::line("... and more; --json lists all"),
                _ => Ok(()),
            });
            // With no one reading, there is still an exit code to give, and rows to write.
            printed.or_else(|error| match error.kind() {
                std::io::ErrorKind::BrokenPipe => Ok(()),
                _ => Err(Error::failure("cannot print").detail(error)),
            })
        };
        let tables = match self.tables {
            Tables::Then => TablesAsOf::Then,
            Tables::Now => TablesAsOf::Now,
        };
        let summary = match self.apply {
            true => backtrack::apply_with(
                &config,
                weir_store::open(&config, &self.common.data, Access::Own)?,
                &request,
                tables,
                &control,
                &mut list,
            ),
            false => backtrack::compare_with(&config, &*store, &workflows, &request, tables, &control, &mut list),
        }?;
        drop(bar);
        summary.notes.iter().for_each(|note| eprintln!("note: {note}"));
        let printed =
            if self.common.json { output::json_line(&summary) } else { output::line(self.conclude(&summary, verify)) };
        printed.or_else(|error| if error.kind() == std::io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?;
        Ok(summary)
    }

    fn conclude(&self, summary: &Summary, verify: bool) -> String {
        let (events, rows, changed) =
            (counted(summary.events, "event"), counted(summary.rows, "row"), grouped(summary.rows_changed));
        let [added, removed] = [summary.alerts_added, summary.alerts_removed].map(grouped);
        let alerts = format!("{}: {added} added, {removed} removed", counted(summary.alerts, "alert"));
        match summary.rows_changed {
            0 if verify => format!("DWS equals ODS: {events} in {rows}."),
            _ if verify => {
                let flags = self.common.flags();
                format!("{events} in {rows}: {changed} differ. `weir backtrack --apply{flags}` rewrites them from ODS.")
            }
            _ if self.apply => {
                format!("{events} in {rows}: {changed} changed, and written. {alerts}, and none was stored or sent.")
            }
            _ => format!("{events} in {rows}: {changed} would change. {alerts}."),
        }
    }
}

fn choose(which: &str, registry: &Registry, config: &Config) -> weir_schemas::Result<Arc<Workflow>> {
    match which.parse::<VersionId>() {
        Ok(id) if !Path::new(which).exists() => {
            if !registry.list()?.iter().any(|listed| listed.version.id == id) {
                let unknown = Error::usage(format!("there is no version {id} of a workflow"));
                return Err(unknown.hint("`weir workflow list` shows them"));
            }
            registry.compile(id).map(Arc::new)
        }
        _ => Workflow::read(Path::new(which), config).map(Arc::new),
    }
}

fn describe(difference: &Difference, config: &Config) -> String {
    let (change, late, text) = match difference {
        Difference::Row(row) => {
            let shown = |datum| serde_json::to_string(datum).unwrap_or_default();
            let columns = row
                .columns
                .iter()
                .map(|(name, it)| format!("{name} {} -> {}", shown(&it.stored), shown(&it.recomputed)));
            (
                row.change,
                row.late,
                format!("row {} {}: {}", row.aggregation, row.row, columns.collect::<Vec<_>>().join(", ")),
            )
        }
        Difference::Alert(alert) => {
            let time = iso(alert.window_start, config.offset());
            (
                alert.change,
                alert.late,
                format!("alert {} at {time} for {:?}: {:?}", alert.name, alert.principals, alert.message),
            )
        }
    };
    let sign = match change {
        Change::Added => '+',
        Change::Removed => '-',
        Change::Changed => '~',
    };
    format!("{sign} {text}{}", if late { " (late data)" } else { "" })
}

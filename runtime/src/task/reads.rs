//! What a task needs from the store before it can go on. The task only asks; its driver reads, with no lock held.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use weir_aggregator::{Aggregation, MAX_SERIES_BYTES, Missing};
use weir_executor::Workflow;
use weir_executor::catalog::Document;
use weir_ingest::dedup::{Lookups, Read};
use weir_schemas::Result;
use weir_schemas::config::Config;
use weir_schemas::expr::Expr;
use weir_schemas::period::PeriodRequest;
use weir_schemas::rows::Row;
use weir_schemas::stored::{codec, keys};
use weir_schemas::table::{Table, dws};
use weir_schemas::time::assigner::{Index, WindowAssigner};
use weir_schemas::time::zone::CENTURY;
use weir_schemas::window::VersionId;
use weir_store::Store;

/// A task asks for about this many rows at a time.
pub(super) const MAX_WANTED: usize = 16_384;
/// Stretches of up to this many windows are asked for whole, all in one call.
const SHORT: Index = 128;
/// Before more keys than this are asked for, one scan finds out where the table has rows at all.
const KEYS_PER_SCAN: usize = 4096;

/// The two kinds of read that a task needs.
pub(crate) trait Reader {
    fn get(&mut self, table: &Table, keys: &[String]) -> Result<Vec<Option<Row>>>;

    /// The first of these windows that may have a row for any key.
    fn first_stored(
        &mut self,
        table: &Table,
        assigner: &WindowAssigner,
        windows: Range<Index>,
    ) -> Result<Option<Index>>;
}

impl Reader for &dyn Store {
    fn get(&mut self, table: &Table, keys: &[String]) -> Result<Vec<Option<Row>>> {
        Store::get(*self, table, keys)
    }

    fn first_stored(
        &mut self,
        table: &Table,
        assigner: &WindowAssigner,
        windows: Range<Index>,
    ) -> Result<Option<Index>> {
        let (start, end) = (assigner.key_bound(windows.start), assigner.key_bound(windows.end));
        // Keys hold two digits of the year, so those of windows that start before 2000 sort last.
        if start.is_empty() {
            return Ok(Some(windows.start));
        }
        let mut first = None;
        self.scan(table, start.as_str()..end.as_str(), &mut |row| {
            first = row.cells().int(dws::WINDOW_START).map(|start| assigner.first_starting_from(start));
            ControlFlow::Break(())
        })?;
        Ok(first)
    }
}

impl Reader for Read<'_> {
    fn get(&mut self, table: &Table, keys: &[String]) -> Result<Vec<Option<Row>>> {
        self(table, keys)
    }

    fn first_stored(&mut self, _: &Table, _: &WindowAssigner, windows: Range<Index>) -> Result<Option<Index>> {
        Ok(Some(windows.start))
    }
}

/// All that a task waits for.
#[derive(Default)]
pub(crate) struct Reads {
    pub(super) duplicates: Option<Lookups>,
    /// By the aggregation's place in the configuration.
    pub(super) windows: BTreeMap<usize, WindowReads>,
    /// The same for the periods of other shards' keys, with what they are for.
    pub(super) foreign: BTreeMap<usize, (WindowReads, HashSet<PeriodRequest>)>,
    /// By the aggregation's place and the version.
    pub(super) matchers: BTreeMap<(usize, VersionId), MatcherRead>,
    /// About how many rows that is.
    pub(super) weight: usize,
}

/// The `match` of a version that no longer runs, and that a row names.
pub(super) struct MatcherRead {
    /// The hash of the version's text, if the catalog has it.
    pub document: Option<String>,
    pub found: Option<Expr>,
}

impl Reads {
    pub(super) fn is_empty(&self) -> bool {
        self.duplicates.is_none() && self.windows.is_empty() && self.foreign.is_empty() && self.matchers.is_empty()
    }

    /// Asks for a series' newest `limit` closed windows among `windows`. False if they are in memory.
    pub(super) fn want(
        &mut self,
        place: usize,
        aggregation: &Aggregation,
        series: &str,
        windows: Range<Index>,
        limit: usize,
    ) -> bool {
        let Some(missing) = aggregation.missing(series, windows, limit) else { return false };
        self.want_missing(place, aggregation, missing);
        true
    }

    pub(super) fn want_missing(&mut self, place: usize, aggregation: &Aggregation, missing: Missing) {
        self.weight += missing.limit.min((missing.windows.end - missing.windows.start) as usize);
        let new = || WindowReads::new(aggregation.table().clone(), *aggregation.assigner());
        self.windows.entry(place).or_insert_with(new).wanted.push(missing);
    }

    pub(super) fn want_foreign(&mut self, aggregation: &Aggregation, request: PeriodRequest) {
        let new = || (WindowReads::new(aggregation.table().clone(), *aggregation.assigner()), HashSet::new());
        let (reads, requests) = self.foreign.entry(request.aggregation).or_insert_with(new);
        if !requests.contains(&request) {
            self.weight += (request.windows.end - request.windows.start) as usize;
            reads.want_period(&request);
            requests.insert(request);
        }
    }

    /// Does the reads.
    pub fn fetch(&mut self, config: &Config, reader: &mut dyn Reader) -> Result<()> {
        if let Some(lookups) = &mut self.duplicates {
            lookups.fetch(&mut |table, keys| reader.get(table, keys))?;
        }
        for windows in self.windows.values_mut().chain(self.foreign.values_mut().map(|(reads, _)| reads)) {
            windows.fetch(reader)?;
        }
        for ((_, version), read) in &mut self.matchers {
            let Some(digest) = &read.document else { continue };
            let row = reader.get(&Table::system(), &[keys::workflow_text(digest)])?.pop().flatten();
            let row = row.ok_or_else(|| codec::damaged(format!("the text of workflow {version} is missing")))?;
            let Document { content, source } = Document::decode(&row.state)?;
            let workflow = Workflow::stored_match(*version, &content, &source, config);
            read.found = workflow.and_then(|workflow| workflow.matcher().cloned());
        }
        Ok(())
    }
}

/// Reads of one DWS table. They cost what the table holds, and not the length of the stretches that are asked for.
pub(crate) struct WindowReads {
    table: Arc<Table>,
    assigner: WindowAssigner,
    pub wanted: Vec<Missing>,
    /// Each row that was found, with its series and window.
    pub rows: Vec<(String, Index, Row)>,
    /// The stretches that were read whole.
    pub read: Vec<(String, Range<Index>)>,
}

impl WindowReads {
    pub fn new(table: Arc<Table>, assigner: WindowAssigner) -> Self {
        Self { table, assigner, wanted: Vec::new(), rows: Vec::new(), read: Vec::new() }
    }

    /// Asks for every row of a period.
    pub fn want_period(&mut self, request: &PeriodRequest) {
        // Row keys hold the years of one century.
        let windows = request.windows.start.max(self.assigner.first_ending_after(CENTURY.start))..request.windows.end;
        if !windows.is_empty() && request.series.len() <= MAX_SERIES_BYTES {
            self.wanted.push(Missing { series: request.series.clone(), windows, limit: usize::MAX });
        }
    }

    pub fn fetch(&mut self, reader: &mut dyn Reader) -> Result<()> {
        let wanted = std::mem::take(&mut self.wanted);
        let mut short = BTreeSet::new();
        let mut long = BTreeMap::<_, BTreeSet<&str>>::new();
        for Missing { series, windows, limit } in &wanted {
            if windows.end - windows.start <= SHORT {
                short.extend(windows.clone().map(|index| (index, series.as_str())));
                self.read.push((series.clone(), windows.clone()));
            } else {
                long.entry((windows.start, windows.end, *limit)).or_default().insert(series);
            }
        }
        self.get(reader, short.into_iter().collect())?;
        for ((start, end, limit), series) in long {
            self.search_back(reader, series, start..end, limit)?;
        }
        Ok(())
    }

    /// Reads stretches that double in length, from the newest back, until each series has `limit` rows.
    fn search_back(
        &mut self,
        reader: &mut dyn Reader,
        series: BTreeSet<&str>,
        all: Range<Index>,
        limit: usize,
    ) -> Result<()> {
        let mut lacking: BTreeMap<&str, usize> = series.into_iter().map(|series| (series, limit)).collect();
        let mut width = limit.min((all.end - all.start) as usize) as Index;
        let mut end = all.end;
        while !lacking.is_empty() {
            let start = all.start.max(end - width);
            let known_rows = self.rows.len();
            self.read_stretch(reader, &lacking.keys().copied().collect::<Vec<_>>(), start..end)?;
            for (series, ..) in &self.rows[known_rows..] {
                if let Some(rows) = lacking.get_mut(series.as_str()) {
                    *rows = rows.saturating_sub(1);
                }
            }
            let done = lacking.extract_if(.., |_, rows| *rows == 0 || start == all.start);
            self.read.extend(done.map(|(series, _)| (series.into(), start..all.end)));
            end = start;
            width *= 2;
        }
        Ok(())
    }

    fn read_stretch(&mut self, reader: &mut dyn Reader, series: &[&str], mut windows: Range<Index>) -> Result<()> {
        let at_once = (KEYS_PER_SCAN / series.len()).max(1) as Index;
        while !windows.is_empty() {
            if windows.end - windows.start > at_once {
                let Some(first) = reader.first_stored(&self.table, &self.assigner, windows.clone())? else { break };
                windows.start = windows.start.max(first);
            }
            let end = windows.end.min(windows.start + at_once);
            let keys = (windows.start..end).flat_map(|index| series.iter().map(move |series| (index, *series)));
            self.get(reader, keys.collect())?;
            windows.start = end;
        }
        Ok(())
    }

    fn get(&mut self, reader: &mut dyn Reader, wanted: Vec<(Index, &str)>) -> Result<()> {
        for wanted in wanted.chunks(MAX_WANTED) {
            let keys: Vec<_> = wanted.iter().map(|(index, series)| self.assigner.row_key(*index, series)).collect();
            for ((index, series), row) in wanted.iter().zip(reader.get(&self.table, &keys)?) {
                self.rows.extend(row.map(|row| (series.to_string(), *index, row)));
            }
        }
        Ok(())
    }
}

//! The answers to a decision's reads: from the memory of the task that has each key, or else from the table.

use weir_aggregator::{Aggregation, Merged};
use weir_executor::workflow::Requests;
use weir_schemas::config::Config;
use weir_schemas::event::Event;
use weir_schemas::period::{Period, PeriodRequest};
use weir_schemas::rows::Row;
use weir_schemas::table::Tables;
use weir_schemas::time::assigner::Index;
use weir_schemas::time::zone::now;
use weir_schemas::{Error, Result};
use weir_store::Store;

use super::TIMEOUT;
use crate::checkpoint::topology::{Sharding, Topology, TopologyRecord};
use crate::task::KeyedStage;
use crate::task::reads::WindowReads;
use crate::worker::Handle;

pub(super) fn busy() -> Error {
    Error::unavailable("the pipeline is busy").hint("try again")
}

fn answer(aggregation: &Aggregation, mut merged: Merged, request: &PeriodRequest, unseen: Option<&Event>) -> Period {
    if let Some(event) = unseen {
        aggregation.add_unseen(&mut merged, request, event);
    }
    merged.answer(request.clone())
}

fn one_in_memory(stage: &KeyedStage, request: &PeriodRequest, unseen: Option<&Event>) -> Option<Period> {
    let aggregation = stage.aggregation_for(request)?;
    Some(answer(aggregation, aggregation.merge(request).ok()?, request, unseen))
}

/// `None` unless the stage has all of them. `unseen` is an event to count too.
pub(super) fn in_memory(
    stage: &KeyedStage,
    requests: &Requests,
    unseen: Option<&Event>,
) -> Option<Vec<Option<Period>>> {
    let periods = requests.iter().map(|request| match request {
        Some(request) => one_in_memory(stage, request, unseen).map(Some),
        None => Some(None),
    });
    periods.collect()
}

/// Who has which key, and where to turn for the rest.
pub(super) struct Owners<'a> {
    config: &'a Config,
    run: Option<&'a Handle>,
    store: &'a dyn Store,
    pub sharding: Sharding,
}

impl<'a> Owners<'a> {
    pub fn new(config: &'a Config, run: Option<&'a Handle>, store: &'a dyn Store) -> Result<Self> {
        let sharding = match run.filter(|run| run.is_working()) {
            Some(run) => run.sharding(),
            None if config.cluster.is_some() => TopologyRecord::read(store)?.map(|it| it.sharding).unwrap_or_default(),
            None => Sharding::default(),
        };
        Ok(Self { config, run, store, sharding })
    }

    /// May wait for tasks and for the store. `unseen` is an event to count too.
    pub fn fetch(&self, requests: &Requests, unseen: Option<&Event>) -> Result<Vec<Option<Period>>> {
        requests.iter().map(|request| request.as_ref().map(|it| self.fetch_one(it, unseen)).transpose()).collect()
    }

    fn fetch_one(&self, request: &PeriodRequest, unseen: Option<&Event>) -> Result<Period> {
        let task = Topology::of(self.config).task_of(self.sharding.route(&request.series));
        let Some(run) = self.run.filter(|run| run.owns(&task)) else {
            let table = Tables::of(self.config).windows.swap_remove(request.aggregation);
            let aggregation = Aggregation::new(self.config, &self.config.aggregations[request.aggregation], table);
            let merged = aggregation.merge_rows(self.rows(request)?.iter().map(|(_, row)| row), now())?;
            return Ok(answer(&aggregation, merged, request, unseen));
        };
        if let Some(period) =
            run.inspect(&task, TIMEOUT, |stage| one_in_memory(stage, request, unseen)).ok_or_else(busy)?
        {
            return Ok(period);
        }
        let rows = self.rows(request)?;
        let merge = |stage: &KeyedStage| {
            let aggregation = stage.aggregation_for(request).ok_or_else(busy)?;
            Ok(answer(aggregation, aggregation.merge_with(request, &rows)?, request, unseen))
        };
        run.inspect(&task, TIMEOUT, merge).ok_or_else(busy)?
    }

    fn rows(&self, request: &PeriodRequest) -> Result<Vec<(Index, Row)>> {
        let table = Tables::of(self.config).windows.swap_remove(request.aggregation);
        let mut reads = WindowReads::new(table, self.config.assigner(&self.config.aggregations[request.aggregation]));
        reads.want_period(request);
        reads.fetch(&mut { self.store })?;
        Ok(reads.rows.into_iter().map(|(_, index, row)| (index, row)).collect())
    }
}

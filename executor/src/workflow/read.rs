//! The entries under `read`: which windows each one merges, for a judged window or an event.

use std::ops::Range;
use std::sync::Arc;

use weir_schemas::config::{Aggregation, Config};
use weir_schemas::expr::{Env, Scope, Type};
use weir_schemas::key::KeyExpr;
use weir_schemas::period::{FIELDS, PeriodRequest};
use weir_schemas::time::assigner::{Index, WindowAssigner};
use weir_schemas::time::span::Span;
use weir_schemas::{Millis, rowkey};

use super::compile::{CompileError, aggregation_named, check_name, check_takes};
use super::facts::measure_fields;
use super::file::ReadSettings;

const MAX_READS: usize = 100;
const MAX_WINDOWS: Index = 10_000;

/// One entry under `read`.
#[derive(Debug)]
pub struct Read {
    pub(super) name: String,
    /// The aggregation's place in the configuration.
    pub aggregation: usize,
    pub(super) aggregation_name: String,
    pub(super) assigner: WindowAssigner,
    pub(super) event_type: String,
    /// `None` for the key of what is judged.
    pub(super) key: Option<KeyExpr>,
    windows: Index,
    offset: Index,
    /// How long before a period an `increase` can look.
    look_back: Millis,
    pub(super) fields: Arc<[(String, Type)]>,
    /// The number of the variable of its first field.
    pub(super) first_variable: usize,
}

/// What the reads of a workflow belong to.
pub(super) struct Reader<'a> {
    pub event_type: &'a str,
    /// The key of what it judges.
    pub key: &'a KeyExpr,
    /// What a read's `key` can name.
    pub key_scope: &'a Scope,
}

/// Compiles the reads, fills in their aggregations, and adds their names to `scope`.
pub(super) fn compile<'a>(
    written: impl ExactSizeIterator<Item = (&'a String, &'a mut ReadSettings)>,
    reader: &Reader<'_>,
    config: &Config,
    scope: &mut Scope,
) -> Result<Arc<[Read]>, CompileError> {
    if written.len() > MAX_READS {
        return Err(CompileError::new("read", format!("there are more than {MAX_READS}")));
    }
    let mut reads = Vec::new();
    for (name, settings) in written {
        let setting = |key: &str| format!("read.{name}.{key}");
        check_name(&format!("read.{name}"), name, scope)?;
        let (place, aggregation) = aggregation_named(&setting("aggregation"), settings.aggregation.as_deref(), config)?;
        settings.aggregation = Some(aggregation.name.clone());
        let event_type = settings.event_type.as_deref().unwrap_or(reader.event_type);
        check_takes(&setting("type"), aggregation, event_type)?;
        let built_in = FIELDS.iter().map(|field| (field.to_string(), Type::Number));
        let fields: Arc<[_]> = built_in.chain(measure_fields(aggregation)).collect();
        let assigner = config.assigner(aggregation);
        reads.push(Read {
            name: name.clone(),
            aggregation: place,
            aggregation_name: aggregation.name.clone(),
            assigner,
            event_type: event_type.into(),
            key: key_of(&setting("key"), settings, aggregation, reader)?,
            windows: windows_of(&setting("over"), settings.over, aggregation)?,
            offset: offset_of(&setting("offset"), settings.offset, &assigner)?,
            look_back: aggregation.look_back(),
            fields: fields.clone(),
            first_variable: scope.variables(),
        });
        scope.record(name, fields);
    }
    Ok(reads.into())
}

fn key_of(
    setting: &str,
    settings: &ReadSettings,
    aggregation: &Aggregation,
    reader: &Reader<'_>,
) -> Result<Option<KeyExpr>, CompileError> {
    let own = KeyExpr::of_paths(&aggregation.key);
    let key = match &settings.key {
        Some(source) => {
            KeyExpr::compile(source.parts(), reader.key_scope).map_err(|it| CompileError::new(setting, it))?
        }
        None if reader.key_scope.has_event() => own.clone(),
        None => reader.key.clone(),
    };
    if key.parts() != own.parts() {
        let problem = format!("the key of aggregation {} is [{own}], and this one is [{key}]", aggregation.name);
        return Err(CompileError::new(setting, problem).hint("give the read a `key` with one expression for each part"));
    }
    let is_readers = key.to_string() == reader.key.to_string() || key.to_string() == "key" && reader.key.parts() == 1;
    Ok(if is_readers { None } else { Some(key) })
}

fn windows_of(setting: &str, over: Option<Span>, aggregation: &Aggregation) -> Result<Index, CompileError> {
    let (Some(over), size, name) = (over, aggregation.size, &aggregation.name) else { return Ok(1) };
    if aggregation.is_sliding() {
        return Err(CompileError::new(setting, format!("the windows of {name} slide, so they cannot be merged"))
            .hint("leave `over` out to read one window, or name an aggregation with no `slide`"));
    }
    let windows = over.millis() / size.millis();
    if windows < 1 || over.millis() % size.millis() != 0 {
        let near = Span(windows.max(1) * size.millis());
        return Err(CompileError::new(setting, format!("{over} is not a multiple of {size}, the size of {name}"))
            .hint(format!("write such as {near}, or name an aggregation with smaller windows")));
    }
    if windows > MAX_WINDOWS {
        return Err(CompileError::new(
            setting,
            format!("{over} is {windows} windows of {name}; the limit is {MAX_WINDOWS}"),
        )
        .hint("name an aggregation with larger windows"));
    }
    Ok(windows)
}

fn offset_of(setting: &str, offset: Option<Span>, assigner: &WindowAssigner) -> Result<Index, CompileError> {
    let (offset, slide) = (offset.unwrap_or(Span(0)), assigner.slide());
    if offset.millis() < 0 || offset.millis() % slide != 0 {
        return Err(CompileError::new(setting, format!("{offset} is not a positive multiple of {}", Span(slide)))
            .hint("a period can be moved back by whole windows only"));
    }
    Ok(offset.millis() / slide)
}

impl Read {
    fn ending_with(&self, last: Index) -> Range<Index> {
        last + 1 - self.offset - self.windows..last + 1 - self.offset
    }

    /// How many windows it merges.
    pub fn windows(&self) -> usize {
        self.windows as usize
    }

    /// Its windows, for an event at this time.
    pub fn windows_at(&self, time: Millis) -> Range<Index> {
        self.ending_with(self.assigner.first_ending_after(time))
    }

    /// Its windows, for a judged window with this end.
    pub(super) fn windows_until(&self, end: Millis) -> Range<Index> {
        self.ending_with(self.assigner.first_ending_after(end) - 1)
    }

    /// How long before what is judged an event can count in it.
    pub fn reach(&self) -> Millis {
        (self.windows + self.offset + 1) * self.assigner.slide() + self.assigner.size() + self.look_back
    }

    /// `None` if its `key` has an error. `own_key` is the encoded key of what is judged.
    pub(super) fn request(&self, windows: Range<Index>, own_key: &str, env: Env<'_, '_>) -> Option<PeriodRequest> {
        let mut series = String::with_capacity(own_key.len() + 1 + self.event_type.len());
        match &self.key {
            Some(key) => key.encode(env, &mut series).ok()?,
            None => series.push_str(own_key),
        }
        series.push(':');
        rowkey::push_part(&mut series, &self.event_type);
        Some(PeriodRequest { aggregation: self.aggregation, series, windows, offset: self.offset })
    }
}

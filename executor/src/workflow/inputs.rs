//! What a workflow's expressions are, and whether they need its events to have a value.

use weir_schemas::config::Config;
use weir_schemas::expr::Expr;

use super::{Subject, Workflow};

/// The fields of a window that are made of its events' values. `valueCount` is not: it asks whether there are any.
const OF_VALUES: [&str; 6] = ["sum", "avg", "max", "min", "variance", "stddev"];

impl Workflow {
    /// Each expression, with the setting that holds it, such as `rules.hot`.
    pub fn expressions(&self) -> Vec<(String, &Expr)> {
        let mut all: Vec<_> = self.matcher.iter().map(|expr| ("match".to_owned(), expr)).collect();
        all.extend(self.flow.rules.iter().map(|(name, expr)| (format!("rules.{name}"), expr)));
        all.extend(self.flow.expressions().skip(self.flow.rules.len()).map(|expr| ("flow".into(), expr)));
        if let Some(alerting) = &self.alerting {
            all.extend(alerting.expressions());
        }
        for (place, step) in self.pattern.iter().flat_map(|pattern| pattern.steps.iter().enumerate()) {
            all.extend(step.test.iter().map(|test| (format!("sequence.steps[{place}].where"), test)));
        }
        all
    }

    /// The event types that it names, each with the setting that does.
    pub fn named_types(&self) -> Vec<(String, &str)> {
        let mut types = match &self.subject {
            Subject::Windows { event_type, .. } | Subject::Events { event_type, .. } => {
                vec![("type".into(), &**event_type)]
            }
            Subject::Join { .. } | Subject::Sequence => Vec::new(),
        };
        for (place, step) in self.pattern.iter().flat_map(|pattern| pattern.steps.iter().enumerate()) {
            types.push((format!("sequence.steps[{place}].type"), &step.event_type));
        }
        for read in self.reads.iter() {
            if types.iter().all(|(_, known)| *known != read.event_type) {
                types.push((format!("read.{}.type", read.name), &read.event_type));
            }
        }
        types
    }

    /// Whether any of its expressions reads the table at this place in the configuration.
    pub fn reads_table(&self, place: usize) -> bool {
        let in_keys = self.reads.iter().any(|read| read.key.as_ref().is_some_and(|key| key.reads_table(place)));
        in_keys || self.expressions().iter().any(|(_, expr)| expr.reads_table(place))
    }

    /// The types of the events whose value it reads, by itself or in a window's fields.
    pub fn valued_types<'a>(&'a self, config: &'a Config) -> Vec<&'a str> {
        let expressions = self.expressions();
        let names = |name: &str| expressions.iter().any(|(_, expr)| expr.names(name));
        let mut types = Vec::new();
        match &self.subject {
            Subject::Windows { index, event_type, .. } => {
                let measures = config.aggregations.get(*index).into_iter().flat_map(|each| &each.measures);
                let of_value = measures.filter(|(_, it)| it.path().is_some_and(|path| path.to_string() == "value"));
                let mut fields = OF_VALUES.into_iter().chain(of_value.map(|(name, _)| name.as_str()));
                let in_history = |field| expressions.iter().any(|(_, expr)| reads_of_history(expr, field));
                let in_match = self.matcher.as_ref().is_some_and(|expr| expr.names("value"));
                if in_match || fields.any(|field| names(field) || in_history(field)) {
                    types.push(event_type.as_str());
                }
            }
            Subject::Join { index, .. } => {
                let Some(join) = config.joins.get(*index) else { return types };
                for (name, event_type) in [("left.value", &join.left), ("right.value", &join.right)] {
                    if names(name) {
                        types.push(event_type);
                    }
                }
            }
            Subject::Events { event_type, .. } => types.extend(names("value").then_some(event_type.as_str())),
            Subject::Sequence => {
                for step in self.pattern.iter().flat_map(|pattern| &pattern.steps) {
                    let in_test = step.test.as_ref().is_some_and(|test| test.names("value"));
                    if in_test || names(&format!("{}.value", step.name)) {
                        types.push(&step.event_type);
                    }
                }
            }
        }
        for read in self.reads.iter() {
            if OF_VALUES.iter().any(|field| names(&format!("{}.{field}", read.name))) {
                types.push(&read.event_type);
            }
        }
        types
    }
}

/// A macro's variable leaves no name behind, so `history.all(h, h.avg > 5)` has to be told by its text.
fn reads_of_history(expr: &Expr, field: &str) -> bool {
    let (source, suffix) = (expr.to_string(), format!(".{field}"));
    let mut chains = source.split(|c: char| !c.is_alphanumeric() && !"_.(".contains(c));
    let is_a_window_s =
        |chain: &str| chain.ends_with(&suffix) && !chain.contains("params.") && !chain.contains("args.");
    expr.input_names().any(|name| name.starts_with("history")) && chains.any(is_a_window_s)
}

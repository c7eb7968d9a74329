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
            all.extend(alerting.until.iter().map(|expr| ("alert.until".into(), expr)));
            all.extend(alerting.message.expressions().map(|expr| ("alert.message".into(), expr)));
        }
        all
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

//! The files that a workflow's text names. They can be listed even if the rest of the workflow is wrong.

use std::path::PathBuf;

use serde_json::Value as Json;
use weir_schemas::yaml;

/// A workflow's id, and the paths in its text, as they are written there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct References {
    /// `None` if the text has no valid `id`.
    pub id: Option<u64>,
    /// The path in `params: {file: PATH}`.
    pub params: Option<PathBuf>,
    /// The paths that its tests give as `events`.
    pub events: Vec<PathBuf>,
}

impl References {
    /// Text that is not YAML names nothing.
    pub fn of(text: &str) -> Self {
        let Ok(file) = yaml::parse::<Json>("", text) else { return Self::default() };
        let tests = file["tests"].as_array().into_iter().flatten();
        Self {
            id: file["id"].as_u64(),
            params: file["params"].as_object().and_then(super::params_path).map(PathBuf::from),
            events: tests.filter_map(|test| test["events"].as_str()).map(PathBuf::from).collect(),
        }
    }
}

//! The files in the configuration's `workflows` folder, by the id that each has. They are not compiled, so a file with a
//! mistake in a rule is still known as its workflow's file.

use std::path::PathBuf;

use weir_executor::workflow::References;
use weir_schemas::config::Config;
use weir_schemas::yaml;

pub struct WorkflowFiles(Vec<WorkflowFile>);

pub struct WorkflowFile {
    pub path: PathBuf,
    pub references: References,
}

impl WorkflowFiles {
    /// Blocks. What cannot be read is left out, since the run reports it.
    pub fn read(config: &Config) -> Self {
        let mut paths = Vec::new();
        if config.workflows.is_file() {
            paths.push(config.workflows.clone());
        }
        for entry in std::fs::read_dir(&config.workflows).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().to_lowercase();
            if !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml")) {
                paths.push(entry.path());
            }
        }
        paths.sort();
        let mut files = Vec::new();
        for path in paths {
            if let Ok(text) = yaml::read_text(&path) {
                files.push(WorkflowFile { references: References::of(&text), path });
            }
        }
        Self(files)
    }

    /// A workflow can have one file for its active version and another for its shadow.
    pub fn of(&self, workflow: u64) -> impl Iterator<Item = &WorkflowFile> {
        self.0.iter().filter(move |file| file.references.id == Some(workflow))
    }
}

impl WorkflowFile {
    /// Without its folder.
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }
}

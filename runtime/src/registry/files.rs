//! The workflow files of a folder: `*.yaml` and `*.yml`, but for hidden ones and those that hold another's `params`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use weir_executor::Workflow;
use weir_schemas::config::Config;
use weir_schemas::{Error, Result};

/// The workflows in a file or folder; none if there is no such path.
pub fn read_files(path: &Path, config: &Config) -> Result<Vec<Workflow>> {
    read_each(&list(path)?, config).into_iter().collect()
}

/// In the order of their names.
pub(super) fn list(path: &Path) -> Result<Vec<PathBuf>> {
    if path.exists() && !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = std::fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = match entries {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        other => other.map_err(|error| Error::usage(format!("cannot read {}", path.display())).detail(error))?,
    };
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml")) && !file.is_dir()
    });
    files.sort();
    Ok(files)
}

/// Those of these workflows whose files a run would find at `path`.
pub(super) fn watched<'a>(workflows: &'a [Workflow], path: &Path) -> Vec<&'a Workflow> {
    let files: Vec<_> = list(path).unwrap_or_default().iter().filter_map(|file| file.canonicalize().ok()).collect();
    let is_watched =
        |workflow: &&Workflow| Path::new(workflow.origin()).canonicalize().is_ok_and(|file| files.contains(&file));
    workflows.iter().filter(is_watched).collect()
}

pub(super) fn params_files(files: &[PathBuf]) -> Vec<PathBuf> {
    files.iter().filter_map(|file| Workflow::params_file(file)).collect()
}

/// A result for each workflow. Two files that would keep replacing each other are both refused.
pub(super) fn read_each(files: &[PathBuf], config: &Config) -> Vec<Result<Workflow>> {
    let params: Vec<_> = params_files(files).iter().filter_map(|file| file.canonicalize().ok()).collect();
    let is_params = |file: &PathBuf| files.len() > 1 && file.canonicalize().is_ok_and(|file| params.contains(&file));
    let read: Vec<_> = files.iter().filter(|file| !is_params(file)).map(|file| Workflow::read(file, config)).collect();
    let alone = |workflow: Workflow| match read.iter().flatten().find(|other| are_rivals(&workflow, other)) {
        Some(other) => {
            let id = workflow.id().workflow;
            Err(Error::usage(format!("{} and {} both have the id {id}", workflow.origin(), other.origin()))
                .hint("give each workflow an id of its own, or each of its files a different `version`"))
        }
        None => Ok(workflow),
    };
    read.iter().map(|workflow| workflow.clone().and_then(alone)).collect()
}

fn are_rivals(a: &Workflow, b: &Workflow) -> bool {
    let versions = [a.id().version, b.id().version];
    let clash = if versions.contains(&0) { a.is_shadow() == b.is_shadow() } else { versions[0] == versions[1] };
    a.origin() != b.origin() && a.id().workflow == b.id().workflow && clash
}

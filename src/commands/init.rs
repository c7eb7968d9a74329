//! `weir init`: a first configuration for the user's own data.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use serde_json::{Map, Value, json};
use weir_ingest::guess::{Guess, guess};
use weir_ingest::source::files;
use weir_runtime::tools::sample;
use weir_schemas::config::Config;
use weir_schemas::{Error, yaml};

use super::Common;
use crate::listing::printable;
use crate::output;

const SAMPLE: usize = 1000;
const USUAL: &str = "weir.yaml";
const HEADING: &str = "# Guessed by `weir init`. `weir preview` shows how records are read with it.\n\n";

#[derive(Args)]
pub struct Init {
    /// A JSON, CSV or Parquet file, or - for standard input
    #[arg(required_unless_present = "kafka")]
    file: Option<PathBuf>,
    /// Sample the configured Kafka topics, in place of a file
    #[arg(long, conflicts_with = "file")]
    kafka: bool,
    #[command(flatten)]
    common: Common,
}

impl Init {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        // --config names the file to write, unless it has the topics to read.
        let given = self.common.config.as_deref();
        let base = given.or(Some(Path::new(USUAL))).filter(|path| self.kafka && path.exists());
        let target = match (base, given) {
            (Some(base), _) => base.with_file_name(USUAL),
            (None, given) => given.unwrap_or(Path::new(USUAL)).into(),
        };
        let (records, name, origin) = self.sample(base)?;
        if !records.iter().any(|record| record.starts_with('{')) {
            let hint = "weir reads JSON objects, and tables that have a row of column names";
            return Err(Error::failure(format!("found no record to guess from in {origin}")).hint(hint).into());
        }
        let guess = guess(&records, &name)?;
        let is_written = target.symlink_metadata().is_err();
        if is_written {
            let text = [HEADING, &self.other_settings(base)?, &guess.yaml].concat();
            let written = File::create_new(&target).and_then(|mut file| file.write_all(text.as_bytes()));
            written.map_err(|cause| Error::failure(format!("cannot write {}", target.display())).detail(cause))?;
        }
        self.print(
            &guess,
            &format!("{} of {origin}", output::counted(records.len() as u64, "record")),
            &target,
            is_written,
        )?;
        // With --kafka the file is expected, since it names the topics.
        if is_written || self.kafka {
            return Ok(ExitCode::SUCCESS);
        }
        let hint = "copy the lines above into it, or name a new file with --config";
        Err(Error::failure(format!("{} exists, and was left as it is", target.display())).hint(hint).into())
    }

    /// The records, a type for those that name none, and where they are from.
    fn sample(&self, base: Option<&Path>) -> weir_schemas::Result<(Vec<String>, String, String)> {
        let Some(file) = &self.file else {
            let config = base.map_or_else(|| Ok(Config::default()), |base| Config::load(Some(base)))?;
            let kafka = config.source.kafka.unwrap_or_default();
            return Ok((sample::records(&kafka, SAMPLE)?, kafka.topics[0].clone(), kafka.topics.join(", ")));
        };
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let stem = name.split('.').find(|part| part.contains(char::is_alphanumeric)).unwrap_or("event");
        let stem = stem[..stem.floor_char_boundary(100)].into();
        Ok((files::sample(file, SAMPLE)?.records, stem, file.display().to_string()))
    }

    /// What the new file needs to read the same topics.
    fn other_settings(&self, base: Option<&Path>) -> weir_schemas::Result<String> {
        let Some(base) = base else { return Ok(if self.kafka { "source:\n  kafka: {}\n\n" } else { "" }.into()) };
        // The text is taken as it stands, so that no secret from the environment gets into the file.
        let text = yaml::read_text(base)?;
        let Ok(mut settings) = serde_json::from_str::<Map<String, Value>>(&text) else {
            let mut is_kept = true;
            let kept = text.lines().filter(|line| {
                if line.starts_with(char::is_alphabetic) {
                    is_kept = !line.starts_with("map:") && !line.starts_with("values:");
                }
                is_kept
            });
            return Ok(kept.map(|line| format!("{line}\n")).collect::<String>() + "\n");
        };
        settings.retain(|key, _| key != "map" && key != "values");
        Ok(settings.iter().map(|(key, value)| format!("{key}: {value}\n")).collect::<String>() + "\n")
    }

    fn print(&self, guess: &Guess, sample: &str, target: &Path, is_written: bool) -> std::io::Result<()> {
        if self.common.json {
            let guessed: Map<_, _> = guess.choices.iter().map(|(key, why)| (key.clone(), json!(why))).collect();
            return output::json_line(
                &json!({"file": target, "written": is_written, "guessed": guessed, "yaml": guess.yaml}),
            );
        }
        if !is_written {
            eprintln!("{} is not overwritten. From {sample}, these lines would go into it:\n", target.display());
            return output::line(guess.yaml.trim_end());
        }
        output::line(format_args!("Wrote {}, with these guesses from {sample}:\n", target.display()))?;
        for (key, why) in &guess.choices {
            output::line(format_args!("  {key:<11}{}", printable(why)))?;
        }
        let file = self.file.iter().map(|file| format!(" {}", output::shell_word(file))).collect::<String>();
        let flags = if target == Path::new(USUAL) {
            String::new()
        } else {
            format!(" --config {}", output::shell_word(target))
        };
        output::line(format_args!(
            "\nCheck them with `weir preview{file}{flags}`, and then use `weir run{file}{flags}`."
        ))
    }
}

//! The schemas of framed values, from a Confluent schema registry. An id's schema never changes, so each is asked for once.

mod avro;
mod client;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use weir_schemas::Result;
use weir_schemas::config::Kafka;
use weir_support::Backoff;

use self::avro::AvroSchema;
use self::client::{Client, Document, Failure, Reference};
use super::Control;
use super::framing::{Frame, Unframed};

/// Values that only look framed may each have an id of their own.
const MAX_SCHEMAS: usize = 1000;
const MAX_REFERENCES: usize = 200;
/// An id that the registry did not know is asked for again after this long, since schemas can be imported.
const ASK_AGAIN: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// How the values of one id are read.
enum Schema {
    Json,
    Avro(Box<AvroSchema>),
    /// They are rejected, for this cause.
    Unusable {
        cause: String,
        asked_at: Instant,
    },
}

pub struct Registry {
    client: Client,
    schemas: HashMap<u32, Schema>,
}

impl Registry {
    /// `None` if the settings name none. It is not contacted until a value needs it.
    pub fn of(settings: &Kafka) -> Result<Option<Self>> {
        let Some(url) = &settings.schema_registry else { return Ok(None) };
        Ok(Some(Self { client: Client::new(url)?, schemas: HashMap::new() }))
    }

    /// Fetches the schemas that it lacks, and waits out the registry's outages. It calls `before_asking` if there are
    /// any. False if the reader was stopped first.
    pub fn learn(&mut self, ids: impl Iterator<Item = u32>, control: &Control, before_asking: impl FnOnce()) -> bool {
        let mut ids: BTreeSet<u32> = ids.collect();
        if self.schemas.len() > MAX_SCHEMAS {
            self.schemas.retain(|id, _| ids.contains(id));
        }
        ids.retain(|id| match self.schemas.get(id) {
            Some(Schema::Unusable { asked_at, .. }) => asked_at.elapsed() >= ASK_AGAIN,
            known => known.is_none(),
        });
        if !ids.is_empty() {
            before_asking();
        }
        for id in ids {
            let Some(schema) = self.wait_for(id, control) else { return false };
            self.schemas.insert(id, schema);
        }
        true
    }

    /// The JSON of a value whose schema it has [learnt](Self::learn).
    pub fn unframe<'a>(&self, frame: Frame<'a>) -> Unframed<'a> {
        let id = frame.schema_id;
        match &self.schemas[&id] {
            Schema::Json => Ok(frame.data.into()),
            Schema::Avro(schema) => match schema.to_json(frame.data) {
                Ok(json) => Ok(json.into_bytes().into()),
                Err(cause) => Err(format!("the value is not Avro of the schema id {id}: {cause}")),
            },
            Schema::Unusable { cause, .. } => Err(format!("the value has the schema id {id}, but {cause}")),
        }
    }

    /// Logs each cause of an outage once. `None` if the reader was stopped.
    fn wait_for(&self, id: u32, control: &Control) -> Option<Schema> {
        let (address, mut backoff, mut logged) =
            (self.client.address(), Backoff::new(FIRST_PAUSE, LONGEST_PAUSE), None);
        while !control.is_stopped() {
            let schema = match self.fetch(id) {
                Ok(schema) => schema,
                Err(Failure::Unusable(cause)) => Schema::Unusable { cause, asked_at: Instant::now() },
                Err(Failure::Away(cause)) => {
                    if logged.as_ref() != Some(&cause) {
                        tracing::warn!(
                            "waiting for the schema registry at {address}, and reading no more until it gives the \
                             schema id {id}: {cause}"
                        );
                        logged = Some(cause);
                    }
                    backoff.fail();
                    control.sleep(backoff.pause());
                    continue;
                }
            };
            if backoff.succeed() {
                tracing::info!("the schema registry at {address} answers again");
            }
            return Some(schema);
        }
        None
    }

    fn fetch(&self, id: u32) -> std::result::Result<Schema, Failure> {
        let Document { schema, schema_type, references } = self.client.schema(id)?;
        match schema_type.as_deref().unwrap_or("AVRO") {
            "JSON" => Ok(Schema::Json),
            "AVRO" => {
                let mut referred = Vec::new();
                self.follow(references.unwrap_or_default(), &mut Vec::new(), &mut referred)?;
                let parsed = AvroSchema::parse(&schema, &referred);
                let unreadable = |cause| Failure::Unusable(format!("that schema cannot be read: {cause}"));
                Ok(Schema::Avro(Box::new(parsed.map_err(unreadable)?)))
            }
            other => Err(Failure::Unusable(format!("that schema is {other}, and weir reads only AVRO and JSON"))),
        }
    }

    /// Adds the text of each schema that is referred to, after those that it refers to itself.
    fn follow(
        &self,
        references: Vec<Reference>,
        visited: &mut Vec<Reference>,
        texts: &mut Vec<String>,
    ) -> std::result::Result<(), Failure> {
        for reference in references {
            // Avro can have only one type of each name, whatever its version.
            if visited.iter().any(|known| known.name == reference.name) {
                continue;
            }
            if visited.len() == MAX_REFERENCES {
                return Err(Failure::Unusable(format!("that schema refers to over {MAX_REFERENCES} others")));
            }
            let document = self.client.referred(&reference)?;
            visited.push(reference);
            self.follow(document.references.unwrap_or_default(), visited, texts)?;
            if !texts.contains(&document.schema) {
                texts.push(document.schema);
            }
        }
        Ok(())
    }
}

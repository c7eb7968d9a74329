//! What comes with a record's bytes, for `map` to read.

use weir_schemas::Millis;

/// Where a record came from, and what its broker says of it.
#[derive(Clone, Debug, Default)]
pub struct Envelope<'a> {
    /// The topic or queue. For a file, its name without the folder.
    pub topic: &'a str,
    /// The message's key.
    pub key: Option<&'a [u8]>,
    /// The message's headers. They may be left out unless [`super::Parser::reads_headers`].
    pub headers: Vec<(&'a str, &'a [u8])>,
    /// The broker's timestamp.
    pub received: Option<Millis>,
}

impl<'a> Envelope<'a> {
    /// What a stored reject still knows of its envelope, from its [origin](crate::record::Reject::origin).
    pub fn of_reject(origin: &'a str, received: Option<Millis>) -> Self {
        let topic = match origin.strip_prefix("topic ").or(origin.strip_prefix("queue ")) {
            Some(rest) => rest.split(", ").next().unwrap_or_default(),
            // A file's origin goes on with a row or a line.
            None => {
                let is_numbered = |(_, number): &(&str, &str)| number.starts_with(|c: char| c.is_ascii_digit());
                let file = origin.rsplit_once(", row ").or(origin.rsplit_once(':')).filter(is_numbered);
                file.and_then(|(path, _)| path.rsplit('/').next()).unwrap_or_default()
            }
        };
        Self { topic, received, ..Self::default() }
    }
}

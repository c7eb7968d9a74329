//! How handing a request's body to Kafka can fail.

use weir_schemas::Error;

/// Why a body was not handed on, or not all of it.
#[derive(Debug)]
pub enum ForwardError {
    /// Sending it again would not help.
    TooLarge(Error),
    /// It cannot be read, or Kafka did not take it. The error's kind says which.
    Other(Error),
}

impl From<Error> for ForwardError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

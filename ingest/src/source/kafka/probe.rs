//! Watches a source's topics without reading them.

use weir_schemas::Result;
use weir_schemas::config::Kafka;

use super::observer::Observer;
use super::survey::Surveyor;

/// Asks the brokers about every partition. A cluster needs one, since a deleted topic is assigned to no reader.
pub struct Probe {
    surveyor: Surveyor,
    is_out: bool,
}

impl Probe {
    /// Makes its client, which connects when it is first used.
    pub fn new(settings: &Kafka) -> Result<Self> {
        Ok(Self { surveyor: Surveyor::new(settings)?, is_out: false })
    }

    /// Tells the observer what the brokers say now, and logs each outage once.
    pub fn survey(&mut self, observer: &dyn Observer) {
        let survey = self.surveyor.survey();
        observer.surveyed(&survey.ends, survey.trouble.is_none());
        survey.log_change(self.is_out, &self.surveyor.settings);
        self.is_out = survey.trouble.is_some();
    }
}

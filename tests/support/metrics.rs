//! A run's metrics and readiness, as Prometheus and a load balancer see them.

use std::collections::BTreeMap;

use super::job::{Job, Running};

const LISTENING: &str = "listening on ";

pub struct Metrics {
    pub url: String,
}

impl Metrics {
    /// Starts a run that listens.
    pub fn start(job: &Job, flags: &[&str]) -> (Running, Self) {
        let earlier = job.log().matches(LISTENING).count();
        let run = job.start(&[flags, &["--listen", "127.0.0.1:0"]].concat());
        job.wait_until(|| job.log().matches(LISTENING).count() > earlier);
        let url = job.log().rsplit(LISTENING).next().unwrap().split_whitespace().next().unwrap().into();
        (run, Self { url })
    }

    pub fn agent() -> ureq::Agent {
        ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into()
    }

    pub fn is_ready(&self) -> bool {
        Self::agent().get(format!("{}/readyz", self.url)).call().unwrap().status() == 200
    }

    /// Each sample, by its name and labels.
    pub fn all(&self) -> BTreeMap<String, f64> {
        let text =
            Self::agent().get(format!("{}/metrics", self.url)).call().unwrap().body_mut().read_to_string().unwrap();
        let samples = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
        samples.map(|(series, value)| (series.into(), value.parse().unwrap())).collect()
    }

    /// A metric's sum over all its labels. `None` if it has no sample.
    pub fn get(&self, name: &str) -> Option<f64> {
        let samples = self.all().into_iter().filter(|(series, _)| series.split('{').next() == Some(name));
        samples.map(|(_, value)| value).reduce(|sum, value| sum + value)
    }
}

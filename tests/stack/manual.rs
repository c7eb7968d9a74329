//! The pages of the manual that need servers, or tools that `tests/run` installs: curl, sqlite3 and Python.

use crate::support::manual::follow;

#[test]
fn tutorial() {
    follow("docs/tutorial.md");
}

#[test]
fn run_a_cluster() {
    follow("docs/guides/run-a-cluster.md");
}

#[test]
fn send_events_over_http() {
    follow("docs/guides/send-events-over-http.md");
}

#[test]
fn back_up_and_restore() {
    follow("docs/guides/back-up-and-restore.md");
}

#[test]
fn grafana_and_notebooks() {
    follow("docs/guides/grafana-and-notebooks.md");
}

//! Reference tables in HBase.

use serde_json::json;

use crate::support::job::Job;

#[test]
fn large_loads_and_puts_side_by_side_are_all_kept() {
    let job = &Job::on_stack(json!({"tables": {"blocked": {"key": "card"}}}));
    // Each load takes several chunks, and the fourth finds a snapshot due.
    for round in 0..4 {
        let rows: String = (0..20_000).map(|card| format!("{card},{round}\n")).collect();
        job.write("cards.csv", &format!("card,round\n{rows}"));
        assert_eq!(job.last(&["table", "load", "blocked", "cards.csv"])["changed"], 20_000);
    }
    std::thread::scope(|scope| {
        for key in ["a", "b", "c", "d"] {
            scope.spawn(move || job.exits(0, &["table", "put", "blocked", key]));
        }
    });
    job.exits(0, &["table", "delete", "blocked", "0"]);
    let table = job.last(&["table", "list"]);
    assert_eq!([&table["rows"], &table["version"]], [20_003, 9]);
    assert_eq!(job.last(&["table", "get", "blocked", "7"])["row"], json!({"card": 7, "round": 3}));
}

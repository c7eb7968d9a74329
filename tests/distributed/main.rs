//! Regions that split, move and lose their server. It needs `deploy/stack up distributed`, and fails without it.

#[path = "../support/mod.rs"]
mod support;

use std::time::Duration;

use serde_json::json;

use crate::support::job::{DWS, Job, load};
use crate::support::stack;

/// Records go to Kafka in parts of this size while HBase is disturbed.
const PART: usize = 100;

#[test]
fn a_split_a_move_and_a_killed_region_server_cost_no_row() {
    let job = Job::on_stack(json!({"time": {"refresh": "500ms"}}));
    let table = |name: &str| format!("{}:{name}", job.name.as_ref().unwrap());
    let records = job.troubled(load() * 4);
    let (start, rest) = records.split_at(records.len() / 10);
    job.send(None, start);
    let run = job.start(&[]);
    job.wait_until(|| job.read() == start.len());

    let mut parts = rest.chunks(PART);
    let mut under_load = |disturb: &(dyn Fn() + Sync)| {
        let before = job.read();
        std::thread::scope(|scope| {
            let disturbance = scope.spawn(disturb);
            while !disturbance.is_finished() {
                job.send(None, parts.next().expect("the load outlasts the disturbances"));
                std::thread::sleep(Duration::from_millis(200));
            }
        });
        job.wait_until(|| job.read() > before);
    };
    under_load(&|| assert_eq!(stack::admin(&["split", &table("t_ods_event")]), "8"));
    under_load(&|| assert_eq!(stack::admin(&["split", &table(DWS)]), "2"));
    under_load(&|| assert_eq!(stack::admin(&["move", &table("t_ods_event")]), "8"));
    under_load(&|| assert_eq!(stack::admin(&["move", &table("t_sys_state")]), "1"));
    // One after the other, so that `hbase:meta` loses its server too.
    for server in ["region1", "region2"] {
        under_load(&|| {
            stack::control("kill", server);
            std::thread::sleep(Duration::from_secs(2));
            stack::control("start", server);
        });
    }

    job.send(None, &parts.flatten().collect::<Vec<_>>());
    job.wait_until(|| job.read() == records.len());
    run.stop();
    job.assert_exact(records.len());
}

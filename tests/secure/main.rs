//! Kerberos and TLS. These need `deploy/stack up secure`, and fail without it.

#[path = "../support/mod.rs"]
mod support;

mod kafka;

use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::job::{Job, TEN, event};
use crate::support::manual::follow;
use crate::support::proxy::Proxy;
use crate::support::stack;

/// Longer than a ticket of the principal `brief` lasts.
const EXPIRY: Duration = Duration::from_secs(7);

/// Tables that `weir` and `brief` may use, and `guest` may not. Each grant starts a JVM, so the tests share them.
static JOB: LazyLock<Mutex<Job>> = LazyLock::new(|| {
    let mut job = Job::on_stack(json!({}));
    stack::admin(&["grant", "weir,brief", &format!("SYSTEM,{}", job.name.as_ref().unwrap())]);
    job.send(None, &[json!([])]);
    job.environment = vec![
        ("KRB5_CONFIG", stack::file("kerberos/krb5.conf")),
        ("KRB5CCNAME", job.path("tickets").display().to_string()),
    ];
    Mutex::new(job)
});

/// The job, with an empty ticket cache.
fn job() -> MutexGuard<'static, Job> {
    let job = JOB.lock().unwrap_or_else(PoisonError::into_inner);
    let _ = std::fs::remove_file(job.path("tickets"));
    job
}

/// A server's principal has its name, and not its address.
fn named(address: String) -> String {
    address.replace("127.0.0.1", "localhost")
}

fn keytab(principal: &str) -> String {
    stack::file(&format!("kerberos/{principal}.keytab"))
}

fn login(principal: &str) -> Value {
    json!({"principal": format!("{principal}@WEIR.TEST"), "keytab": keytab(principal)})
}

fn tls() -> Value {
    json!({"ca": stack::file("tls/ca.pem"), "cert": stack::file("tls/cert.pem"), "key": stack::file("tls/key.pem")})
}

/// The settings of `store.hbase` for each transport, with this login.
fn transports(kerberos: Option<Value>) -> [Value; 2] {
    [json!({"rpc": [named(stack::master())]}), json!({"thrift": [named(stack::thrift())]})].map(|mut hbase| {
        if let Some(kerberos) = &kerberos {
            hbase["kerberos"] = kerberos.clone();
        }
        hbase
    })
}

fn use_hbase(job: &Job, hbase: &Value) {
    job.configure(json!({"store": {"hbase": hbase}}));
}

fn kinit(job: &Job, principal: &str) {
    let mut kinit = Command::new("kinit");
    kinit.args(["-k", "-t", &keytab(principal), principal]).envs(job.environment.clone());
    assert!(kinit.status().unwrap().success());
}

/// Events that no other call has given, and more than fit into one wrapped message.
fn new_events() -> Vec<Value> {
    let principal = stack::unique_name();
    (0..1000).map(|number| event(TEN + number, &principal, json!("x".repeat(200)))).collect()
}

#[track_caller]
fn assert_stores(job: &Job, hbase: &Value) {
    use_hbase(job, hbase);
    let (before, events) = (job.count("t_ods_event"), new_events());
    job.run(&events, &[]);
    assert_eq!(job.count("t_ods_event"), before + 1000, "{hbase}");
    let principal = events[0]["source"]["principals"][0].as_str().unwrap();
    assert_eq!(job.lines(0, &["events", "--principal", principal, "--limit", "2000"]).len(), 1000, "{hbase}");
}

#[track_caller]
fn assert_refused(job: &Job, hbase: &Value, code: i32, words: &[&str]) {
    use_hbase(job, hbase);
    let said = job.says(code, &["run", "--until-caught-up"]);
    assert!(words.iter().all(|word| said.contains(word)), "{hbase}\n{said}");
}

#[test]
fn a_keytab_logs_in_by_every_way() {
    let job = job();
    for hbase in transports(Some(login("weir"))) {
        assert_stores(&job, &hbase);
    }
    assert_stores(&job, &json!({"zookeeper": [stack::zookeeper()], "kerberos": login("weir")}));
    assert_stores(&job, &json!({"rpc": [named(stack::master())], "kerberos": login("weir"), "tls": tls()}));
}

#[test]
fn the_ticket_cache_logs_in_until_its_ticket_expires() {
    let job = job();
    for hbase in transports(Some(json!({}))) {
        assert_refused(&job, &hbase, 2, &["ticket cache", "kinit"]);
    }
    kinit(&job, "weir");
    for hbase in transports(Some(json!({}))) {
        assert_stores(&job, &hbase);
    }
    kinit(&job, "brief");
    std::thread::sleep(EXPIRY);
    for hbase in transports(Some(json!({}))) {
        assert_refused(&job, &hbase, 2, &["expired", "kinit"]);
    }
}

#[test]
fn a_run_outlives_its_tickets() {
    let (job, proxy) = (job(), Proxy::to(stack::thrift()));
    let [native, mut through_proxy] = transports(Some(login("brief")));
    through_proxy["thrift"] = json!([named(proxy.address.clone())]);
    for hbase in [native, through_proxy] {
        use_hbase(&job, &hbase);
        let send = || {
            let before = job.count("t_ods_event");
            job.send(None, &new_events());
            job.wait_until(|| job.count("t_ods_event") == before + 1000);
        };
        let run = job.start(&[]);
        send();
        std::thread::sleep(EXPIRY);
        proxy.drop_connections();
        send();
        run.stop();
    }
}

#[test]
fn each_failure_of_a_login_is_named() {
    let job = job();
    let stranger = json!({"principal": "nobody@WEIR.TEST", "keytab": keytab("weir")});
    let mut other_service = login("weir");
    other_service["service"] = json!("accumulo");
    for (kerberos, code, words) in [
        (None, 2, ["asks for a Kerberos login", "store.hbase.kerberos"]),
        (Some(stranger), 2, ["nobody@WEIR.TEST", "store.hbase.kerberos.principal"]),
        (Some(other_service), 2, ["accumulo/localhost", "store.hbase.kerberos.service"]),
        (Some(login("guest")), 1, ["no permission", "grant"]),
    ] {
        for hbase in transports(kerberos) {
            assert_refused(&job, &hbase, code, &words);
        }
    }
}

#[test]
fn a_certificate_that_does_not_verify_is_named() {
    let hbase = json!({"rpc": [named(stack::master())], "kerberos": login("weir"), "tls": {}});
    assert_refused(&job(), &hbase, 2, &["does not verify", "store.hbase.tls.ca"]);
}

#[test]
fn the_guide_leads_from_a_keytab_to_a_run() {
    follow("docs/guides/secured-hbase.md");
}

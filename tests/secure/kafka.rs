//! Logins to Kafka: Kerberos, and tokens from an OIDC endpoint.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use crate::support::job::Job;
use crate::support::receiver::Receiver;
use crate::support::stack;
use crate::{EXPIRY, job, keytab, kinit, login, named, new_events};

/// HBase is logged in to as well, so that the two logins meet in one process.
fn use_kafka(job: &Job, mut properties: Value) {
    let (brokers, ca) = stack::secure_brokers();
    properties["security.protocol"] = json!("SASL_SSL");
    properties["ssl.ca.location"] = json!(ca);
    job.configure(json!({
        "source": {"kafka": {"brokers": named(brokers), "properties": properties}},
        "store": {"hbase": {"rpc": [named(stack::master())], "kerberos": login("weir")}},
    }));
}

fn kerberos(principal: &str, keytab: &str) -> Value {
    json!({"sasl.mechanism": "GSSAPI", "sasl.kerberos.principal": principal, "sasl.kerberos.keytab": keytab})
}

/// Starts an endpoint that gives the client `weir:secret` tokens that expire within [`EXPIRY`].
fn oidc(secret: &str) -> Value {
    let endpoint = Receiver::start();
    let url = format!("{}/token", endpoint.url);
    std::thread::spawn(move || {
        for request in endpoint.into_requests() {
            if request.headers["authorization"] != format!("Basic {}", BASE64_STANDARD.encode("weir:secret")) {
                request.answer_json(401, &json!({"error": "invalid_client"}));
                continue;
            }
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
            let parts = [json!({"alg": "none"}), json!({"sub": "weir", "iat": now, "exp": now + EXPIRY.as_secs() - 1})];
            let [header, claims] = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
            request.answer_json(200, &json!({"access_token": format!("{header}.{claims}.")}));
        }
    });
    json!({
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.method": "oidc",
        "sasl.oauthbearer.token.endpoint.url": url,
        "sasl.oauthbearer.client.id": "weir",
        "sasl.oauthbearer.client.secret": secret,
    })
}

#[track_caller]
fn assert_reads(job: &Job) {
    job.send(None, &new_events());
    assert!(job.last(&["run", "--until-caught-up"])["stored"].as_u64() >= Some(1000));
}

#[track_caller]
fn assert_refused(job: &Job, cause: &str) {
    let said = job.says(1, &["run", "--until-caught-up"]);
    assert!(said.contains("SASL login") && said.contains(cause), "{said}");
}

#[test]
fn a_keytab_logs_in() {
    let job = job();
    use_kafka(&job, kerberos("weir@WEIR.TEST", &keytab("weir")));
    assert_reads(&job);
}

#[test]
fn the_ticket_cache_logs_in() {
    let job = job();
    use_kafka(&job, json!({"sasl.mechanism": "GSSAPI"}));
    assert_refused(&job, "No Kerberos credentials");
    kinit(&job, "weir");
    assert_reads(&job);
}

#[test]
fn a_run_outlives_its_tokens() {
    let job = job();
    use_kafka(&job, oidc("secret"));
    assert_reads(&job);
    let (before, run) = (job.count("t_ods_event"), job.start(&[]));
    std::thread::sleep(EXPIRY);
    job.send(None, &new_events());
    job.wait_until(|| job.count("t_ods_event") == before + 1000);
    run.stop();
}

#[test]
fn a_wrong_principal_and_a_wrong_secret_are_named() {
    let job = job();
    use_kafka(&job, kerberos("nobody@WEIR.TEST", &keytab("weir")));
    assert_refused(&job, "no suitable keys for nobody@WEIR.TEST");
    use_kafka(&job, oidc("wrong"));
    assert_refused(&job, "invalid_client");
}

//! A simulated fleet: boilers, gates, logins, ad clicks, orders and cards, with incidents that recur within two hours.
//!
//! What it sends is a function of the clock alone, so history and live events are one stream, and a demo that is
//! started again goes on where it stopped.

use std::f64::consts::TAU;

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

/// Times here are epoch seconds.
type Second = i64;

const MINUTE: Second = 60;
const CYCLE: Second = 120 * MINUTE;
const BOILERS: i64 = 15;
const GATES: i64 = 6;
/// The first boilers overheat in turn, by this much. The last two of these stay just under the example's limit.
const OVERHEATING: [f64; 6] = [28.0, 19.0, 24.0, 18.5, 11.5, 11.0];
const USERS: [&str; 6] = ["ann", "bob", "chen", "dora", "emeka", "farah"];
const CARDS: [&str; 5] = ["card-1001", "card-1002", "card-1003", "card-1004", "card-1005"];
/// The example's block list has this card.
const STOLEN_CARD: &str = "card-4004";
const CAMPAIGNS: [(&str, &str); 3] = [("acme", "summer"), ("globex", "launch"), ("initech", "winter")];
const PLACES: [[&str; 3]; 3] =
    [["US", "California", "Mountain View"], ["DE", "Hessen", "Frankfurt am Main"], ["CN", "Guangdong", "Shenzhen"]];

/// The records that arrive in one second.
pub fn records(now: Second) -> Vec<String> {
    let boiler = reading(now % BOILERS, now);
    let events = [Some(boiler), heartbeat(now), login(now), attack(now), click(now), order(now), payment(now)];
    let more = [straggler(now), takeover(now), card_payment(now)];
    let events = events.into_iter().chain(more).flatten().map(|mut event| {
        event["observedTime"] = (now * 1000 + 999).into();
        event.to_string()
    });
    let mut records: Vec<_> = events.chain(broken(now)).collect();
    if now % 97 == 0 {
        records.push(records[0].clone());
    }
    records
}

/// Between 0 and 1, and always the same for the same arguments.
fn chance(purpose: &str, number: i64) -> f64 {
    (xxh3_64(format!("{purpose}{number}").as_bytes()) >> 11) as f64 / (1u64 << 53) as f64
}

fn pick<T: Copy>(choices: &[T], purpose: &str, number: i64) -> T {
    choices[(chance(purpose, number) * choices.len() as f64) as usize]
}

fn cents(amount: f64) -> f64 {
    (amount * 100.0).round() / 100.0
}

/// The minutes since something last began that begins at this minute of each cycle.
fn minutes_since(minute: i64, time: Second) -> f64 {
    (time - minute * MINUTE).rem_euclid(CYCLE) as f64 / MINUTE as f64
}

fn event(kind: &str, principal: &str, time: Second, body: Value) -> Value {
    let millis = time * 1000 + (chance(kind, time) * 900.0) as i64;
    let source = json!({"time": millis, "principals": [principal]});
    json!({"id": format!("{principal}-{time}"), "type": kind, "source": source, "body": body})
}

fn reading(boiler: i64, time: Second) -> Value {
    let minutes = minutes_since(boiler * 30 + boiler / 4 * 10, time);
    let heat = (minutes / 8.0).min((55.0 - minutes) / 15.0).clamp(0.0, 1.0);
    let excess = OVERHEATING.get(boiler as usize).unwrap_or(&0.0) * heat;
    let usual = 65.5 + 1.2 * (TAU * (time as f64 / 5400.0 + boiler as f64 / 7.0)).sin();
    let noise = (chance("noise", time + boiler) - 0.5) * (3.0 + excess / 12.0);
    let body = format!("{:.1}(℃)", usual + excess + noise);
    let mut event = event("iot_temp_warn", &format!("boiler-{:02}", boiler + 1), time, body.into());
    let [country, region, city] = PLACES[boiler as usize % PLACES.len()];
    event["source"]["location"] = json!({"country": country, "region": region, "city": city});
    event
}

/// A reading that was held up: for six minutes, or now and then for longer than lateness is allowed.
fn straggler(now: Second) -> Option<Value> {
    let delay = if now % 3 == 0 { 40 * MINUTE } else { 6 * MINUTE };
    (now % 241 == 0).then(|| reading(BOILERS - 1 - now % 5, now - delay))
}

fn heartbeat(now: Second) -> Option<Value> {
    let gate = now / 10 % GATES;
    let is_down = gate == 2 && minutes_since(15, now) < 70.0;
    let battery = 100 - (now / (10 * MINUTE) + gate * 17) % 90;
    let name = format!("gate-{}", gate + 1);
    (now % 10 == 3 && !is_down).then(|| event("heartbeat", &name, now, json!({"battery": battery})))
}

fn attempt(user: &str, address: &str, now: Second, fails: bool) -> Value {
    let mut event = event("login", user, now, json!({"result": if fails { "fail" } else { "ok" }}));
    event["source"]["location"] = json!({"ipAddress": address});
    event
}

fn login(now: Second) -> Option<Value> {
    let address = pick(&["10.0.4.17", "198.51.100.20", "198.51.100.31"], "address", now);
    (now % 20 == 7).then(|| attempt(pick(&USERS, "user", now), address, now, chance("typo", now) < 0.06))
}

fn attack(now: Second) -> Option<Value> {
    let address = format!("203.0.113.{}", 2 + now / (20 * MINUTE) % 200);
    (now % 8 == 0 && now % (20 * MINUTE) < 4 * MINUTE)
        .then(|| attempt(pick(&USERS, "victim", now), &address, now, true))
}

/// Every half hour, someone guesses a password, changes it and moves money.
fn takeover(now: Second) -> Option<Value> {
    const EVERY: Second = 30 * MINUTE;
    let account = format!("account-{}", 1 + now / EVERY % 8);
    let amount = || cents(1500.0 + 3000.0 * chance("loot", now));
    match now % EVERY {
        301 | 321 | 341 => Some(attempt(&account, "192.0.2.44", now, true)),
        361 => Some(attempt(&account, "192.0.2.44", now, false)),
        421 => Some(event("password_change", &account, now, json!({}))),
        541 => Some(event("transfer", &account, now, json!({"amount": amount()}))),
        _ => None,
    }
}

/// A card pays every half minute. Every 40 minutes, the stolen one is tried three times.
fn card_payment(now: Second) -> Option<Value> {
    let card = if now % (40 * MINUTE) < 90 { STOLEN_CARD } else { pick(&CARDS, "card", now) };
    let body = || json!({"card": card, "amount": cents(5.0 + 120.0 * chance("price", now))});
    (now % 30 == 11).then(|| event("card_payment", pick(&["shop-1", "shop-2"], "shop", now), now, body()))
}

fn click(now: Second) -> Option<Value> {
    let (advertiser, campaign) = CAMPAIGNS[(now / 10) as usize % CAMPAIGNS.len()];
    let bidding_war = campaign == "summer" && minutes_since(50, now) < 12.0;
    let cost = cents((1.0 + 3.0 * chance("cost", now)) * if bidding_war { 6.0 } else { 1.0 });
    (now % 10 == 5).then(|| event("ad_click", advertiser, now, json!({"campaign": campaign, "cost": cost})))
}

fn order_id(placed: Second) -> String {
    format!("A-{:05}", placed / MINUTE % 100_000)
}

fn order(now: Second) -> Option<Value> {
    let body = || json!({"order_id": order_id(now), "amount": cents(20.0 + 300.0 * chance("amount", now))});
    (now % MINUTE == 0).then(|| event("order", pick(&USERS, "buyer", now), now, body()))
}

/// Orders are paid within a minute, but one in ninety is declined.
fn payment(now: Second) -> Option<Value> {
    let placed = now - 42;
    let status = if placed / MINUTE % 90 == 0 { "DECLINED" } else { "SETTLED" };
    let body = || json!({"order_id": order_id(placed), "status": status});
    (placed % MINUTE == 0).then(|| event("payment", pick(&USERS, "buyer", placed), now, body()))
}

fn broken(now: Second) -> Option<String> {
    const EVERY: Second = 13 * MINUTE;
    let mut event = (now % EVERY == 0).then(|| reading(BOILERS - 1, now))?;
    match now / EVERY % 4 {
        0 => return Some(event.to_string().replace("}}", "}")),
        1 => event["type"] = Value::Null,
        2 => event["source"]["time"] = "yesterday".into(),
        _ => event["source"]["time"] = "2091-01-01T00:00:00Z".into(),
    }
    Some(event.to_string())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use weir_ingest::parse::Parser;
    use weir_ingest::record::Item;
    use weir_schemas::config::Config;

    use super::*;

    #[test]
    fn a_cycle_has_every_type_and_four_kinds_of_reject() {
        let parser = Parser::new(&Config::default()).unwrap();
        let (mut types, mut reasons) = (BTreeSet::new(), BTreeSet::new());
        for now in 1_740_787_200..1_740_787_200 + CYCLE {
            for record in records(now) {
                match &parser.items(record.as_bytes(), now * 1000 + 999, &String::new)[..] {
                    [Item::Reject(reject)] => reasons.insert(reject.reason.name()),
                    _ => types.insert(serde_json::from_str::<Value>(&record).unwrap()["type"].to_string()),
                };
            }
        }
        assert_eq!(types.len(), 9);
        assert_eq!(Vec::from_iter(reasons), ["bad_time", "future", "invalid_event", "invalid_json"]);
    }
}

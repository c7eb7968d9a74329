//! A seeded simulator: the real stages and commit protocol, on a store that fails as HBase does, against a naive oracle.
//!
//! A seed decides everything, and runs on one thread. `WEIR_SEEDS=20000` runs that many, and `WEIR_SEED=7` only that one.

mod alerts;
mod check;
mod cluster;
mod input;
mod measures;
mod oracle;
mod rules;
mod runner;
mod scenario;
mod store;
mod world;

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;

use self::scenario::Scenario;
use self::store::Server;
use self::world::World;

const DEFAULT_SEEDS: Range<u64> = 0..200;
/// For the scenarios with rules.
const DEFAULT_RULE_SEEDS: Range<u64> = 0..80;

/// Some of [`alerts::KINDS`].
type Reached = BTreeSet<&'static str>;

/// A rule of the commit protocol that a run goes without, to show that the simulator notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Omission {
    /// The store swaps a manifest whatever it holds.
    EpochCheck,
    /// The store stamps writes as they arrive.
    StoredTimestamp,
    /// The task is told that all its commits are published.
    Pinning,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn one_in(rng: &mut Rng, times: u32) -> bool {
    rng.u32(..times) == 0
}

/// Panics if a promise is broken.
fn simulate(seed: u64, omission: Option<Omission>) {
    let mut rng = Rng::with_seed(seed);
    simulate_in_one_process(Scenario::new(&mut rng), rng, omission);
}

fn simulate_in_one_process(scenario: Scenario, mut rng: Rng, omission: Option<Omission>) -> Reached {
    let server = Server::new(rng.fork(), omission);
    let world = World::new(scenario.into(), server.clone(), rng.fork(), omission);
    let history = world.run();
    let (scenario, counts) = (&world.scenario, world.manifest().progress.counts);

    let expected = oracle::expect(scenario, &history);
    check::against_oracle(scenario, &server, &counts, &expected);
    check::notifications(scenario, &server);
    check::against_straight_run(scenario, &server, &world::run_straight(scenario, &history));
    check::backtrack(scenario, &server.connect_soundly(), &counts);
    if scenario.in_order && !expected.alerts.is_empty() {
        for _ in 0..2 {
            let from = expected.alerts[rng.usize(..expected.alerts.len())].start + pick(&mut rng, &[0, 1, -1500]);
            check::backtrack_from(scenario, &server.connect_soundly(), from, &expected);
        }
    }
    world.tidy();
    check::no_blob_leaks(&server, &world.manifest());
    expected.reached
}

fn fails(seed: u64, omission: Option<Omission>) -> bool {
    std::panic::catch_unwind(|| simulate(seed, omission)).is_err()
}

fn chosen_seeds(default: Range<u64>) -> Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    number("WEIR_SEED").map(|seed| seed..seed + 1).or(number("WEIR_SEEDS").map(|end| 0..end)).unwrap_or(default)
}

#[test]
fn the_promises_hold_whatever_fails() {
    assert_none_fails(DEFAULT_SEEDS, Scenario::new, |scenario, rng| simulate_in_one_process(scenario, rng, None), &[]);
}

#[test]
fn the_promises_hold_across_the_exchange() {
    assert_none_fails(DEFAULT_SEEDS, Scenario::new, cluster::simulate, &[]);
}

#[test]
fn alerts_are_the_oracles_whatever_fails() {
    let scenario = |rng: &mut Rng| {
        let in_order = one_in(rng, 3);
        Scenario::with_rules(rng, in_order)
    };
    let simulate = |scenario, rng| simulate_in_one_process(scenario, rng, None);
    assert_none_fails(DEFAULT_RULE_SEEDS, scenario, simulate, &alerts::KINDS);
}

#[test]
fn alerts_are_the_oracles_across_the_exchange() {
    let scenario = |rng: &mut Rng| {
        let in_order = !one_in(rng, 5);
        Scenario::with_rules(rng, in_order)
    };
    let kinds = ["window", "empty window", "silence", "read over", "event", "sequence", "absent"];
    assert_none_fails(0..DEFAULT_RULE_SEEDS.end / 2, scenario, cluster::simulate, &kinds);
}

/// Runs the chosen seeds. If the default ones are among them, they must also reach these kinds of alert.
fn assert_none_fails(
    default: Range<u64>,
    scenario: fn(&mut Rng) -> Scenario,
    simulate: fn(Scenario, Rng) -> Reached,
    kinds: &[&str],
) {
    let (seeds, threads) = (chosen_seeds(default.clone()), std::thread::available_parallelism().map_or(1, usize::from));
    let run_share = |first| {
        let (mut reached, mut failed) = (Reached::new(), Vec::new());
        for seed in seeds.clone().skip(first).step_by(threads) {
            let run = || {
                let mut rng = Rng::with_seed(seed);
                simulate(scenario(&mut rng), rng)
            };
            match std::panic::catch_unwind(run) {
                Ok(kinds) => reached.extend(kinds),
                Err(_) => failed.push(seed),
            }
            if failed.len() == 5 {
                break;
            }
        }
        (reached, failed)
    };
    let (reached, failed): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
        let shares: Vec<_> = (0..threads).map(|first| scope.spawn(move || run_share(first))).collect();
        shares.into_iter().map(|share| share.join().unwrap()).unzip()
    });
    let failed = failed.concat();
    if let Some(seed) = failed.iter().min() {
        let text = scenario(&mut Rng::with_seed(*seed)).text;
        panic!("{text}\nseeds {failed:?} fail; to run the first alone, set WEIR_SEED={seed}");
    }
    if seeds.start == 0 && seeds.end >= default.end {
        let missed: Vec<_> = kinds.iter().filter(|kind| !reached.iter().any(|share| share.contains(*kind))).collect();
        assert!(missed.is_empty(), "no seed reaches {missed:?}");
    }
}

/// Each of these disables a workflow and enables it again within one window, which must not fire twice.
#[test]
fn a_workflow_that_comes_back_fires_no_window_again() {
    [1458, 2154, 6300, 7048, 14539, 19755].into_iter().for_each(|seed| simulate(seed, None));
}

/// In the first, an event turns late after it was prefetched. The others crash inside a record that follows an end.
#[test]
fn rare_orders_of_steps_give_the_same_result() {
    for seed in [6603, 3256, 10440, 11673, 16177] {
        simulate(seed, None);
    }
}

fn assert_caught(omission: Omission) {
    let caught = |seed| fails(seed, Some(omission)) && !fails(seed, None);
    assert!({ DEFAULT_SEEDS }.any(caught), "no seed misses the {omission:?}");
}

#[test]
fn leaving_out_the_epoch_check_is_caught() {
    assert_caught(Omission::EpochCheck);
}

#[test]
fn leaving_out_the_stored_timestamp_is_caught() {
    assert_caught(Omission::StoredTimestamp);
}

#[test]
fn leaving_out_the_pinning_is_caught() {
    assert_caught(Omission::Pinning);
}

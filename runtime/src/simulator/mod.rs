//! A seeded simulator: the real stages and commit protocol, on a store that fails as HBase does, against a naive oracle.
//!
//! A seed decides everything, and runs on one thread. `WEIR_SEEDS=20000` runs that many, and `WEIR_SEED=7` only that one.

mod check;
mod cluster;
mod input;
mod oracle;
mod runner;
mod scenario;
mod store;
mod world;

use std::ops::Range;

use fastrand::Rng;

use self::scenario::Scenario;
use self::store::Server;
use self::world::World;

const DEFAULT_SEEDS: Range<u64> = 0..200;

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
    let scenario = Scenario::new(&mut rng).into();
    let server = Server::new(rng.fork(), omission);
    let world = World::new(scenario, server.clone(), rng.fork(), omission);
    let history = world.run();
    let (scenario, counts) = (&world.scenario, world.manifest().progress.counts);

    check::against_oracle(scenario, &server, &counts, &oracle::expect(scenario, &history));
    check::notifications(scenario, &server);
    check::against_straight_run(scenario, &server, &world::run_straight(scenario, &history));
    check::backtrack(scenario, &server.connect_soundly(), &counts);
    world.tidy();
    check::no_blob_leaks(&server, &world.manifest());
}

fn fails(seed: u64, omission: Option<Omission>) -> bool {
    std::panic::catch_unwind(|| simulate(seed, omission)).is_err()
}

fn chosen_seeds() -> Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    number("WEIR_SEED").map(|seed| seed..seed + 1).or(number("WEIR_SEEDS").map(|end| 0..end)).unwrap_or(DEFAULT_SEEDS)
}

#[test]
fn the_promises_hold_whatever_fails() {
    assert_none_fails(|seed| fails(seed, None));
}

#[test]
fn the_promises_hold_across_the_exchange() {
    assert_none_fails(|seed| std::panic::catch_unwind(|| cluster::simulate(seed)).is_err());
}

fn assert_none_fails(fails: fn(u64) -> bool) {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let failed: Vec<u64> = std::thread::scope(|scope| {
        let failures = |first| chosen_seeds().skip(first).step_by(threads).filter(|seed| fails(*seed)).take(5);
        let shares: Vec<_> = (0..threads).map(|first| scope.spawn(move || Vec::from_iter(failures(first)))).collect();
        shares.into_iter().flat_map(|share| share.join().unwrap()).collect()
    });
    if let Some(seed) = failed.iter().min() {
        let scenario = Scenario::new(&mut Rng::with_seed(*seed));
        panic!("{}\nseeds {failed:?} fail; to run the first alone, set WEIR_SEED={seed}", scenario.text);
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

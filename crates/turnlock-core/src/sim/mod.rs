//! A seeded simulation of real [`Locks`](crate::Locks), with their drivers and keepers, on one
//! thread and tokio's paused clock: faults, then healing, then a check that everybody is served
//! and nothing is left. A failure prints its seed, and its replay a trace.

mod flaw;
mod host;
mod journal;
mod link;
mod regressions;
#[path = "../../../turnlock-protocol/src/sim/stage/mod.rs"]
mod stage;
mod worker;
mod world;

use std::cell::Cell;

use turnlock_protocol as protocol;

use self::flaw::Flaw;
pub(crate) use self::host::Host;
use self::stage::referee::Violation;
use self::stage::seeds;
use self::world::{Faults, Scenario};
use crate::Mode;
use crate::mistake::Mistake;

thread_local! {
    pub(crate) static MADE: Cell<Option<Mistake>> = const { Cell::new(None) };
}

const EXCLUSIVE: Scenario = Scenario {
    voters: 3,
    names: &["x"],
    modes: &[Mode::Exclusive],
    faults: Faults::All,
    cools: false,
    revokes: false,
    flaw: None,
    traced: false,
};

const LIMITED: Scenario = Scenario { modes: &[Mode::Limited(2)], ..EXCLUSIVE };

/// With more than one name, half of the requests are `lock_all`.
const SEVERAL_NAMES: Scenario = Scenario { names: &["x", "y", "z"], ..EXCLUSIVE };

const MIXED: Scenario = Scenario {
    modes: &[Mode::Exclusive, Mode::Exclusive, Mode::Shared, Mode::Limited(2)],
    cools: true,
    revokes: true,
    ..SEVERAL_NAMES
};

const BLOCKED: Scenario = Scenario { faults: Faults::BlockedRuntimes, cools: false, revokes: false, ..MIXED };

fn holds(scenario: Scenario) {
    seeds::all_pass(8, |seed| world::run(scenario, seed));
}

fn is_caught(mistake: Mistake, scenario: Scenario, expected: Violation) {
    seeds::one_catches(mistake, expected, |mistake, seed| {
        MADE.set(mistake);
        world::run(scenario, seed)
    });
}

fn flaw_is_caught(flaw: Flaw, scenario: Scenario, expected: Violation) {
    seeds::one_catches(flaw, expected, |flaw, seed| world::run(Scenario { flaw, ..scenario }, seed));
}

#[test]
fn exclusive_locks_on_three_voters() {
    holds(EXCLUSIVE);
}

#[test]
fn limited_locks_on_three_voters() {
    holds(LIMITED);
}

#[test]
fn lock_all_in_any_order_of_names() {
    holds(SEVERAL_NAMES);
}

#[test]
fn all_kinds_on_one_voter() {
    holds(Scenario { voters: 1, ..MIXED });
}

#[test]
fn all_kinds_on_three_voters() {
    holds(MIXED);
}

#[test]
fn all_kinds_on_five_voters() {
    holds(Scenario { voters: 5, ..MIXED });
}

#[test]
fn cooldowns_keep_grants_apart() {
    holds(Scenario { names: &["x"], faults: Faults::AllButForgetting, ..MIXED });
}

#[test]
fn a_blocked_runtime_loses_no_lock() {
    holds(BLOCKED);
}

#[test]
fn a_seed_replays_exactly() {
    for (seed, voters) in [(1, 1), (2, 3), (3, 3), (4, 5)] {
        let trace = move || world::run(Scenario { voters, traced: true, ..MIXED }, seed).unwrap();
        // Another thread has other hash seeds and other thread-locals.
        let (first, second) = (trace(), std::thread::spawn(trace).join().unwrap());
        assert!(first.len() > 100);
        assert_eq!(first.iter().zip(&second).find(|(a, b)| a != b), None, "seed {seed}");
        assert_eq!(first.len(), second.len(), "seed {seed}");
    }
}

#[test]
fn catches_lock_all_in_the_callers_order() {
    is_caught(Mistake::UnsortedNames, SEVERAL_NAMES, Violation::Starved);
}

#[test]
fn catches_lock_all_giving_a_lost_lock() {
    is_caught(Mistake::NoSecondLook, SEVERAL_NAMES, Violation::NotAll);
}

#[test]
fn catches_a_cancelled_request_that_keeps_its_claim() {
    is_caught(Mistake::CancelKeepsClaim, EXCLUSIVE, Violation::Starved);
}

#[test]
fn catches_a_missing_keeper() {
    is_caught(Mistake::NoKeeper, BLOCKED, Violation::NeedlessLoss);
}

#[test]
fn catches_a_missing_grace() {
    flaw_is_caught(Flaw::NoGrace, Scenario { voters: 1, ..EXCLUSIVE }, Violation::Overlap);
}

#[test]
fn catches_a_missing_floor() {
    flaw_is_caught(Flaw::NoFloor, Scenario { voters: 1, ..EXCLUSIVE }, Violation::FallingToken);
}

#[test]
fn catches_counting_from_the_answer() {
    flaw_is_caught(Flaw::CountFromHearing, Scenario { voters: 1, ..EXCLUSIVE }, Violation::Overlap);
}

#[test]
fn catches_a_revoke_that_frees_the_lock_at_once() {
    flaw_is_caught(
        Flaw::RevokeRemoves,
        Scenario { voters: 1, revokes: true, ..EXCLUSIVE },
        Violation::Overlap,
    );
}

#[test]
fn catches_permits_without_slots() {
    flaw_is_caught(Flaw::AnySlot, LIMITED, Violation::Overlap);
}

//! A seeded model check of the real [`Client`](crate::client::Client) and the
//! real [`Table`](crate::voter::Table): faults, then healing, then a check that
//! everybody is served. A failure prints its seed.

mod stage;
mod world;

use self::stage::referee::Violation::{self, FallingToken, GrantInCooldown, Overlap};
use self::stage::seeds;
use self::world::{Scenario, World};
use crate as protocol;
use crate::Mode;
use crate::mistake::{MADE, Mistake};

const EXCLUSIVE: Scenario = Scenario {
    voters: 3,
    names: &["x"],
    modes: &[Mode::Exclusive],
    forgets: true,
    cools: false,
    revokes: false,
    labels: false,
    wrong_list: None,
};

const MIXED: Scenario = Scenario {
    modes: &[Mode::Exclusive, Mode::Shared, Mode::Shared, Mode::Limited(2)],
    revokes: true,
    ..EXCLUSIVE
};

fn holds(scenario: Scenario) {
    seeds::all_pass(400, |seed| World::new(scenario, seed).run());
}

fn is_caught(mistake: Mistake, scenario: Scenario, expected: Violation) {
    seeds::one_catches(mistake, expected, |mistake, seed| {
        MADE.set(mistake);
        World::new(scenario, seed).run()
    });
}

#[test]
fn exclusive_locks_on_three_voters() {
    holds(EXCLUSIVE);
}

#[test]
fn limited_locks_on_three_voters() {
    holds(Scenario { modes: &[Mode::Limited(2)], ..EXCLUSIVE });
}

#[test]
fn all_kinds_on_one_three_and_five_voters() {
    for voters in [1, 3, 5] {
        holds(Scenario { voters, ..MIXED });
    }
}

#[test]
fn names_that_share_a_floor() {
    holds(Scenario { names: &["x", "y", "z"], ..MIXED });
}

#[test]
fn labelled_requests_that_wait_to_claim() {
    holds(Scenario { labels: true, ..MIXED });
}

#[test]
fn two_readers_do_not_start_their_cooldowns_side_by_side() {
    World::new(Scenario { cools: true, forgets: false, ..MIXED }, 17_147).run().unwrap();
}

#[test]
fn cooldowns_keep_grants_apart() {
    holds(Scenario { cools: true, forgets: false, ..MIXED });
    holds(Scenario { cools: true, ..MIXED });
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(World::new(MIXED, 7).run().unwrap(), World::new(MIXED, 7).run().unwrap());
}

#[test]
fn catches_a_missing_grace() {
    is_caught(Mistake::NoGrace, EXCLUSIVE, Overlap);
}

#[test]
fn catches_reclaiming_a_vote_never_had() {
    is_caught(Mistake::ReclaimAnywhere, EXCLUSIVE, Overlap);
}

#[test]
fn catches_a_record_made_without_the_vote() {
    let scenario = Scenario { forgets: false, ..EXCLUSIVE };
    is_caught(Mistake::RecordWithoutVote, scenario, FallingToken);
}

#[test]
fn catches_counting_a_lapsed_vote_again() {
    is_caught(Mistake::ReviveVote, EXCLUSIVE, Overlap);
}

#[test]
fn catches_a_renewal_that_extends_a_forgotten_vote() {
    is_caught(Mistake::RenewalExtends, EXCLUSIVE, Overlap);
}

#[test]
fn catches_ignoring_drift() {
    is_caught(Mistake::NoDrift, Scenario { voters: 1, ..EXCLUSIVE }, Overlap);
}

#[test]
fn catches_counting_from_the_answer() {
    is_caught(Mistake::CountFromHearing, EXCLUSIVE, Overlap);
}

#[test]
fn catches_a_missing_floor() {
    is_caught(Mistake::NoFloor, Scenario { voters: 1, ..EXCLUSIVE }, FallingToken);
}

#[test]
fn catches_tokens_forgotten_with_their_queue() {
    is_caught(Mistake::RetireForgets, EXCLUSIVE, FallingToken);
}

#[test]
fn catches_a_revoke_that_frees_the_lock_at_once() {
    is_caught(Mistake::RevokeRemoves, MIXED, Overlap);
}

#[test]
fn catches_permits_without_slots() {
    is_caught(Mistake::AnySlot, Scenario { modes: &[Mode::Limited(2)], ..EXCLUSIVE }, Overlap);
}

#[test]
fn catches_a_cooldown_that_is_not_recorded() {
    is_caught(
        Mistake::UnrecordedCooldown,
        Scenario { cools: true, forgets: false, ..EXCLUSIVE },
        GrantInCooldown,
    );
}

#[test]
fn catches_serving_another_list_of_voters() {
    is_caught(
        Mistake::AnySettings,
        Scenario { wrong_list: Some(&[0]), forgets: false, ..EXCLUSIVE },
        Overlap,
    );
}

#[test]
fn catches_a_voter_that_votes_twice() {
    is_caught(
        Mistake::TwinVotes,
        Scenario { wrong_list: Some(&[0, 0, 1]), forgets: false, ..EXCLUSIVE },
        Overlap,
    );
}

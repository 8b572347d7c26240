//! The voter's rule, one story each.
//!
//! A line is `CLIENT WORDS -> NOTICES`. Clients are letters, and each has one
//! claim, whose stamp follows `@`. Time is in milliseconds; a lease is 1000.

use std::collections::HashMap;

use super::{Now, Table};
use crate::*;

struct Stage {
    table: Table,
    settings: Settings,
    millis: u64,
    claims: HashMap<char, Claim>,
    /// Vote numbers in the order first seen, so that stories can say `#1`.
    numbers: Vec<VoteNumber>,
}

impl Stage {
    fn now(&self) -> Now {
        Now { time: VoterTime(self.millis * 1000), wall: WallTime(self.millis * 1000) }
    }

    fn claim(&mut self, who: char, words: &[&str]) -> Op {
        let terms = Terms { lease: Micros::millis(1000), ..Terms::default() };
        let blank = Claim {
            stamp: Stamp(0),
            terms,
            span: 1,
            slot: 0,
            entered: false,
            token: None,
            spent: VoteNumber(0),
            kept: None,
        };
        let claim = self.claims.entry(who).or_insert(blank);
        claim.kept = None;
        for word in words {
            let (key, value) = word
                .split_once(['@', '#', '='])
                .map_or((*word, 0), |(key, value)| (key, value.parse().unwrap()));
            let kept = |cool| {
                Some(Kept {
                    number: self.numbers[value as usize - 1],
                    slot: 0,
                    record: Token::default(),
                    cool,
                })
            };
            match key {
                "claim" => claim.stamp = Stamp(value),
                "renew" => {}
                "entered" => claim.entered = true,
                "holding" => claim.token = Some(Token::new(1)),
                "shared" => claim.terms.mode = Mode::Shared,
                "limit" => claim.terms.mode = Mode::Limited(value as u16),
                "cooldown" => claim.terms.cooldown = Some(Micros::millis(value)),
                "yield" => claim.spent = self.numbers[value as usize - 1],
                "keep" => claim.kept = kept(false),
                "cool" => claim.kept = kept(true),
                _ => panic!("unknown word {word}"),
            }
        }
        Op::Claim(claim.clone())
    }

    fn play(&mut self, action: &str) -> String {
        let words: Vec<_> = action.split_whitespace().collect();
        let who = action.chars().next().unwrap();
        let client = ClientId(who.into());
        let op = match words[..] {
            ["wait", millis] => {
                self.millis += millis.parse::<u64>().unwrap();
                return String::new();
            }
            ["forget"] => {
                self.settings.grace = Micros::millis(1000);
                self.table = Table::new(VoterId(2));
                return String::new();
            }
            [_, "release"] => Op::Release(self.claims[&who].stamp),
            [_, "revoked"] => Op::Revoke(Ticket { stamp: self.claims[&who].stamp, client }),
            _ => self.claim(who, &words[1..]),
        };
        let (process, sent) = (Process::default().into(), ClientTime(self.millis));
        let entries = vec![Entry { name: "x".into(), op }];
        let batch = Batch { client, process, sent, settings: self.settings, replace: false, entries };
        let (answer, pushes) = self.table.apply(&batch, self.now());
        let Verdict::Applied { notices, .. } = answer.verdict else { panic!("refused") };
        let told: Vec<_> = notices.iter().chain(&pushes).map(|notice| self.describe(notice)).collect();
        told.join(", ")
    }

    fn describe(&mut self, notice: &Notice) -> String {
        let who = char::from(notice.ticket.client.0 as u8);
        match notice.standing {
            Standing::Voted(vote) => {
                if !self.numbers.contains(&vote.number) {
                    assert!(self.numbers.iter().all(|earlier| *earlier < vote.number));
                    self.numbers.push(vote.number);
                }
                let number = self.numbers.iter().position(|known| *known == vote.number).unwrap() + 1;
                if vote.asked {
                    format!("ask {who} to yield #{number}")
                } else {
                    format!("vote #{number} for {who}")
                }
            }
            Standing::Waiting { obstacle, .. } => format!("{who} waits: {obstacle:?}"),
            other => format!("{who}: {other:?}"),
        }
    }
}

fn check(story: &str) {
    let settings = Settings { grace: Micros::ZERO, voters: 3 };
    let mut stage = Stage {
        table: Table::new(VoterId(1)),
        settings,
        millis: 1,
        claims: HashMap::new(),
        numbers: Vec::new(),
    };
    for line in story.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (action, expected) = line.split_once("->").unwrap_or((line, ""));
        assert_eq!(stage.play(action), expected.trim(), "at `{line}`");
    }
}

#[test]
fn a_waiter_yields_to_an_earlier_ticket_and_keeps_its_place() {
    check(
        "b claim@7  -> vote #1 for b
         c claim@9  -> c waits: Behind
         a claim@5  -> a waits: Yields, ask b to yield #1
         b yield#1  -> b waits: Behind, vote #2 for a
         a release  -> vote #3 for b
         b yield#1  -> vote #3 for b",
    );
}

#[test]
fn a_claim_that_has_entered_sorts_first() {
    check(
        "a claim@5          -> vote #1 for a
         b claim@7 entered  -> b waits: Yields, ask a to yield #1
         a yield#1          -> a waits: Behind, vote #2 for b",
    );
}

#[test]
fn a_vote_does_not_extend_a_claim() {
    check(
        "a claim@1  -> vote #1 for a
         b claim@2  -> b waits: Behind
         wait 900
         c claim@3  -> c waits: Behind
         a release  -> vote #2 for b
         wait 100
         c renew    -> vote #3 for c",
    );
}

#[test]
fn readers_overlap_but_do_not_pass_a_writer() {
    check(
        "a claim@1 shared  -> vote #1 for a
         b claim@2 shared  -> vote #2 for b
         w claim@3         -> w waits: Behind
         c claim@4 shared  -> c waits: Behind
         a release
         b release         -> vote #3 for w
         w release         -> vote #4 for c",
    );
}

#[test]
fn a_limit_is_kept_and_must_be_agreed_on() {
    check(
        "a claim@1 limit=2  -> vote #1 for a
         b claim@2 limit=2  -> vote #2 for b
         c claim@3 limit=2  -> c waits: Behind
         d claim@4 limit=3  -> d: OtherLimit(2)
         a release          -> vote #3 for c",
    );
}

#[test]
fn a_cooldown_outlives_its_claim() {
    check(
        "a claim@1 cooldown=500  -> vote #1 for a
         a entered cool#1        -> vote #1 for a
         a release
         b claim@2               -> b waits: Cooldown
         wait 500
         b renew                 -> vote #2 for b",
    );
}

#[test]
fn a_reader_that_won_elsewhere_heeds_cooldowns_until_its_guard_is_out() {
    check(
        "a claim@1 shared cooldown=500          -> vote #1 for a
         b claim@2 shared cooldown=500 entered  -> b waits: Yields, ask a to yield #1
         a entered cool#1                       -> vote #1 for a
         b renew                                -> b waits: Cooldown
         b holding                              -> vote #2 for b",
    );
}

#[test]
fn a_revoked_claim_keeps_its_vote_until_its_lease_ends() {
    check(
        "a claim@1  -> vote #1 for a
         wait 600
         a revoked  -> a: Revoked
         a renew    -> a: Revoked
         b claim@2  -> b waits: Behind
         wait 400
         b renew    -> vote #2 for b",
    );
}

#[test]
fn a_voter_that_forgot_takes_reclaims_but_casts_no_vote() {
    check(
        "a claim@1         -> vote #1 for a
         forget
         b claim@2         -> b waits: Grace
         wait 500
         a entered keep#1  -> vote #1 for a
         wait 500
         b renew           -> b waits: Behind
         a release         -> vote #2 for b",
    );
}

#[test]
fn a_reclaim_after_the_grace_is_a_plain_claim() {
    check(
        "a claim@1         -> vote #1 for a
         forget
         b claim@2         -> b waits: Grace
         wait 1000
         b entered         -> vote #2 for b
         a entered keep#1  -> a waits: Behind",
    );
}

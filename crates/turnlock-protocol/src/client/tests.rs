//! Orders of events that break no safety rule, and so pass the model check, yet must give the right answer.

use std::task::{Poll, Waker};

use super::timer::RESEND;
use super::{Client, Failure, Patience, RequestId};
use crate::voter::{Now, Table};
use crate::{Batch, ClientId, ClientTime, Micros, Process, Settings, Terms, VoterId, VoterTime, WallTime};

const LEASE: Micros = Micros::millis(10_000);

struct Scene {
    client: Client,
    voters: Vec<Table>,
    now: ClientTime,
}

impl Scene {
    /// A client whose voters are past their grace.
    fn new(voters: usize) -> Self {
        let (process, settings) =
            (Process { host: "host".into(), pid: 1 }, Settings { grace: LEASE, voters: 1 });
        let client = Client::new(ClientId(1), process, settings, voters);
        let tables = (0..voters).map(|id| Table::new(VoterId(id as u64))).collect();
        let mut scene = Self { client, voters: tables, now: ClientTime(1) };
        for _ in 0..2 {
            scene.now = scene.now + LEASE;
            (0..voters).for_each(|voter| scene.apply(voter, &scene.client.probe(scene.now)));
        }
        scene
    }

    fn apply(&mut self, voter: usize, batch: &Batch) {
        let now = Now { time: VoterTime(self.now.0), wall: WallTime(self.now.0) };
        let (answer, _) = self.voters[voter].apply(batch, now);
        self.client.answered(voter, batch, answer, self.now);
    }

    fn exchange(&mut self, voters: &[usize]) {
        for &voter in voters {
            if let Some(batch) = self.client.next_batch(voter, self.now) {
                self.apply(voter, &batch);
            }
        }
    }

    fn request(&mut self) -> RequestId {
        self.client.request("x".into(), Terms { lease: LEASE, ..Terms::default() }, Patience::Wait, self.now)
    }

    fn outcome(&mut self, request: RequestId) -> Poll<Result<bool, Failure>> {
        self.client.poll_grant(request, Waker::noop(), self.now).map_ok(|token| token.is_some())
    }

    /// Takes the lock, with `voters` answering, and begins an awaited release.
    fn take_and_release(&mut self, voters: &[usize]) -> RequestId {
        let request = self.request();
        (0..2).for_each(|_| self.exchange(voters));
        assert_eq!(self.outcome(request), Poll::Ready(Ok(true)));
        self.client.release(request, self.now);
        request
    }

    fn is_released(&mut self, request: RequestId) -> bool {
        self.client.poll_release(request, Waker::noop()) == Poll::Ready(Ok(()))
    }
}

#[test]
fn a_refusal_fails_only_the_requests_made_before_it_was_asked_for() {
    let mut scene = Scene::new(1);
    let (older, sent) = (scene.request(), scene.now);
    scene.now = sent + Micros(1);
    let newer = scene.request();
    scene.client.failed(0, true, sent, scene.now);
    assert_eq!(scene.outcome(older), Poll::Ready(Err(Failure::Refused)));
    assert_eq!(scene.outcome(newer), Poll::Pending);
    scene.client.failed(0, true, scene.now, scene.now);
    assert_eq!(scene.outcome(newer), Poll::Ready(Err(Failure::Refused)));
}

/// Voter 0 has removed the claim and voter 1 is silent, so it falls to voter 2.
fn counts_only_after_a_while(mut scene: Scene, request: RequestId) {
    assert!(!scene.is_released(request));
    scene.now = scene.now + RESEND;
    scene.client.tick(scene.now);
    assert!(scene.is_released(request));
}

#[test]
fn a_release_counts_a_voter_that_lags_only_after_a_while() {
    let mut scene = Scene::new(3);
    let request = scene.take_and_release(&[0, 1]);
    scene.exchange(&[0]);
    counts_only_after_a_while(scene, request);
}

#[test]
fn a_release_counts_a_voter_in_its_grace_only_after_a_while() {
    let mut scene = Scene::new(3);
    scene.voters[2] = Table::new(VoterId(9));
    let request = scene.take_and_release(&[0, 1, 2]);
    scene.exchange(&[0, 2]);
    counts_only_after_a_while(scene, request);
}

#[test]
fn a_voter_that_lags_is_owed_nothing_for_the_turns_it_missed() {
    let mut scene = Scene::new(3);
    let request = scene.take_and_release(&[0, 1]);
    scene.exchange(&[0, 1]);
    assert!(scene.is_released(request) && scene.client.is_idle());
    assert!(scene.client.next_batch(2, scene.now).is_none());
}

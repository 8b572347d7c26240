//! Building batches, and taking in what the voters say.

use super::claim::{LocalClaim, Phase};
use super::{Client, Health};
use crate::{
    Answer, Batch, Claim, ClientTime, Entry, Micros, Notice, Op, Stamp, Standing, Terms, Token, Verdict, Vote,
};

/// The most operations in a batch, so that no voter is kept from others for long.
const BATCH_SIZE: usize = 512;

/// Tokens that a claim reserves for requests that join before its turn begins.
const SPARE_TOKENS: usize = 3;

/// The most requests that one turn serves.
const MAX_SPAN: usize = 1024;

impl Client {
    /// Whether there may be something to send to `voter`.
    pub fn has_unsent(&self, voter: usize) -> bool {
        !self.unsent[voter].is_empty()
    }

    /// A batch with no operations, which asks how a voter is.
    pub fn probe(&self, now: ClientTime) -> Batch {
        Batch {
            client: self.id,
            process: self.process.clone(),
            sent: now,
            settings: self.settings,
            replace: false,
            entries: Vec::new(),
        }
    }

    /// What has piled up for `voter`, to be sent at once.
    pub fn next_batch(&mut self, voter: usize, now: ClientTime) -> Option<Batch> {
        let mut entries = Vec::with_capacity(self.unsent[voter].len().min(BATCH_SIZE));
        while entries.len() < BATCH_SIZE
            && let Some(stamp) = self.unsent[voter].pop_front()
        {
            entries.extend(self.entry(stamp, voter));
        }
        if entries.is_empty() {
            return None;
        }
        if self.unsent[voter].is_empty() {
            self.unsent[voter].shrink_to(2 * BATCH_SIZE);
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Some(Batch { entries, replace: self.roster.may_replace(), ..self.probe(now) })
    }

    fn entry(&mut self, stamp: Stamp, voter: usize) -> Option<Entry> {
        let claim = self.claims.get_mut(&stamp)?;
        let seat = &mut claim.tally.seats[voter];
        seat.unsent = false;
        let (entered, token, record, cool) = match &claim.phase {
            Phase::Leaving { .. } if seat.present => {
                return Some(Entry { name: claim.name.clone(), op: Op::Release(stamp) });
            }
            Phase::Leaving { .. } | Phase::Revoked { .. } => return None,
            Phase::Waiting { .. } => (false, None, Token::default(), false),
            Phase::Won { record } => (true, None, *record, claim.terms.cooldown.is_some()),
            Phase::Serving(turn) => (true, Some(turn.token), Token::default(), false),
        };
        seat.present = true;
        let spent = seat.spent();
        let line =
            claim.line.and_then(|line| self.lines.get(&line)).filter(|line| !entered && line.shares_turns());
        let span = line.map_or(1, |line| MAX_SPAN.min(line.waiters.len() + SPARE_TOKENS)) as u16;
        let kept = claim.tally.kept(voter, record, cool, entered);
        let (terms, slot) = (claim.terms.clone(), claim.slot);
        let op = Op::Claim(Claim { stamp, terms, span, slot, entered, token, spent, kept });
        Some(Entry { name: claim.name.clone(), op })
    }

    /// Takes in `voter`'s answer to `batch`.
    pub fn answered(&mut self, voter: usize, batch: &Batch, answer: Answer, now: ClientTime) {
        self.clock.hear(answer.wall, answer.latest, now);
        let could_replace = self.roster.may_replace();
        let health = self.roster.hear(voter, &answer, now);
        if self.roster.may_replace() && !(could_replace && batch.replace) {
            (0..self.unsent.len()).for_each(|voter| self.resend(voter));
        }
        let (Health::Up { .. }, Verdict::Applied { notices, .. }) = (health, answer.verdict) else {
            return self.fail_if_hopeless(batch.sent, now);
        };
        for entry in &batch.entries {
            if let Op::Release(stamp) = entry.op
                && let Some(claim) = self.claims.get_mut(&stamp)
            {
                let seat = &mut claim.tally.seats[voter];
                (seat.present, seat.removed) = (false, true);
                self.check_left(stamp, now);
            }
        }
        for notice in notices {
            self.hear(voter, notice, now);
        }
    }

    /// Takes in a notice that `voter` pushed.
    pub fn pushed(&mut self, voter: usize, notice: Notice, now: ClientTime) {
        if self.roster.is_distinct(voter) {
            self.hear(voter, notice, now);
        }
    }

    /// Notes that `voter` did not answer what was `sent` then, or that it answered with an error.
    pub fn failed(&mut self, voter: usize, refusing: bool, sent: ClientTime, now: ClientTime) {
        self.roster.set(voter, if refusing { Health::Refusing } else { Health::Down });
        if refusing || !self.roster.agrees() {
            self.fail_if_hopeless(sent, now);
        }
    }

    /// Tells `voter` of every claim again, since it may have missed or forgotten any.
    pub fn resend(&mut self, voter: usize) {
        let mut stamps: Vec<_> = self.claims.keys().copied().collect();
        stamps.sort_unstable();
        for stamp in stamps {
            self.tell(stamp, |at, _| at == voter);
        }
    }

    /// Spares the requests that are newer than the question: its cause may have been mended since.
    fn fail_if_hopeless(&mut self, sent: ClientTime, now: ClientTime) {
        if let Some(failure) = self.roster.failure() {
            self.fail_waiting(failure, sent, now);
        }
    }

    fn hear(&mut self, voter: usize, notice: Notice, now: ClientTime) {
        let Notice { name, ticket, sent, standing } = notice;
        if ticket.client != self.id {
            return;
        }
        let stamp = ticket.stamp;
        if !self.check_loss(stamp, now) {
            // A claim that was overtaken by its own release must not block others.
            let unknown = !self.claims.contains_key(&stamp);
            if unknown {
                self.add_claim(stamp, name, Terms { lease: Micros::millis(1000), ..Terms::default() }, now);
            }
            let Some(claim) = self.claims.get_mut(&stamp) else { return };
            if !std::mem::replace(&mut claim.tally.seats[voter].present, true) {
                self.tell(stamp, |at, _| at == voter);
            }
            if unknown {
                self.leave(stamp, now);
            }
            return;
        }
        if standing == Standing::Revoked {
            return self.revoked(stamp, now);
        }
        let Some(claim) = self.claims.get_mut(&stamp) else { return };
        let seat = &mut claim.tally.seats[voter];
        let had = seat.vote().map(|vote| vote.number);
        let owed_yield = seat.hear(standing, sent, claim.terms.lease, now);
        let is_new = seat.vote().is_some_and(|vote| Some(vote.number) != had);
        let asked = matches!(standing, Standing::Voted(Vote { asked: true, .. }));
        let owed = match claim.phase {
            Phase::Won { .. } => is_new,
            // Saying that it has entered is the answer to a request to yield.
            Phase::Serving(_) => asked,
            _ => false,
        };
        let waits = matches!(claim.phase, Phase::Waiting { .. });
        if owed_yield || owed {
            self.tell(stamp, |at, _| at == voter);
        }
        if let Standing::Waiting { retry, .. } = standing
            && waits
            && retry > Micros::ZERO
        {
            self.arm(stamp, now + retry + Micros::millis(1));
        }
        self.advance(stamp, now);
    }

    pub(super) fn tell_all(&mut self, stamp: Stamp) {
        self.tell(stamp, |_, _| true);
    }

    /// Stops counting the votes that pass `test`, and yields them.
    pub(super) fn give_back(&mut self, stamp: Stamp, test: impl Fn(Vote) -> bool) {
        self.tell(stamp, |voter, claim| {
            let seat = &mut claim.tally.seats[voter];
            let unwanted = seat.vote().is_some_and(&test);
            if unwanted {
                seat.give_up();
            }
            unwanted
        });
    }

    /// Queues the claim's state for each voter that `pick` picks.
    fn tell(&mut self, stamp: Stamp, pick: impl Fn(usize, &mut LocalClaim) -> bool) {
        let bound = 2 * self.claims.len() + 2 * BATCH_SIZE;
        let Some(claim) = self.claims.get_mut(&stamp) else { return };
        for (voter, unsent) in self.unsent.iter_mut().enumerate() {
            if pick(voter, claim) && !std::mem::replace(&mut claim.tally.seats[voter].unsent, true) {
                unsent.push_back(stamp);
            }
        }
        // The queue of a voter that is down fills with claims that have come and gone.
        for unsent in self.unsent.iter_mut().filter(|unsent| unsent.len() > bound) {
            unsent.retain(|stamp| self.claims.contains_key(stamp));
        }
    }
}

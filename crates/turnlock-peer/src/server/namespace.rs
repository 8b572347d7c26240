//! One namespace's table, kept within its bounds.

use std::ops::Bound;

use turnlock_core::voter::Page;
use turnlock_core::voter::protocol::voter::{Now, Table};
use turnlock_core::voter::protocol::{Answer, Batch, Notice, Verdict, VoterId};

use super::ledger::Ledger;

/// A page ends once its names and claims add up to this many.
const PAGE: usize = 1024;

/// The fewest names that a sweep looks at.
const SWEEP: usize = 4096;

pub(super) struct Namespace {
    table: Table,
    ledger: Ledger,
}

impl Namespace {
    pub(super) fn new(id: VoterId) -> Self {
        Self { table: Table::new(id), ledger: Ledger::default() }
    }

    pub(super) fn names(&self) -> usize {
        self.table.names()
    }

    pub(super) fn claims(&self) -> usize {
        self.ledger.claims()
    }

    /// As [`Table::apply`], but a new claim beyond the limits is only told so.
    pub(super) fn apply(&mut self, mut batch: Batch, now: Now) -> (Answer, Vec<Notice>) {
        let mut refusals = self.ledger.screen(&mut batch, self.names());
        let (mut answer, pushes) = self.table.apply(&batch, now);
        if let Verdict::Applied { notices, .. } = &mut answer.verdict {
            self.ledger.record(&batch, now.time);
            notices.append(&mut refusals);
        }
        (answer, pushes)
    }

    pub(super) fn status(&self, name: &str, now: Now) -> Page {
        let first = self.table.listings(Bound::Included(name), now).next();
        let listing = first.filter(|(found, _)| ***found == *name).and_then(|(_, listing)| listing);
        Page { listings: listing.into_iter().collect(), next: None }
    }

    pub(super) fn list(&self, prefix: &str, cursor: Option<&str>, now: Now) -> Page {
        let start = cursor.map_or(Bound::Included(prefix), Bound::Excluded);
        let (mut page, mut size) = (Page::default(), 0);
        for (name, listing) in
            self.table.listings(start, now).take_while(|(name, _)| name.starts_with(prefix))
        {
            size += 1 + listing.as_ref().map_or(0, |listing| listing.claims.len());
            page.listings.extend(listing);
            if size >= PAGE {
                page.next = Some(name.to_string());
                break;
            }
        }
        page
    }

    /// Four sweeps see every name, and none keeps the clients waiting for long.
    pub(super) fn sweep(&mut self, now: Now) {
        self.table.sweep(SWEEP.max(self.names() / 4), now);
        self.ledger.sweep(now.time);
    }

    pub(super) fn forget(&mut self, now: Now) {
        self.table.forget(now);
    }
}

#[cfg(test)]
mod tests {
    use turnlock_core::voter::protocol::{
        Claim, ClientId, ClientTime, Entry, Kept, Micros, Op, Settings, Stamp, Standing, Terms, VoterTime,
        WallTime,
    };

    use super::super::ledger::{CLAIMS, CLAIMS_OF_CLIENT};
    use super::*;

    const LEASE: Micros = Micros::millis(1000);

    fn at(time: Micros) -> Now {
        Now { time: VoterTime(time.0), wall: WallTime(time.0) }
    }

    fn claim_with(stamp: usize, change: impl FnOnce(&mut Claim)) -> Entry {
        let (name, stamp) = (stamp.to_string().into(), Stamp(stamp as u64));
        let (terms, spent) = (Terms { lease: LEASE, ..Terms::default() }, Default::default());
        let mut claim =
            Claim { stamp, terms, span: 1, slot: 0, entered: false, token: None, spent, kept: None };
        change(&mut claim);
        Entry { name, op: Op::Claim(claim) }
    }

    fn claim(stamp: usize) -> Entry {
        claim_with(stamp, |_| {})
    }

    fn release(stamp: usize) -> Entry {
        Entry { op: Op::Release(Stamp(stamp as u64)), ..claim(stamp) }
    }

    fn batch(client: usize, entries: impl IntoIterator<Item = Entry>) -> Batch {
        let (client, process, settings) = (ClientId(client as u64), Default::default(), Settings::default());
        let entries = entries.into_iter().collect();
        Batch { client, process, sent: ClientTime(0), settings, replace: false, entries }
    }

    fn standings(namespace: &mut Namespace, batch: Batch) -> Vec<Standing> {
        let Verdict::Applied { notices, .. } = namespace.apply(batch, at(Micros::ZERO)).0.verdict else {
            panic!("the batch was not applied")
        };
        notices.iter().map(|notice| notice.standing).collect()
    }

    /// How many of the entries are refused.
    fn refused(namespace: &mut Namespace, client: usize, entries: impl IntoIterator<Item = Entry>) -> usize {
        standings(namespace, batch(client, entries)).into_iter().filter(|it| *it == Standing::Full).count()
    }

    #[test]
    fn a_client_at_its_limit_keeps_its_claims_and_hinders_nobody() {
        let (namespace, most) = (&mut Namespace::new(VoterId(1)), CLAIMS_OF_CLIENT);
        assert_eq!(refused(namespace, 1, (0..most + 3).map(claim)), 3);
        assert_eq!(refused(namespace, 1, [claim(0)]), 0);
        assert_eq!(refused(namespace, 2, [claim(most)]), 0);

        assert_eq!(refused(namespace, 1, [release(0), claim(most), claim(most + 1)]), 1);
        assert_eq!(refused(namespace, 1, [claim_with(most + 1, |claim| claim.entered = true)]), 0);

        namespace.sweep(at(LEASE));
        assert_eq!((namespace.names(), namespace.claims(), namespace.ledger.clients()), (0, 0, 0));
    }

    #[test]
    fn names_that_cool_down_count_toward_the_limit() {
        let namespace = &mut Namespace::new(VoterId(1));
        for name in 0..CLAIMS {
            let cooling = |kept| claim_with(name, |it| (it.terms.cooldown, it.kept) = (Some(LEASE), kept));
            let [Standing::Voted(vote)] = standings(namespace, batch(1, [cooling(None)]))[..] else {
                panic!("no vote")
            };
            let kept = Kept { number: vote.number, slot: 0, record: vote.recorded, cool: true };
            assert_eq!(refused(namespace, 1, [cooling(Some(kept)), release(name)]), 0);
        }
        assert_eq!((namespace.claims(), refused(namespace, 1, [claim(CLAIMS)])), (0, 1));
    }

    #[test]
    fn claims_for_another_voter_list_take_up_no_room() {
        let namespace = &mut Namespace::new(VoterId(1));
        assert_eq!(refused(namespace, 0, [claim(0)]), 0);
        for stranger in 1..=CLAIMS {
            let settings = Settings { voters: 7, ..Settings::default() };
            namespace.apply(Batch { settings, ..batch(stranger, [claim(1)]) }, at(Micros::ZERO));
        }
        assert_eq!((namespace.claims(), refused(namespace, 0, [claim(1)])), (1, 0));
    }
}

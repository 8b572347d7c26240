//! One namespace's table, kept within its bounds.

use std::ops::Bound;

use foldhash::HashMap;
use turnlock_core::voter::Page;
use turnlock_core::voter::protocol::voter::{Now, Table};
use turnlock_core::voter::protocol::{
    Answer, Batch, ClientId, Notice, Op, Stamp, Standing, Ticket, Verdict, VoterId, VoterTime,
};

use crate::limits;

/// A page ends once its names and claims add up to this many.
const PAGE: usize = 1024;

/// The fewest names that a sweep looks at.
const SWEEP: usize = 4096;

pub(super) struct Namespace {
    table: Table,
    /// When each client's claims expire. The table is by name, so it cannot count them.
    ledger: HashMap<ClientId, HashMap<Stamp, VoterTime>>,
    claims: usize,
}

impl Namespace {
    pub(super) fn new(id: VoterId) -> Self {
        Self { table: Table::new(id), ledger: HashMap::default(), claims: 0 }
    }

    pub(super) fn names(&self) -> usize {
        self.table.names()
    }

    pub(super) fn claims(&self) -> usize {
        self.claims
    }

    /// As [`Table::apply`], but a new claim beyond the limits is only told so.
    pub(super) fn apply(&mut self, mut batch: Batch, now: Now) -> (Answer, Vec<Notice>) {
        let (client, sent, names) = (batch.client, batch.sent, self.names());
        let (own, mut refusals) = (self.ledger.entry(client).or_default(), Vec::new());
        batch.entries.retain(|entry| match &entry.op {
            Op::Claim(claim) => {
                let is_full =
                    own.len() >= limits::CLAIMS_OF_CLIENT || self.claims.max(names) >= limits::CLAIMS;
                // A holder that this voter has missed or forgotten must be let in, to keep its lock.
                if is_full && !claim.entered && !own.contains_key(&claim.stamp) {
                    let (name, ticket) = (entry.name.clone(), Ticket { stamp: claim.stamp, client });
                    refusals.push(Notice { name, ticket, sent, standing: Standing::Full });
                    return false;
                }
                self.claims += usize::from(own.insert(claim.stamp, now.time + claim.terms.lease).is_none());
                true
            }
            Op::Release(stamp) => {
                self.claims -= usize::from(own.remove(stamp).is_some());
                true
            }
            Op::Revoke(_) => true,
        });
        let (mut answer, pushes) = self.table.apply(&batch, now);
        if let Verdict::Applied { notices, .. } = &mut answer.verdict {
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
        self.ledger.retain(|_, own| {
            own.retain(|_, expires| *expires > now.time);
            own.shrink_to(2 * own.len());
            !own.is_empty()
        });
        self.claims = self.ledger.values().map(HashMap::len).sum();
    }

    pub(super) fn forget(&mut self, now: Now) {
        self.table.forget(now);
    }
}

#[cfg(test)]
mod tests {
    use turnlock_core::voter::protocol::{Claim, ClientTime, Entry, Micros, Settings, Terms, WallTime};

    use super::*;

    const LEASE: Micros = Micros::millis(1000);

    fn at(time: Micros) -> Now {
        Now { time: VoterTime(time.0), wall: WallTime(time.0) }
    }

    fn claim(stamp: usize, entered: bool) -> Entry {
        let (name, stamp) = (stamp.to_string().into(), Stamp(stamp as u64));
        let (terms, spent) = (Terms { lease: LEASE, ..Terms::default() }, Default::default());
        Entry {
            name,
            op: Op::Claim(Claim { stamp, terms, span: 1, slot: 0, entered, token: None, spent, kept: None }),
        }
    }

    /// How many of the entries are refused.
    fn refused(namespace: &mut Namespace, client: u64, entries: Vec<Entry>) -> usize {
        let (client, process, settings) = (ClientId(client), Default::default(), Settings::default());
        let batch = Batch { client, process, sent: ClientTime(0), settings, replace: false, entries };
        let Verdict::Applied { notices, .. } = namespace.apply(batch, at(Micros::ZERO)).0.verdict else {
            panic!()
        };
        notices.iter().filter(|notice| notice.standing == Standing::Full).count()
    }

    #[test]
    fn a_client_at_its_limit_keeps_its_claims_and_hinders_nobody() {
        let (namespace, most) = (&mut Namespace::new(VoterId(1)), limits::CLAIMS_OF_CLIENT);
        assert_eq!(refused(namespace, 1, (0..most + 3).map(|stamp| claim(stamp, false)).collect()), 3);
        assert_eq!(refused(namespace, 1, vec![claim(0, false)]), 0);
        assert_eq!(refused(namespace, 2, vec![claim(most, false)]), 0);

        let release = Entry { name: "0".into(), op: Op::Release(Stamp(0)) };
        assert_eq!(refused(namespace, 1, vec![release, claim(most, false), claim(most + 1, false)]), 1);
        assert_eq!(refused(namespace, 1, vec![claim(most + 1, true)]), 0);

        (0..20).for_each(|_| namespace.sweep(at(LEASE)));
        assert_eq!((namespace.names(), namespace.claims(), namespace.ledger.len()), (0, 0, 0));
    }
}

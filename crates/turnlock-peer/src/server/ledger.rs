//! Counting a namespace's claims by client, which its table, kept by name, cannot do.

use foldhash::HashMap;
use turnlock_core::voter::protocol::{Batch, ClientId, Notice, Op, Stamp, Standing, Ticket, VoterTime};

use crate::limits;

// The real limits take a test too long to reach.
pub(super) const CLAIMS_OF_CLIENT: usize = if cfg!(test) { 4 } else { limits::CLAIMS_OF_CLIENT };
pub(super) const CLAIMS: usize = if cfg!(test) { 6 } else { limits::CLAIMS };

#[derive(Default)]
pub(super) struct Ledger {
    /// When each client's claims expire.
    clients: HashMap<ClientId, HashMap<Stamp, VoterTime>>,
    claims: usize,
}

impl Ledger {
    pub(super) fn claims(&self) -> usize {
        self.claims
    }

    #[cfg(test)]
    pub(super) fn clients(&self) -> usize {
        self.clients.len()
    }

    /// Takes the new claims that are beyond the limits out of `batch`, and returns their refusals.
    pub(super) fn screen(&self, batch: &mut Batch, names: usize) -> Vec<Notice> {
        let (client, sent, known) = (batch.client, batch.sent, self.clients.get(&batch.client));
        let is_known = |stamp: &Stamp| known.is_some_and(|known| known.contains_key(stamp));
        let (mut own, mut all, mut refusals) = (known.map_or(0, HashMap::len), self.claims, Vec::new());
        batch.entries.retain(|entry| {
            match &entry.op {
                Op::Claim(claim) if !is_known(&claim.stamp) => {
                    let is_full = own >= CLAIMS_OF_CLIENT || all.max(names) >= CLAIMS;
                    // A holder that this voter has missed or forgotten must be let in, to keep its lock.
                    if is_full && !claim.entered {
                        let (name, ticket) = (entry.name.clone(), Ticket { stamp: claim.stamp, client });
                        refusals.push(Notice { name, ticket, sent, standing: Standing::Full });
                        return false;
                    }
                    (own, all) = (own + 1, all + 1);
                }
                Op::Release(stamp) if is_known(stamp) => {
                    (own, all) = (own.saturating_sub(1), all.saturating_sub(1));
                }
                _ => {}
            }
            true
        });
        refusals
    }

    /// Notes a batch that the table has applied.
    pub(super) fn record(&mut self, batch: &Batch, now: VoterTime) {
        let own = self.clients.entry(batch.client).or_default();
        self.claims -= own.len();
        for entry in &batch.entries {
            match &entry.op {
                Op::Claim(claim) => _ = own.insert(claim.stamp, now + claim.terms.lease),
                Op::Release(stamp) => _ = own.remove(stamp),
                Op::Revoke(_) => {}
            }
        }
        self.claims += own.len();
    }

    pub(super) fn sweep(&mut self, now: VoterTime) {
        self.clients.retain(|_, own| {
            own.retain(|_, expires| *expires > now);
            own.shrink_to(2 * own.len());
            !own.is_empty()
        });
        self.claims = self.clients.values().map(HashMap::len).sum();
    }
}

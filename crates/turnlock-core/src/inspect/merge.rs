//! One view of a lock, from the views of several voters.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use turnlock_protocol::voter::{Listed, Listing};

use crate::{Holder, LockInfo, Locks, Mode};

pub(super) struct Quorum {
    majority: usize,
    /// How many of those that answered must show something, for a majority to be possible.
    needed: usize,
}

impl Quorum {
    pub(super) fn new(locks: &Locks, answered: usize) -> Self {
        let config = &locks.engine().config;
        let (voters, majority) = (config.voters.len(), config.majority());
        Self { majority, needed: majority - (voters - answered) }
    }

    pub(super) fn merge(&self, name: &str, listings: impl Iterator<Item = Listing>) -> LockInfo {
        let (mut claims, mut cooldowns) = (Vec::new(), Vec::new());
        for listing in listings {
            claims.extend(listing.claims);
            cooldowns.extend(listing.cooldown);
        }
        claims.sort_by_key(|claim| (claim.ticket, claim.vote.is_none(), claim.vote.map(|vote| vote.number)));
        let mut claims: Vec<_> = claims.chunk_by(|a, b| a.ticket == b.ticket).collect();
        claims.retain(|copies| copies.len() >= self.needed);
        // With voters missing, rivals can both seem to have a majority: show the likelier.
        claims.sort_by_key(|copies| Reverse(votes(copies).len()));

        let (mut holders, mut slots) = (Vec::<Holder>::new(), BTreeSet::new());
        for voted in claims.iter().map(|copies| votes(copies)).filter(|voted| voted.len() >= self.needed) {
            let mode = voted[0].terms.mode;
            let joins = holders.first().is_none_or(|first| mode == first.mode && mode != Mode::Exclusive);
            let has_room =
                !matches!(mode, Mode::Limited(_)) || slots.insert(voted[0].vote.map(|vote| vote.slot));
            if voted.len() >= self.majority || (joins && has_room) {
                holders.push(self.holder(voted));
            }
        }
        holders.sort_by_key(|holder| holder.token);
        cooldowns.sort_by_key(|&left| Reverse(left));
        let cooldown = cooldowns.get(self.needed - 1).map(|&left| left.into());
        LockInfo { name: name.into(), waiters: claims.len() - holders.len(), holders, cooldown }
    }

    /// `voted` is in the order of its vote numbers.
    fn holder(&self, voted: &[Listed]) -> Holder {
        let deciding = &voted[voted.len().min(self.majority) - 1];
        let told = voted.iter().filter_map(|copy| copy.token).max();
        Holder {
            label: deciding.terms.label.as_deref().unwrap_or_default().into(),
            host: deciding.process.host.clone(),
            pid: deciding.process.pid,
            token: told.or(deciding.vote.map(|vote| vote.number.token())).unwrap_or_default(),
            mode: deciding.terms.mode,
            age: deciding.age.into(),
            revoked: voted.iter().any(|copy| copy.revoked),
            ticket: deciding.ticket,
        }
    }
}

/// The copies of a claim that have a vote, which sort first.
fn votes(copies: &[Listed]) -> &[Listed] {
    &copies[..copies.partition_point(|copy| copy.vote.is_some())]
}

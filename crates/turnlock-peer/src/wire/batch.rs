//! A batch on the wire, and the checks that it passes before a voter applies it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use turnlock_core::limits;
use turnlock_core::voter::protocol::{
    self, Claim, ClientId, ClientTime, Entry, Kept, Mode, Name, Process, Settings, Stamp, Terms, Ticket,
    Token, VoteNumber,
};

use super::EveryTerm;

const ENTRIES: usize = 512;
const HOST: usize = 255;

/// Stamps, votes and tokens are below this.
const NUMBERS: u64 = 1 << 53;

/// Its client is the connection's.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Batch {
    process: Arc<Process>,
    sent: ClientTime,
    settings: Settings,
    replace: bool,
    entries: Vec<(Name, Op)>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Op(#[serde(with = "EveryOp")] protocol::Op);

#[derive(Serialize, Deserialize)]
#[serde(remote = "protocol::Op")]
enum EveryOp {
    Claim(#[serde(with = "WholeClaim")] Claim),
    Release(Stamp),
    Revoke(Ticket),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Claim")]
struct WholeClaim {
    stamp: Stamp,
    #[serde(with = "EveryTerm")]
    terms: Terms,
    span: u16,
    slot: u16,
    entered: bool,
    token: Option<Token>,
    spent: VoteNumber,
    #[serde(with = "kept")]
    kept: Option<Kept>,
}

mod kept {
    use serde::{Deserializer, Serializer};

    use super::{Deserialize, Kept, Serialize};

    pub(super) fn serialize<S: Serializer>(kept: &Option<Kept>, to: S) -> Result<S::Ok, S::Error> {
        kept.map(|Kept { number, slot, record, cool }| (number, slot, record, cool)).serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Kept>, D::Error> {
        Ok(Option::deserialize(from)?.map(|(number, slot, record, cool)| Kept { number, slot, record, cool }))
    }
}

impl From<&protocol::Batch> for Batch {
    fn from(batch: &protocol::Batch) -> Self {
        let protocol::Batch { client: _, ref process, sent, settings, replace, ref entries } = *batch;
        let entries = entries.iter().map(|entry| (entry.name.clone(), Op(entry.op.clone()))).collect();
        Self { process: process.clone(), sent, settings, replace, entries }
    }
}

impl Batch {
    /// The batch, unless some part of it is out of bounds.
    pub(crate) fn checked(self, client: ClientId) -> Option<protocol::Batch> {
        let Self { process, sent, settings, replace, entries } = self;
        let is_valid = entries.len() <= ENTRIES
            && process.host.len() <= HOST
            && limits::LEASE.contains(&settings.grace.into())
            && entries.iter().all(|(name, Op(op))| {
                limits::NAME.contains(&name.len())
                    && match op {
                        // Only leases within the grace are sure to have ended when it does.
                        protocol::Op::Claim(claim) => claim.terms.lease <= settings.grace && is_valid(claim),
                        protocol::Op::Release(_) | protocol::Op::Revoke(_) => true,
                    }
            });
        let entries = entries.into_iter().map(|(name, Op(op))| Entry { name, op }).collect();
        is_valid.then_some(protocol::Batch { client, process, sent, settings, replace, entries })
    }
}

fn is_valid(claim: &Claim) -> bool {
    let Terms { mode, lease: _, cooldown, label } = &claim.terms;
    let kept = claim.kept.map_or(0, |kept| kept.number.0.max(kept.record.get()));
    let slot_fits = match *mode {
        Mode::Limited(limit) => limits::LIMIT.contains(&limit.into()) && claim.slot < limit,
        Mode::Exclusive | Mode::Shared => true,
    };
    slot_fits
        && claim.stamp.0.max(kept).max(claim.token.map_or(0, Token::get)) < NUMBERS
        && cooldown.is_none_or(|cooldown| limits::COOLDOWN.contains(&cooldown.into()))
        && label.as_ref().is_none_or(|label| limits::LABEL.contains(&label.len()))
}

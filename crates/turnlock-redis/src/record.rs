//! What the script stores in a namespace's hash: the marker, and a record for each name.

use std::sync::Arc;

use bytes::{Buf, BufMut};
use turnlock_core::voter::protocol::voter::{Cooldown, Marker, Queue, Queued};
use turnlock_core::voter::protocol::{
    ClientId, ClientTime, Micros, Mode, Process, Settings, Stamp, Terms, Ticket, Token, Vote, VoteNumber,
    VoterId, VoterTime, WallTime,
};

use crate::packed::{Malformed, Put, Take};

/// The first byte of the marker, and of a pushed message.
pub(crate) const VERSION: u8 = 1;

/// The marker's field. No lock has this name.
pub(crate) const MARKER_FIELD: &str = "";

const SHARED: u16 = u16::MAX;

const VOTED: u8 = 1;
const ENTERED: u8 = 2;
const REVOKED: u8 = 4;
pub(crate) const ASKED: u8 = 8;
pub(crate) const COOLED: u8 = 16;

/// The end of a claim, which never changes, so the client packs it.
pub(crate) fn put_terms(out: &mut Vec<u8>, terms: &Terms, process: &Process) {
    let label = terms.label.as_deref().unwrap_or_default();
    out.put_u16_le((26 + label.len() + process.host.len()) as u16);
    out.put_number(terms.lease.0);
    out.put_number(terms.cooldown.unwrap_or_default().0);
    out.put_u16_le(match terms.mode {
        Mode::Exclusive => 0,
        Mode::Shared => SHARED,
        Mode::Limited(limit) => limit,
    });
    out.put_sized(label.as_bytes());
    out.put_u32_le(process.pid);
    out.put_sized(process.host.as_bytes());
}

/// The first 16 hex digits of the server's replication id.
pub(crate) fn voter_id(bytes: &mut &[u8]) -> Result<VoterId, Malformed> {
    let digits = str::from_utf8(bytes.bytes(16)?).map_err(|_| Malformed)?;
    u64::from_str_radix(digits, 16).map(VoterId).map_err(|_| Malformed)
}

/// A marker, after its version.
pub(crate) fn marker(mut bytes: &[u8]) -> Result<Marker, Malformed> {
    Ok(Marker {
        id: voter_id(&mut bytes)?,
        settings: Settings { grace: Micros(bytes.number()?), voters: bytes.id()? },
        epoch: bytes.number()?,
        grace_until: VoterTime(bytes.number()?),
        floor: Token::new(bytes.number()?),
        latest: Stamp(bytes.number()?),
        quiet_at: VoterTime(bytes.number()?),
    })
}

pub(crate) fn queue(mut bytes: &[u8]) -> Result<Queue, Malformed> {
    let (epoch, recorded, cool) = (bytes.number()?, Token::new(bytes.number()?), bytes.number()?);
    let cooldown = (cool > 0).then_some(Cooldown { until: VoterTime(cool), wall: WallTime(cool) });
    let mut claims = Vec::new();
    while !bytes.is_empty() {
        claims.push(claim(&mut bytes)?);
    }
    Ok(Queue { epoch, recorded, cooldown, claims })
}

fn claim(bytes: &mut &[u8]) -> Result<Queued, Malformed> {
    let (_size, flags, expires) = (bytes.try_get_u16_le()?, bytes.try_get_u8()?, bytes.number()?);
    let ticket = Ticket { stamp: Stamp(bytes.number()?), client: ClientId(bytes.id()?) };
    let (since, sent) = (VoterTime(bytes.number()?), ClientTime(bytes.number()?));
    let (number, recorded, token) =
        (VoteNumber(bytes.number()?), Token::new(bytes.number()?), bytes.number()?);
    let has = |flag| flags & flag != 0;
    let vote =
        Vote { number, recorded, slot: bytes.try_get_u16_le()?, cooled: has(COOLED), asked: has(ASKED) };
    let (span, slot) = (bytes.try_get_u16_le()?, bytes.try_get_u16_le()?);
    let terms = Terms {
        lease: Micros(bytes.number()?),
        cooldown: Some(Micros(bytes.number()?)).filter(|gap| gap.0 > 0),
        mode: match bytes.try_get_u16_le()? {
            0 => Mode::Exclusive,
            SHARED => Mode::Shared,
            limit => Mode::Limited(limit),
        },
        label: Some(bytes.text()?).filter(|label| !label.is_empty()).map(Arc::from),
    };
    Ok(Queued {
        process: Arc::new(Process { pid: bytes.try_get_u32_le()?, host: bytes.text()?.into() }),
        renewed: VoterTime(expires.saturating_sub(terms.lease.0)),
        entered: has(ENTERED),
        revoked: has(REVOKED),
        token: (token > 0).then_some(Token::new(token)),
        vote: has(VOTED).then_some(vote),
        tell: false,
        ticket,
        terms,
        since,
        sent,
        span,
        slot,
    })
}

//! Some of the protocol's mistakes, acted out on the wire: its own switches exist only in its own tests.

use turnlock_protocol::voter::Now;
use turnlock_protocol::{Batch, ClientTime, Notice, Op, Standing, WallTime};

use super::stage::LEASE;
use super::stage::store::Store;

#[derive(Clone, Copy, Debug)]
pub(super) enum Flaw {
    /// A voter that restarted empty votes at once.
    NoGrace,
    /// A voter that restarted empty does not start its tokens above its clock.
    NoFloor,
    /// A revoked claim is removed at once.
    RevokeRemoves,
    /// A vote counts from when it was heard.
    CountFromHearing,
    /// Votes for different slots of a limited lock are counted together.
    AnySlot,
}

impl Flaw {
    /// Comes before `store` applies `batch`.
    pub(super) fn at_voter(self, store: &mut Store, batch: &Batch, now: u64) {
        // An empty batch changes nothing, unless it is the first, which sets the grace and the floor.
        let (empty, true_now) = (Batch { entries: Vec::new(), ..batch.clone() }, store.now(now));
        match self {
            Self::NoGrace => _ = store.table.apply(&empty, store.now(now.saturating_sub(2 * LEASE))),
            Self::NoFloor => _ = store.table.apply(&empty, Now { wall: WallTime(0), ..true_now }),
            Self::RevokeRemoves => {
                for mut entry in batch.entries.iter().cloned() {
                    let Op::Revoke(ticket) = entry.op else { continue };
                    entry.op = Op::Release(ticket.stamp);
                    let release = Batch { client: ticket.client, entries: vec![entry], ..empty.clone() };
                    store.table.apply(&release, true_now);
                }
            }
            Self::CountFromHearing | Self::AnySlot => {}
        }
    }

    /// Comes before a client hears `notice`.
    pub(super) fn at_client(self, notice: &mut Notice, now: ClientTime) {
        match (self, &mut notice.standing) {
            (Self::CountFromHearing, _) => notice.sent = now,
            (Self::AnySlot, Standing::Voted(vote)) => vote.slot = 0,
            _ => {}
        }
    }
}

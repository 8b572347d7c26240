//! Sparing a row that many clients wait on. Each write of it is large, and spoils all their guesses.

use std::time::Duration;

use turnlock_core::voter::protocol::voter::{Marker, Now, Outbox, Queue};
use turnlock_core::voter::protocol::{Batch, Claim, Entry, Micros, Notice, Standing, Ticket};

use super::plan;

/// A queue with more claims than this is a crowd.
const FEW: usize = 8;

const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Whether the row will have changed since it was last seen. A holder that leaves has just been told of it.
pub(super) fn is_hard_to_guess(queue: &Queue, entries: &[Entry]) -> bool {
    queue.claims.len() > FEW && entries.iter().all(|entry| plan::claim(entry).is_some())
}

/// Whether `entries` only ask after claims that wait in a crowd, and are not yet due for renewal.
fn is_poll(queue: &Queue, entries: &[Entry], batch: &Batch, now: Now) -> bool {
    let has_no_news = |claim: &Claim| {
        let ticket = Ticket { stamp: claim.stamp, client: batch.client };
        let Ok(at) = queue.claims.binary_search_by_key(&ticket, |queued| queued.ticket) else { return false };
        let queued = &queue.claims[at];
        let is_fresh = now.time.since(queued.renewed) < claim.terms.lease.part(4);
        is_fresh
            && queued.vote.is_none()
            && !claim.entered
            && (queued.span, queued.slot) == (claim.span, claim.slot)
    };
    queue.claims.len() > FEW && entries.iter().all(|entry| plan::claim(entry).is_some_and(has_no_news))
}

/// The answers to `entries` if they are a poll, unless the rule has a vote to cast or ask for. Nothing need be stored for them.
pub(super) fn answer(
    queue: &Queue,
    entries: &[Entry],
    batch: &Batch,
    marker: &Marker,
    now: Now,
) -> Option<Vec<Notice>> {
    if !is_poll(queue, entries, batch, now) {
        return None;
    }
    let (mut after, mut out) = (queue.clone(), Outbox::new(batch.client));
    after.apply(entries, batch, marker, now, &mut out);
    let all_wait = out.answers.iter().all(|notice| matches!(notice.standing, Standing::Waiting { .. }));
    (all_wait && out.pushes.is_empty() && after.claims.len() == queue.claims.len()).then_some(out.answers)
}

/// How long to keep off a row that others want. It grows with the server's load, which shows in the
/// time of a `read`, and with each attempt: otherwise a crowd would do nothing but collide.
pub(super) fn pause(attempts: u32, read: Duration, lease: Micros) -> Duration {
    let longest = read.saturating_mul(1 << attempts.saturating_sub(1).min(12));
    longest.min(LONGEST_PAUSE).min(lease.max(Micros::millis(100)).part(16).into()).mul_f32(fastrand::f32())
}

//! Running the rule on a guess.

use turnlock_core::voter::protocol::voter::{Marker, Now, Outbox, Queue};
use turnlock_core::voter::protocol::{Answer, Batch, Claim, Entry, Micros, Notice, Op, Token, VoterId};
use turnlock_core::voter::random_id;

use super::rows::{Head, encode_marker, encode_queue, int, uint};
use super::sweep::LINGER;
use super::{Change, Reset, Row, Window};

/// What the marker makes of a batch.
pub(super) enum Admission {
    /// It may be applied, under this marker.
    Granted(Head),
    /// Its settings are not the store's.
    Denied(Answer),
    /// A new marker has to be stored first.
    After(Reset),
}

pub(super) fn admit(head: Option<&Head>, batch: &Batch, window: Window) -> Admission {
    let Some(head) = head else {
        let mut marker = Marker::first_use(VoterId(random_id()), batch.settings, window.end());
        // Rows can outlive their marker, and must not pass for current ones.
        marker.epoch = window.start.wall.0;
        return reset((0, 0), &marker, window);
    };
    let old = (head.era, int(head.marker.quiet_at.0));
    let mut marker = head.current(window.end());
    if !head.intact {
        return reset(old, &marker, window);
    }
    if let Err(answer) = marker.admit(batch, window.start) {
        return Admission::Denied(answer);
    }
    if marker.epoch != head.marker.epoch {
        // The settings were replaced. The grace has to count from the window's end.
        marker.forget(window.end());
        return reset(old, &marker, window);
    }
    // The settings now agree. This dates the batch's leases, too, at the window's end.
    match marker.admit(batch, window.end()) {
        Ok(()) => Admission::Granted(Head { marker, ..*head }),
        Err(answer) => Admission::Denied(answer),
    }
}

/// For a batch of releases, the longest that a lease can be. A probe has none, and may start a grace.
pub(super) fn shortest_lease(batch: &Batch) -> Micros {
    let leases = batch.entries.iter().filter_map(|entry| claim(entry).map(|claim| claim.terms.lease));
    leases.min().unwrap_or(if batch.entries.is_empty() { Micros::ZERO } else { batch.settings.grace })
}

pub(super) fn claim(entry: &Entry) -> Option<&Claim> {
    match &entry.op {
        Op::Claim(claim) => Some(claim),
        Op::Release(_) | Op::Revoke(_) => None,
    }
}

fn reset(old: (i64, i64), marker: &Marker, window: Window) -> Admission {
    let (floor, quiet_at) = (int(marker.floor.get()), int(marker.quiet_at.0));
    Admission::After(Reset { old, window, era: new_version(), floor, quiet_at, state: encode_marker(marker) })
}

/// What to raise the stored marker to, if it does not cover the batch that `admitted` has taken in.
///
/// It is raised further than needed, so that most batches leave alone the one row that all share.
pub(super) fn raise(stored: &Marker, admitted: &mut Marker, window: Window) -> Option<(i64, i64)> {
    if admitted.quiet_at == stored.quiet_at {
        return None;
    }
    let spare = admitted.quiet_at.since(window.start.time).part(4);
    admitted.quiet_at = admitted.quiet_at + spare;
    Some((int(admitted.quiet_at.0), int(admitted.latest.0)))
}

/// Applies `entries`, all on one name, to what its row is thought to be.
/// Returns the change, and what to answer if it lands.
pub(super) fn change(
    row: Option<Row>,
    entries: &[Entry],
    batch: &Batch,
    marker: &Marker,
    window: Window,
) -> (Change, Vec<Notice>) {
    let now = window.start;
    // A free row's last token is about the time of its last grant.
    let has_row =
        row.as_ref().is_some_and(|row| row.version > 0 || uint(-row.version) + LINGER.0 > now.wall.0);
    let (guess, mut queue) = match row {
        Some(row) if row.version > 0 => (row.version, row.queue),
        free => {
            let known = free.map_or(marker.floor, |row| marker.floor.max(Token::new(uint(-row.version))));
            let recorded = known.max(below_first_vote(entries, now));
            (-int(recorded.get()), Queue { recorded, ..Queue::new(marker) })
        }
    };
    let cooled = queue.cooldown.map(|cooldown| cooldown.wall);
    let mut out = Outbox::new(batch.client);
    queue.apply(entries, batch, marker, now, &mut out);

    for claim in &mut queue.claims {
        if claim.ticket.client == batch.client && claim.renewed == now.time {
            claim.renewed = window.end().time;
        }
    }
    let started = queue.cooldown.as_mut().filter(|cooldown| Some(cooldown.wall) != cooled);
    let cools = started.is_some();
    if let Some(cooldown) = started {
        (cooldown.until, cooldown.wall) = (cooldown.until + window.slack, cooldown.wall + window.slack);
    }

    let free = queue.claims.is_empty() && queue.cooldown.is_none();
    let version = if free { -int(queue.recorded.get()) } else { new_version() };
    let ends_at = int((now.wall + queue.lasts_until().since(now.time)).0);
    let mut tell: Vec<_> = out.pushes.iter().map(|notice| notice.ticket.client).collect();
    tell.sort_unstable();
    tell.dedup();
    let (name, state) = (entries[0].name.clone(), encode_queue(&queue));
    (Change { name, guess, has_row, version, ends_at, queue, state, cools, tell }, out.answers)
}

/// The highest token that a free name can be taken to have recorded without changing its next
/// vote. Guessing that high is right whoever had the name before.
fn below_first_vote(entries: &[Entry], now: Now) -> Token {
    let stamps = entries.iter().filter_map(claim).map(|claim| claim.stamp.0.min(now.ceiling().get()));
    Token::new(stamps.min().unwrap_or(0).saturating_sub(1))
}

/// A positive number that no row has had.
pub(super) fn new_version() -> i64 {
    thread_local! {
        // fastrand's own seed comes from the time and the thread, which processes can share.
        static VERSIONS: std::cell::RefCell<fastrand::Rng> = fastrand::Rng::with_seed(random_id()).into();
    }
    VERSIONS.with_borrow_mut(|versions| versions.i64(1..))
}

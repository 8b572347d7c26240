//! Markers and queues as they are stored.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use turnlock_core::voter::protocol::voter::{Marker, Now, Queue};
use turnlock_core::voter::protocol::{Name, Settings, Stamp, Token, VoterId, VoterTime};
use turnlock_core::{Error, ErrorKind};

/// One row of a read, which is a union of two shapes:
///
/// - `NULL, era, floor, quiet_at, state, latest, intact, clock`, once, with no state if there is no marker
/// - `name, version, wanted_since, wanted_until, state, 0, 0, 0` for each queue
pub(crate) type Record = (Option<Vec<u8>>, i64, i64, i64, Option<Vec<u8>>, i64, i64, i64);

/// What a read found.
pub(crate) struct Snapshot {
    /// A reading of a server's clock.
    pub clock: i64,
    pub head: Option<Head>,
    /// In the order of their names.
    pub rows: Vec<(Name, Row)>,
}

/// A stored marker.
#[derive(Clone)]
pub(crate) struct Head {
    /// Random, and new whenever anything changes but `floor`, `quiet_at` and `latest`, which only rise.
    pub era: i64,
    /// It was written during this run of this server, or this boot of this host.
    pub intact: bool,
    pub marker: Marker,
}

/// A stored queue.
pub(crate) struct Row {
    /// Random and positive, or for an empty queue minus its highest token. That lets a client take
    /// a free name without having read it.
    pub version: i64,
    /// The start and the end of a [`Reservation`](super::Reservation).
    pub wanted: (i64, i64),
    pub queue: Queue,
}

/// The part of a marker that stays the same for an era.
#[derive(Serialize, Deserialize)]
struct Fixed {
    id: VoterId,
    settings: Settings,
    epoch: u64,
    grace_until: VoterTime,
}

impl Snapshot {
    pub(crate) fn decode(records: Vec<Record>) -> Result<Self, Error> {
        let (mut found, mut rows) = (None, Vec::with_capacity(records.len()));
        for record in records {
            match record {
                (Some(name), version, since, until, state, ..) => {
                    let name = Name::from(String::from_utf8_lossy(&name));
                    let queue = parse(&state.unwrap_or_default(), || format!("the row of {name:?}"))?;
                    rows.push((name, Row { version, wanted: (since, until), queue }));
                }
                (None, .., None, _, _, clock) => found = Some((clock, None)),
                (None, era, floor, quiet_at, Some(state), latest, intact, clock) => {
                    let Fixed { id, settings, epoch, grace_until } = parse(&state, || "the marker".into())?;
                    let (floor, latest) = (Token::new(uint(floor)), Stamp(uint(latest)));
                    let quiet_at = VoterTime(uint(quiet_at));
                    let marker = Marker { id, settings, epoch, grace_until, floor, latest, quiet_at };
                    found = Some((clock, Some(Head { era, intact: intact != 0, marker })));
                }
            }
        }
        let moved = || Error::new(ErrorKind::Unreachable, "a proxy moved the connection to another session");
        let (clock, head) = found.ok_or_else(moved)?;
        rows.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(Self { clock, head, rows })
    }
}

impl Head {
    /// The marker as it will be once somebody has noticed that it is void, if it is.
    pub(super) fn current(&self, now: Now) -> Marker {
        let mut marker = self.marker.clone();
        if !self.intact {
            marker.forget(now);
            // After a reboot the old reading is of another clock.
            marker.quiet_at = marker.quiet_at.min(marker.grace_until);
        }
        marker
    }
}

pub(super) fn encode_marker(marker: &Marker) -> Vec<u8> {
    let Marker { id, settings, epoch, grace_until, .. } = *marker;
    encode(&Fixed { id, settings, epoch, grace_until }, 1)
}

pub(super) fn encode_queue(queue: &Queue) -> Vec<u8> {
    encode(queue, queue.claims.len())
}

fn encode(value: &impl Serialize, claims: usize) -> Vec<u8> {
    let mut json = Vec::with_capacity(128 + 448 * claims);
    serde_json::to_writer(&mut json, value).expect("plain structs have a JSON form");
    json
}

fn parse<T: DeserializeOwned>(state: &[u8], what: impl Fn() -> String) -> Result<T, Error> {
    serde_json::from_slice(state).map_err(|error| {
        let fix = "stop the clients, drop turnlock's tables, and start them again";
        Error::new(ErrorKind::Misconfigured, format!("{} is damaged ({error}); {fix}", what()))
    })
}

/// A number as SQL holds it.
pub(crate) fn int(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

pub(super) fn uint(value: i64) -> u64 {
    value.try_into().unwrap_or(0)
}

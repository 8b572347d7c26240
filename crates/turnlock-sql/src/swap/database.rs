//! What the compare-and-swap engine needs of a database.

use turnlock_core::voter::async_trait;
use turnlock_core::voter::protocol::voter::Queue;
use turnlock_core::voter::protocol::{ClientId, Name};
use turnlock_core::{Error, Finding};

use super::{Snapshot, Window};

/// One connection, for one namespace. No method holds a lock while it waits for the client.
///
/// A statement that loses a race, to a deadlock say, has changed nothing and is not an error.
#[async_trait]
pub(crate) trait Database: Send + 'static {
    /// The marker, and then some queues.
    async fn read(&mut self, select: Select<'_>) -> Result<Snapshot, Error>;

    /// Stores each change whose guess is right, and wakes the clients that it has news for.
    async fn write(&mut self, write: &Write) -> Result<Written, Error>;

    /// Stores a marker of a new era, unless the old one has changed.
    async fn reset(&mut self, reset: &Reset) -> Result<(), Error>;

    /// Marks those of `names` that nobody has wanted for longer.
    async fn reserve(&mut self, names: &[Name], reservation: Reservation) -> Result<(), Error>;

    /// Raises the floor, and only then deletes the rows that are unchanged.
    async fn sweep(&mut self, sweep: &Sweep) -> Result<(), Error>;

    /// See [`Link::check`](turnlock_core::voter::Link::check).
    async fn check(&mut self) -> Result<Vec<Finding>, Error>;
}

/// Which queues to read.
#[derive(Clone, Copy)]
pub(crate) enum Select<'a> {
    Names(&'a [Name]),
    /// Of the names in `from..to` whose rows end before `ended`, in order, `limit` after the first `skip`.
    Range {
        from: &'a [u8],
        to: &'a [u8],
        ended: i64,
        skip: i64,
        limit: i64,
    },
}

/// What a batch changes. None of it lands unless the marker is intact and of this era, and the
/// database's clock is in the window.
pub(crate) struct Write {
    pub era: i64,
    pub window: Window,
    /// Raises the marker's `quiet_at` and `latest` to these, before any change lands.
    pub raise: Option<(i64, i64)>,
    /// In the order of their names, so that writers do not deadlock.
    pub changes: Vec<Change>,
}

impl Write {
    /// The change, if this is the usual write: an update of one row, and of nothing else.
    #[cfg(any(feature = "postgres", feature = "mysql"))]
    pub(crate) fn sole_update(&self) -> Option<&Change> {
        let [only] = &self.changes[..] else { return None };
        (only.has_row && !only.cools && self.raise.is_none()).then_some(only)
    }
}

/// The new state of one name.
pub(crate) struct Change {
    pub name: Name,
    /// Above zero, the row must have this version. Otherwise the name must be free, with no token
    /// above `-guess`: its version is in `guess..=0`, or it has no row and the floor is that low.
    pub guess: i64,
    /// The name had a row too recently for a sweep to have taken it, so an update will do.
    pub has_row: bool,
    /// See [`Row::version`](super::Row::version).
    pub version: i64,
    /// When, on the wall clock, the row will have nothing left to keep.
    pub ends_at: i64,
    pub queue: Queue,
    /// The queue as JSON.
    pub state: Vec<u8>,
    /// It starts a cooldown, which has to outlast a crash.
    #[cfg_attr(not(any(feature = "postgres", feature = "mysql")), expect(dead_code))]
    pub cools: bool,
    /// The other clients that it has news for.
    #[cfg_attr(not(any(feature = "postgres", feature = "sqlite")), expect(dead_code))]
    pub tell: Vec<ClientId>,
}

/// How a write went.
pub(crate) struct Written {
    /// Every change is known to have landed. Otherwise any may have.
    pub all: bool,
    /// A reading of a server's clock.
    pub clock: Option<i64>,
}

/// A marker that replaces a missing one, or one that is void.
pub(crate) struct Reset {
    /// The `era` and `quiet_at` of the marker to replace, whose floor must be no higher than this one's.
    pub old: (i64, i64),
    #[cfg_attr(not(any(feature = "postgres", feature = "mysql")), expect(dead_code))]
    pub window: Window,
    pub era: i64,
    pub floor: i64,
    pub quiet_at: i64,
    pub state: Vec<u8>,
}

/// Asks other writers to leave a row alone for a moment, so that a slow client gets its turn
/// among fast ones. The one that has been trying for longest prevails. Safety never rests on it.
#[derive(Clone, Copy)]
pub(crate) struct Reservation {
    /// A new version, which spoils the others' guesses and so makes them look.
    pub version: i64,
    pub since: i64,
    pub now: i64,
    pub until: i64,
}

/// Rows that have nothing left to keep, if the marker is still of this era.
pub(crate) struct Sweep {
    pub era: i64,
    pub floor: i64,
    /// Names and versions, in order.
    pub rows: Vec<(Name, i64)>,
}

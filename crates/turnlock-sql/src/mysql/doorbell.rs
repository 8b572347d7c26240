//! Wake-ups by `GET_LOCK`.
//!
//! A claim that others may wait behind has a user lock of its own, its bell. A waiter blocks on the
//! bell of the claim before it, on a second connection, and reads the queue in the same round trip.
//! Votes come only from that read.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sqlx::mysql::MySqlConnectOptions;
use sqlx::{AssertSqlSafe, Executor, FromRow};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use turnlock_core::voter::Session;
use turnlock_core::voter::protocol::voter::Queue;
use turnlock_core::voter::protocol::{ClientId, Name, Ticket};
use turnlock_core::{Error, ErrorKind};

use super::errors::explain;
use super::set_up;
use super::text::Scope;
use crate::swap::{Change, Row, Shared};

/// A server's cost for each user lock grows with their number. Waiters behind a claim with none poll.
const MOST_BELLS: usize = 16;

/// How long connecting, or a wait of one second, may take.
const PATIENCE: Duration = Duration::from_secs(5);

/// The name that this client last began to wait for, and the claim before its own.
type Wait = Option<(Name, Ticket)>;

fn bell(ticket: &Ticket) -> String {
    format!("'turnlock.{:x}.{:x}'", ticket.client.0, ticket.stamp.0)
}

/// The bells that a link's main connection holds.
pub(super) struct Bells {
    client: ClientId,
    held: Vec<(Name, Ticket)>,
    waits: watch::Sender<Wait>,
}

/// The bells that one write takes and lets go.
pub(super) struct Ringing {
    take: Vec<Ticket>,
    ring: Vec<Ticket>,
}

impl Ringing {
    pub(super) fn is_silent(&self) -> bool {
        self.take.is_empty() && self.ring.is_empty()
    }

    /// Statements to run before the write.
    pub(super) fn before(&self) -> String {
        self.take.iter().map(|ticket| format!("DO GET_LOCK({}, 0);", bell(ticket))).collect()
    }

    /// An expression to evaluate once it has been committed.
    pub(super) fn after(&self) -> String {
        let releases: String =
            self.ring.iter().map(|ticket| format!(", RELEASE_LOCK({})", bell(ticket))).collect();
        format!("CONCAT_WS('', ''{releases})")
    }
}

impl Bells {
    pub(super) fn new(client: ClientId) -> (Self, watch::Receiver<Wait>) {
        let (waits, receiver) = watch::channel(None);
        (Self { client, held: Vec::new(), waits }, receiver)
    }

    pub(super) fn prepare(&mut self, changes: &[Change]) -> Ringing {
        let mut ringing = Ringing { take: Vec::new(), ring: Vec::new() };
        for Change { name, queue, .. } in changes {
            let tickets = Vec::from_iter(queue.claims.iter().map(|claim| claim.ticket));
            let wanted = worth_a_bell(self.client, &tickets);
            let spare = self.held.iter().filter(|(held, ticket)| held == name && !wanted.contains(ticket));
            ringing.ring.extend(spare.map(|(_, ticket)| *ticket));
            if tickets.iter().all(|ticket| ticket.client == self.client) {
                continue;
            }
            for ticket in wanted {
                if ringing.take.len() < MOST_BELLS && !self.held.iter().any(|(_, held)| *held == ticket) {
                    self.held.push((name.clone(), ticket));
                    ringing.take.push(ticket);
                }
            }
        }
        // The oldest make room. Among them are any whose claims the client's other link has released.
        let surplus = self.held.len().saturating_sub(MOST_BELLS + ringing.ring.len());
        ringing.ring.extend(self.held[..surplus].iter().map(|(_, ticket)| *ticket));
        ringing
    }

    /// Notes that the write is over. Unless it `landed`, its bells may still be held.
    pub(super) fn finish(&mut self, ringing: Ringing, changes: &[Change], landed: bool) {
        if !landed {
            return;
        }
        self.held.retain(|(_, ticket)| !ringing.ring.contains(ticket));
        let wait =
            changes.iter().find_map(|it| Some((it.name.clone(), claim_before(self.client, &it.queue)?)));
        if wait.is_some() {
            self.waits.send_replace(wait);
        }
    }
}

/// The claims of `client` that others may come to wait behind. If it has more than there are bells,
/// those are its last, and the first few that another client's claim follows.
fn worth_a_bell(client: ClientId, queue: &[Ticket]) -> Vec<Ticket> {
    let ours = Vec::from_iter(queue.iter().copied().filter(|ticket| ticket.client == client));
    let Some(&last) = ours.last().filter(|_| ours.len() > MOST_BELLS) else { return ours };
    let followed = queue.windows(2).filter(|pair| pair[0].client == client && pair[1].client != client);
    let followed = followed.map(|pair| pair[0]).filter(|ticket| *ticket != last);
    followed.take(MOST_BELLS - 1).chain([last]).collect()
}

/// The claim of another client that this one's first waiting claim is behind.
fn claim_before(client: ClientId, queue: &Queue) -> Option<Ticket> {
    let ours = queue.claims.iter().position(|claim| claim.ticket.client == client && claim.vote.is_none())?;
    let before =
        queue.claims[..ours].last().or_else(|| queue.claims.iter().find(|claim| claim.vote.is_some()))?;
    Some(before.ticket).filter(|ticket| ticket.client != client)
}

pub(super) async fn keep_waiting(
    options: MySqlConnectOptions,
    session: Session,
    mut waits: watch::Receiver<Wait>,
    shared: Arc<Shared>,
) {
    while waits.changed().await.is_ok() {
        let Err(error) = wait(&options, &session, &mut waits, &shared).await;
        tracing::debug!(%error, "the doorbell is out of order");
        sleep(Duration::from_millis(fastrand::u64(500..1500))).await;
    }
}

async fn wait(
    options: &MySqlConnectOptions,
    session: &Session,
    waits: &mut watch::Receiver<Wait>,
    shared: &Shared,
) -> Result<Infallible, Error> {
    let stopped = |cause| Error::new(ErrorKind::Unreachable, cause);
    let (mut connection, run) =
        timeout(PATIENCE, set_up::connect(options)).await.map_err(|_| stopped("no answer"))??;
    let scope = Scope::new(&session.namespace, &run);
    loop {
        let mut wait = waits.borrow_and_update().clone();
        while let Some((name, ticket)) =
            wait.take().filter(|_| waits.has_changed().is_ok_and(|changed| !changed))
        {
            let (bell, began) = (bell(&ticket), Instant::now());
            let sql = format!("DO GET_LOCK({bell}, 1), RELEASE_LOCK({bell}); {}", scope.glance(&name));
            let rows = timeout(PATIENCE, connection.fetch_all(AssertSqlSafe(sql))).await;
            for row in rows.map_err(|_| stopped("no answer"))?.map_err(explain)? {
                let (era, version, since, until, state): (i64, i64, i64, i64, &[u8]) =
                    FromRow::from_row(&row).map_err(explain)?;
                let Ok(queue) = serde_json::from_slice(state) else { continue };
                // A claim that has no bell would have this loop spin.
                let is_worth_it =
                    |next: &Ticket| *next != ticket || began.elapsed() > Duration::from_millis(900);
                wait =
                    claim_before(session.client, &queue).filter(is_worth_it).map(|next| (name.clone(), next));
                shared.hear(era, (name.clone(), Row { version, wanted: (since, until), queue }));
            }
        }
        waits.changed().await.map_err(|_| stopped("the link is closed"))?;
    }
}

#[test]
fn a_long_run_of_claims_has_a_bell_at_its_end() {
    let belled = |run: u64, length| {
        let ticket =
            |at| Ticket { stamp: turnlock_core::voter::protocol::Stamp(at), client: ClientId(at / run % 2) };
        let bells = worth_a_bell(ClientId(0), &Vec::from_iter((0..length).map(ticket)));
        Vec::from_iter(bells.iter().map(|ticket| ticket.stamp.0))
    };
    assert_eq!(belled(2, 8), [0, 1, 4, 5]);
    assert_eq!(belled(40, 160), [39, 119]);
    assert_eq!(belled(1, 100), Vec::from_iter((0..30).step_by(2).chain([98])));
}

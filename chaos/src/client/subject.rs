//! The lock under test: Turnlock, or one that the checker has to catch.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use turnlock::voter::protocol::voter::Listing;
use turnlock::voter::protocol::{Answer, Batch, Micros, Name};
use turnlock::voter::{Link, Page, Session, Voter, async_trait};
use turnlock::{Error, Guard, Locks, Mode};
use turnlock_testkit::conformance::Line;

use super::Job;
use crate::stores;

const RETRY: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
pub(crate) enum Subject {
    Turnlock,
    /// Turnlock on a store that is told to skip its grace
    NoGrace,
    /// The rslock crate, on `redis` or `redlock`
    Rslock,
    /// A row with a holder and an expiry, on `postgres`
    LeaseRow,
}

pub(super) enum Client {
    Turnlock(Locks),
    Rslock(rslock::LockManager, Duration),
    LeaseRow(PgPool, Duration),
}

pub(super) enum Held {
    Turnlock(Guard),
    Rslock(rslock::Lock, Instant),
    LeaseRow(PgPool, i64, Instant),
}

pub(super) async fn connect(job: &Job, line: &mut Line) -> Result<Client> {
    let url = job.tcp_servers.iter().try_fold(job.url.clone(), |url, &server| line.detour(&url, server))?;
    match job.subject {
        Subject::Turnlock | Subject::NoGrace => {
            let mut builder =
                Locks::builder().set(stores::SET).grace(job.lease).connect_timeout(Duration::MAX);
            for mut voter in stores::voters(&url)? {
                if job.subject == Subject::NoGrace {
                    voter = Box::new(Graceless(voter));
                }
                builder = if job.tcp_servers.is_empty() {
                    builder.voter(line.wrap(voter))
                } else {
                    builder.voter(voter)
                };
            }
            Ok(Client::Turnlock(builder.wait_for_grace(false).connect().await?))
        }
        Subject::Rslock => {
            let addresses = stores::voters(&url)?.iter().map(Voter::address).collect();
            let mut manager = rslock::LockManager::new::<String>(addresses);
            manager.set_retry(u32::MAX, RETRY);
            Ok(Client::Rslock(manager, job.lease))
        }
        Subject::LeaseRow => {
            let pool = PgPool::connect(&url).await?;
            let create = "DO $$ BEGIN PERFORM pg_advisory_xact_lock(1);
                CREATE TABLE IF NOT EXISTS leases (name text PRIMARY KEY, holder bigint, expires_at timestamptz); END $$";
            sqlx::query(create).execute(&pool).await?;
            Ok(Client::LeaseRow(pool, job.lease))
        }
    }
}

impl Client {
    /// Whether the voters have answered a request made after all earlier ones. Rivals have no queue to ask.
    pub(super) async fn round_trip(&self) -> bool {
        let Self::Turnlock(locks) = self else { return false };
        locks.lock("round trip").shared().await.is_ok()
    }

    pub(super) async fn lock(&self, name: &str, mode: Mode) -> Result<Held> {
        match self {
            Self::Turnlock(locks) => Ok(Held::Turnlock(match mode {
                Mode::Exclusive => locks.lock(name).await?,
                Mode::Shared => locks.lock(name).shared().await?,
                Mode::Limited(limit) => locks.lock(name).limit(limit.into()).await?,
            })),
            Self::Rslock(manager, lease) => {
                let lock = manager.lock(name, *lease).await?;
                let until = Instant::now() + Duration::from_millis(lock.validity_time as u64);
                Ok(Held::Rslock(lock, until))
            }
            Self::LeaseRow(pool, lease) => loop {
                let take = "INSERT INTO leases VALUES ($1, $2, now() + $3 * interval '1s') ON CONFLICT (name)
                    DO UPDATE SET holder = $2, expires_at = excluded.expires_at WHERE leases.expires_at < now()";
                let (holder, until) = (fastrand::i64(..), Instant::now() + lease.mul_f32(0.99));
                let take = sqlx::query(take).bind(name).bind(holder).bind(lease.as_secs_f64());
                if take.execute(pool).await?.rows_affected() == 1 {
                    return Ok(Held::LeaseRow(pool.clone(), holder, until));
                }
                tokio::time::sleep(RETRY).await;
            },
        }
    }
}

impl Held {
    pub(super) fn token(&self) -> Option<u64> {
        if let Self::Turnlock(guard) = self { Some(guard.token().get()) } else { None }
    }

    pub(super) fn remaining(&self) -> Duration {
        match self {
            Self::Turnlock(guard) => guard.remaining(),
            Self::Rslock(_, until) | Self::LeaseRow(.., until) => {
                until.saturating_duration_since(Instant::now())
            }
        }
    }

    pub(super) async fn release(self) {
        match self {
            Self::Turnlock(guard) => return drop(guard),
            Self::Rslock(lock, _) => lock.lock_manager.unlock(&lock).await,
            Self::LeaseRow(pool, holder, _) => {
                _ = sqlx::query("DELETE FROM leases WHERE holder = $1").bind(holder).execute(&pool).await;
            }
        }
        // These have no queue, so whoever has just let go would win again at once.
        tokio::time::sleep(2 * RETRY).await;
    }
}

/// Tells the store that the grace is zero. No build of Turnlock itself has such a switch.
struct Graceless<T>(T);

#[async_trait]
impl Voter for Graceless<Box<dyn Voter>> {
    fn address(&self) -> String {
        self.0.address()
    }

    async fn connect(&self, session: Session) -> Result<Box<dyn Link>, Error> {
        Ok(Box::new(Graceless(self.0.connect(session).await?)))
    }
}

#[async_trait]
impl Link for Graceless<Box<dyn Link>> {
    async fn exchange(&self, batch: &Batch) -> Result<Answer, Error> {
        let mut batch = batch.clone();
        batch.settings.grace = Micros::ZERO;
        self.0.exchange(&batch).await
    }

    async fn status(&self, name: &Name) -> Result<Option<Listing>, Error> {
        self.0.status(name).await
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, Error> {
        self.0.list(prefix, cursor).await
    }
}

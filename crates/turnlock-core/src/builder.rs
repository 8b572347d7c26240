//! Choosing the voters and the options, and making the first connection.

use std::fmt;
use std::hash::Hasher;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use turnlock_protocol::client::{Failure, Health, Readiness};
use turnlock_protocol::{Micros, Settings};

use crate::engine::{self, Config, Engine, STRAGGLERS, keeper};
use crate::error::readable;
use crate::host::{Clock, this_host};
use crate::voter::{Nature, Voter};
use crate::{Error, ErrorKind, Locks, Report, check, limits, observe};

const DEFAULT_GRACE: Duration = Duration::from_secs(10);

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

const MAX_VOTERS: usize = 64;

/// Sets up [`Locks`]. Start with [`Locks::builder`].
#[must_use]
pub struct Builder {
    voters: Vec<Box<dyn Voter>>,
    namespace: String,
    set: Option<String>,
    lease: Option<Duration>,
    grace: Duration,
    connect_timeout: Duration,
    wait_for_grace: bool,
    on_grace: Box<dyn Fn(Duration) + Send + Sync>,
}

impl Builder {
    pub(crate) fn new() -> Self {
        Self {
            voters: Vec::new(),
            namespace: "default".into(),
            set: None,
            lease: None,
            grace: DEFAULT_GRACE,
            connect_timeout: DEFAULT_CONNECT_TIMEOUT,
            wait_for_grace: true,
            on_grace: Box::new(|_| {}),
        }
    }

    /// Adds a voter. A lock is held while a majority of them vote for it.
    pub fn voter(mut self, voter: impl Voter) -> Self {
        self.voters.push(Box::new(voter));
        self
    }

    /// Keeps these locks apart from others on the same store. The default is `default`.
    ///
    /// It is 1 to 64 ASCII letters, digits, `_`, `-`, `.` and `:`.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = namespace.into();
        self
    }

    /// Names the list of voters, for clients that spell its addresses differently.
    pub fn set(mut self, name: impl Into<String>) -> Self {
        self.set = Some(name.into());
        self
    }

    /// The lease of requests that name none: how long a dead holder delays the next.
    /// The default is the grace, and on a server that is also the most.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = Some(lease);
        self
    }

    /// How long a server that is new, or may have forgotten its locks, grants none.
    /// The default is 10 s. All clients of a namespace must agree on it.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// How long [`connect`](Self::connect) tries to reach a majority. The default is 5 s.
    /// A process that is itself a voter waits for the others without limit.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// Whether [`connect`](Self::connect) waits out a grace that it finds. By default it does.
    pub fn wait_for_grace(mut self, wait: bool) -> Self {
        self.wait_for_grace = wait;
        self
    }

    /// Has `tell` called with the time left, when `connect` begins to wait out a grace.
    pub fn on_grace(mut self, tell: impl Fn(Duration) + Send + Sync + 'static) -> Self {
        self.on_grace = Box::new(tell);
        self
    }

    /// Connects to a majority of the voters. The client's work is then done on the
    /// current tokio runtime, which needs its timers and I/O enabled.
    ///
    /// # Errors
    ///
    /// `Unreachable` at the connect timeout; `Refused`; `Misconfigured`; `InvalidInput`.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future closes whatever it had opened.
    pub async fn connect(mut self) -> Result<Locks, Error> {
        let (config, runtime) = self.config()?;
        keeper::runtime()?;
        let locks = Locks::new(Engine::new(config));
        engine::spawn(locks.engine(), &runtime);
        while let Some(left) = self.meet_voters(locks.engine()).await?.filter(|_| self.wait_for_grace) {
            observe::grace(left);
            (self.on_grace)(left);
            sleep(left + Duration::from_millis(1)).await;
        }
        Ok(locks)
    }

    /// Checks each voter, and whether they would grant locks together. It takes no lock.
    ///
    /// # Errors
    ///
    /// `Misconfigured` or `InvalidInput` for this builder's own options. What is
    /// wrong with a voter is in the report.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future closes whatever it had opened.
    pub async fn check(mut self) -> Result<Report, Error> {
        Ok(check::run(&Engine::new(self.config()?.0)).await)
    }

    /// Waits for a majority to answer. Returns what is left of their grace.
    async fn meet_voters(&self, engine: &Engine) -> Result<Option<Duration>, Error> {
        let embedded = engine.config.voters.iter().any(|voter| voter.nature() == Nature::Embedded);
        let mut replaced = false;
        let mut outcome = |state: &mut engine::State, now| {
            let roster = state.client.roster();
            match roster.readiness(now) {
                Readiness::Ready => Some(Ok(None)),
                Readiness::Grace(left) => Some(Ok(Some(left.into()))),
                Readiness::Failed(failure) => Some(Err(failure)),
                // A client that only looks must not change the settings. One that locks will.
                Readiness::Pending if roster.may_replace() && !self.wait_for_grace => Some(Ok(None)),
                Readiness::Pending => {
                    if roster.may_replace() && !std::mem::replace(&mut replaced, true) {
                        state.replace_settings();
                    }
                    None
                }
            }
        };
        let limit = if embedded { Duration::MAX } else { self.connect_timeout };
        let meet = async {
            engine.until(&mut outcome).await?;
            // The others may be about to say that the set-up is wrong.
            let all_heard = |state: &mut engine::State, _| {
                (!state.client.roster().health().contains(&Health::Unknown)).then_some(())
            };
            _ = timeout(STRAGGLERS, engine.until(all_heard)).await;
            engine.until(&mut outcome).await
        };
        let met = timeout(limit, meet).await.unwrap_or(Err(Failure::Unreachable));
        met.map_err(|failure| engine.explain(failure, "no connection was made"))
    }

    fn config(&mut self) -> Result<(Config, Handle), Error> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "_-.:".contains(c);
        if !(1..=64).contains(&self.namespace.len()) || !self.namespace.chars().all(allowed) {
            return Err(misconfigured(
                "a namespace must be 1 to 64 ASCII letters, digits, `_`, `-`, `.` and `:`",
            ));
        }
        let runtime = Handle::try_current().map_err(|_| {
            misconfigured("this needs a tokio runtime; without one, use the `blocking` module")
        })?;
        let lease = self.lease.unwrap_or(self.grace);
        limits::check_time("the grace", self.grace, limits::LEASE)?;
        limits::check_time("a lease", lease, limits::LEASE)?;

        let all = |natures: &[Nature]| self.voters.iter().all(|voter| natures.contains(&voter.nature()));
        let grace = if all(&[Nature::Host, Nature::Memory]) { Micros::ZERO } else { self.grace.into() };
        let clock = if all(&[Nature::Memory]) { Clock::of(runtime.clone()) } else { Clock::default() };
        let settings = Settings { grace, voters: self.fingerprint()? };
        check_lease_fits(lease, settings)?;
        let (voters, namespace) = (std::mem::take(&mut self.voters), self.namespace.as_str().into());
        Ok((Config { voters, namespace, settings, lease, clock }, runtime))
    }

    /// FNV-1a of the sorted addresses, or of the set's name and size. Voters store it.
    fn fingerprint(&self) -> Result<u64, Error> {
        let mut addresses: Vec<_> = self.voters.iter().map(|voter| voter.address()).collect();
        addresses.sort_unstable();
        if let Some([twice, _]) = addresses.array_windows().find(|[a, b]| a == b) {
            return Err(misconfigured(format!(
                "{twice} is listed twice, and must not vote twice; list it once"
            )));
        }
        let text = match (addresses.len(), &self.set) {
            (1, _) => return Ok(0),
            (2..=MAX_VOTERS, None) => addresses.join(" "),
            (count @ 2..=MAX_VOTERS, Some(set)) => format!("{count} {set}"),
            (count, _) => {
                return Err(misconfigured(format!("there must be 1 to {MAX_VOTERS} voters, not {count}")));
            }
        };
        let mut hasher = fnv::FnvHasher::default();
        hasher.write(text.as_bytes());
        // Elsewhere the same address is another store, with which a second majority could be won.
        let has = |nature| self.voters.iter().any(|voter| voter.nature() == nature);
        if has(Nature::Memory) {
            return Err(misconfigured("memory:// is private to each process, so it cannot vote in a quorum"));
        } else if has(Nature::Host) {
            hasher.write(this_host().as_bytes());
        }
        Ok(hasher.finish().max(1))
    }
}

/// A lease that outlasted the grace could still be counted when a voter that forgot it votes again.
pub(crate) fn check_lease_fits(lease: Duration, settings: Settings) -> Result<(), Error> {
    if settings.grace == Micros::ZERO || Micros::from(lease) <= settings.grace {
        return Ok(());
    }
    let (lease, grace) = (readable(lease), readable(settings.grace));
    Err(misconfigured(format!(
        "a lease of {lease} is longer than the grace of {grace}; shorten it (a held lock is renewed for as \
         long as it is needed), or give every client grace={lease}"
    )))
}

fn misconfigured(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Misconfigured, message)
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let voters: Vec<_> = self.voters.iter().map(|voter| voter.address()).collect();
        f.debug_struct("Builder")
            .field("voters", &voters)
            .field("namespace", &self.namespace)
            .field("set", &self.set)
            .field("lease", &self.lease)
            .field("grace", &self.grace)
            .finish_non_exhaustive()
    }
}

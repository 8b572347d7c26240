//! Requests for locks, and their options.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use turnlock_protocol::{Name, Terms};

use crate::acquire::{Acquire, Deadline};
pub use crate::acquire::{LockFuture, TryLockFuture};
use crate::builder::check_lease_fits;
use crate::{Error, ErrorKind, Guard, Guards, Locks, Mode, limits, lock_all};

/// A request, which does nothing until it is awaited.
///
/// `K` is [`One`], [`Try`] or [`All`], after the method of [`Locks`] that made it.
///
/// # Errors
///
/// Awaiting it can give any [`ErrorKind`] but `Lost`. After an error nothing stays claimed.
///
/// # Cancel safety
///
/// Dropping the future at any point withdraws the claim, and releases whatever it had won.
#[must_use = "a request does nothing until it is awaited"]
#[derive(Debug)]
pub struct Request<K, F = Async> {
    locks: Locks,
    target: K,
    options: Options,
    flavor: PhantomData<F>,
}

/// Marks a request that is awaited.
#[derive(Debug)]
pub enum Async {}

/// The request of [`Locks::lock`], which gives a [`Guard`].
#[derive(Debug)]
pub struct One(pub(crate) Name);

/// The request of [`Locks::try_lock`], which gives a [`Guard`] or `None`.
#[derive(Debug)]
pub struct Try(pub(crate) Name);

/// The request of [`Locks::lock_all`], which gives [`Guards`].
#[derive(Debug)]
pub struct All(Vec<Name>);

impl All {
    pub(crate) fn new(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        // One more than the most is enough to refuse, however long the iterator goes on.
        Self(names.into_iter().take(limits::NAMES.end() + 1).map(|name| name.as_ref().into()).collect())
    }
}

/// A request for a single name.
pub trait Single {}
impl Single for One {}
impl Single for Try {}

#[derive(Debug, Default)]
struct Options {
    timeout: Option<Duration>,
    lease: Option<Duration>,
    label: Option<Arc<str>>,
    shared: bool,
    limit: Option<u32>,
    cooldown: Option<Duration>,
}

impl<K, F> Request<K, F> {
    /// Gives up after this long: with `TimedOut` if the lock was busy, `Recovering` during
    /// a grace, and `Unreachable` during an outage. Zero allows one attempt.
    ///
    /// A `try_lock` never waits for other holders. With a timeout it waits out graces and outages.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = Some(timeout);
        self
    }

    /// How long the lock outlasts a holder that has died or is cut off. A live holder renews it.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.options.lease = Some(lease);
        self
    }

    /// Text to show beside the holder in listings.
    pub fn label(mut self, label: impl AsRef<str>) -> Self {
        self.options.label = Some(label.as_ref()).filter(|label| !label.is_empty()).map(Arc::from);
        self
    }

    /// Holds the lock together with other shared holders. Those who ask after a waiting
    /// exclusive request wait behind it.
    pub fn shared(mut self) -> Self {
        self.options.shared = true;
        self
    }

    pub(crate) fn new(locks: &Locks, target: K) -> Self {
        Self { locks: locks.clone(), target, options: Options::default(), flavor: PhantomData }
    }

    pub(crate) fn flavored<G>(self) -> Request<K, G> {
        Request { locks: self.locks, target: self.target, options: self.options, flavor: PhantomData }
    }
}

impl<K: Single, F> Request<K, F> {
    /// Holds the lock as one of at most `limit` holders, who must all give the same limit.
    pub fn limit(mut self, limit: u32) -> Self {
        self.options.limit = Some(limit);
        self
    }

    /// Lets nobody have the lock within `gap` of this grant, even once it is released.
    pub fn cooldown(mut self, gap: Duration) -> Self {
        self.options.cooldown = Some(gap).filter(|gap| !gap.is_zero());
        self
    }
}

impl Request<One> {
    /// Runs `work` under the lock, cancels it if the lock is lost, and releases the lock.
    ///
    /// # Errors
    ///
    /// Those of the request, and `Lost` if the lock was lost before `work` ended. A release
    /// that nobody confirms is no error: the work was done, and the lease will end.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops `work`, and then releases the lock.
    pub async fn run<T>(self, work: impl AsyncFnOnce(&Guard) -> T) -> Result<T, Error> {
        let guard = self.await?;
        let value = tokio::select! {
            biased;
            loss = guard.lost() => return Err(guard.lost_error(loss)),
            value = work(&guard) => value,
        };
        guard.release_after(value).await
    }
}

impl Options {
    fn terms(self, locks: &Locks) -> Result<Terms, Error> {
        let config = &locks.engine().config;
        if let Some(lease) = self.lease {
            limits::check_time("a lease", lease, limits::LEASE)?;
            check_lease_fits(lease, config.settings)?;
        }
        if let Some(label) = &self.label {
            limits::check_count("the length of a label in bytes", label.len(), limits::LABEL)?;
        }
        if let Some(gap) = self.cooldown {
            limits::check_time("a cooldown", gap, limits::COOLDOWN)?;
        }
        let mode = match (self.shared, self.limit) {
            (false, None) => Mode::Exclusive,
            (true, None) => Mode::Shared,
            (false, Some(limit)) => {
                limits::check_count("a limit", limit as usize, limits::LIMIT)?;
                Mode::Limited(limit as u16)
            }
            (true, Some(_)) => {
                return Err(Error::new(
                    ErrorKind::InvalidInput,
                    "a lock is either shared or has a limit, not both",
                ));
            }
        };
        let lease = self.lease.unwrap_or(config.lease).into();
        Ok(Terms { mode, lease, cooldown: self.cooldown.map(Into::into), label: self.label })
    }

    fn acquire(self, locks: Locks, name: Name, waits: bool) -> Acquire {
        let deadline = Deadline::after(self.timeout, &locks);
        let terms = limits::check_name(&name).and_then(|()| self.terms(&locks));
        Acquire::new(locks, name, terms, deadline.patience(waits), deadline)
    }
}

impl IntoFuture for Request<One> {
    type Output = Result<Guard, Error>;
    type IntoFuture = LockFuture;

    fn into_future(self) -> LockFuture {
        LockFuture(self.options.acquire(self.locks, self.target.0, true))
    }
}

impl IntoFuture for Request<Try> {
    type Output = Result<Option<Guard>, Error>;
    type IntoFuture = TryLockFuture;

    fn into_future(self) -> TryLockFuture {
        TryLockFuture(self.options.acquire(self.locks, self.target.0, false))
    }
}

impl IntoFuture for Request<All> {
    type Output = Result<Guards, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { locks, target: All(names), options, .. } = self;
        let deadline = Deadline::after(options.timeout, &locks);
        Box::pin(async move { lock_all::acquire(&locks, names, options.terms(&locks)?, deadline).await })
    }
}

//! Connecting and waiting for the lock, and saying what for.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::sleep;
use turnlock::{Builder, ErrorKind, Guard, LockInfo, Locks};

use super::Args;
use crate::exit::{self, Failure};
use crate::holder;
use crate::output::{self, rounded};

/// A store gets this long to answer however short `-w` is, since a free lock needs no waiting.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);
const MOST_PATIENCE: Duration = Duration::from_secs(5);

/// A wait is not worth a word before this.
const NOTICEABLE: Duration = Duration::from_millis(300);
const LOOK_AGAIN: Duration = Duration::from_secs(2);
const HOLDERS_SHOWN: usize = 3;

/// The timeout counts from `start`, which is before connecting.
pub(super) async fn acquire(locks: &Locks, args: &Args, start: Instant) -> Result<Guard, Failure> {
    let left = args.timeout.map(|timeout| timeout.saturating_sub(start.elapsed()));
    let taken = tokio::select! {
        taken = take(locks, args, left) => taken?,
        never = narrate(locks, &args.name), if args.is_watched() && !args.only_tries() => match never {},
    };
    if let Some(guard) = taken {
        return Ok(guard);
    }
    if !args.is_watched() {
        return Err(Failure::quiet(args.conflict_exit_code));
    }
    let status = tokio::time::timeout(LEAST_PATIENCE, locks.status(&args.name)).await;
    let obstacle = status.ok().and_then(Result::ok).as_ref().and_then(obstacle).unwrap_or("was busy".into());
    Err(Failure::new(args.conflict_exit_code, format!("gave up on {:?}, which {obstacle}", args.name)))
}

pub(super) async fn connect(mut builder: Builder, args: &Args) -> Result<Locks, Failure> {
    let (tell, mut told) = watch::channel(());
    let watched = args.is_watched();
    builder = builder.on_grace(move |left| {
        tell.send_replace(());
        if watched {
            output::say(format!(
                "waiting {} for the store's grace: it is new, or has restarted",
                rounded(left)
            ));
        }
    });
    if let Some(lease) = args.lease {
        builder = builder.lease(lease);
    }
    let Some(timeout) = args.timeout else { return Ok(builder.connect().await?) };
    let connect = builder.connect_timeout(timeout.clamp(LEAST_PATIENCE, MOST_PATIENCE)).connect();
    tokio::select! {
        biased;
        locks = connect => Ok(locks?),
        _ = async { tokio::join!(sleep(timeout), told.changed()) } => {
            let (name, cause) = (&args.name, "the store is new or has restarted, and grants nothing during its grace");
            Err(Failure::new(exit::UNAVAILABLE, format!("{name:?} was not taken: {cause}; try again, or wait longer")))
        }
    }
}

/// `None` if the lock is busy.
async fn take(locks: &Locks, args: &Args, left: Option<Duration>) -> Result<Option<Guard>, turnlock::Error> {
    if args.only_tries() {
        return request(locks, args, Some(Duration::ZERO)).await;
    }
    let taken = request(locks, args, left).await;
    let gave_up = taken.as_ref().map_or_else(|error| error.kind() == ErrorKind::Unreachable, Option::is_none);
    // So short a wait may have ended before the store answered.
    if gave_up && left.is_some_and(|left| left < LEAST_PATIENCE) {
        return request(locks, args, Some(Duration::ZERO)).await;
    }
    taken
}

async fn request(
    locks: &Locks,
    args: &Args,
    timeout: Option<Duration>,
) -> Result<Option<Guard>, turnlock::Error> {
    let mut request =
        locks.lock(args.name.as_str()).label(args.label()).cooldown(args.cooldown.unwrap_or_default());
    if args.shared {
        request = request.shared();
    }
    if let Some(limit) = args.limit {
        request = request.limit(limit);
    }
    if let Some(timeout) = timeout {
        request = request.timeout(timeout);
    }
    match request.await {
        Err(error) if error.kind() == ErrorKind::TimedOut => Ok(None),
        taken => taken.map(Some),
    }
}

/// Says what is in the way, and again whenever that changes.
async fn narrate(locks: &Locks, name: &str) -> Infallible {
    sleep(NOTICEABLE).await;
    let mut last = None;
    loop {
        let status = locks.status(name).await;
        let tokens = |lock: &LockInfo| lock.holders.iter().map(|holder| holder.token).collect::<Vec<_>>();
        let gist = Some(status.as_ref().ok().map(tokens));
        if gist != last {
            match status.as_ref().map(obstacle) {
                Ok(Some(obstacle)) => output::say(format!("waiting for {name:?}, which {obstacle}")),
                Ok(None) => output::say(format!("waiting for the store to grant {name:?}")),
                Err(error) => output::say(format!("waiting for the store: {error}")),
            }
        }
        last = gist;
        sleep(LOOK_AGAIN).await;
    }
}

fn obstacle(lock: &LockInfo) -> Option<String> {
    if lock.holders.is_empty() {
        return lock.cooldown.map(|left| format!("is cooling down for another {}", rounded(left)));
    }
    let mut holders: Vec<_> = lock.holders.iter().take(HOLDERS_SHOWN).map(holder::describe).collect();
    if lock.holders.len() > HOLDERS_SHOWN {
        holders.push(format!("{} more", lock.holders.len() - HOLDERS_SHOWN));
    }
    Some(format!("is held by {}", holders.join(" and ")))
}

//! One task: lock, read, wait, write, unlock, for ever.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::time::sleep;
use turnlock::{ErrorKind, Mode};
use turnlock_testkit::conformance::now;

use super::Job;
use super::subject::{Client, Held};
use crate::resource::{Step, Visit};

/// How often a long hold tells the resource how long it is sure to last.
const REPORT: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Habit {
    /// Holds for milliseconds.
    Brisk,
    /// Holds long enough for a queue to form, and now and then for longer than a lease.
    Slow,
    /// Takes the lock exclusively, shared or as one of two.
    Mixed,
}

struct Connection(BufReader<UnixStream>);

impl Connection {
    async fn tell(&mut self, step: Step) -> Result<Option<u64>> {
        let mut answer = String::new();
        self.0.write_all((serde_json::to_string(&step)? + "\n").as_bytes()).await?;
        self.0.read_line(&mut answer).await?;
        serde_json::from_str(&answer).context("the resource has gone")
    }
}

pub(super) async fn run(job: &Job, task: usize, client: Arc<Client>) -> Result<()> {
    let (name, habit) = &job.tasks[task];
    let mut resource = Connection(BufReader::new(UnixStream::connect(&job.resource).await?));
    let mut rng = Rng::with_seed(job.seed.wrapping_add(task as u64));
    loop {
        let modes = [Mode::Exclusive, Mode::Shared, Mode::Limited(2)];
        let mode = if *habit == Habit::Mixed { modes[rng.usize(..3)] } else { Mode::Exclusive };
        let hold = match habit {
            Habit::Slow if rng.u8(..12) == 0 => job.lease.mul_f32(1.5),
            Habit::Slow => Duration::from_millis(rng.u64(100..400)),
            Habit::Brisk | Habit::Mixed => Duration::from_millis(rng.u64(..20)),
        };
        let (asked, mut queued) = (now(), None);
        let watch = async {
            // Only this lock's order is checked. A client that was stalled has asked, but not yet queued.
            if *habit == Habit::Slow && client.round_trip().await {
                queued = Some(now());
            }
            pending().await
        };
        let outcome =
            tokio::select! { biased; outcome = client.lock(name, mode) => outcome, never = watch => never };
        match outcome {
            Ok(held) => {
                let (from, to) = sure_span(&held);
                let visit = Visit {
                    client: job.client,
                    name: name.clone(),
                    mode,
                    token: held.token(),
                    asked,
                    queued: queued.unwrap_or(from),
                    from,
                    to,
                };
                if to > from {
                    use_lock(&mut resource, &held, visit, hold).await?;
                }
                held.release().await;
            }
            Err(error) => {
                // A store that is starting or evicting may refuse, and a rival may fail as it likes.
                if error.downcast_ref::<turnlock::Error>().is_some_and(|it| it.kind() != ErrorKind::Refused) {
                    resource.tell(Step::Fail(error.to_string())).await?;
                }
                sleep(REPORT).await;
            }
        }
    }
}

/// From now, a span throughout which the guard says that it is held.
fn sure_span(held: &Held) -> (Duration, Duration) {
    let now = now();
    (now, now + held.remaining())
}

async fn use_lock(resource: &mut Connection, held: &Held, visit: Visit, hold: Duration) -> Result<()> {
    let end = visit.from + hold;
    let value = resource.tell(Step::Enter(visit)).await?;
    while now() + REPORT < end && !held.remaining().is_zero() {
        sleep(REPORT).await;
        let (from, to) = sure_span(held);
        if to > from {
            resource.tell(Step::HeldUntil(to)).await?;
        }
    }
    if let Some(value) = value.filter(|_| !held.remaining().is_zero()) {
        // A pause between the look at the guard and the write is what tokens are for.
        sleep(end.saturating_sub(now())).await;
        resource.tell(Step::Write(value + 1)).await?;
    } else if !held.remaining().is_zero() {
        sleep(end.saturating_sub(now())).await;
    }
    resource.tell(Step::Leave(now())).await.map(drop)
}

//! A client process: its tasks take locks, and its parent breaks its line to the store.

mod subject;
mod task;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use turnlock_testkit::conformance::Line;
use turnlock_testkit::worker::{self, Worker};

pub(crate) use self::subject::Subject;
pub(crate) use self::task::Habit;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub client: usize,
    pub subject: Subject,
    pub url: String,
    /// Those in the URL that a proxy can stand before. With none, a wrapper acts the faults out.
    pub tcp_servers: Vec<SocketAddr>,
    pub lease: Duration,
    pub resource: PathBuf,
    /// The name and the habit of each task.
    pub tasks: Vec<(String, Habit)>,
    pub seed: u64,
}

impl Job {
    pub(crate) fn start(&self) -> Result<Worker> {
        Worker::start("client", self)
    }
}

/// What the parent does to the line.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Order {
    Drop,
    SwallowReplies,
    DelayReplies(Duration),
    Refuse,
    Silence,
    Heal,
}

/// The client's `main`. It runs until it is killed.
pub(crate) fn serve() -> Result<()> {
    let job: Job = worker::from_parent()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut line = Line::default();
        let client = Arc::new(subject::connect(&job, &mut line).await?);
        std::thread::spawn(move || obey(&line));
        let tasks = (0..job.tasks.len()).map(|task| task::run(&job, task, client.clone()));
        try_join_all(tasks).await.map(drop)
    })
}

/// Each order comes with the one voter that it is for, or else is for all.
fn obey(whole: &Line) {
    while let Ok((order, voter)) = worker::from_parent::<(Order, Option<usize>)>() {
        let line = voter.map_or_else(|| whole.clone(), |voter| whole.to_one(voter));
        match order {
            Order::Drop => line.drop_everything(),
            Order::SwallowReplies => line.swallow_replies(),
            Order::DelayReplies(delay) => line.delay_replies(delay),
            Order::Refuse => line.refuse(),
            Order::Silence => line.silence_connections(),
            Order::Heal => line.heal(),
        }
    }
}

//! What the benchmarks have other processes do.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use turnlock_testkit::worker::{Worker, from_parent, to_parent};

use crate::{footprint, workloads};

#[derive(Serialize, Deserialize)]
pub(crate) enum Job {
    Contend(workloads::Part),
    Hold(footprint::Hold),
}

impl Job {
    pub(crate) fn start(&self) -> Result<Worker> {
        Worker::start("--worker", self)
    }
}

/// The worker's `main`.
pub(crate) fn serve() -> Result<()> {
    match from_parent()? {
        Job::Contend(part) => to_parent(&part.play()?),
        Job::Hold(hold) => to_parent(&hold.measure()?),
    }
}

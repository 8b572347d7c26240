//! What this process takes up: heap, tasks and connections.

use std::alloc::System;
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

#[global_allocator]
static HEAP: cap::Cap<System> = cap::Cap::new(System, usize::MAX);

/// The gap between two counts of the connections.
const GAP: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Usage {
    pub heap: usize,
    pub most_heap: usize,
    pub tasks: usize,
    pub connections: usize,
    pub most_connections: usize,
}

pub(super) struct Gauge {
    runtime: Handle,
    /// What was open before the client began, such as the socket by which tokio hears of signals.
    others: HashSet<PathBuf>,
    most_connections: AtomicUsize,
}

impl Gauge {
    /// Watches for as long as this process lives.
    pub(super) fn start(runtime: &Handle) -> Result<Arc<Self>> {
        let others = open_files()?.collect();
        let gauge = Arc::new(Self { runtime: runtime.clone(), others, most_connections: 0.into() });
        let watcher = Arc::clone(&gauge);
        thread::spawn(move || {
            while watcher.read().is_ok() {
                thread::sleep(GAP);
            }
        });
        Ok(gauge)
    }

    pub(super) fn read(&self) -> Result<Usage> {
        let new = open_files()?.filter(|file| !self.others.contains(file));
        let connections = new.filter(|file| is_connection(&file.to_string_lossy())).count();
        Ok(Usage {
            heap: HEAP.allocated(),
            most_heap: HEAP.max_allocated(),
            tasks: self.runtime.metrics().num_alive_tasks(),
            connections,
            most_connections: self.most_connections.fetch_max(connections, Relaxed).max(connections),
        })
    }
}

/// Each SQLite connection has the log open. The database itself may stay open after it, for another's sake.
fn is_connection(file: &str) -> bool {
    file.starts_with("socket:") || file.ends_with("-wal")
}

fn open_files() -> Result<impl Iterator<Item = PathBuf>> {
    let descriptors = fs::read_dir("/proc/self/fd").context("counting connections needs Linux's /proc")?;
    // One may be closed while the list is read.
    Ok(descriptors.flatten().filter_map(|descriptor| fs::read_link(descriptor.path()).ok()))
}

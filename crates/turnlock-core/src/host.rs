//! What the engine asks of the host: its clocks, its name, randomness, and tasks.
//!
//! In this crate's tests, a simulated host answers for the tasks that run on it.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::Handle;
use turnlock_protocol::voter::Now;
use turnlock_protocol::{ClientId, ClientTime, Micros, Process, VoterTime, WallTime};

#[cfg(any(target_os = "linux", target_os = "android"))]
const COUNTS_SUSPEND: ClockId = ClockId::Boottime;
#[cfg(target_vendor = "apple")]
const COUNTS_SUSPEND: ClockId = ClockId::Monotonic;

fn since_boot() -> Micros {
    let time = clock_gettime(COUNTS_SUSPEND);
    Micros(time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1000)
}

/// The clock by which a client times its leases.
#[derive(Clone, Debug)]
pub struct Clock(Source);

#[derive(Clone, Debug)]
enum Source {
    Boot,
    Runtime(Handle),
    #[cfg(test)]
    Simulated(std::sync::Arc<crate::sim::Host>),
}

impl Default for Clock {
    /// The boot clock.
    fn default() -> Self {
        #[cfg(test)]
        if let Some(host) = crate::sim::Host::current() {
            return Self(Source::Simulated(host));
        }
        Self(Source::Boot)
    }
}

impl Clock {
    /// The clock of a runtime, which a test may pause.
    pub(crate) fn of(runtime: Handle) -> Self {
        Self(Source::Runtime(runtime))
    }

    /// Reads it.
    pub fn now(&self) -> ClientTime {
        // Both kinds of clock count from the boot, so their clients can share a memory voter.
        static BOOT: LazyLock<Instant> = LazyLock::new(|| {
            let now = Instant::now();
            now.checked_sub(since_boot().into()).unwrap_or(now)
        });
        let exiting = || Handle::try_current().is_err_and(|error| error.is_thread_local_destroyed());
        let elapsed = match &self.0 {
            #[cfg(test)]
            Source::Simulated(host) => return host.now(),
            Source::Runtime(runtime) if !exiting() => {
                let _context = runtime.enter();
                tokio::time::Instant::now().into_std().saturating_duration_since(*BOOT).into()
            }
            _ => since_boot(),
        };
        ClientTime(elapsed.0)
    }
}

/// This host's boot clock and wall clock, for a voter that runs here.
pub fn host_now() -> Now {
    let wall = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or(Duration::ZERO);
    Now { time: VoterTime(since_boot().0), wall: WallTime(Micros::from(wall).0) }
}

/// An identity for a client or a voter.
///
/// # Panics
///
/// If the operating system has no source of randomness.
pub fn random_id() -> u64 {
    getrandom::u64().expect("the operating system provides randomness")
}

pub(crate) fn client_id() -> ClientId {
    #[cfg(test)]
    if let Some(host) = crate::sim::Host::current() {
        return ClientId(host.index as u64);
    }
    ClientId(random_id())
}

pub(crate) fn spawn(runtime: &Handle, task: impl Future<Output = ()> + Send + 'static) {
    #[cfg(test)]
    if let Some(host) = crate::sim::Host::current() {
        return host.spawn_as_on(runtime, task);
    }
    runtime.spawn(task);
}

pub(crate) fn this_process() -> Process {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    Process { host, pid: std::process::id() }
}

/// Tells this host from others. Clones share a name, so Linux's boot id is part of it.
pub(crate) fn this_host() -> String {
    this_process().host + &std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

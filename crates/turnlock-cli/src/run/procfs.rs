//! What `/proc` says of processes. See proc_pid_stat(5) and proc_pid_status(5).

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::str::FromStr;

use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;

/// Whether `/proc` is there, and numbers processes as this process does.
pub(super) fn is_ours() -> bool {
    fs::read_link("/proc/self").is_ok_and(|pid| pid.as_os_str() == Pid::this().to_string().as_str())
}

pub(super) fn pids() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw))
}

/// Whether the kernel was built with lists of children, as the usual ones are.
pub(super) fn lists_children() -> bool {
    fs::exists("/proc/thread-self/children").unwrap_or(false)
}

/// The children that a process's threads list, unless it is gone or hidden.
pub(super) fn children(pid: Pid) -> Option<Vec<Pid>> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let lists = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    Some(lists.collect::<String>().split_whitespace().flat_map(str::parse).map(Pid::from_raw).collect())
}

/// The fields of a process's `stat` from the third on.
pub(super) struct Stat(String);

impl Stat {
    pub(super) fn of(pid: Pid) -> Option<Self> {
        let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The second field is a name in brackets, and may hold any bytes.
        let rest = line.rsplit(|&byte| byte == b')').next()?;
        Some(Self(String::from_utf8_lossy(rest).into_owned()))
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.field(3) == Some('T')
    }

    pub(super) fn is_zombie(&self) -> bool {
        // A process whose first thread has ended shows as a zombie while the others run.
        self.field(3) == Some('Z') && self.field(20) == Some(1)
    }

    pub(super) fn parent(&self) -> Option<Pid> {
        self.field(4).map(Pid::from_raw)
    }

    fn field<T: FromStr>(&self, number: usize) -> Option<T> {
        self.0.split_ascii_whitespace().nth(number - 3)?.parse().ok()
    }
}

/// When a process began.
#[derive(Clone, Copy)]
pub(super) struct Birth {
    tick: u64,
    pid: Pid,
}

impl Birth {
    pub(super) fn of(pid: Pid) -> Option<Self> {
        Some(Self { tick: Stat::of(pid)?.field(22)?, pid })
    }

    /// Within one clock tick the pids tell, unless they are so far apart that the numbers began again.
    pub(super) fn is_before(self, other: Self) -> bool {
        // Half of the usual least `pid_max`, and far more forks than a tick has time for.
        const WRAPPED: i32 = 1 << 14;
        let gap = other.pid.as_raw() - self.pid.as_raw();
        if self.tick == other.tick { (gap > 0) != (gap.abs() > WRAPPED) } else { self.tick < other.tick }
    }
}

/// The signals that were sent to a process and that it has not taken yet.
pub(super) fn pending_signals(pid: u32) -> Option<SigSet> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"))?;
    let mask = u128::from_str_radix(mask.trim(), 16).ok()?;
    Some(Signal::iterator().filter(|&signal| mask >> (signal as i32 - 1) & 1 == 1).collect())
}

/// Replaces the arguments that `ps` shows for this process.
pub(super) fn retitle(title: &[u8]) -> io::Result<()> {
    let arguments = |stat: Stat| stat.field::<u64>(48).zip(stat.field::<u64>(49));
    let (start, end) = Stat::of(Pid::this()).and_then(arguments).ok_or(io::ErrorKind::NotFound)?;
    // The last byte is left at zero.
    let mut bytes = title.to_vec();
    bytes.resize(end.saturating_sub(start + 1) as usize, 0);
    File::options().write(true).open("/proc/self/mem")?.write_all_at(&bytes, start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn births_keep_their_order_when_pids_begin_again() {
        let births = [(1, 500), (2, 32_766), (2, 32_767), (2, 300), (2, 301), (3, 7)];
        let births = births.map(|(tick, pid)| Birth { tick, pid: Pid::from_raw(pid) });
        for (i, one) in births.iter().enumerate() {
            for (j, other) in births.iter().enumerate() {
                assert_eq!(one.is_before(*other), i < j, "{i} and {j}");
            }
        }
    }
}

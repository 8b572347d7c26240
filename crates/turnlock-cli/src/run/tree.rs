//! Finding and signalling the command's processes.
//!
//! The caller is a subreaper, so they stay its descendants through `setsid` and double forks.

use std::collections::HashMap;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::procfs::{self, Stat};

/// This process's live descendants through those children that `belongs` picks, parents first.
pub(super) fn descendants(belongs: impl Fn(Pid, &Stat) -> bool) -> Vec<Pid> {
    let mut children: HashMap<_, Vec<_>> = HashMap::new();
    for (pid, stat) in procfs::pids().filter_map(|pid| Some((pid, Stat::of(pid)?))) {
        children.entry(stat.parent()).or_default().push((pid, stat));
    }
    let mut children_of = |parent| {
        let seen = children.remove(&Some(parent)).unwrap_or_default();
        // With `hidepid`, a process that is setgid or not dumpable shows only in its parent's list.
        let hidden = procfs::children(parent).filter(|&pid| Stat::of(pid).is_none()).map(|pid| (pid, None));
        Vec::from_iter(seen.into_iter().map(|(pid, stat)| (pid, Some(stat))).chain(hidden))
    };
    let mut tree = children_of(Pid::this());
    tree.retain(|(pid, stat)| stat.as_ref().is_none_or(|stat| belongs(*pid, stat)));
    let mut next = 0;
    while let Some(&(parent, _)) = tree.get(next) {
        tree.extend(children_of(parent));
        next += 1;
    }
    tree.into_iter()
        .filter(|(_, stat)| !stat.as_ref().is_some_and(Stat::is_zombie))
        .map(|(pid, _)| pid)
        .collect()
}

/// Signals each process, and returns one that belongs to another user, if there is one.
pub(super) fn signal(tree: &[Pid], signal: Signal) -> Option<Pid> {
    tree.iter()
        .fold(None, |immune, &pid| if kill(pid, signal) == Err(Errno::EPERM) { Some(pid) } else { immune })
}

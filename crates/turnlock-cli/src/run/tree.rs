//! Finding and signalling the command's processes.
//!
//! The caller is a subreaper, so they stay its descendants through `setsid` and double forks.

use std::collections::HashMap;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::procfs::{self, Stat};

/// This process's descendants through those children that `belongs` picks, parents first.
///
/// It follows the kernel's lists of children. Reading every process's `stat` instead can take a busy
/// host longer than the lease has left, so that is only for where there is no list to read.
pub(super) fn descendants(belongs: impl Fn(Pid) -> bool) -> Vec<Pid> {
    let (has_lists, mut search) = (procfs::lists_children(), None);
    walk(belongs, |parent| match has_lists.then(|| procfs::children(parent)).flatten() {
        Some(children) => children,
        None if kill(parent, None) == Err(Errno::ESRCH) => Vec::new(),
        // With `hidepid`, a setgid process's lists are hidden too, but its children still name it.
        None => search.get_or_insert_with(children_by_search)(parent),
    })
}

fn children_by_search() -> impl FnMut(Pid) -> Vec<Pid> {
    let mut children: HashMap<_, Vec<_>> = HashMap::new();
    for (pid, parent) in procfs::pids().filter_map(|pid| Some((pid, Stat::of(pid)?.parent()?))) {
        children.entry(parent).or_default().push(pid);
    }
    move |parent| children.remove(&parent).unwrap_or_default()
}

fn walk(belongs: impl Fn(Pid) -> bool, mut children: impl FnMut(Pid) -> Vec<Pid>) -> Vec<Pid> {
    let mut tree = children(Pid::this());
    tree.retain(|&pid| belongs(pid));
    let mut next = 0;
    while let Some(&parent) = tree.get(next) {
        tree.extend(children(parent));
        next += 1;
    }
    tree
}

/// Signals each process, and returns a live one that belongs to another user, if there is one.
pub(super) fn signal(tree: &[Pid], signal: Signal) -> Option<Pid> {
    let refusing = Vec::from_iter(tree.iter().filter(|&&pid| kill(pid, signal) == Err(Errno::EPERM)));
    refusing.into_iter().copied().find(|&pid| !Stat::of(pid).is_some_and(|stat| stat.is_zombie()))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn the_lists_and_the_search_find_the_same_tree() -> anyhow::Result<()> {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", r#"sh -c 'echo $$; read line'; true"#])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let (mut shell, mut grandchild) = (shell.spawn()?, String::new());
        BufReader::new(shell.stdout.take().expect("it is piped")).read_line(&mut grandchild)?;
        let tree = [shell.id().cast_signed(), grandchild.trim().parse()?].map(Pid::from_raw);
        assert_eq!(descendants(|_| true), tree);
        assert_eq!(walk(|_| true, children_by_search()), tree);
        assert_eq!(descendants(|pid| pid != tree[0]), []);
        shell.wait()?;
        Ok(())
    }
}

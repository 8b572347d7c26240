//! Telling a signal that was sent to the whole process group from one sent to turnlock alone.
//!
//! The command has had the first kind already, and needs only the second forwarded. The kernel
//! does not say which it was, so an idle process sits in the group with those signals blocked:
//! what is pending there went to the group. It is another program than turnlock, or a `kill` by
//! name would reach it too.

use std::process::{Child, Command, Stdio};

use nix::sys::signal::SigSet;

use super::procfs;

pub(super) struct Witness(Child);

impl Witness {
    /// It inherits the blocked signals, and ends when its input closes.
    pub(super) fn start() -> Option<Self> {
        let mut cat = Command::new("/bin/cat");
        cat.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        cat.spawn().ok().map(Self)
    }

    /// Pending signals cannot be cleared from outside, so a witness testifies once.
    pub(super) fn testify(self) -> Option<SigSet> {
        procfs::pending_signals(self.0.id())
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

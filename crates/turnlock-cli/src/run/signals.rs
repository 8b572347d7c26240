//! The signals that turnlock takes on the command's behalf.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use nix::libc;
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigSet, SigmaskHow, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use tokio::io::unix::AsyncFd;

const FORWARDED: [Signal; 9] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGCONT];

/// The forwarded signals, held back. They get no handlers, so the command inherits their settings.
pub(super) struct Blocked {
    signals: SigSet,
    inherited: SigSet,
}

impl Blocked {
    /// Must come before any thread is started, since threads inherit the mask.
    pub(super) fn block() -> nix::Result<Self> {
        keep_children();
        let signals: SigSet = FORWARDED.into_iter().collect();
        Ok(Self { inherited: signals.thread_swap_mask(SigmaskHow::SIG_BLOCK)?, signals })
    }

    /// The mask that turnlock was started with.
    pub(super) fn inherited(&self) -> SigSet {
        self.inherited
    }
}

#[derive(Clone, Copy)]
pub(super) struct Received {
    pub(super) signal: Signal,
    /// A key was pressed, so the signal went to the terminal's foreground process group.
    pub(super) typed: bool,
}

pub(super) struct Signals {
    source: AsyncFd<SignalFd>,
    interrupted: bool,
}

impl Signals {
    #[expect(unsafe_code, reason = "tokio has no safe way to watch a signalfd")]
    pub(super) fn listen(blocked: &Blocked) -> io::Result<Self> {
        let source = SignalFd::with_flags(&blocked.signals, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        // SAFETY: a `SignalFd` owns its descriptor, and keeps it open until it is dropped.
        let source = unsafe { AsyncFd::register(source) }?;
        Ok(Self { source, interrupted: false })
    }

    pub(super) async fn next(&mut self) -> io::Result<Received> {
        loop {
            if let Some(received) = self.try_next()? {
                return Ok(received);
            }
            self.source.readable().await?.clear_ready();
        }
    }

    pub(super) fn try_next(&mut self) -> io::Result<Option<Received>> {
        let Some(info) = self.source.get_ref().read_signal()? else { return Ok(None) };
        let signal = Signal::try_from(info.ssi_signo.cast_signed())?;
        let typed = info.ssi_code == libc::SI_KERNEL && matches!(signal, SIGINT | SIGQUIT | SIGTSTP);
        self.interrupted |= typed && signal == SIGINT;
        Ok(Some(Received { signal, typed }))
    }

    /// While there is no command yet: waits for a signal that would have ended it.
    pub(super) async fn fatal(&mut self) -> io::Result<ExitStatus> {
        loop {
            match self.next().await?.signal {
                SIGTSTP => suffer(SIGTSTP),
                signal if signal == SIGCONT || is_ignored(signal) => {}
                signal => return Ok(ExitStatus::from_raw(signal as i32)),
            }
        }
    }

    /// Whether Ctrl-C was pressed.
    pub(super) fn interrupted(&mut self) -> bool {
        while let Ok(Some(_)) = self.try_next() {}
        self.interrupted
    }
}

/// Lets a signal have its usual effect on turnlock.
pub(super) fn suffer(signal: Signal) {
    let only = SigSet::from(signal);
    let _ = raise(signal).and(only.thread_unblock()).and(only.thread_block());
}

/// The exit status that a shell would give for `status`.
pub(super) fn exit_like(status: ExitStatus, interrupted: bool) -> ExitCode {
    if interrupted && status.signal() == Some(SIGINT as i32) {
        // A script goes on after Ctrl-C unless its child died of it. `$?` is 130 either way.
        suffer(SIGINT);
    }
    ExitCode::from(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8)
}

/// As HUP is under nohup(1).
#[expect(unsafe_code, reason = "nix cannot read a signal's action without replacing it")]
fn is_ignored(signal: Signal) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// With CHLD ignored, as a parent may leave it, the kernel would throw exit statuses away.
#[expect(unsafe_code, reason = "there is no safe call that resets a signal's action")]
fn keep_children() {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

//! Signals, while waiting and while the command runs.

use anyhow::Result;
use nix::sys::signal::Signal::{self, SIGCONT, SIGHUP, SIGINT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};

use crate::rig::{Job, Rig, UNTIL_GO, stops};

/// Prints each signal that it gets. A shell runs no trap for a signal that was ignored when it started.
pub(crate) fn echoing_signals() -> String {
    let traps = "for s in SIGHUP SIGINT SIGTERM SIGUSR1 SIGUSR2; do trap \"echo $s\" ${s#SIG}; done";
    format!("exec 2> /dev/null; {traps}; echo $$ > command; {UNTIL_GO}; exit 3")
}

/// Starts turnlock with default signal actions, whatever the tests were started with.
fn start(rig: &Rig, args: &[&str]) -> Result<Job> {
    rig.spawn(rig.command("env").args(["--default-signal", "turnlock", "run", "x"]).args(args))
}

fn arrives_once(program: &[&str], send: impl Fn(&Job, Signal) -> Result<()>) -> Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        let rig = Rig::new()?;
        let mut job = start(&rig, &[program, &["sh", "-c", &echoing_signals()]].concat())?;
        rig.pid("command")?;
        send(&job, signal)?;
        job.prints(signal.as_str())?;
        rig.run(&["run", "-n", "x", "true"])?.is(1, "")?;
        // These queue behind a second copy, if there is one.
        for marker in [SIGUSR1, SIGUSR2] {
            job.signal(marker)?;
            job.prints(marker.as_str())?;
        }
        rig.go()?;
        job.finish()?.is(3, &format!("{signal}\nSIGUSR1\nSIGUSR2\n"))?;
        rig.run(&["run", "-n", "x", "true"])?.is(0, "")?;
    }
    Ok(())
}

#[test]
fn a_signal_to_turnlock_is_forwarded_once_and_the_lock_is_kept() -> Result<()> {
    arrives_once(&[], Job::signal)
}

#[test]
fn a_signal_to_the_group_is_not_repeated() -> Result<()> {
    arrives_once(&[], Job::signal_group)
}

#[test]
fn a_signal_to_the_group_reaches_a_command_that_left_it() -> Result<()> {
    arrives_once(&["setsid"], Job::signal_group)
}

#[test]
fn a_signal_withdraws_a_waiting_claim() -> Result<()> {
    // With so long a lease, no claim goes away by expiring.
    let rig = Rig::with_options("?lease=1h")?;
    let _holder = rig.hold(&["x"])?;
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        let mut waiter = start(&rig, &["echo", "ran"])?;
        rig.has_waiters(1)?;
        waiter.signal(signal)?;
        waiter.finish()?.is(128 + signal as i32, "")?;
        assert_eq!(rig.list()?[0]["waiters"], 0);
    }
    Ok(())
}

#[test]
fn nohup_protects_the_wait_and_the_command() -> Result<()> {
    let rig = Rig::new()?;
    let _holder = rig.hold(&["x"])?;
    let mut waiter =
        rig.spawn(rig.command("nohup").args(["turnlock", "run", "x", "-c", "kill -HUP $$; echo ran"]))?;
    rig.has_waiters(1)?;
    waiter.signal(SIGHUP)?;
    rig.go()?;
    waiter.finish()?.is(0, "ran\n")
}

#[test]
fn the_command_inherits_signal_settings_and_files_and_nothing_else() -> Result<()> {
    let rig = Rig::new()?;
    for probe in ["grep -E '^Sig(Blk|Ign)' /proc/self/status", "ls /proc/self/fd"] {
        let run = |wrapper| {
            rig.shell(&format!("env --ignore-signal=USR1 --block-signal=ALRM {wrapper} {probe} 7>&1"))
        };
        run("turnlock run x")?.is(0, &run("")?.stdout)?;
    }
    rig.shell("env --ignore-signal=CHLD turnlock run x -c 'exit 3'")?.is(3, "")
}

#[test]
fn turnlock_stops_and_continues_with_the_command() -> Result<()> {
    stops_and_continues(Job::signal)
}

/// This is how an editor suspends itself, and how a shell resumes it.
#[test]
fn a_group_that_is_stopped_and_continued_stays_running() -> Result<()> {
    stops_and_continues(Job::signal_group)
}

fn stops_and_continues(send: fn(&Job, Signal) -> Result<()>) -> Result<()> {
    let rig = Rig::new()?;
    // A shell whose child is stopped in the middle of a `vfork` does not stop itself, so it forks first.
    let mut job = start(&rig, &["sh", "-c", "mkfifo fifo; echo $$ > command; exec cat fifo"])?;
    let command = rig.pid("command")?;
    send(&job, SIGTSTP)?;
    stops(command)?;
    stops(job.pid())?;
    send(&job, SIGCONT)?;
    rig.shell("echo resumed > fifo")?.is(0, "")?;
    job.finish()?.is(0, "resumed\n")
}

#[test]
fn pipes_close_when_the_command_closes_them() -> Result<()> {
    let rig = Rig::new()?;
    let command = format!("head -n 1; exec <&- >&-; {UNTIL_GO}");
    let script = format!(
        "(yes; touch fed) | turnlock run x -c '{command}' | (cat; until [ -e fed ]; do sleep 0.05; done; touch go)"
    );
    rig.shell(&script)?.is(0, "y\n")?;
    rig.shell("(turnlock run x yes; echo $? > status) | head -n 1; cat status")?.is(0, "y\n141\n")
}

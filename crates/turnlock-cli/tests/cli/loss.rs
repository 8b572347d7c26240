//! The command's tree never outlives the lock.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use turnlock_testkit::Proxy;
use turnlock_testkit::servers::RedisServer;

use crate::rig::{Job, Rig, UNTIL_GO, dies, state, stops};

const LEASE: Duration = Duration::from_secs(4);

/// Prints the name of each process of the tree that is still alive.
const SURVIVORS: &str =
    "for p in command deaf escaped; do grep -qs ') [^ZX]' /proc/$(cat $p)/stat && echo $p; done; true";

/// A holder whose tree is hard to end, and the next in line, which looks for what is left of it.
struct Scene {
    holder: Job,
    next: Job,
    rig: Rig,
}

impl Scene {
    fn on_sqlite() -> Result<Self> {
        Self::new(Rig::with_options("?lease=4s")?, &[])
    }

    fn new(rig: Rig, holder_args: &[&str]) -> Result<Self> {
        let deaf = format!(r#"trap "" TERM HUP; echo $$ > $0; {UNTIL_GO}"#);
        let script = format!(
            "trap 'echo TERM' TERM; sh -c '{deaf}' deaf & (setsid sh -c '{deaf}' escaped &)
             echo $PPID > watchdog; echo $$ > command; {UNTIL_GO}"
        );
        let holder = rig.start(&[&["run"], holder_args, &["x", "-c", &script]].concat())?;
        for process in ["command", "deaf", "escaped"] {
            rig.pid(process)?;
        }
        assert_eq!(rig.shell(SURVIVORS)?.stdout, "command\ndeaf\nescaped\n");
        let next = rig.start(&["run", "x", "-c", &format!(": > entered; {SURVIVORS}")])?;
        rig.has_waiters(1)?;
        Ok(Self { holder, next, rig })
    }

    fn next_finds_nothing_left(&mut self) -> Result<()> {
        self.next.finish()?.is(0, "")
    }

    fn signal_watchdog(&self, signal: Signal) -> Result<()> {
        Ok(kill(self.rig.pid("watchdog")?, signal)?)
    }
}

#[test]
fn when_the_store_is_cut_off() -> Result<()> {
    let server = RedisServer::start()?;
    let proxy = Proxy::start(server.address())?;
    let rig = Rig::on(&format!("{}?grace=4s", server.url()))?;
    let mut scene = Scene::new(rig, &["--url", &format!("redis://{}?grace=4s", proxy.address())])?;
    proxy.drop_everything();
    scene.next_finds_nothing_left()?;
    assert_eq!(scene.holder.finish()?.fails(75, "could not be renewed")?.stdout, "TERM\n");
    Ok(())
}

#[test]
fn when_the_lock_is_revoked() -> Result<()> {
    let mut scene = Scene::on_sqlite()?;
    scene.rig.run(&["revoke", "x"])?.expect(0)?;
    scene.next_finds_nothing_left()?;
    assert_eq!(scene.holder.finish()?.fails(75, "revoked")?.stdout, "TERM\n");
    Ok(())
}

#[test]
fn when_turnlock_is_killed_and_the_next_enters_within_a_lease_and_a_second() -> Result<()> {
    let mut scene = Scene::on_sqlite()?;
    scene.holder.signal(Signal::SIGKILL)?;
    let killed = SystemTime::now();
    scene.next_finds_nothing_left()?;
    let waited = scene.rig.path("entered").metadata()?.modified()?.duration_since(killed)?;
    assert!(waited < LEASE + Duration::from_secs(1), "{waited:?}");
    scene.holder.prints("TERM")
}

#[test]
fn when_the_whole_job_is_killed() -> Result<()> {
    let mut scene = Scene::on_sqlite()?;
    scene.holder.signal_group(Signal::SIGKILL)?;
    scene.next_finds_nothing_left()
}

#[test]
fn when_turnlock_and_the_watchdog_are_both_stopped() -> Result<()> {
    let server = RedisServer::start()?;
    let mut scene = Scene::new(Rig::on(&format!("{}?grace=4s", server.url()))?, &[])?;
    scene.holder.signal(Signal::SIGSTOP)?;
    stops(scene.holder.pid())?;
    scene.signal_watchdog(Signal::SIGSTOP)?;
    scene.next_finds_nothing_left()?;
    scene.holder.signal(Signal::SIGCONT)?;
    scene.holder.finish()?.fails(75, "suspended").map(drop)
}

#[test]
fn when_the_watchdog_is_killed() -> Result<()> {
    let mut scene = Scene::on_sqlite()?;
    scene.signal_watchdog(Signal::SIGKILL)?;
    scene.next_finds_nothing_left()?;
    scene.holder.finish()?.fails(71, "watchdog").map(drop)
}

#[test]
fn when_the_command_is_killed_and_leaves_work_behind() -> Result<()> {
    let mut scene = Scene::on_sqlite()?;
    kill(scene.rig.pid("command")?, Signal::SIGKILL)?;
    scene.next_finds_nothing_left()?;
    scene.holder.finish()?.expect(137).map(drop)
}

#[test]
fn the_command_itself_dies_even_if_turnlock_and_the_watchdog_are_both_killed() -> Result<()> {
    let scene = Scene::on_sqlite()?;
    scene.holder.signal(Signal::SIGSTOP)?;
    scene.signal_watchdog(Signal::SIGKILL)?;
    scene.holder.signal(Signal::SIGKILL)?;
    dies(scene.rig.pid("command")?)
}

#[test]
fn a_dead_watchdog_does_not_cost_older_children_their_lives() -> Result<()> {
    let rig = Rig::new()?;
    let script =
        format!("({UNTIL_GO}; echo lived) & exec turnlock run x -c 'echo $PPID > watchdog; {UNTIL_GO}'");
    let mut job = rig.spawn(rig.command("sh").args(["-c", &script]))?;
    kill(rig.pid("watchdog")?, Signal::SIGKILL)?;
    job.finish()?.expect(71)?;
    rig.go()?;
    job.prints("lived")
}

#[test]
fn killing_turnlock_by_name_would_spare_the_watchdog() -> Result<()> {
    let names =
        Rig::new()?.run(&["run", "x", "-c", "cat /proc/$PPID/comm /proc/$PPID/cmdline"])?.expect(0)?;
    assert_eq!(names.stdout.trim_end_matches('\0'), "lock-watchdog\nlock-watchdog");
    Ok(())
}

#[test]
fn a_daemon_is_left_alone_and_does_not_keep_the_lock() -> Result<()> {
    let rig = Rig::new()?;
    let mut job = rig.start(&["run", "x", "-c", &format!("({UNTIL_GO}; echo lived) & echo $! > daemon")])?;
    job.finish()?.is(0, "")?;
    rig.run(&["run", "-n", "x", "true"])?.is(0, "")?;
    assert!(state(rig.pid("daemon")?).is_some());
    rig.go()?;
    job.prints("lived")
}

#[test]
fn a_command_that_catches_its_end_leaves_no_worker_running() -> Result<()> {
    for (signal, code) in [(Signal::SIGTERM, 0), (Signal::SIGINT, 130)] {
        let rig = Rig::new()?;
        let script = format!("trap 'exit {code}' TERM INT; ({UNTIL_GO}) & echo $! > worker; wait");
        let mut job =
            rig.spawn(rig.command("env").args(["--default-signal", "turnlock", "run", "x", "-c", &script]))?;
        let worker = rig.pid("worker")?;
        job.signal(signal)?;
        job.finish()?.expect(code)?;
        assert_eq!(state(worker), None, "{signal}");
    }
    Ok(())
}

#[test]
fn a_command_outlasts_its_lease_a_short_outage_and_a_stopped_watchdog() -> Result<()> {
    let server = RedisServer::start()?;
    let proxy = Proxy::start(server.address())?;
    let rig = Rig::on(&format!("redis://{}?grace=4s", proxy.address()))?;
    let mut job = rig.start(&["run", "x", "-c", "echo $PPID > watchdog; sleep 7; echo done"])?;
    kill(rig.pid("watchdog")?, Signal::SIGSTOP)?;
    proxy.drop_everything();
    std::thread::sleep(LEASE / 3);
    proxy.heal();
    job.finish()?.is(0, "done\n")
}

//! Which store is used, and what `run` waits for.

use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use turnlock_testkit::Proxy;
use turnlock_testkit::servers::RedisServer;

use crate::rig::Rig;

#[test]
fn local_needs_no_set_up_and_is_private() -> Result<()> {
    let rig = Rig::on("not://used")?;
    let _holder = rig.hold(&["--local", "x"])?;
    rig.run(&["run", "--local", "-n", "x", "true"])?.is(1, "")?;
    assert!(rig.run(&["list", "--local"])?.expect(0)?.stdout.starts_with("x\theld\t"));
    assert_eq!(rig.path(".local/state/turnlock").metadata()?.permissions().mode() & 0o777, 0o700);
    rig.shell("XDG_STATE_HOME=\"$HOME/a b?c\" turnlock run --local -n x ls -d 'a b?c/turnlock'")?
        .is(0, "a b?c/turnlock\n")
}

#[test]
fn the_command_gets_the_name_the_token_and_any_bytes() -> Result<()> {
    let rig = Rig::new()?;
    let ran = rig.run(&["run", "a b/$c", "--", "printenv", "TURNLOCK_NAME", "TURNLOCK_TOKEN"])?.expect(0)?;
    let token = ran.stdout.strip_prefix("a b/$c\n").unwrap_or_default().trim().parse::<u64>()?;
    assert!((1..1 << 53).contains(&token));
    rig.shell(r#"turnlock run x printf %s "$(printf '\377')" | od -An -to1"#)?.is(0, " 377\n")?;
    rig.shell(r#"TURNLOCK_URL=" $(printf '%s\r' "$TURNLOCK_URL")" turnlock run x -n echo ran"#)?
        .is(0, "ran\n")
}

#[test]
fn a_grace_is_waited_out_silently_unless_asked() -> Result<()> {
    let server = RedisServer::start()?;
    let rig = Rig::on(&format!("{}?grace=4s", server.url()))?;
    let mut quiet = rig.start(&["run", "-n", "a", "echo", "ran"])?;
    rig.run(&["run", "--verbose", "-w", "1m", "b", "true"])?.fails(0, "for the store's grace")?;
    quiet.finish()?.is(0, "ran\n")
}

#[test]
fn a_timeout_bounds_the_wait_for_a_grace_and_looking_needs_no_wait() -> Result<()> {
    let server = RedisServer::start()?;
    let rig = Rig::on(&format!("{}?grace=1h", server.url()))?;
    for timeout in ["0", "0.3"] {
        assert_eq!(rig.run(&["run", "-w", timeout, "x", "echo", "ran"])?.fails(69, "grace")?.stdout, "");
    }
    rig.run(&["list", "--json"])?.is(0, "[]\n")?;
    assert!(rig.run(&["doctor"])?.expect(0)?.stdout.contains("fix: wait"));
    Ok(())
}

#[test]
fn a_waiter_rides_out_an_outage() -> Result<()> {
    let server = RedisServer::start()?;
    let proxy = Proxy::start(server.address())?;
    let rig = Rig::on(&format!("{}?grace=4s", server.url()))?;
    let mut holder = rig.hold(&["x"])?;
    let url = format!("redis://{}?grace=4s", proxy.address());
    let mut waiter = rig.start(&["run", "--verbose", "--url", &url, "x", "echo", "ran"])?;
    waiter.says("held by")?;
    proxy.refuse();
    waiter.says("waiting for the store")?;
    rig.go()?;
    holder.finish()?.is(0, "held\n")?;
    proxy.heal();
    assert_eq!(waiter.finish()?.expect(0)?.stdout, "ran\n");
    Ok(())
}

#[test]
fn a_short_timeout_still_gives_a_slow_store_time_to_answer() -> Result<()> {
    let rig = Rig::new()?;
    rig.run(&["run", "x", "true"])?.expect(0)?;
    // Connecting only reads, so it is the claim that waits for this write.
    let stall = "import os, sqlite3, time; file = sqlite3.connect(os.environ['TURNLOCK_URL'][9:]); \
                 file.execute('BEGIN IMMEDIATE'); print('writing', flush=True); time.sleep(0.7)";
    let writer = rig.spawn(rig.command("/usr/bin/python3").args(["-c", stall]))?;
    writer.prints("writing")?;
    rig.run(&["run", "-w", "0.3", "x", "echo", "ran"])?.is(0, "ran\n")
}

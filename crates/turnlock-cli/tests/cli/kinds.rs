//! Shared and limited locks, and cooldowns.

use anyhow::Result;

use crate::rig::Rig;

#[test]
fn a_writer_waits_for_all_readers() -> Result<()> {
    let rig = Rig::new()?;
    let _readers = [rig.hold(&["-s", "x"])?, rig.hold(&["--shared", "x"])?];
    let mut writer = rig.start(&["run", "x", "test", "-e", "go"])?;
    rig.has_waiters(1)?;
    rig.go()?;
    writer.finish()?.is(0, "")
}

#[test]
fn a_limit_admits_so_many_and_must_be_agreed() -> Result<()> {
    let rig = Rig::new()?;
    let _holders = [rig.hold(&["--limit", "2", "x"])?, rig.hold(&["--limit", "2", "x"])?];
    rig.run(&["run", "-n", "--limit", "2", "x", "echo", "ran"])?.is(1, "")?;
    rig.run(&["run", "--limit", "3", "x", "echo", "ran"])?.fails(78, "limit")?;
    let lock = &rig.list()?[0];
    assert!(
        lock["waiters"] == 0 && lock["holders"][1]["limit"] == 2 && lock["holders"][1]["mode"] == "limited",
        "{lock}"
    );
    Ok(())
}

#[test]
fn of_ten_jobs_with_a_cooldown_one_runs() -> Result<()> {
    let rig = Rig::new()?;
    let job = "turnlock run --cooldown 1h -E 0 tick echo ran";
    rig.shell(&format!("for host in $(seq 10); do {job} & done; wait; {job}"))?.is(0, "ran\n")?;
    rig.run(&["run", "--verbose", "--cooldown", "1h", "tick", "true"])?.fails(1, "cooling down")?;
    assert!(rig.run(&["list"])?.stdout.starts_with("tick\tcooldown "));
    Ok(())
}

//! Bad input gets its cause named, with no password shown, no command run and nothing claimed.

use anyhow::Result;
use turnlock_testkit::servers::{Port, RedisServer};

use crate::rig::Rig;

const PASSWORD: &str = "hunter2";

fn refuses(rig: &Rig, args: &[&str], status: i32, cause: &str) -> Result<()> {
    let outcome = rig.run(args)?.fails(status, cause)?;
    assert!(outcome.stdout.is_empty() && !outcome.stderr.contains(PASSWORD), "{outcome:?}");
    assert!(!outcome.stderr.contains('\x1b'), "{outcome:?}");
    Ok(())
}

#[test]
fn wrong_arguments_are_refused_without_a_store() -> Result<()> {
    let down = Port::reserve()?;
    let rig = Rig::on(&format!("redis://{}", down.address()))?;
    let (long_name, long_label) = ("n".repeat(513), "l".repeat(257));
    let cases: &[(&[&str], &str)] = &[
        (&[""], "from 1 to 512"),
        (&[&long_name], "not 513"),
        (&["--label", &long_label, "x"], "not 257"),
        (&["--limit", "0", "x"], "from 1 to 10000"),
        (&["--limit", "2", "-s", "x"], "cannot be used with"),
        (&["--lease", "0", "x"], "lease"),
        (&["--lease", "3years", "x"], "lease"),
        (&["--cooldown", "3years", "x"], "366"),
        (&["--cooldown", "5M", "x"], "m for minutes"),
        (&["--cooldown", "1m", "-w", "5", "x"], "cannot be used with"),
        (&["-w", "-1", "x"], "give seconds"),
        (&["-w", "nan", "x"], "give seconds"),
        (&["-w", "\x1b[2J", "x"], "give seconds"),
        (&["--local", "--url", "sqlite://a", "x"], "cannot be used with"),
        (&["--leese", "1s", "x"], "--lease"),
    ];
    for (args, cause) in cases {
        refuses(&rig, &[&["run"], *args, &["echo", "ran"]].concat(), 64, cause)?;
    }
    refuses(&rig, &["run", "x"], 64, "COMMAND")?;
    refuses(&rig, &["run", "--lease", "1m", "x", "true"], 78, "grace=1m")?;
    refuses(&rig, &[], 64, "Usage")
}

#[test]
fn with_no_store_all_three_ways_are_shown() -> Result<()> {
    let rig = Rig::on(" ")?;
    for args in [&["run", "x", "echo", "ran"][..], &["list"], &["revoke", "x"], &["doctor"]] {
        ["--url", "TURNLOCK_URL", "--local"].iter().try_for_each(|way| refuses(&rig, args, 64, way))?;
    }
    Ok(())
}

#[test]
fn a_wrong_url_is_misconfigured() -> Result<()> {
    let (rig, down) = (Rig::new()?, Port::reserve()?);
    let host = format!("me:{PASSWORD}@{}", down.address());
    let cases = [
        (format!("reddis://{host}"), "redis"),
        (host.clone(), "URL"),
        (format!("redis://{host}?leese=1s"), "leese"),
        (format!("redis://{host}?lease=soon"), "lease"),
        ("memory://".into(), "--local"),
    ];
    cases
        .iter()
        .try_for_each(|(url, cause)| refuses(&rig, &["run", "--url", url, "x", "echo", "ran"], 78, cause))
}

#[test]
fn a_password_is_not_quoted_back() -> Result<()> {
    let url = format!("redis://me:{PASSWORD}@{}", Port::reserve()?.address());
    let rig = Rig::on(&url)?;
    refuses(&rig, &[&url], 64, "subcommand")?;
    refuses(&rig, &["doctor", &url], 64, "unexpected")?;
    refuses(&rig, &["run", "-w", &url, "x", "true"], 64, "invalid value")?;
    refuses(&rig, &["run", &format!("--urll={url}"), "x", "true"], 64, "--url")?;
    refuses(&rig, &["run", &format!("--local={url}"), "x", "true"], 64, "--local")?;
    for args in [&["run", "--help"][..], &["list", "-h"], &["man"], &["completions", "zsh"]] {
        assert!(!rig.run(args)?.expect(0)?.stdout.contains(PASSWORD));
    }
    Ok(())
}

#[test]
fn a_store_that_is_down_or_refuses_is_unavailable() -> Result<()> {
    let (server, down) = (RedisServer::with_config(&[("requirepass", "another")])?, Port::reserve()?);
    let rig = Rig::on(&format!("redis://:{PASSWORD}@{}", server.address()))?;
    for args in [&["run", "x", "echo", "ran"][..], &["list"], &["revoke", "x"]] {
        refuses(&rig, args, 69, "password")?;
    }
    let rig = Rig::on(&format!("redis://:{PASSWORD}@{}", down.address()))?;
    refuses(&rig, &["run", "-w", "1", "x", "echo", "ran"], 69, "refused")?;
    refuses(&rig, &["run", "x", "echo", "ran"], 69, "refused")
}

#[test]
fn a_command_that_cannot_run_fails_as_in_a_shell() -> Result<()> {
    let rig = Rig::new()?;
    refuses(&rig, &["run", "x", "no-such-program"], 127, "no-such-program: command not found")?;
    refuses(&rig, &["run", "x", "echo ran"], 127, "use -c")?;
    refuses(&rig, &["run", "x", "./locks.db"], 126, "Permission denied")?;
    rig.shell(r"printf '#!/bin/sh\r\n' > me@work.sh; chmod +x me@work.sh")?.expect(0)?;
    refuses(&rig, &["run", "x", "./me@work.sh"], 127, "./me@work.sh: its interpreter")?;
    rig.run(&["list"])?.is(0, "")
}

#[test]
fn a_file_that_is_mounted_without_its_folder_is_refused() -> Result<()> {
    let rig = Rig::new()?;
    let script = "touch outer.db locks.db; mount --bind outer.db locks.db; turnlock run x echo ran";
    let mut job =
        rig.spawn(rig.command("unshare").args(["--map-root-user", "--mount", "sh", "-ec", script]))?;
    assert_eq!(job.finish()?.fails(78, "mount its folder")?.stdout, "");
    Ok(())
}

//! `list`, `revoke` and `doctor`.

use anyhow::Result;
use turnlock_testkit::servers::{Port, RedisServer};

use crate::rig::{Rig, UNTIL_GO};

#[test]
fn list_shows_holders_and_waiters_under_a_prefix() -> Result<()> {
    let rig = Rig::new()?;
    let holder = rig.start(&[
        "run",
        "a/1",
        "/bin/sh",
        "-c",
        &format!("echo $TURNLOCK_TOKEN > token; echo held; {UNTIL_GO}"),
    ])?;
    holder.prints("held")?;
    let token: u64 = std::fs::read_to_string(rig.path("token"))?.trim().parse()?;
    let _others = [rig.start(&["run", "a/1", "true"])?, rig.hold(&["b"])?];
    rig.has_waiters(1)?;
    let (host, pid) = (nix::unistd::gethostname()?.display().to_string(), holder.pid().as_raw());

    let locks = rig.list()?;
    assert_eq!([&locks[0]["name"], &locks[1]["name"]], ["a/1", "b"]);
    let shown = &locks[0]["holders"][0];
    assert_eq!([&shown["label"], &shown["host"], &shown["mode"]], ["sh", &host, "exclusive"]);
    assert!(shown["pid"] == pid && shown["token"] == token && shown["age_ms"].is_u64(), "{shown}");

    let rows = rig.run(&["list", "a/"])?.expect(0)?.stdout;
    assert!(rows.starts_with(&format!("a/1\theld\texclusive\tsh\t{host}\t{pid}\t{token}\t")), "{rows}");
    assert!(rows.ends_with("\t1\n") && rows.lines().count() == 1, "{rows}");
    rig.run(&["list", "--json", "c"])?.is(0, "[]\n")
}

#[test]
fn control_characters_are_never_printed() -> Result<()> {
    let rig = Rig::new()?;
    let text = "a\x1b]0;b\x07\n\t\r\x7f\u{9b}\u{202e}";
    let mut holder = rig.hold(&["--label", text, text])?;
    let lock = &rig.list()?[0];
    assert_eq!([&lock["name"], &lock["holders"][0]["label"]], [text, text]);
    let lines = [
        rig.run(&["list"])?.stdout.replacen('\t', " ", 8),
        rig.run(&["list", "--json"])?.stdout,
        rig.run(&["run", "--verbose", "-n", text, "true"])?.stderr,
        rig.run(&["revoke", text])?.stdout,
        holder.finish()?.expect(75)?.stderr,
    ];
    for line in lines {
        assert!(
            line.contains("]0;b") && line.trim_end().bytes().all(|byte| (b' '..=b'~').contains(&byte)),
            "{line:?}"
        );
    }
    Ok(())
}

#[test]
fn watch_prints_each_change_once() -> Result<()> {
    let rig = Rig::new()?;
    let mut watch = rig.start(&["list", "--watch", "--json"])?;
    watch.prints("[]\n")?;
    let _holder = rig.hold(&["x"])?;
    watch.prints(r#""holders":[{"#)?;
    rig.go()?;
    watch.prints("}]\n[]\n")?;
    watch.signal(nix::sys::signal::Signal::SIGKILL)?;
    let printed = watch.finish()?.stdout;
    assert_eq!(printed.matches(r#""holders":[{"#).count(), 1, "{printed}");
    Ok(())
}

#[test]
fn a_closed_pipe_is_no_error_but_a_full_disk_is() -> Result<()> {
    let rig = Rig::new()?;
    rig.shell("(turnlock list --watch --json; echo $? > status) | head -n 1; cat status")?
        .is(0, "[]\n0\n")?;
    for command in ["list --json", "doctor", "man", "completions bash", "--help"] {
        let script = format!(
            "({UNTIL_GO}; turnlock {command}; echo $? > status) | (exec <&-; touch go); rm go; cat status"
        );
        rig.shell(&script)?.is(0, "0\n")?;
    }
    rig.shell("turnlock list --json > /dev/full")?.fails(71, "No space").map(drop)
}

#[test]
fn revoke_says_whose_lock_it_took() -> Result<()> {
    let rig = Rig::new()?;
    let mut holder = rig.hold(&["--label", "backup", "x"])?;
    let said = rig.run(&["revoke", "x"])?.expect(0)?.stdout;
    assert!(said.starts_with(&format!(r#"revoked "x" from "backup" (pid {} on "#, holder.pid())), "{said}");
    holder.finish()?.fails(75, "revoked")?;
    rig.run(&["revoke", "x"])?.fails(1, "nobody holds")?;
    rig.run(&["run", "--cooldown", "1h", "y", "true"])?.expect(0)?;
    rig.run(&["revoke", "y"])?.fails(1, "cools down for another").map(drop)
}

#[test]
fn doctor_names_each_fix_and_fails_only_without_a_majority() -> Result<()> {
    let (first, mut second, down) = (RedisServer::start()?, RedisServer::start()?, Port::reserve()?);
    let rig = Rig::on(&format!("{} {} redis://:hunter2@{}", first.url(), second.url(), down.address()))?;
    let report = rig.run(&["doctor"])?.expect(0)?.stdout;
    for words in [&down.address().to_string(), "refused", "fix: ", "round trip", "2 of 3", "Locks work."] {
        assert!(report.contains(words), "{words:?} is not in {report}");
    }
    assert!(!report.contains("hunter2"), "{report}");
    second.kill();
    assert!(rig.run(&["doctor"])?.fails(69, "would not work")?.stdout.contains("1 of 3"));
    Ok(())
}

#[test]
fn doctor_finds_no_agreement_where_nobody_answers() -> Result<()> {
    let down = Port::reserve()?;
    let rig = Rig::on(&format!("redis://{}", down.address()))?;
    assert!(!rig.run(&["doctor"])?.fails(69, "would not work")?.stdout.contains("agree"));
    Ok(())
}

//! The same arguments give the same stdout and exit status as flock(1).

use anyhow::Result;

use crate::rig::{Rig, UNTIL_GO};

fn compare(rig: &Rig, cases: &[(&str, i32)]) -> Result<()> {
    for (arguments, status) in cases {
        let theirs = rig.shell(&format!("echo input | flock {arguments}"))?.expect(*status)?;
        let ours = rig.shell(&format!("echo input | turnlock run {arguments}"))?.expect(*status)?;
        assert_eq!(ours.stdout, theirs.stdout, "{arguments}");
        assert!(*status == 64 || *status > 128 || ours.stderr == theirs.stderr, "{arguments}: {ours:?}");
    }
    Ok(())
}

/// Has both programs hold `x` while they are compared.
fn compare_while_held(mode: &str, cases: &[(&str, i32)]) -> Result<()> {
    let rig = Rig::new()?;
    let _ours = rig.hold(&[mode, "x"])?;
    let theirs =
        rig.spawn(rig.command("flock").args([mode, "x", "-c", &format!("echo held; {UNTIL_GO}")]))?;
    theirs.prints("held")?;
    compare(&rig, cases)
}

#[test]
fn on_a_free_lock() -> Result<()> {
    let rig = Rig::new()?;
    rig.shell("echo 'echo no shebang' > script; chmod +x script")?.is(0, "")?;
    let cases = [
        ("x echo -n -w 5 -- --help '' 'a b'", 0),
        ("x cat", 0),
        ("x ./script", 0),
        ("x printf %s -c", 0),
        ("-n x false", 1),
        ("-xn -E 9 x sh -c 'echo out; echo err >&2; exit 3'", 3),
        ("-e -o -w 0.001 x echo ran", 0),
        ("-w0 x echo ran", 0),
        ("--exclusive --close --timeout=2 --conflict-exit-code 9 x echo ran", 0),
        ("x -c 'tr a-z A-Z; exit 255'", 255),
        ("-n -n x --command 'echo $0'", 0),
        ("x -c 'kill -TERM $$'", 143),
        ("x -c 'kill -KILL $$'", 137),
        ("x -c 'kill -40 $$'", 168),
        ("x -c 'echo a' b", 64),
        ("-E 256 x true", 64),
        ("-w soon x true", 64),
    ];
    compare(&rig, &cases)
}

#[test]
fn on_a_busy_lock() -> Result<()> {
    let cases = [
        ("-n x echo ran", 1),
        ("--nb x echo ran", 1),
        ("--nonblock -E 0 x echo ran", 0),
        ("--nonblocking --conflict-exit-code=42 x -c 'echo ran'", 42),
        ("-w 0 x echo ran", 1),
        ("-w .2 x echo ran", 1),
        ("--wait 0.2 -E 7 -x x -c 'echo ran'", 7),
        ("-n -w 100 x echo ran", 1),
        ("-sn x echo ran", 1),
    ];
    compare_while_held("-x", &cases)
}

#[test]
fn on_a_shared_lock() -> Result<()> {
    let cases =
        [("-sn x echo ran", 0), ("-n x echo ran", 1), ("-n -s -x x echo ran", 1), ("-n -x -s x echo ran", 0)];
    compare_while_held("-s", &cases)
}

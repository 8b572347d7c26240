//! Eight shell loops take turns to add one to a file, a hundred times each.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use turnlock_testkit::process::{Process, ScratchDir};
use turnlock_testkit::wait;

const LOOPS: usize = 8;
const TURNS: usize = 100;

/// A run that found the store unavailable is repeated, up to a point. Any other failure is final.
const LOOP: &str = r#"
done=0 unavailable=0
while [ "$done" -lt "$1" ]; do
    "$0" run counter -c 'read -r n < count; echo "$((n + 1))" > count; echo "$TURNLOCK_TOKEN" >> tokens'
    status=$?
    case $status in
        0) done=$((done + 1)) ;;
        69) unavailable=$((unavailable + 1)); [ "$unavailable" -lt 300 ] || exit 69; sleep 0.1 ;;
        *) exit "$status" ;;
    esac
done
"#;

/// Checks that the count is exact and that the tokens rise, though `half_way` harms the store.
pub(crate) fn run(url: &str, half_way: impl FnOnce() -> Result<()>) -> Result<()> {
    let dir = ScratchDir::new()?;
    let read = |file: &str| fs::read_to_string(dir.path().join(file));
    fs::write(dir.path().join("count"), "0\n")?;
    fs::write(dir.path().join("tokens"), "")?;
    let errors = File::create(dir.path().join("errors"))?;
    let start = |_| {
        // Eighty of these may run at once, beside tests that have deadlines.
        let mut shell = Command::new("nice");
        shell
            .args(["sh", "-c", LOOP, env!("CARGO_BIN_EXE_turnlock"), &TURNS.to_string()])
            .current_dir(dir.path());
        shell.env("TURNLOCK_URL", url).env("SHELL", "/bin/sh").stdin(Stdio::null());
        Process::spawn(shell.stderr(errors.try_clone()?))
    };
    let mut loops = (0..LOOPS).map(start).collect::<Result<Vec<_>>>()?;
    let mut half_way = Some(half_way);
    let mut turns = 0;
    // Only a stall fails the wait, not a slow machine.
    while turns < LOOPS * TURNS {
        let before = turns;
        let progress = wait::until("another turn is taken", || {
            for shell in &mut loops {
                let status = shell.status()?;
                ensure!(status.is_none_or(|status| status.success()), "a loop ended with {status:?}");
            }
            turns = read("tokens")?.lines().count();
            Ok(turns > before)
        });
        progress.with_context(|| format!("after {turns} turns: {}", read("errors").unwrap_or_default()))?;
        if let Some(harm) = half_way.take_if(|_| turns >= LOOPS * TURNS / 2) {
            ensure!(turns < LOOPS * TURNS, "the run was over before the fault");
            harm()?;
        }
    }
    for shell in &mut loops {
        wait::until("the loop has ended", || Ok(shell.status()?.is_some()))?;
        ensure!(shell.status()?.is_some_and(|status| status.success()), "a loop failed: {}", read("errors")?);
    }
    assert_eq!(read("count")?, "800\n");
    let tokens = read("tokens")?.lines().map(str::parse).collect::<Result<Vec<u64>, _>>()?;
    assert_eq!(tokens.len(), LOOPS * TURNS);
    assert_eq!(tokens.windows(2).find(|pair| pair[0] >= pair[1]), None, "a token did not rise");
    Ok(())
}

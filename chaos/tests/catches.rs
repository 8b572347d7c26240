//! The checker can fail: it catches locks that lack what Turnlock has.

use std::process::Command;

use anyhow::Result;
use turnlock_testkit::process::ScratchDir;

/// A run ends at its first breach, which nearly every round of these faults brings.
fn is_caught(backend: &str, lock: &str, fault: &str, breaches: &[&str]) -> Result<()> {
    let out = ScratchDir::new()?;
    let mut chaos = Command::new(env!("CARGO_BIN_EXE_turnlock-chaos"));
    chaos.args(["chaos", backend, "--lock", lock, "--only", fault, "--seed=1", "--minutes=4", "--out"]);
    let output = chaos.arg(out.path()).output()?;
    let said = String::from_utf8(output.stderr)?;
    assert!(!output.status.success() && breaches.iter().any(|breach| said.contains(breach)), "{said}");
    assert!(std::fs::read_to_string(out.path().join(format!("{backend}.svg")))?.contains(fault));
    Ok(())
}

const TWO_HOLDERS: &[&str] = &["guards overlap", "the limit is passed", "an update was lost"];

#[test]
fn rslock_across_an_empty_restart() -> Result<()> {
    is_caught("redis", "rslock", "restart-empty", TWO_HOLDERS)
}

#[test]
fn a_lease_row_whose_holder_is_stopped() -> Result<()> {
    is_caught("postgres", "lease-row", "stop-client", &["an update was lost"])
}

#[test]
fn a_missing_grace() -> Result<()> {
    is_caught("redis", "no-grace", "restart-empty", TWO_HOLDERS)
}

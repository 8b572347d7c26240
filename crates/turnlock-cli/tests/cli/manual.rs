//! The help, the completions, the man page and the manual's samples.

use std::fs;

use anyhow::{Context, Result};

use crate::rig::Rig;

#[test]
fn help_has_examples() -> Result<()> {
    let rig = Rig::new()?;
    for command in ["", "run", "list", "revoke", "doctor", "schema", "completions", "man"] {
        let help = rig.shell(&format!("turnlock {command} --help"))?.expect(0)?.stdout;
        assert!(help.contains("Example") && help.contains(&format!("  turnlock {command}")), "{help}");
    }
    rig.run(&["--version"])?.is(0, concat!("turnlock ", env!("CARGO_PKG_VERSION"), "\n"))
}

#[test]
fn bash_completes_a_flag() -> Result<()> {
    let rig = Rig::new()?;
    let script = "source <(turnlock completions Bash); COMP_WORDS=(turnlock run --coo); COMP_CWORD=2
                  _turnlock turnlock --coo run; echo $COMPREPLY";
    rig.spawn(rig.command("bash").args(["-c", script]))?.finish()?.is(0, "--cooldown\n")?;
    for shell in ["zsh", "fish"] {
        assert!(rig.run(&["completions", shell])?.expect(0)?.stdout.contains("cooldown"));
    }
    Ok(())
}

#[test]
fn the_man_page_covers_the_subcommands() -> Result<()> {
    let page = Rig::new()?.run(&["man"])?.expect(0)?.stdout;
    for words in [".TH turnlock 1", "TURNLOCK RUN", "TURNLOCK DOCTOR", r"\-\-cooldown", "TURNLOCK_TOKEN"] {
        assert!(page.contains(words), "{words:?} is not in {page}");
    }
    Ok(())
}

#[test]
fn schema_prints_the_librarys_scripts() -> Result<()> {
    let rig = Rig::new()?;
    rig.run(&["schema", "PostgreSQL"])?.is(0, &turnlock::sql::schema::postgres(None))?;
    rig.run(&["schema", "mysql", "--user", "app@%"])?.is(0, &turnlock::sql::schema::mysql(Some("app@%")))?;
    rig.run(&["schema", "oracle"])?.fails(64, "postgres, mysql").map(drop)
}

#[test]
fn the_manuals_samples_run() -> Result<()> {
    let mut count = 0;
    for page in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs"))? {
        let (rig, page) = (Rig::new()?, fs::read_to_string(page?.path())?);
        for sample in page.split("```").filter_map(|block| block.strip_prefix("sh\n")) {
            rig.shell(&format!("set -e\n{sample}"))?.expect(0).with_context(|| sample.to_owned())?;
            count += 1;
        }
    }
    assert!(count > 10);
    Ok(())
}

#[test]
fn the_readmes_first_command_takes_a_lock() -> Result<()> {
    let readme = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../README.md"))?;
    let arguments = readme.lines().find_map(|line| line.strip_prefix("cargo run -q -p turnlock-cli -- "));
    let outcome = Rig::new()?.shell(&format!("turnlock {}", arguments.context("no such command")?))?;
    assert!(outcome.expect(0)?.stdout.starts_with("locked, with token 1"));
    Ok(())
}

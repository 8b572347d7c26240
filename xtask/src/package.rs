//! Uses the crates as a stranger would: from their packages, and from a git URL.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use turnlock_testkit::process::ScratchDir;

use crate::command::{cargo, run, workspace};

const FEATURES: [&str; 7] = ["", "sqlite", "redis", "postgres", "mysql", "peers", "metrics"];

/// New for each run: Cargo takes a package or a git checkout of one version for unchanged.
const TARGET: &str = "target";

const PROGRAM: &str = r#"fn main() -> Result<(), turnlock::Error> {
    let guard = turnlock::blocking::connect("sqlite://locks.db")?.lock("x").wait()?;
    println!("token {}", guard.token());
    guard.release()
}"#;

/// Publishes nothing. The git URL is this checkout's, so it sees only what is committed.
pub(crate) fn check() -> Result<()> {
    for feature in FEATURES {
        let alone = ["clippy", "--package", "turnlock", "--no-default-features", "--features", feature];
        run(cargo(&alone).args(["--", "-D", "warnings"]))?;
    }
    let outside = ScratchDir::new()?;
    let crates = unpack(outside.path())?;
    let path_of =
        |name: &str| crates.iter().find(|(it, _)| it == name).map(|(_, path)| path).context("no such crate");
    let patches = crates.iter().map(|(name, path)| format!("--config=patch.crates-io.{name}.path={path:?}"));
    let (patches, cli) = (Vec::from_iter(patches), path_of("turnlock-cli")?.display().to_string());
    let dependency = format!("{:?}", env!("CARGO_PKG_VERSION"));
    try_out(&outside.path().join("packaged"), &patches, &["--path", &cli], &dependency)?;

    let url = format!("file://{}", workspace().display());
    try_out(
        &outside.path().join("cloned"),
        &[],
        &["--git", &url, "turnlock-cli"],
        &format!("{{ git = {url:?} }}"),
    )?;
    eprintln!("The command installs and the library works, from the packages and from git.");
    Ok(())
}

/// Makes and verifies each package, and unpacks it into `folder`. Returns their names and places.
fn unpack(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let entries = fs::read_dir(workspace().join("crates"))?;
    let names =
        entries.map(|entry| Ok(entry?.file_name().display().to_string())).collect::<Result<Vec<_>>>()?;
    let target = folder.join(TARGET);
    let packages = names.iter().flat_map(|name| ["--package", name]);
    run(cargo(&["package", "--allow-dirty", "--target-dir"]).arg(&target).args(packages))?;
    let unpack = |name: String| {
        let stem = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
        let package = target.join("package").join(format!("{stem}.crate"));
        run(Command::new("tar").arg("-xmf").arg(package).arg("-C").arg(folder))?;
        for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            ensure!(folder.join(&stem).join(file).is_file(), "the package {name} has no {file}");
        }
        Ok((name, folder.join(stem)))
    };
    names.into_iter().map(unpack).collect()
}

/// In a new `folder`, installs the command from `source`, and builds a program with the facade as `dependency`.
fn try_out(folder: &Path, config: &[String], source: &[&str], dependency: &str) -> Result<()> {
    fs::create_dir_all(folder.join("src"))?;
    let target = folder.with_file_name(TARGET);
    let outside = |args: &[&str]| {
        let mut command = cargo(args);
        command.args(config).current_dir(folder).env("CARGO_TARGET_DIR", &target);
        command
    };
    run(outside(&["install", "--debug", "--root", "."]).args(source))?;
    let mut job = Command::new(folder.join("bin/turnlock"));
    job.env("XDG_STATE_HOME", folder).args([
        "run",
        "--local",
        "demo",
        "-c",
        r#"echo "token $TURNLOCK_TOKEN""#,
    ]);
    prints_a_token(&mut job)?;

    let manifest =
        format!("[package]\nname = 'stranger'\nedition = '2024'\n[dependencies]\nturnlock = {dependency}\n");
    fs::write(folder.join("Cargo.toml"), manifest)?;
    fs::write(folder.join("src/main.rs"), PROGRAM)?;
    run(&mut outside(&["build"]))?;
    prints_a_token(&mut outside(&["run"]))
}

fn prints_a_token(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    let token = str::from_utf8(&output.stdout)?.trim().strip_prefix("token ").map(str::parse::<u64>);
    ensure!(output.status.success() && matches!(token, Some(Ok(1..))), "no lock was taken: {output:?}");
    Ok(())
}

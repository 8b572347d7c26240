//! Finding and running the programs that come with a server.

use std::env;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// `nobody`, and its group.
const NOBODY: u32 = 65534;

/// Where `program` is: on `PATH`, or where Debian keeps it out of a user's way.
pub fn find_program(program: &str) -> Option<PathBuf> {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut postgres: Vec<_> = versions.map(|version| version.path().join("bin")).collect();
    postgres.sort_unstable_by(|a, b| b.cmp(a));
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(postgres).chain(["/usr/sbin".into()]);
    folders.map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// A command that runs in `dir` as its owner. Database servers refuse to run as root, so if that
/// is who we are, `nobody` gets the folder.
pub(super) fn unprivileged(program: impl AsRef<Path>, dir: &Path) -> Result<Command> {
    let program = program.as_ref();
    let found =
        if program.is_absolute() { Some(program.into()) } else { find_program(&program.to_string_lossy()) };
    let missing =
        || format!("{} is not installed; `cargo xtask test --install` installs it", program.display());
    let mut command = Command::new(found.with_context(missing)?);
    // No setting of the user's own may redirect it.
    command
        .env_clear()
        .envs(env::var_os("PATH").map(|path| ("PATH", path)))
        .env("HOME", dir)
        .current_dir(dir);
    if rustix::process::geteuid().is_root() {
        chown(dir, Some(NOBODY), Some(NOBODY))?;
        command.uid(NOBODY).gid(NOBODY);
    }
    Ok(command)
}

/// Runs `command` on `input`, and returns its output less the last newline.
pub(super) fn output(command: &mut Command, input: &str) -> Result<String> {
    let program = command.get_program().display().to_string();
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().with_context(|| format!("cannot start {program}"))?;
    // If it has quit already, its own words say why.
    let _ = child.stdin.take().context("no pipe")?.write_all(input.as_bytes());
    let output = child.wait_with_output()?;
    let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{program} ended with {}: {errors}{out}", output.status);
    Ok(out.trim_end_matches('\n').to_owned())
}

/// Keeps the host's other users out of a server that listens on loopback.
pub(super) fn new_password() -> String {
    format!("{:016x}", RandomState::new().hash_one(0))
}

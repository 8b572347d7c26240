//! The arguments of `turnlock run`. Those that flock(1) has mean what they mean there.

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use clap::ValueHint;
use turnlock::limits;

use crate::exit::{self, Failure};
use crate::store::Store;

const DAY: u64 = 24 * 3600;

const USAGE: &str = "turnlock run [OPTIONS] <NAME> [--] <COMMAND>...
       turnlock run [OPTIONS] <NAME> -c <SCRIPT>";

#[derive(clap::Args)]
#[command(override_usage = USAGE, args_override_self = true)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(super) store: Store,
    /// Fail rather than wait if the lock is busy
    #[arg(short, long, aliases = ["nb", "nonblocking"])]
    nonblock: bool,
    /// Wait at most this long: seconds, or a duration such as 2m
    #[arg(short = 'w', long, visible_alias = "wait", value_name = "SECS", value_parser = duration)]
    #[arg(allow_negative_numbers = true)]
    pub(super) timeout: Option<Duration>,
    /// The exit status if the lock is busy or the wait times out
    #[arg(short = 'E', long, value_name = "CODE", default_value_t = exit::BUSY)]
    pub(super) conflict_exit_code: u8,
    /// Hold the lock together with other shared holders
    #[arg(short, long, overrides_with = "exclusive")]
    pub(super) shared: bool,
    /// Hold the lock alone (the default)
    #[arg(short = 'x', short_alias = 'e', long)]
    exclusive: bool,
    /// Hold the lock as one of at most N holders, who must all give the same N
    #[arg(long, value_name = "N", conflicts_with_all = ["shared", "exclusive"])]
    pub(super) limit: Option<u32>,
    /// Let nobody take the lock again within this time of this grant. Implies -n. Stay a little
    /// under the schedule's period: 50s for a job that runs each minute
    #[arg(long, value_name = "DURATION", value_parser = duration, conflicts_with = "timeout")]
    pub(super) cooldown: Option<Duration>,
    /// How long the lock outlasts a holder that dies. It is renewed while the command runs
    /// [default: the URL's, or 10s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub(super) lease: Option<Duration>,
    /// What `turnlock list` shows for this holder [default: the program's name]
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// Say on stderr what is being waited for, even if that is not a terminal
    #[arg(long)]
    verbose: bool,
    /// Accepted for flock(1)'s sake: the command never inherits the lock
    #[arg(short = 'o', long)]
    close: bool,
    /// Run SCRIPT with $SHELL, or else /bin/sh
    #[arg(short = 'c', long = "command", value_name = "SCRIPT", conflicts_with = "words")]
    script: Option<OsString>,
    /// The lock's name: 1 to 512 bytes
    pub(super) name: String,
    /// The program to run, and its arguments
    #[arg(value_name = "COMMAND", required_unless_present = "script", trailing_var_arg = true)]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    words: Vec<OsString>,
}

impl Args {
    /// The library checks these too, but only after connecting, which may take a grace.
    pub(super) fn check(&self) -> Result<(), Failure> {
        let days = self.cooldown.unwrap_or_default().as_secs().div_ceil(DAY) as usize;
        let counts = [
            ("the length of NAME in bytes", self.name.len(), limits::NAME),
            ("the length of --label in bytes", self.label.as_ref().map_or(0, String::len), limits::LABEL),
            ("--limit", self.limit.unwrap_or(1) as usize, limits::LIMIT),
            ("--cooldown in days", days, 0..=(limits::COOLDOWN.end().as_secs() / DAY) as usize),
        ];
        let Some((what, count, bounds)) = counts.iter().find(|(_, count, bounds)| !bounds.contains(count))
        else {
            return Ok(());
        };
        Err(Failure::new(
            exit::USAGE,
            format!("{what} must be from {} to {}, not {count}", bounds.start(), bounds.end()),
        ))
    }

    pub(super) fn command(&self) -> Command {
        let shell = || env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or("/bin/sh".into());
        let mut command = Command::new(self.words.first().cloned().unwrap_or_else(shell));
        match &self.script {
            Some(script) => command.arg("-c").arg(script),
            None => command.args(self.words.iter().skip(1)),
        };
        command.env("TURNLOCK_NAME", &self.name);
        command
    }

    /// The default leaves out arguments and scripts, which may hold secrets.
    pub(super) fn label(&self) -> &str {
        let program = || Path::new(self.words.first()?).file_name()?.to_str();
        let fits = |label: &&str| limits::LABEL.contains(&label.len());
        self.label.as_deref().or_else(program).filter(fits).unwrap_or_default()
    }

    /// Whether a busy lock is given up at once.
    pub(super) fn only_tries(&self) -> bool {
        self.nonblock || self.cooldown.is_some() || self.timeout == Some(Duration::ZERO)
    }

    pub(super) fn is_watched(&self) -> bool {
        self.verbose || io::stderr().is_terminal()
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim();
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err("write m for minutes, or months for months");
    }
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    duration.ok_or("give seconds, such as 1.5, or a duration, such as 500ms, 10s or 2m")
}

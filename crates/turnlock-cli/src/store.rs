//! Which store to use: `--url`, `--local` or `TURNLOCK_URL`.

use std::env::{self, VarError};
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use turnlock::sql::SqliteVoter;
use turnlock::{Builder, Locks};

use crate::exit::{self, Failure};

// There is no default: a cron job that lost its environment must not quietly lock on its host alone.
const NO_STORE: &str = "no store was named. Do one of these:
  pass --url URL     such as redis://HOST, postgres://HOST/DATABASE or sqlite://PATH
  set TURNLOCK_URL   to such a URL
  pass --local       to lock among this user's processes on this host, with no server";

#[derive(clap::Args)]
pub(crate) struct Store {
    /// The store; several URLs in one argument make a quorum. Falls back to TURNLOCK_URL, which,
    /// unlike an argument, keeps a password out of ps
    #[arg(long, value_hint = clap::ValueHint::Url)]
    url: Option<String>,
    /// Use a file in this user's state folder, which locks on this host only
    #[arg(long, conflicts_with = "url")]
    local: bool,
}

impl Store {
    pub(crate) fn builder(&self) -> Result<Builder, Failure> {
        if self.local {
            return Ok(Locks::builder().voter(SqliteVoter::new(local_file()?)));
        }
        let url = url(self.url.as_deref())?.ok_or_else(|| Failure::new(exit::USAGE, NO_STORE))?;
        if url.to_lowercase().split_whitespace().any(|url| url.starts_with("memory:")) {
            let message = "memory:// is private to one process, so it would keep nobody out; use --local";
            return Err(Failure::new(exit::MISCONFIGURED, message));
        }
        if embeds_a_voter(&url) {
            let message = "with listen= or number=, each command would be a voter that starts and stops; \
                           take that out of the URL, and run the voters with `turnlock peer`";
            return Err(Failure::new(exit::MISCONFIGURED, message));
        }
        Ok(turnlock::builder(&url)?)
    }

    /// Connects in order to look, which is possible during a grace too.
    pub(crate) async fn inspect(&self) -> Result<Locks, Failure> {
        Ok(self.builder()?.wait_for_grace(false).connect().await?)
    }
}

pub(crate) fn embeds_a_voter(url: &str) -> bool {
    let mut options = url.split(['?', '&']).skip(1).filter_map(|option| option.split_once('='));
    options.any(|(name, _)| ["listen", "number"].contains(&&*name.trim().to_lowercase()))
}

/// The flag's URL, or else the environment's. Clap would show the latter in the help.
pub(crate) fn url(flag: Option<&str>) -> Result<Option<String>, Failure> {
    let url = match flag.map_or_else(|| env::var("TURNLOCK_URL"), |url| Ok(url.to_owned())) {
        Err(VarError::NotUnicode(_)) => {
            let message = "TURNLOCK_URL is not UTF-8; percent-encode its other bytes";
            return Err(Failure::new(exit::MISCONFIGURED, message));
        }
        url => url.ok(),
    };
    Ok(url.filter(|url| !url.trim().is_empty()))
}

fn local_file() -> Result<PathBuf, Failure> {
    let refuse = |cause: &str| {
        Failure::new(
            exit::MISCONFIGURED,
            format!("{cause}; set XDG_STATE_HOME to a folder that you can write to"),
        )
    };
    let absolute = |path: &PathBuf| path.is_absolute();
    let folder = (env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(absolute))
        .or_else(|| Some(env::home_dir().filter(absolute)?.join(".local/state")))
        .ok_or_else(|| refuse("--local found no home folder"))?
        .join("turnlock");
    (DirBuilder::new().recursive(true).mode(0o700).create(&folder))
        .map_err(|error| refuse(&format!("cannot make {}: {error}", folder.display())))?;
    // Hosts may share a home folder, and must not share the file.
    let host = nix::unistd::gethostname()?.to_string_lossy().replace('/', "_");
    Ok(folder.join(format!("{host}.db")))
}

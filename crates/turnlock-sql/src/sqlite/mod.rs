//! A SQLite file as a voter, for the processes of one host.

mod boot;
mod doorbell;
mod file;
mod socket;
mod statements;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use sqlx::sqlite::SqliteConnectOptions;
use tokio::sync::OnceCell;
use turnlock_core::Error;
use turnlock_core::voter::{Link, Nature, Session, Voter, async_trait};

use crate::failure::misconfigured;
use crate::swap::SwapLink;
use boot::Boot;
use file::File;
use statements::Sqlite;

/// Polls stand in where the doorbell does not reach: between containers, and outside Linux.
const FIRST_POLL: Duration = Duration::from_millis(if cfg!(target_os = "linux") { 50 } else { 1 });

/// Locks in a SQLite file, which is made on first use. Its folder must exist, on a local disk.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = turnlock_testkit::process::ScratchDir::new()?;
/// # let path = folder.path().join("locks.db");
/// let locks = turnlock_core::Locks::builder().voter(turnlock_sql::SqliteVoter::new(path)).connect().await?;
/// let guard = locks.lock("reports/daily").await?;
/// # Ok(guard.release().await?)
/// # }
/// ```
#[derive(Clone)]
pub struct SqliteVoter {
    path: PathBuf,
    create: bool,
    /// It outlasts each link, as the claims do.
    boot: Arc<OnceCell<Arc<Boot>>>,
}

impl SqliteVoter {
    /// The file at `path`.
    pub fn new(path: impl AsRef<Path>) -> Self {
        // A reconnection must find the same file, even if the working folder has changed.
        let path = std::path::absolute(&path).unwrap_or_else(|_| path.as_ref().to_owned());
        Self { path, create: true, boot: Arc::default() }
    }

    /// The file at `sqlite://PATH`. With `?mode=rw`, it has to exist.
    ///
    /// # Errors
    ///
    /// [`Misconfigured`](turnlock_core::ErrorKind::Misconfigured) if the URL names no file, or has another option.
    pub fn from_url(url: &str) -> Result<Self, Error> {
        let rest = url.trim().split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("sqlite"));
        let (_, rest) =
            rest.ok_or_else(|| misconfigured("a SQLite URL looks like sqlite:///var/lib/app/locks.db"))?;
        let rest = rest.strip_prefix("//").unwrap_or(rest);
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        // It would name another file, whose locks exclude nobody.
        let name = path.rsplit('/').next().unwrap_or_default();
        if name.split_once(['&', ' ', ';', ',']).is_some_and(|(_, rest)| rest.contains('=')) {
            return Err(misconfigured("options begin with ?; in a file's name, write %3D for ="));
        }
        let path =
            percent_decode_str(path).decode_utf8().map_err(|_| misconfigured("the path is not UTF-8"))?;
        let mut voter = Self::of_file(Path::new(&*path))?;
        for option in query.split('&') {
            match option {
                "" | "mode=rwc" | "cache=private" => {}
                "mode=rw" => voter.create = false,
                _ => {
                    let key = option.split('=').next().unwrap_or_default();
                    let known = "mode=rwc and mode=rw, and through `turnlock::connect` also lease, grace, namespace and set";
                    return Err(misconfigured(format!(
                        "option {key:?} is unknown or unfit for locks; SQLite takes {known}"
                    )));
                }
            }
        }
        Ok(voter)
    }

    /// The file that the application's own pool uses. Turnlock puts it in WAL mode.
    ///
    /// # Errors
    ///
    /// [`Misconfigured`](turnlock_core::ErrorKind::Misconfigured) if that database is in memory.
    pub fn from_options(options: &SqliteConnectOptions) -> Result<Self, Error> {
        Self::of_file(options.get_filename())
    }

    fn of_file(path: &Path) -> Result<Self, Error> {
        let text = path.to_string_lossy();
        if text.is_empty() || text == ":memory:" || text.starts_with("file:") {
            let fix = "name one, as in sqlite:///var/lib/app/locks.db, or use memory:// within one process";
            return Err(misconfigured(format!("SQLite locks need the plain path of a file; {fix}")));
        }
        Ok(Self::new(path))
    }
}

impl fmt::Debug for SqliteVoter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SqliteVoter").field(&self.path).finish()
    }
}

#[async_trait]
impl Voter for SqliteVoter {
    fn address(&self) -> String {
        format!("sqlite://{}", self.path.display())
    }

    fn nature(&self) -> Nature {
        Nature::Host
    }

    async fn connect(&self, session: Session) -> Result<Box<dyn Link>, Error> {
        let file = File::open(&self.path, self.create).await?;
        let boot = self.boot.get_or_try_init(async || Boot::announce(&self.path).map(Arc::new)).await?;
        let database = Sqlite::new(file, session.namespace.clone(), boot.clone());
        let mut link = SwapLink::open(database, Nature::Host, &session, FIRST_POLL);
        link.wake_by(|shared| doorbell::answer(session.client, shared));
        Ok(Box::new(link))
    }
}

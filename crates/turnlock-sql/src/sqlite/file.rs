//! Opening the file, and waiting for it while it is busy.

use std::path::Path;
use std::time::{Duration, Instant};

use sqlx::query::Query;
use sqlx::sqlite::{SqliteArguments, SqliteConnectOptions, SqliteRow};
use sqlx::{ConnectOptions, Executor, FromRow, Sqlite, SqliteConnection};
use turnlock_core::{Error, ErrorKind};

use crate::{failure, schema};

/// SQLite's own waits grow to 100 ms, in which a busy process would overtake a patient one
/// thousands of times. So it only gets to wait this long, and then starts over.
const BUSY_WAIT: Duration = Duration::from_millis(3);

const BUSY_LIMIT: Duration = Duration::from_secs(1);

const SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY";

pub(super) type Statement<'a> = Query<'a, Sqlite, SqliteArguments>;

pub(super) struct File(SqliteConnection);

impl File {
    pub(super) async fn open(path: &Path, create: bool) -> Result<Self, Error> {
        if is_mount_point(path) {
            let cause =
                "the file is mounted alone, so others would not share its log, and could hold the same lock";
            return Err(failure::misconfigured(format!("{cause}; mount its folder instead")));
        }
        let options = SqliteConnectOptions::new().filename(path).create_if_missing(create);
        // With room for a whole page of rows, a read ends even if the caller's runtime is blocked.
        let options = options.busy_timeout(BUSY_WAIT).row_buffer_size(2048).disable_statement_logging();
        let (mut connection, mut patience) = (None, Patience::default());
        loop {
            let opened = async {
                let connection = match &mut connection {
                    Some(connection) => connection,
                    none => none.insert(options.connect().await?),
                };
                set_up(connection).await
            };
            match (opened.await, connection) {
                (Ok(version), Some(connection)) => return schema::accept(version).map(|()| Self(connection)),
                (outcome, kept) => {
                    connection = kept;
                    outcome.map(drop).or_else(|error| patience.bear(error))?;
                    // Switching to WAL does not wait for the file.
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(..4))).await;
                }
            }
        }
    }

    /// Runs a statement that writes. Returns how many rows it changed.
    pub(super) async fn execute<'a>(&mut self, statement: impl Fn() -> Statement<'a>) -> Result<u64, Error> {
        let mut patience = Patience::default();
        loop {
            match statement().execute(&mut self.0).await {
                Ok(done) => return Ok(done.rows_affected()),
                Err(error) => patience.bear(error)?,
            }
        }
    }

    pub(super) async fn fetch<'a, T>(
        &mut self,
        statement: impl Fn() -> Statement<'a>,
    ) -> Result<Vec<T>, Error>
    where
        T: for<'r> FromRow<'r, SqliteRow>,
    {
        let mut patience = Patience::default();
        loop {
            match statement().fetch_all(&mut self.0).await {
                Ok(rows) => return rows.iter().map(T::from_row).collect::<Result<_, _>>().map_err(explain),
                Err(error) => patience.bear(error)?,
            }
        }
    }
}

/// Makes the tables if they are missing. Returns their version.
async fn set_up(connection: &mut SqliteConnection) -> sqlx::Result<i64> {
    let version = || sqlx::query_scalar(schema::READ_VERSION);
    connection.execute(SETTINGS).await?;
    match version().fetch_one(&mut *connection).await {
        Err(sqlx::Error::Database(error)) if error.message().starts_with("no such table") => {}
        outcome => return outcome,
    }
    const CREATE: &str =
        concat!("BEGIN IMMEDIATE;", include_str!("schema.sql"), include_str!("fences.sql"), "COMMIT");
    if let Err(error) = connection.execute(CREATE).await {
        // This fails if the transaction never began, which is just as good.
        let _ = connection.execute("ROLLBACK").await;
        return Err(error);
    }
    version().fetch_one(connection).await
}

#[derive(Default)]
struct Patience(Option<Instant>);

impl Patience {
    /// Passes over an error that only says that the file is busy, for a while.
    fn bear(&mut self, error: sqlx::Error) -> Result<(), Error> {
        let busy = matches!(code(&error), Some(BUSY | PROTOCOL));
        if busy && self.0.get_or_insert_with(Instant::now).elapsed() < BUSY_LIMIT {
            return Ok(());
        }
        Err(explain(error))
    }
}

const ERROR: u8 = 1;
const PERM: u8 = 3;
const BUSY: u8 = 5;
const READONLY: u8 = 8;
const CORRUPT: u8 = 11;
const FULL: u8 = 13;
const CANTOPEN: u8 = 14;
const PROTOCOL: u8 = 15;
const NOTADB: u8 = 26;

/// The primary result code, which is the low byte of the extended one.
fn code(error: &sqlx::Error) -> Option<u8> {
    Some(error.as_database_error()?.code()?.parse::<u32>().ok()? as u8)
}

#[cfg(target_os = "linux")]
fn is_mount_point(path: &Path) -> bool {
    use rustix::fs::{AtFlags, CWD, FileType, StatxAttributes, StatxFlags, statx};
    statx(CWD, path, AtFlags::empty(), StatxFlags::TYPE).is_ok_and(|file| {
        FileType::from_raw_mode(file.stx_mode.into()).is_file()
            && file.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)
    })
}

#[cfg(not(target_os = "linux"))]
fn is_mount_point(_: &Path) -> bool {
    false
}

fn explain(error: sqlx::Error) -> Error {
    let (kind, fix) = match code(&error) {
        Some(BUSY) => (ErrorKind::Unreachable, "another process is in a long write, or was stopped in one"),
        Some(PERM | READONLY) => {
            (ErrorKind::Refused, "this user must be able to write the file and its folder")
        }
        Some(FULL) => (ErrorKind::Refused, "free some space on its disk"),
        Some(CANTOPEN) => {
            (ErrorKind::Misconfigured, "check the path: the folder must exist, and be writable")
        }
        Some(CORRUPT | NOTADB) => {
            (ErrorKind::Misconfigured, "name another file, or stop the clients and delete this one")
        }
        // The next connection makes the tables again.
        Some(ERROR) => (ErrorKind::Unreachable, "were turnlock's tables changed by hand?"),
        _ => return failure::general(&error),
    };
    failure::with_fix(kind, &error, fix)
}

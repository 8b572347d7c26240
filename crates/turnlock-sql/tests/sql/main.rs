//! The SQL stores, against real servers. `TURNLOCK_TEST_MYSQLD` puts MySQL in MariaDB's place.

#[macro_use]
mod database;

mod caller;
mod fencing;
mod living_together;
mod recovery;
mod refusals;
mod servers;
mod stores;
mod swapping;

use stores::*;
use turnlock_testkit::conformance;

conformance!(sqlite: Sqlite => locks, processes, records);
conformance!(postgres: Postgres => locks, processes, servers, records);
conformance!(pgbouncer: Pooled => locks, servers);
conformance!(mysql: MySql => locks, processes, servers, records);

conformance!(postgres_crashed: OwnPostgres<Crash> => forgetting);
conformance!(postgres_restarted: OwnPostgres<CleanRestart> => forgetting);
conformance!(postgres_backend_crashed: OwnPostgres<BackendCrash> => forgetting);
conformance!(postgres_restored: OwnPostgres<Restore> => forgetting);
conformance!(postgres_promoted: Promoted => forgetting);
conformance!(mysql_restarted: RestartedMySql => forgetting);
conformance!(mysql_restored: OwnMySql => forgetting);

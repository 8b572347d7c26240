//! The engine's operations as text, because only text can hold several statements for one round
//! trip. Each commits by itself. Only digits and hexadecimal are put into it.

use std::fmt::Display;
use std::sync::LazyLock;

use sqlx::mysql::{MySql, MySqlArguments};
use sqlx::query::Query;
use turnlock_core::voter::protocol::Name;

use crate::swap::{Change, Reservation, Reset, Select, Sweep, Window, Write};

/// The statement's start, whatever the session's time zone.
const CLOCK: &str = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))";

/// The optimizer would scan a table that it remembers as small, and wait for rows of other names.
const QUEUES: &str = "turnlock_queues FORCE INDEX (PRIMARY)";

pub(super) fn blob(bytes: impl AsRef<[u8]>) -> String {
    format!("X'{}'", hex::encode(bytes))
}

fn list<T>(items: impl IntoIterator<Item = T>, between: &str, show: impl Fn(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(between)
}

/// An expression with each row's own value.
fn by_name<T, V: Display>(rows: &[(String, T)], value: impl Fn(&T) -> V) -> String {
    format!("CASE name {} END", list(rows, " ", |(name, row)| format!("WHEN {name} THEN {}", value(row))))
}

/// A namespace, on one run of a server.
pub(super) struct Scope {
    namespace: String,
    run: String,
    /// The namespace as it is, for binding.
    plain: String,
}

impl Scope {
    pub(super) fn new(namespace: &str, run: &str) -> Self {
        Self { namespace: blob(namespace), run: blob(run), plain: namespace.into() }
    }

    pub(super) fn read(&self, select: Select<'_>) -> String {
        let Self { namespace, run, .. } = self;
        let head = format!(
            "SELECT NULL, COALESCE(era, 0), COALESCE(floor, 0), COALESCE(quiet_at, 0), state, COALESCE(latest, 0),
                    run <=> {run}, {CLOCK}
             FROM (SELECT 1) AS one LEFT JOIN turnlock_markers ON namespace = {namespace} WHERE @turnlock_run = {run}"
        );
        let rows = match select {
            Select::Names([]) => return head,
            Select::Names(names) => self.rows(names.iter().map(|name| blob(&**name))),
            Select::Range { from, to, ended, skip, limit } => {
                let range = format!("name >= {} AND name < {}", blob(from), blob(to));
                format!(
                    "namespace = {namespace} AND {range} AND ends_at < {ended} ORDER BY name LIMIT {limit} OFFSET {skip}"
                )
            }
        };
        format!(
            "{head}; SELECT name, version, wanted_since, wanted_until, state, 0, 0, 0 FROM {QUEUES} WHERE {rows}"
        )
    }

    /// One row, and the marker's era, in less time than [`read`](Self::read) takes.
    pub(super) fn glance(&self, name: &str) -> String {
        let (Self { namespace, run, .. }, name) = (self, blob(name));
        format!(
            "SELECT m.era, q.version, q.wanted_since, q.wanted_until, q.state FROM turnlock_markers AS m, turnlock_queues AS q
             WHERE m.namespace = {namespace} AND q.namespace = {namespace} AND q.name = {name} AND m.run = {run}"
        )
    }

    /// The usual write as a prepared statement, if it needs no other in its round trip. Its insert id is the clock.
    pub(super) fn sole_update(&self, write: &Write) -> Option<Query<'static, MySql, MySqlArguments>> {
        static SQL: LazyLock<String> = LazyLock::new(|| {
            format!(
                "UPDATE {QUEUES} SET version = ?, ends_at = ?, state = ?, wanted_until = 0 * LAST_INSERT_ID({CLOCK})
                 WHERE namespace = ? AND name = ? AND version BETWEEN ? AND ? AND {CLOCK} BETWEEN ? AND ?
                 AND EXISTS (SELECT 1 FROM turnlock_markers AS m WHERE m.namespace = ? AND m.era = ? AND m.run = @turnlock_run)"
            )
        });
        let Change { name, guess, version, ends_at, state, .. } = write.sole_update()?;
        let (namespace, (opens, closes)) = (self.plain.as_bytes(), write.window.bounds());
        let update = sqlx::query(SQL.as_str()).bind(version).bind(ends_at).bind(state);
        let update = update.bind(namespace).bind(name.as_bytes()).bind(guess).bind(guess.max(&0));
        Some(update.bind(opens).bind(closes).bind(namespace).bind(write.era))
    }

    /// Selects the clock and how many changes landed. Evaluates `then` if all that had a row did.
    pub(super) fn write(&self, write: &Write, then: &str) -> String {
        let (namespace, era) = (&self.namespace, write.era);
        let marker = format!("m.namespace = {namespace} AND m.era = {era}");
        let mut sql = write.raise.map_or_else(String::new, |(quiet_at, latest)| {
            format!(
                "UPDATE turnlock_markers AS m SET quiet_at = GREATEST(quiet_at, {quiet_at}), latest = GREATEST(latest, {latest})
                 WHERE {marker};"
            )
        });
        let guard = format!("{marker} AND m.run = {} AND {}", self.run, self.in_time(write.window));
        let named = write.changes.iter().map(|change| (blob(&*change.name), change));
        let (known, free): (Vec<_>, Vec<_>) = named.partition(|(_, change)| change.guess > 0);
        let (mut taken, mut updated) = ("0".to_owned(), "0");
        if !free.is_empty() {
            sql += &self.take(&free, &guard);
            // The count of rows cannot tell one that was inserted from one that was left alone.
            let (rows, version) =
                (self.rows(free.iter().map(|row| &row.0)), by_name(&free, |change| change.version));
            taken = format!("(SELECT COUNT(*) FROM {QUEUES} WHERE {rows} AND version = {version})");
        }
        if !known.is_empty() {
            sql += &self.update(&known, &guard);
            updated = "ROW_COUNT()";
        }
        sql + &format!("SELECT {CLOCK}, {updated} + {taken}, IF({updated} = {}, {then}, NULL)", known.len())
    }

    /// The shared lock keeps the floor from rising, and so a row from being swept, until the end.
    fn take(&self, free: &[(String, &Change)], guard: &str) -> String {
        let rows = list(free, " UNION ALL ", |(name, change)| {
            let Change { guess, version, ends_at, state, .. } = change;
            format!("SELECT {name} AS n, {guess} AS g, {version} AS v, {ends_at} AS e, {} AS s", blob(state))
        });
        // The version goes last, since each assignment sees those before it.
        let assignments = list(
            [("state", "s"), ("ends_at", "e"), ("version", "v")],
            ", ",
            |(column, new)| {
                format!(
                    "{column} = IF(turnlock_queues.version BETWEEN c.g AND 0, c.{new}, turnlock_queues.{column})"
                )
            },
        );
        format!(
            "INSERT INTO turnlock_queues (namespace, name, version, ends_at, state)
             SELECT m.namespace, c.n, c.v, c.e, c.s FROM turnlock_markers AS m JOIN ({rows}) AS c
             WHERE {guard} AND m.floor <= -c.g LOCK IN SHARE MODE
             ON DUPLICATE KEY UPDATE {assignments};"
        )
    }

    fn update(&self, known: &[(String, &Change)], guard: &str) -> String {
        format!(
            "UPDATE {QUEUES} SET version = {}, ends_at = {}, state = {}, wanted_until = 0
             WHERE {} AND version = {} AND EXISTS (SELECT 1 FROM turnlock_markers AS m WHERE {guard});",
            by_name(known, |change| change.version),
            by_name(known, |change| change.ends_at),
            by_name(known, |change| blob(&change.state)),
            self.rows(known.iter().map(|row| &row.0)),
            by_name(known, |change| change.guess),
        )
    }

    pub(super) fn reset(&self, reset: &Reset) -> String {
        let (Self { namespace, run, .. }, Reset { era, floor, quiet_at, .. }) = (self, reset);
        let (state, in_time) = (blob(&reset.state), self.in_time(reset.window));
        match reset.old {
            (0, _) => format!(
                "INSERT IGNORE INTO turnlock_markers
                 SELECT {namespace}, {era}, {run}, {floor}, {quiet_at}, 0, {state} FROM DUAL WHERE {in_time}"
            ),
            (old_era, old_quiet_at) => format!(
                "UPDATE turnlock_markers SET era = {era}, run = {run}, floor = {floor}, quiet_at = {quiet_at}, state = {state}
                 WHERE namespace = {namespace} AND era = {old_era} AND quiet_at = {old_quiet_at} AND floor <= {floor} AND {in_time}"
            ),
        }
    }

    pub(super) fn reserve(&self, names: &[Name], reservation: Reservation) -> String {
        let Reservation { version, since, now, until } = reservation;
        format!(
            "UPDATE {QUEUES} SET version = {version}, wanted_since = {since}, wanted_until = {until}
             WHERE {} AND (wanted_until <= {now} OR wanted_since >= {since})",
            self.rows(names.iter().map(|name| blob(&**name)))
        )
    }

    pub(super) fn sweep(&self, sweep: &Sweep) -> String {
        let Sweep { era, floor, .. } = sweep;
        let marker = format!("m.namespace = {} AND m.era = {era}", self.namespace);
        let rows: Vec<_> = sweep.rows.iter().map(|(name, version)| (blob(&**name), *version)).collect();
        format!(
            "UPDATE turnlock_markers AS m SET floor = GREATEST(floor, {floor}) WHERE {marker};
             DELETE turnlock_queues FROM {QUEUES} WHERE {} AND version = {}
             AND EXISTS (SELECT 1 FROM turnlock_markers AS m WHERE {marker} AND m.floor >= {floor})",
            self.rows(rows.iter().map(|row| &row.0)),
            by_name(&rows, |version| *version),
        )
    }

    fn rows(&self, names: impl Iterator<Item = impl ToString>) -> String {
        format!("namespace = {} AND name IN ({})", self.namespace, list(names, ",", |name| name.to_string()))
    }

    /// The variable is gone if a proxy has moved the connection, perhaps to another server.
    fn in_time(&self, window: Window) -> String {
        let (opens, closes) = window.bounds();
        format!("@turnlock_run = {} AND {CLOCK} BETWEEN {opens} AND {closes}", self.run)
    }
}

//! `plain_key=true`: a name is claimed only under its classic key, so classic clients are kept out.

use std::sync::LazyLock;

use redis::{Cmd, FromRedisValue, Script, Value};
use turnlock_core::voter::protocol::{
    Answer, Batch, ClientTime, Entry, Micros, Name, Notice, Obstacle, Op, Standing, Ticket, Verdict,
};

use crate::error::Fault;
use crate::packed::Malformed;
use crate::table::Table;
use crate::{script, wire};

/// How often a waiter looks at a classic client's key, whose release wakes nobody.
const RETRY: Micros = Micros::millis(25);

/// `RECORD_HEAD` is the size of a record with no claims, and `GRACE_AT` the grace's place in an answer.
static SOURCE: LazyLock<String> = LazyLock::new(|| {
    let (usual, wrapper) = (script::SOURCE, include_str!("wrapper.lua"));
    format!("local function apply()\n{usual}\nend\nlocal RECORD_HEAD, GRACE_AT = 24, 34\n{wrapper}")
});

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(&SOURCE));

/// Applies `batch`, but for its claims on names that classic clients have: those are told to wait.
pub(crate) async fn exchange(table: &Table, batch: &Batch, sent: ClientTime) -> Result<Answer, Fault> {
    let (mut batch, mut waiting) = (batch.clone(), Vec::new());
    loop {
        let reply =
            table.eval(&SOURCE, &SCRIPT, |command, script| call(command, script, table, &batch, sent));
        let taken = match reply.await? {
            Value::BulkString(reply) => {
                let mut answer = wire::answer(&reply, &batch, sent)?;
                if let Verdict::Applied { notices, .. } = &mut answer.verdict {
                    notices.append(&mut waiting);
                }
                return Ok(answer);
            }
            taken => Vec::<usize>::from_redis_value(taken).map_err(|_| Malformed)?,
        };
        let names = batch.by_name().enumerate().filter(|(place, _)| taken.contains(place));
        let taken: Vec<Name> = names.map(|(_, run)| run[0].name.clone()).collect();
        let before = waiting.len();
        batch.entries.retain(|Entry { name, op }| match op {
            Op::Claim(claim) if taken.contains(name) => {
                let ticket = Ticket { stamp: claim.stamp, client: batch.client };
                let standing = Standing::Waiting { obstacle: Obstacle::Behind, retry: RETRY };
                waiting.push(Notice { name: name.clone(), ticket, sent, standing });
                false
            }
            _ => true,
        });
        if waiting.len() == before {
            return Err(Malformed.into());
        }
    }
}

/// The usual call, with the names' leases at the end.
fn call(command: &str, script: &str, table: &Table, batch: &Batch, sent: ClientTime) -> Cmd {
    let mut call = wire::call(command, script, &table.key, batch, sent, table.term);
    for run in batch.by_name() {
        let lease = |entry: &Entry| if let Op::Claim(claim) = &entry.op { claim.terms.lease.0 } else { 0 };
        call.arg(run.iter().map(lease).max().unwrap_or(0).div_ceil(1000));
    }
    call
}

/// Tries the commands on a key of Turnlock's own. Which names the user may write shows only in use.
pub(crate) async fn check_rights(table: &Table) -> Result<(), Fault> {
    let script = "redis.call('SET', KEYS[1], '', 'PX', 1000) \
                  for _, command in ipairs { 'GET', 'PTTL', 'DEL' } do redis.call(command, KEYS[1]) end";
    table.send(redis::cmd("EVAL").arg(script).arg(1).arg(format!("{}#check", table.key))).await?;
    Ok(())
}

//! A hash that holds locks, on the server that has it.

use futures_util::future::try_join3;
use redis::{Cmd, ErrorKind, FromRedisValue, RedisResult, Script, ServerErrorKind, Value, cmd};
use turnlock_core::voter::protocol::voter::{Listing, Marker, Now};
use turnlock_core::voter::protocol::{Answer, Batch, ClientTime, Name, VoterTime, WallTime};
use turnlock_core::voter::{Page, Session};

use crate::error::{Fault, other_format};
use crate::node::{self, Node};
use crate::packed::Malformed;
use crate::record::{self, MARKER_FIELD, VERSION};
use crate::{plain_key, script, wire};

/// How many names the server looks at for one page.
const PAGE: usize = 500;

pub(crate) struct Table {
    pub(crate) node: Node,
    pub(crate) key: String,
    /// Why this server has the hash. If it last had it for another reason, another server
    /// may have had it since, so a grace begins. Zero stands for whatever the reason was.
    pub(crate) term: u64,
    /// The server is a Cluster node that is importing the hash.
    pub(crate) asking: bool,
    pub(crate) plain_key: bool,
}

impl Table {
    /// The one hash of a namespace that is not on a Cluster.
    pub(crate) fn whole(node: Node, session: &Session, plain_key: bool) -> Self {
        Self { node, key: node::root(session), term: 0, asking: false, plain_key }
    }

    /// Applies `batch` as if it had been `sent` then.
    pub(crate) async fn exchange(&self, batch: &Batch, sent: ClientTime) -> Result<Answer, Fault> {
        if self.plain_key {
            return Box::pin(plain_key::exchange(self, batch, sent)).await;
        }
        let call =
            |command: &str, script: &str| wire::call(command, script, &self.key, batch, sent, self.term);
        let Value::BulkString(reply) = self.eval(script::SOURCE, &script::BATCH, call).await? else {
            return Err(Malformed.into());
        };
        Ok(wire::answer(&reply, batch, sent)?)
    }

    /// Runs a script by its hash, or else by its source.
    pub(crate) async fn eval(
        &self,
        source: &str,
        script: &Script,
        call: impl Fn(&str, &str) -> Cmd,
    ) -> RedisResult<Value> {
        match self.send(&call("EVALSHA", script.get_hash())).await {
            Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                self.send(&call("EVAL", source)).await
            }
            reply => reply,
        }
    }

    pub(crate) async fn send(&self, command: &Cmd) -> RedisResult<Value> {
        if self.asking {
            Box::pin(self.node.send_asking(command)).await
        } else {
            self.node.send(command).await
        }
    }

    pub(crate) async fn marker(&self) -> Result<Option<Marker>, Fault> {
        match self.field(MARKER_FIELD).await?.as_deref() {
            None => Ok(None),
            Some([VERSION, marker @ ..]) => Ok(Some(record::marker(marker)?)),
            Some(other) => Err(other_format(other.first().unwrap_or(&0)).into()),
        }
    }

    pub(crate) async fn status(&self, name: &Name) -> Result<Option<Listing>, Fault> {
        let read = async {
            let record = self.field(name).await?;
            Ok(((), record.map(|record| (name.as_bytes().to_vec(), record)).into_iter().collect()))
        };
        Ok(self.listings(read).await?.1.pop())
    }

    pub(crate) async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, Fault> {
        // An escaped byte stands for itself.
        let pattern: Vec<u8> = prefix.bytes().flat_map(|byte| [b'\\', byte]).chain(*b"*").collect();
        let mut scan = cmd("HSCAN");
        scan.arg(&self.key).arg(cursor.unwrap_or("0")).arg("MATCH").arg(pattern).arg("COUNT").arg(PAGE);
        let (next, listings): (String, _) = self.listings(self.query(&scan)).await?;
        Ok(Page { listings, next: Some(next).filter(|next| next != "0") })
    }

    async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Fault> {
        Ok(T::from_redis_value(self.send(command).await?).map_err(|_| Malformed)?)
    }

    async fn field(&self, field: &str) -> Result<Option<Vec<u8>>, Fault> {
        let (value,) = self.query(cmd("HMGET").arg(&self.key).arg(field)).await?;
        Ok(value)
    }

    /// What is live in the records that `read` gets, by the marker and the time read with them.
    async fn listings<T>(
        &self,
        read: impl Future<Output = Result<(T, Vec<(Vec<u8>, Vec<u8>)>), Fault>>,
    ) -> Result<(T, Vec<Listing>), Fault> {
        let time = async { self.query::<(u64, u64)>(&cmd("TIME")).await };
        let ((extra, records), marker, (seconds, micros)) = try_join3(read, self.marker(), time).await?;
        let Some(marker) = marker else { return Ok((extra, Vec::new())) };
        let time = seconds.saturating_mul(1_000_000).saturating_add(micros);
        let (now, mut listings) = (Now { time: VoterTime(time), wall: WallTime(time) }, Vec::new());
        for (name, record) in records.iter().filter(|(name, _)| name != MARKER_FIELD.as_bytes()) {
            let name = str::from_utf8(name).map_err(|_| Malformed)?.into();
            listings.extend(record::queue(record)?.into_listing(name, &marker, now));
        }
        Ok((extra, listings))
    }
}

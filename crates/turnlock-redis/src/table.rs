//! The hash that holds a namespace's locks on one server.

use futures_util::future::try_join3;
use redis::{ErrorKind, RedisResult, ServerErrorKind, Value, cmd};
use turnlock_core::Error;
use turnlock_core::voter::Page;
use turnlock_core::voter::protocol::voter::{Listing, Now};
use turnlock_core::voter::protocol::{Answer, Batch, Name, VoterTime, WallTime};

use crate::error::{explain, other_format};
use crate::node::Node;
use crate::packed::Malformed;
use crate::record::{self, MARKER_FIELD, VERSION};
use crate::{script, wire};

/// How many names the server looks at for one page.
const PAGE: usize = 500;

pub(crate) struct Table {
    pub(crate) node: Node,
    pub(crate) key: String,
}

impl Table {
    pub(crate) async fn exchange(&self, batch: &Batch) -> Result<Answer, Error> {
        let reply = match self.node.send(&wire::call("EVALSHA", script::hash(), &self.key, batch)).await {
            Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                self.node.send(&wire::call("EVAL", script::SOURCE, &self.key, batch)).await
            }
            reply => reply,
        };
        let Value::BulkString(reply) = reply.map_err(explain)? else { return Err(Malformed.into()) };
        Ok(wire::answer(&reply, batch)?)
    }

    pub(crate) async fn status(&self, name: &Name) -> Result<Option<Listing>, Error> {
        let read = async {
            let record = self.field(name).await?;
            Ok(((), record.map(|record| (name.as_bytes().to_vec(), record)).into_iter().collect()))
        };
        Ok(self.listings(read).await?.1.pop())
    }

    pub(crate) async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, Error> {
        // An escaped byte stands for itself.
        let pattern: Vec<u8> = prefix.bytes().flat_map(|byte| [b'\\', byte]).chain(*b"*").collect();
        let mut scan = cmd("HSCAN");
        scan.arg(&self.key).arg(cursor.unwrap_or("0")).arg("MATCH").arg(pattern).arg("COUNT").arg(PAGE);
        let (next, listings): (String, _) = self.listings(self.node.query(&scan)).await?;
        Ok(Page { listings, next: Some(next).filter(|next| next != "0") })
    }

    async fn field(&self, field: &str) -> RedisResult<Option<Vec<u8>>> {
        let (value,) = self.node.query(cmd("HMGET").arg(&self.key).arg(field)).await?;
        Ok(value)
    }

    /// What is live in the records that `read` gets, by the marker and the time read with them.
    async fn listings<T>(
        &self,
        read: impl Future<Output = RedisResult<(T, Vec<(Vec<u8>, Vec<u8>)>)>>,
    ) -> Result<(T, Vec<Listing>), Error> {
        let time = async { self.node.query::<(u64, u64)>(&cmd("TIME")).await };
        let ((extra, records), marker, (seconds, micros)) =
            try_join3(read, self.field(MARKER_FIELD), time).await.map_err(explain)?;
        let marker = match marker.as_deref() {
            None => return Ok((extra, Vec::new())),
            Some([VERSION, marker @ ..]) => record::marker(marker)?,
            Some(other) => return Err(other_format(other.first().unwrap_or(&0))),
        };
        let time = seconds.saturating_mul(1_000_000).saturating_add(micros);
        let (now, mut listings) = (Now { time: VoterTime(time), wall: WallTime(time) }, Vec::new());
        for (name, record) in records.iter().filter(|(name, _)| name != MARKER_FIELD.as_bytes()) {
            let name = str::from_utf8(name).map_err(|_| Malformed)?.into();
            listings.extend(record::queue(record)?.into_listing(name, &marker, now));
        }
        Ok((extra, listings))
    }
}

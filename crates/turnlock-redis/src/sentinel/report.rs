//! Asking one sentinel.

use std::collections::HashMap;

use redis::{FromRedisValue, RedisError, cmd};
use turnlock_core::{Error, ErrorKind};

use crate::address::Address;
use crate::error::{explain, misconfigured, unreachable};
use crate::node::Node;

/// The smallest set of rights that works at a sentinel.
const ACL: &str = "+sentinel|myid +sentinel|master +sentinel|sentinels +sentinel|get-master-addr-by-name";

type Fields = HashMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Primary {
    pub(super) address: Address,
    /// Rises with each failover.
    pub(super) epoch: u64,
}

/// What one sentinel says.
#[derive(Debug)]
pub(super) struct Report {
    pub(super) id: String,
    pub(super) primary: Primary,
    /// How many must agree that the primary is down, so there are at least so many.
    pub(super) quorum: usize,
    /// The ids and addresses of the other sentinels, dead or alive.
    pub(super) others: Vec<(String, Address)>,
}

pub(super) async fn ask(node: &Node, service: &str) -> Result<Report, Error> {
    // Only the third tells of a failover that this sentinel is still leading.
    let (id, state, address, others) = tokio::join!(
        biased;
        query::<String>(node, &["MYID"]),
        async { query::<Fields>(node, &["MASTER", service]).await },
        async { query::<Option<(String, u16)>>(node, &["GET-MASTER-ADDR-BY-NAME", service]).await },
        async { query::<Vec<Fields>>(node, &["SENTINELS", service]).await },
    );
    let Some((host, port)) = address? else { return Err(unknown_service(node, service).await) };
    let (state, other) = (state?, |fields: &Fields| {
        Ok((field(fields, "runid")?, Address::new(&field::<String>(fields, "ip")?, field(fields, "port")?)))
    });
    Ok(Report {
        id: id?,
        primary: Primary { address: Address::new(&host, port), epoch: field(&state, "config-epoch")? },
        quorum: field(&state, "quorum")?,
        others: others?.iter().map(other).collect::<Result<_, Error>>()?,
    })
}

async fn query<T: FromRedisValue>(node: &Node, words: &[&str]) -> Result<T, Error> {
    node.query(cmd("SENTINEL").arg(words)).await.map_err(|error: RedisError| match error.code() {
        Some("NOPERM") => {
            Error::new(ErrorKind::Refused, format!("a permission is missing; give its user at least: {ACL}"))
        }
        _ => explain(error),
    })
}

fn field<T: std::str::FromStr>(fields: &Fields, name: &str) -> Result<T, Error> {
    let value = fields.get(name).and_then(|value| value.parse().ok());
    value.ok_or_else(|| unreachable(format!("its answer has no {name}")))
}

async fn unknown_service(node: &Node, service: &str) -> Error {
    let services = query::<Vec<Fields>>(node, &["MASTERS"]).await.unwrap_or_default();
    let names = Vec::from_iter(services.iter().filter_map(|fields| fields.get("name")).take(8));
    let fix = match names[..] {
        [] => "write the name in its `sentinel monitor` line".into(),
        _ => format!("write one of {names:?}"),
    };
    misconfigured(format!("it watches no service {service:?}; {fix}"))
}

//! A connection to one server.

use std::collections::HashMap;

use futures_util::future::{OptionFuture, join};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue, ProtocolVersion,
    PushInfo, PushKind, RedisResult, Value,
};
use turnlock_core::Error;
use turnlock_core::voter::Session;

use crate::error::{explain, misconfigured, unreachable};
use crate::wire;

const OLDEST: (u32, u32) = (6, 2);

/// The part that a server plays, and so the kind of URL that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Standalone,
    Sentinel,
    Cluster,
}

/// What a server says that it is.
#[derive(Clone, Debug)]
pub(crate) struct Hello {
    pub(crate) product: String,
    pub(crate) is_primary: bool,
    mode: Mode,
}

#[derive(Clone)]
pub(crate) struct Node {
    connection: MultiplexedConnection,
    pub(crate) hello: Hello,
}

/// The start of every key and channel of a namespace.
pub(crate) fn root(session: &Session) -> String {
    format!("turnlock:{}", session.namespace)
}

/// Where the votes that are cast in the hash `key` are pushed to this client.
pub(crate) fn channel(key: &str, session: &Session) -> String {
    format!("{key}:{:016x}", session.client.0)
}

impl Node {
    /// Connects to a server that must be in this `mode`.
    pub(crate) async fn open(info: &ConnectionInfo, mode: Mode, session: &Session) -> Result<Self, Error> {
        let connection = connect(info, session).await?;
        let (mut first, mut second) = (connection.clone(), connection.clone());
        let greet = async { redis::cmd("HELLO").query_async(&mut first).await };
        // Without the right to subscribe, waiters find out by polling.
        let listens = mode == Mode::Standalone && session.inbox.is_some();
        let subscribe = listens.then(|| second.subscribe(channel(&root(session), session)));
        let (hello, _) = join(greet, OptionFuture::from(subscribe)).await;
        let (hello, at) = (Hello::read(hello.map_err(explain)?)?, info.addr());
        match hello.mode {
            found if found == mode => Ok(Self { connection, hello }),
            Mode::Cluster => Err(misconfigured(format!("it is a Cluster node; write redis+cluster://{at}"))),
            Mode::Sentinel => {
                Err(misconfigured(format!("it is a sentinel; write redis+sentinel://{at}/SERVICE")))
            }
            Mode::Standalone if mode == Mode::Sentinel => Err(misconfigured(format!(
                "it is no sentinel; list the sentinels (their usual port is 26379), or write redis://{at}"
            ))),
            Mode::Standalone => Err(misconfigured(format!("it is no Cluster node; write redis://{at}"))),
        }
    }

    /// Returns whether the server allowed it.
    pub(crate) async fn subscribe(&self, channel: String) -> bool {
        self.connection.clone().subscribe(channel).await.is_ok()
    }

    pub(crate) async fn send(&self, command: &Cmd) -> RedisResult<Value> {
        self.connection.clone().send_packed_command(command).await?.extract_error()
    }

    /// Sends `command` to a Cluster node that is importing its key.
    pub(crate) async fn send_asking(&self, command: &Cmd) -> RedisResult<Value> {
        // Nothing comes between the commands of one pipeline.
        let mut both = redis::pipe();
        both.cmd("ASKING").add_command(command.clone());
        let replies = self.connection.clone().req_packed_commands(&both, 0, 2).await?;
        replies.into_iter().try_fold(Value::Nil, |_, reply| reply.extract_error())
    }

    pub(crate) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        Ok(T::from_redis_value(self.send(command).await?)?)
    }
}

async fn connect(info: &ConnectionInfo, session: &Session) -> Result<MultiplexedConnection, Error> {
    let is_tls = matches!(info.addr(), ConnectionAddr::TcpTls { .. });
    if is_tls {
        // This fails only if the application has made its own choice.
        #[allow(deprecated, reason = "the other provider is a large C library to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
    }
    let settings = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3).set_skip_set_lib_name();
    let tcp = TcpSettings::set_nodelay(info.tcp_settings().clone(), true);
    let client =
        Client::open(info.clone().set_redis_settings(settings).set_tcp_settings(tcp)).map_err(explain)?;

    // The engine has deadlines of its own.
    let mut config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    if let Some(inbox) = session.inbox.clone() {
        let id = session.client;
        config = config.set_push_sender(move |push: PushInfo| {
            if let (PushKind::Message, [_, Value::BulkString(message)]) = (push.kind, &push.data[..])
                && let Ok(notices) = wire::pushed(message, id)
            {
                inbox.deliver(notices);
            }
            Ok::<_, ()>(())
        });
    }
    client.get_multiplexed_async_connection_with_config(&config).await.map_err(|error| {
        let hung_up = error.is_connection_dropped() && !error.is_connection_refusal();
        match explain(error) {
            error if !hung_up || error.kind() != turnlock_core::ErrorKind::Unreachable => error,
            _ if is_tls => unreachable(
                "it hung up at once; if it wants a client certificate, give cert_file= and key_file=",
            ),
            _ => unreachable("it hung up at once; if it wants TLS, write rediss:// or add tls=true"),
        }
    })
}

impl Hello {
    fn read(fields: HashMap<String, Value>) -> Result<Self, Error> {
        let text = |key: &str| fields.get(key).and_then(|value| String::from_redis_value_ref(value).ok());
        let [server, version, mode, role] =
            ["server", "version", "mode", "role"].map(|key| text(key).unwrap_or_default());
        let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
        if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) < OLDEST {
            return Err(misconfigured(format!(
                "version {version} is too old; Turnlock needs Redis 6.2 or later, or Valkey"
            )));
        }
        let mode = match &*mode {
            "cluster" => Mode::Cluster,
            "sentinel" => Mode::Sentinel,
            _ => Mode::Standalone,
        };
        Ok(Self { product: format!("{server} {version}"), mode, is_primary: role == "master" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_server_is_refused() {
        let hello =
            |version: &str| Hello::read([("version".into(), Value::SimpleString(version.into()))].into());
        assert!(hello("6.0.20").unwrap_err().to_string().contains("6.0.20 is too old"));
        assert!(hello("6.2.0").is_ok() && hello("10.0.1").is_ok());
    }
}

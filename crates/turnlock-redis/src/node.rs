//! A connection to one server.

use std::collections::HashMap;

use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue, ProtocolVersion,
    PushInfo, PushKind, RedisResult, Value,
};
use turnlock_core::Error;
use turnlock_core::voter::Session;

use crate::error::{explain, misconfigured};
use crate::wire;

const OLDEST: (u32, u32) = (6, 2);

/// What a server says that it is.
#[derive(Clone, Debug)]
pub(crate) struct Hello {
    pub(crate) product: String,
    /// `standalone`, `sentinel` or `cluster`.
    pub(crate) mode: String,
    pub(crate) is_primary: bool,
}

#[derive(Clone)]
pub(crate) struct Node {
    connection: MultiplexedConnection,
    pub(crate) hello: Hello,
    /// Votes are pushed to this connection.
    pub(crate) subscribed: bool,
}

/// The start of every key and channel of a namespace.
pub(crate) fn root(session: &Session) -> String {
    format!("turnlock:{}", session.namespace)
}

pub(crate) fn channel(session: &Session) -> String {
    format!("{}:{:016x}", root(session), session.client.0)
}

impl Node {
    pub(crate) async fn open(info: &ConnectionInfo, session: &Session) -> Result<Self, Error> {
        if let ConnectionAddr::TcpTls { .. } = info.addr() {
            // This fails only if the application has made its own choice.
            #[allow(deprecated, reason = "the other provider is a large C library to build")]
            let _ = rustls::crypto::ring::default_provider().install_default();
        }
        let settings =
            info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3).set_skip_set_lib_name();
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
        let connection =
            client.get_multiplexed_async_connection_with_config(&config).await.map_err(explain)?;

        let (mut first, mut second) = (connection.clone(), connection.clone());
        let greet = async { redis::cmd("HELLO").query_async(&mut first).await };
        // Without the right to subscribe, waiters find out by polling.
        let subscribe = async { session.inbox.is_some() && second.subscribe(channel(session)).await.is_ok() };
        let (hello, subscribed) = futures_util::future::join(greet, subscribe).await;
        Ok(Self { connection, hello: Hello::read(hello.map_err(explain)?)?, subscribed })
    }

    pub(crate) async fn send(&self, command: &Cmd) -> RedisResult<Value> {
        self.connection.clone().send_packed_command(command).await?.extract_error()
    }

    pub(crate) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        Ok(T::from_redis_value(self.send(command).await?)?)
    }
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
        Ok(Self { product: format!("{server} {version}"), mode, is_primary: role == "master" })
    }
}

//! A server that sends back what it is sent.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use turnlock_transport::{
    Caller, Client, Counters, Counts, Error, Keys, Listener, Protocol, Secret, Transport,
};

pub(crate) const TRANSPORTS: [Transport; 2] = [Transport::Tcp, Transport::Udp];

pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Echo<const VERSION: u8 = 1>;

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Say(String),
    /// Asks for so many pushes of this text, before the reply.
    Push(usize, String),
}

impl<const VERSION: u8> Protocol for Echo<VERSION> {
    const VERSION: u8 = VERSION;
    type Request = Request;
    type Reply = String;
    type Push = String;
}

pub(crate) fn keys<P: Protocol>() -> Result<Keys<P>> {
    Ok(Keys::new(Some(&Secret::new("the secret of the transport's tests")?)))
}

pub(crate) struct EchoServer {
    pub transport: Transport,
    pub address: SocketAddr,
    counters: Counters,
    task: JoinSet<()>,
}

impl EchoServer {
    pub(crate) fn start(transport: Transport) -> Result<Self> {
        Self::start_at(transport, "127.0.0.1:0", &keys()?)
    }

    pub(crate) fn start_at(transport: Transport, address: &str, keys: &Keys<Echo>) -> Result<Self> {
        let listener = Listener::bind(transport, &address.parse()?, keys)?;
        let (address, counters) = (listener.address(), listener.counters().clone());
        let (mut server, mut task) = (listener.start()?, JoinSet::new());
        task.spawn(async move {
            let mut callers = JoinSet::new();
            loop {
                callers.spawn(attend(server.accept().await));
            }
        });
        Ok(Self { transport, address, counters, task })
    }

    pub(crate) async fn stop(mut self) {
        self.task.shutdown().await;
    }

    pub(crate) async fn connect<P: Protocol>(&self, keys: &Keys<P>) -> Result<Client<P>, Error> {
        Client::connect(self.transport, &self.address.into(), keys, drop).await
    }

    pub(crate) async fn client(&self) -> Result<Client<Echo>> {
        Ok(self.connect(&keys()?).await?)
    }

    pub(crate) fn counts(&self) -> Counts {
        self.counters.read()
    }

    pub(crate) async fn until(&self, condition: impl Fn(Counts) -> bool) -> Result<()> {
        let poll = async {
            while !condition(self.counts()) {
                sleep(Duration::from_millis(5)).await;
            }
        };
        timeout(PATIENCE, poll).await.with_context(|| format!("{}: {:?}", self.transport, self.counts()))
    }
}

async fn attend(caller: Caller<Echo>) -> Result<(), Error> {
    loop {
        match caller.request().await? {
            Request::Say(text) => caller.reply(&text)?,
            Request::Push(count, text) => {
                (0..count).try_for_each(|_| caller.pusher().push(&text))?;
                caller.reply(&String::new())?;
            }
        }
    }
}

pub(crate) async fn assert_echoes(client: &Client<Echo>, text: &str) -> Result<()> {
    assert!(timeout(PATIENCE, client.call(&Request::Say(text.into()))).await?? == text);
    Ok(())
}

//! What a server does with traffic that is not its clients'.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::time::timeout;
use turnlock_transport::{Client, Error, Keys, Protocol, Secret, Transport, limits};

use crate::echo::{Echo, EchoServer, PATIENCE, TRANSPORTS, assert_echoes, keys};

const CONFIDENTIAL: &str = "not to be seen on the wire";

#[tokio::test]
async fn another_secret_or_version_is_named_and_counted() -> Result<()> {
    for transport in TRANSPORTS {
        let server = EchoServer::start(transport)?;
        for secret in [None, Some(&Secret::generate())] {
            assert!(matches!(server.connect(&Keys::<Echo>::new(secret)).await, Err(Error::Secret)));
        }
        let newer = server.connect(&keys::<Echo<2>>()?).await;
        assert!(matches!(newer, Err(Error::Version { ours: [1, 2], theirs: [1, 1] })));
        server.until(|counts| counts.wrong_secret >= 2 && counts.wrong_version >= 1).await?;
        assert_eq!(server.counts().connections, 0);
    }
    Ok(())
}

#[tokio::test]
async fn a_request_that_cannot_be_decoded_ends_only_its_own_connection() -> Result<()> {
    struct Other;
    impl Protocol for Other {
        const VERSION: u8 = 1;
        type Request = [u8; 3];
        type Reply = ();
        type Push = ();
    }
    for transport in TRANSPORTS {
        let server = EchoServer::start(transport)?;
        let (client, other) = (server.client().await?, server.connect(&keys::<Other>()?).await?);
        assert!(timeout(PATIENCE, other.call(&[9; 3])).await?.is_err());
        server.until(|counts| counts.malformed == 1).await?;
        assert_echoes(&client, "hello").await?;
    }
    Ok(())
}

#[tokio::test]
async fn silent_strangers_do_not_shut_clients_out() -> Result<()> {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: Some(most.unwrap_or(u64::MAX).min(8192)), maximum: most })?;
    let (server, mut strangers) = (EchoServer::start(Transport::Tcp)?, Vec::new());
    for _ in 0..limits::HANDSHAKES + 10 {
        strangers.push(TcpStream::connect(server.address).await?);
    }
    assert_echoes(&server.client().await?, "hello").await?;
    assert_eq!(timeout(PATIENCE, strangers[0].read(&mut [0])).await??, 0);
    assert!(server.counts().over_limit > 0);
    Ok(())
}

#[tokio::test]
async fn a_stranger_that_says_nothing_is_not_kept() -> Result<()> {
    let server = EchoServer::start(Transport::Tcp)?;
    let mut stranger = TcpStream::connect(server.address).await?;
    assert_eq!(timeout(PATIENCE, stranger.read(&mut [0])).await??, 0);
    Ok(())
}

/// One call through a relay at `address`.
async fn call_through(transport: Transport, address: SocketAddr) -> Result<Client<Echo>> {
    let client = Client::connect(transport, &address.into(), &keys()?, drop).await?;
    assert_echoes(&client, CONFIDENTIAL).await?;
    Ok(client)
}

/// All that a client sends for one call over TCP.
async fn record_tcp(server: &EchoServer) -> Result<Vec<u8>> {
    let (relay, mut recording) = (TcpListener::bind("127.0.0.1:0").await?, Vec::new());
    let pass_on = async {
        let (mut near, mut far) = (relay.accept().await?.0, TcpStream::connect(server.address).await?);
        loop {
            let (before, mut reply) = (recording.len(), Vec::new());
            tokio::select! {
                read = near.read_buf(&mut recording) => read.map(drop).and(far.write_all(&recording[before..]).await)?,
                read = far.read_buf(&mut reply) => read.map(drop).and(near.write_all(&reply).await)?,
            }
        }
    };
    tokio::select! {
        failed = pass_on => return failed,
        called = call_through(Transport::Tcp, relay.local_addr()?) => called?,
    };
    Ok(recording)
}

/// The same over UDP, with the socket that the server takes for the client's.
async fn record_udp(server: &EchoServer) -> Result<(Vec<Vec<u8>>, UdpSocket)> {
    let (relay, mut recording) = (UdpSocket::bind("127.0.0.1:0").await?, Vec::new());
    let pass_on = async {
        let (mut client, mut buffer) = (server.address, [0; 2000]);
        loop {
            let (size, from) = relay.recv_from(&mut buffer).await?;
            if from != server.address {
                client = from;
                recording.push(buffer[..size].to_vec());
            }
            relay.send_to(&buffer[..size], if from == client { server.address } else { client }).await?;
        }
    };
    tokio::select! {
        failed = pass_on => return failed,
        called = call_through(Transport::Udp, relay.local_addr()?) => called?,
    };
    Ok((recording, relay))
}

fn shows_the_text(recording: &[u8]) -> bool {
    String::from_utf8_lossy(recording).contains(CONFIDENTIAL)
}

/// Returns once the server has closed the connection, with how many bytes it sent.
async fn send_tcp(server: &EchoServer, bytes: &[u8]) -> Result<usize> {
    let (mut stream, mut reply) = (TcpStream::connect(server.address).await?, Vec::new());
    _ = (stream.write_all(bytes).await, stream.shutdown().await);
    _ = timeout(PATIENCE, stream.read_to_end(&mut reply)).await?;
    Ok(reply.len())
}

#[tokio::test]
async fn a_recorded_tcp_connection_shows_nothing_and_does_nothing() -> Result<()> {
    let server = EchoServer::start(Transport::Tcp)?;
    let recording = record_tcp(&server).await?;
    assert!(!shows_the_text(&recording));
    for (server, served) in [(&server, 1), (&EchoServer::start(Transport::Tcp)?, 0)] {
        assert!(send_tcp(server, &recording).await? <= recording.len());
        server.until(|counts| counts.replayed == 1).await?;
        assert_eq!((server.counts().connections, server.counts().requests), (served, served));
    }
    Ok(())
}

#[tokio::test]
async fn recorded_datagrams_show_nothing_and_do_nothing() -> Result<()> {
    let server = EchoServer::start(Transport::Udp)?;
    let (recording, same) = record_udp(&server).await?;
    assert!(!shows_the_text(&recording.concat()));
    let (elsewhere, restarted) = (UdpSocket::bind("127.0.0.1:0").await?, EchoServer::start(Transport::Udp)?);
    for (from, server, served) in [(&same, &server, 1), (&elsewhere, &server, 1), (&same, &restarted, 0)] {
        let before = server.counts().replayed;
        for datagram in &recording {
            from.send_to(datagram, server.address).await?;
        }
        server.until(|counts| counts.replayed > before).await?;
        assert_eq!((server.counts().connections, server.counts().requests), (served, served));
    }
    Ok(())
}

#[tokio::test]
async fn an_oversized_datagram_of_an_open_connection_is_only_counted() -> Result<()> {
    let server = EchoServer::start(Transport::Udp)?;
    let (mut recording, same) = record_udp(&server).await?;
    let mut datagram = recording.pop().context("nothing was recorded")?;
    for (count, size) in [(1, limits::DATAGRAM + 1), (2, 9000)] {
        datagram.resize(size, 0);
        same.send_to(&datagram, server.address).await?;
        server.until(|counts| counts.malformed == count).await?;
    }
    assert_echoes(&server.client().await?, "hello").await
}

/// `sample`, cut short, made longer, or with a few bytes changed.
fn damaged(sample: &[u8], rng: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    match rng.u8(..4) {
        0 => bytes.truncate(rng.usize(..sample.len())),
        1 => bytes.resize_with(rng.usize(..3000), || rng.u8(..)),
        2 => bytes[rng.usize(..5)] = rng.u8(..),
        _ => (0..rng.u8(1..5)).for_each(|_| bytes[rng.usize(..sample.len())] = rng.u8(..)),
    }
    bytes
}

#[tokio::test]
async fn damaged_tcp_handshakes_disturb_nobody() -> Result<()> {
    let (server, mut rng) = (EchoServer::start(Transport::Tcp)?, fastrand::Rng::with_seed(1));
    let (recording, client) = (record_tcp(&server).await?, server.client().await?);
    for _ in 0..500 {
        let bytes = damaged(&recording, &mut rng);
        assert!(send_tcp(&server, &bytes).await? <= bytes.len());
    }
    assert_echoes(&client, "hello").await?;
    assert!(server.counts().connections == 2 && server.counts().rejected() > 300);
    Ok(())
}

#[tokio::test]
async fn damaged_datagrams_disturb_nobody_and_get_no_larger_reply() -> Result<()> {
    let (server, mut rng) = (EchoServer::start(Transport::Udp)?, fastrand::Rng::with_seed(1));
    let ((recording, _relay), client) = (record_udp(&server).await?, server.client().await?);
    let stranger = UdpSocket::bind("127.0.0.1:0").await?;
    stranger.connect(server.address).await?;
    for _ in 0..3000 {
        let bytes = damaged(&recording[rng.usize(..recording.len())], &mut rng);
        stranger.send(&bytes).await?;
        // Datagrams are served in order, so any reply has been sent by the end of this call.
        assert_echoes(&client, "hello").await?;
        while let Ok(size) = stranger.try_recv(&mut [0; 4000]) {
            assert!(size <= bytes.len(), "{size} bytes answered {bytes:?}");
        }
    }
    assert!(server.counts().connections == 2 && server.counts().rejected() > 2000);
    Ok(())
}

//! Opening a TCP connection: a hello, a welcome, and an empty record.
//!
//! A hello could be a recording. The record could not, so only then is the client let in.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::Records;
use crate::noise::{GREETING, Key, TAG};
use crate::packet::{HEADER, Header, kind};
use crate::server::Door;
use crate::{Error, limits};

/// The wait for a file descriptor to come free.
const PAUSE: Duration = Duration::from_millis(10);

pub(crate) async fn dial(address: SocketAddr, key: &Key) -> Result<Records, Error> {
    let mut stream = TcpStream::connect(address).await?;
    tune(&stream)?;
    let mut hello = key.new_header(kind::HELLO).packet(kind::HELLO, &[]);
    let mut handshake = key.greet(&mut hello, &[])?;
    stream.write_all(&hello).await?;

    let (header, _) = Header::split(&read::<HEADER>(&mut stream).await?)?;
    header.expect_no_refusal(key.versions)?;
    if header.kind != kind::WELCOME {
        return Err(Error::Malformed);
    }
    handshake.read(&read::<GREETING>(&mut stream).await?)?;
    let mut records = Records::new(stream, handshake.finish()?);
    records.seal(&[]);
    Ok(records)
}

pub(crate) fn bind(addresses: &[SocketAddr]) -> io::Result<std::net::TcpListener> {
    let listener = std::net::TcpListener::bind(addresses)?;
    // The default queue is too short for all clients reconnecting at once.
    SockRef::from(&listener).listen(limits::HANDSHAKES as i32)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

pub(crate) async fn listen(listener: TcpListener, door: Door) {
    let door = Arc::new(door);
    let (mut tasks, mut pending) = (JoinSet::new(), VecDeque::<(AbortHandle, SocketAddr)>::new());
    loop {
        let accepted = listener.accept().await;
        while tasks.try_join_next().is_some() {}
        pending.retain(|(task, _)| !task.is_finished());
        // Closing the oldest, not the newest, keeps idle strangers from shutting clients out.
        if (accepted.is_err() || pending.len() >= limits::HANDSHAKES)
            && let Some((oldest, from)) = pending.pop_front()
        {
            oldest.abort();
            door.counters.reject(&Error::Full, from);
        }
        match accepted {
            Ok((stream, from)) => pending.push_back((tasks.spawn(receive(stream, from, door.clone())), from)),
            Err(_) => sleep(PAUSE).await,
        }
    }
}

async fn receive(stream: TcpStream, from: SocketAddr, door: Arc<Door>) {
    if let Ok(Err(error)) = timeout(limits::HANDSHAKE_TIME, welcome(stream, from, &door)).await {
        door.counters.reject(&error, from);
    }
}

async fn welcome(mut stream: TcpStream, from: SocketAddr, door: &Door) -> Result<(), Error> {
    tune(&stream)?;
    let clear = read::<HEADER>(&mut stream).await?;
    let (header, _) = Header::split(&clear)?;
    let heard = async {
        header.expect_versions(door.key.versions)?;
        let (handshake, _) = door.key.hear(&clear, &read::<GREETING>(&mut stream).await?)?;
        Ok((door.seat()?, handshake.answer(&[])?))
    };
    let (seat, (greeting, cipher)) = match heard.await {
        Ok(heard) => heard,
        Err(error) => {
            _ = stream.write_all(&header.refusal(&error, door.key.versions).unwrap_or_default()).await;
            return Err(error);
        }
    };
    stream.write_all(&header.packet(kind::WELCOME, &greeting)).await?;
    let proof = read::<{ 2 + TAG }>(&mut stream).await?;
    cipher.open(0, &proof[2..], &mut BytesMut::new())?;
    door.admit(Records { opened: 1, ..Records::new(stream, cipher) }, from, seat);
    Ok(())
}

async fn read<const N: usize>(stream: &mut TcpStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}

fn tune(stream: &TcpStream) -> io::Result<()> {
    let quarter = limits::SILENCE / 4;
    let keepalive = TcpKeepalive::new().with_time(quarter).with_interval(quarter).with_retries(3);
    SockRef::from(stream).set_tcp_keepalive(&keepalive)?;
    // Keepalive does not run while sent bytes are unacknowledged.
    #[cfg(target_os = "linux")]
    SockRef::from(stream).set_tcp_user_timeout(Some(limits::SILENCE))?;
    stream.set_nodelay(true)
}

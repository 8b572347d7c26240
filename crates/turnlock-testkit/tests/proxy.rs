//! The proxy injects the faults that it promises, seen through a real Redis server.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::Result;
use turnlock_testkit::servers::RedisServer;
use turnlock_testkit::{Proxy, wait};

const MOMENT: Duration = Duration::from_millis(150);

struct Counter(TcpStream);

impl Counter {
    fn connect(proxy: &Proxy) -> Result<Self> {
        Ok(Self(TcpStream::connect(proxy.address())?))
    }

    fn send(&mut self) -> std::io::Result<()> {
        self.0.write_all(b"INCR n\r\n")
    }

    fn reply(&mut self, within: Duration) -> std::io::Result<u8> {
        let mut reply = [0; 4];
        self.0.set_read_timeout(Some(within))?;
        self.0.read_exact(&mut reply)?;
        Ok(reply[1] - b'0')
    }

    fn increment(&mut self) -> std::io::Result<u8> {
        self.send()?;
        self.reply(wait::PATIENCE)
    }

    fn hears_nothing(&mut self) -> bool {
        self.reply(MOMENT).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    fn is_reset(&mut self) -> bool {
        self.reply(wait::PATIENCE).is_err_and(|error| error.kind() == ErrorKind::ConnectionReset)
    }
}

/// A server, its proxy, and a client that has counted to one.
fn start() -> Result<(RedisServer, Proxy, Counter)> {
    let server = RedisServer::start()?;
    let proxy = Proxy::start(server.address())?;
    let mut counter = Counter::connect(&proxy)?;
    assert_eq!(counter.increment()?, 1);
    Ok((server, proxy, counter))
}

#[test]
fn a_delay_applies_each_way() -> Result<()> {
    let (_server, proxy, mut counter) = start()?;
    proxy.delay(MOMENT);
    let start = Instant::now();
    assert_eq!(counter.increment()?, 2);
    assert!(start.elapsed() >= 2 * MOMENT);
    Ok(())
}

#[test]
fn dropped_bytes_arrive_only_after_healing() -> Result<()> {
    let (server, proxy, mut counter) = start()?;
    proxy.drop_everything();
    counter.send()?;
    assert!(counter.hears_nothing());
    assert_eq!(server.query::<u8>(&["GET", "n"])?, 1);
    proxy.heal();
    assert_eq!(counter.reply(wait::PATIENCE)?, 2);
    Ok(())
}

#[test]
fn a_request_whose_reply_is_swallowed_is_applied() -> Result<()> {
    let (server, proxy, mut counter) = start()?;
    proxy.swallow_replies();
    counter.send()?;
    wait::until("it is applied", || Ok(server.query::<u8>(&["GET", "n"])? == 2))?;
    assert!(counter.hears_nothing());
    proxy.heal();
    assert_eq!(Counter::connect(&proxy)?.increment()?, 3);
    counter.send()?;
    assert!(counter.hears_nothing());
    Ok(())
}

#[test]
fn silencing_spares_new_connections() -> Result<()> {
    let (_server, proxy, mut counter) = start()?;
    proxy.silence_connections();
    counter.send()?;
    assert!(counter.hears_nothing());
    assert_eq!(Counter::connect(&proxy)?.increment()?, 2);
    Ok(())
}

#[test]
fn refused_connections_are_reset_and_counted() -> Result<()> {
    let (_server, proxy, mut counter) = start()?;
    proxy.refuse();
    assert!(counter.is_reset());
    // The reset may arrive before `connect` has returned.
    assert!(Counter::connect(&proxy).map_or(true, |mut refused| refused.is_reset()));
    proxy.heal();
    assert_eq!(Counter::connect(&proxy)?.increment()?, 2);
    assert_eq!(proxy.connections(), 3);
    Ok(())
}

#[test]
fn the_address_moves_to_another_server() -> Result<()> {
    let (_old, proxy, mut counter) = start()?;
    let new = RedisServer::start()?;
    proxy.move_to(new.address());
    assert!(counter.is_reset());
    assert_eq!(Counter::connect(&proxy)?.increment()?, 1);
    Ok(())
}

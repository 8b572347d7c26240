//! Servers restart as asked, and leave nothing behind.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use turnlock_testkit::servers::RedisServer;
use turnlock_testkit::wait;

#[test]
fn a_restart_keeps_the_port_and_only_the_data_asked_for() -> Result<()> {
    let mut server = RedisServer::with_config(&[("requirepass", "two words")])?;
    server.command(&["SET", "key", "old"])?;
    let snapshot = server.snapshot()?;
    server.command(&["SET", "key", "new"])?;

    server.kill();
    assert!(TcpStream::connect(server.address()).is_err());
    server.restart_from(&snapshot)?;
    assert_eq!(server.query::<String>(&["GET", "key"])?, "old");
    server.restart_empty()?;
    assert_eq!(server.query::<u64>(&["DBSIZE"])?, 0);
    Ok(())
}

#[test]
fn a_bad_setting_fails_with_the_servers_own_words() {
    let error = RedisServer::with_config(&[("no-such-setting", "1")]).unwrap_err();
    assert!(error.to_string().contains("no-such-setting"), "{error:#}");
}

#[test]
fn dropping_a_paused_server_leaves_nothing() -> Result<()> {
    let server = RedisServer::start()?;
    server.pause()?;
    let (address, dir) = (server.address(), server.dir().to_owned());
    drop(server);
    assert!(TcpStream::connect(address).is_err());
    assert!(!dir.exists());
    Ok(())
}

#[test]
fn killing_the_owner_leaves_nothing() -> Result<()> {
    const OWNER: &str = "TURNLOCK_TESTKIT_OWNER";
    if std::env::var_os(OWNER).is_some() {
        let server = RedisServer::start()?;
        server.pause()?;
        eprintln!("{} {}", server.address(), server.dir().display());
        std::io::stdin().read_line(&mut String::new())?;
        return Ok(());
    }
    let mut owner = Command::new(std::env::current_exe()?)
        .args(["--exact", "killing_the_owner_leaves_nothing", "--nocapture"])
        .env(OWNER, "1")
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut line = String::new();
    BufReader::new(owner.stderr.take().context("no pipe")?).read_line(&mut line)?;
    let (address, dir) = line.trim().split_once(' ').context("no address")?;
    assert!(TcpStream::connect(address).is_ok() && Path::new(dir).exists());

    owner.kill()?;
    owner.wait()?;
    wait::until("the server is gone", || Ok(TcpStream::connect(address).is_err()))?;
    wait::until("its folder is gone", || Ok(!Path::new(dir).exists()))
}

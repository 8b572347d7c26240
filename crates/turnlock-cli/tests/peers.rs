//! `turnlock peer` and `turnlock secret`, and `turnlock run` on the voters that they make.

#[path = "cli/increments.rs"]
mod increments;

use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use rustix::process::Signal;
use turnlock_testkit::servers::PeerCluster;
use turnlock_testkit::wait;

fn turnlock(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_turnlock"));
    command.args(args).env_remove("TURNLOCK_URL").env_remove("TURNLOCK_SECRET").stdin(Stdio::null());
    command
}

fn new_secret() -> Result<String> {
    Ok(String::from_utf8(turnlock(&["secret"]).output()?.stdout)?)
}

/// Insists that `command` ends with `status` and a message that has `cause` in it.
fn assert_fails(command: &mut Command, status: i32, cause: &str) -> Result<String> {
    let output = command.output()?;
    let message = String::from_utf8(output.stderr)?;
    assert!(output.status.code() == Some(status) && message.contains(cause), "{}: {message}", output.status);
    Ok(message)
}

fn cluster(transport: &'static str) -> Result<PeerCluster> {
    PeerCluster::start(env!("CARGO_BIN_EXE_turnlock").as_ref(), transport)
}

fn until_logged(cluster: &PeerCluster, voter: usize, text: &str) -> Result<()> {
    wait::until(&format!("the log has {text:?}"), || {
        Ok(fs::read_to_string(cluster.log_file(voter))?.contains(text))
    })
}

fn increments_are_exact_with_a_voter_killed_half_way(transport: &'static str) -> Result<()> {
    let mut cluster = cluster(transport)?;
    increments::run(&(cluster.url() + "&grace=3s"), || {
        cluster.voters[0].kill();
        Ok(())
    })
}

#[test]
fn increments_are_exact_on_tcp_with_a_voter_killed_half_way() -> Result<()> {
    increments_are_exact_with_a_voter_killed_half_way("tcp")
}

#[test]
fn increments_are_exact_on_udp_with_a_voter_killed_half_way() -> Result<()> {
    increments_are_exact_with_a_voter_killed_half_way("udp")
}

#[test]
fn a_secret_is_one_new_line_of_hexadecimal_digits() -> Result<()> {
    let secret = new_secret()?;
    let digits = secret.strip_suffix('\n').context("no newline")?;
    assert!(digits.len() == 64 && digits.chars().all(|c| c.is_ascii_hexdigit()));
    assert_ne!(secret, new_secret()?);
    Ok(())
}

#[test]
fn the_environment_gives_the_secret_and_a_wrong_one_is_named_at_both_ends() -> Result<()> {
    let cluster = cluster("tcp")?;
    let list = || turnlock(&["list", "--url", &cluster.url_without_secret()]);
    let right = fs::read_to_string(cluster.secret_file())?;
    assert!(list().env("TURNLOCK_SECRET", right).output()?.status.success());

    let wrong = new_secret()?;
    assert!(
        !assert_fails(list().env("TURNLOCK_SECRET", &wrong), 69, "another secret")?.contains(wrong.trim())
    );
    assert_fails(&mut list(), 69, "TURNLOCK_SECRET")?;
    assert_fails(list().env("TURNLOCK_SECRET", "hunter2"), 78, "`turnlock secret`")?;
    until_logged(&cluster, 0, "with another secret")
}

#[test]
fn a_signal_stops_a_peer_cleanly() -> Result<()> {
    let mut cluster = cluster("udp")?;
    for (voter, signal, name) in [(0, Signal::TERM, "SIGTERM"), (1, Signal::INT, "SIGINT")] {
        cluster.voters[voter].stop(signal);
        until_logged(&cluster, voter, &format!("stopped by {name}"))?;
    }
    Ok(())
}

#[test]
fn a_peer_that_cannot_serve_says_why() -> Result<()> {
    let taken = std::net::TcpListener::bind("127.0.0.1:0")?;
    let (address, port) = (&taken.local_addr()?.to_string(), taken.local_addr()?.port());
    let (url, everywhere) = (&format!("peers://{address}"), &format!("0.0.0.0:{port}"));
    for (args, status, cause) in [
        (&["peer", "--listen", address][..], 64, "peers://HOST:PORT"),
        (&["peer", "--url", "memory://", "--listen", address], 64, "peers://HOST:PORT"),
        (&["list", "--url", &format!("{url}?listen={address}")], 78, "`turnlock peer`"),
        (&["peer", "--url", url], 64, "--listen"),
        (&["peer", "--url", url, "--listen", "7400"], 64, "HOST:PORT"),
        (&["peer", "--url", url, "--listen", address], 78, "cannot listen"),
        (&["peer", "--url", url, "--listen", everywhere], 78, "with no secret"),
        (&["peer", "--url", "peers://?discover=127.0.0.1:1&voters=3", "--number", "1"], 78, "with no secret"),
    ] {
        assert_fails(&mut turnlock(args), status, cause)?;
    }
    Ok(())
}

/// All on one host, which is a network namespace that no packet leaves.
#[cfg(target_os = "linux")]
#[test]
fn numbered_peers_are_found_by_broadcast_and_grant_a_lock() -> Result<()> {
    use turnlock_testkit::process::{Process, ScratchDir};

    const SCRIPT: &str = r#"
        PATH=$PATH:/usr/sbin:/sbin
        ip link add lan0 type veth peer name lan1
        ip address add 10.77.0.1/24 dev lan0
        for link in lo lan0 lan1; do ip link set $link up; done
        for number in 1 2 3; do
            "$0" peer --number $number 2> log$number & voters="$voters $!"
        done
        for number in 1 2 3; do
            until grep -qs "voter $number of 3, found at" log$number; do sleep 0.1; done
        done
        until "$0" list; do :; done
        "$0" run x -c 'echo "held $TURNLOCK_NAME"'
        "$0" peer --number 2 || echo "a twin ended with $?"
        kill $voters
        for voter in $voters; do wait $voter; done
    "#;
    let dir = ScratchDir::new()?;
    let output = fs::File::create(dir.path().join("output"))?;
    let mut host = Command::new("unshare");
    host.args(["--user", "--map-root-user", "--net", "sh", "-ec", SCRIPT, env!("CARGO_BIN_EXE_turnlock")]);
    host.env("TURNLOCK_URL", "peers://?discover=7400&voters=3&grace=3s")
        .env("TURNLOCK_SECRET", new_secret()?);
    host.current_dir(dir.path()).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
    let mut host = Process::spawn(&mut host)?;
    let ended = wait::until("the script has ended", || Ok(host.status()?.is_some()));

    let read = |name| fs::read_to_string(dir.path().join(name)).unwrap_or_default();
    let said = ["output", "log1", "log2", "log3"].map(read).concat();
    assert!(ended.is_ok() && host.status()?.is_some_and(|status| status.success()), "{said}");
    for line in ["held x", "has the same number", "a twin ended with 78"] {
        assert!(said.contains(line), "{said}");
    }
    Ok(())
}

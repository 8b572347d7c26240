//! Hosts on one bridge, each a network namespace.
//!
//! They are inside a user namespace, so any user may make them, and nothing of them is left
//! once their processes end. No packet leaves them.

use std::env;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use turnlock_testkit::process::Process;

/// A process that keeps a network namespace and a mount namespace alive.
pub(super) struct Host(Process);

impl Host {
    fn start(mut unshare: Command) -> Result<Self> {
        unshare.args(["--net", "--mount", "sh", "-c", "echo ready; exec sleep 600"]).stdout(Stdio::piped());
        let mut process = Process::spawn(&mut unshare).context("these tests need util-linux")?;
        let ready = BufReader::new(process.take_stdout().context("no output")?).lines().next();
        ensure!(
            ready.is_some(),
            "cannot make a network namespace; allow user namespaces (on Ubuntu, \
             `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`)"
        );
        Ok(Self(process))
    }

    /// `program`, to be run on this host.
    pub(super) fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--user", "--net", "--mount", "--preserve-credentials"]);
        command.args(["--target", &self.0.id().to_string()]);
        command.arg(program).env("PATH", env::var("PATH").unwrap_or_default() + ":/usr/sbin:/sbin");
        command
    }

    fn run(&self, script: &str) -> Result<()> {
        let output = self.command("sh").args(["-ec", script]).output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`{script}` needs iproute2 and nftables, and said: {complaint}");
        Ok(())
    }

    /// Has this host look names up in the file `hosts`, and nowhere else.
    pub(super) fn use_hosts_file(&self, hosts: &Path) -> Result<()> {
        let hosts = hosts.display();
        self.run(&format!(
            "mount --bind '{hosts}' /etc/hosts
             echo 'hosts: files' > '{hosts}.only'
             [ ! -e /etc/nsswitch.conf ] || mount --bind '{hosts}.only' /etc/nsswitch.conf"
        ))
    }

    /// Drops the packets from and to other hosts that these nftables expressions match.
    pub(super) fn drop_packets(&self, incoming: Option<&str>, outgoing: Option<&str>) -> Result<()> {
        let chain = |hook, side, rule: Option<&str>| {
            let rule = rule.map(|rule| format!("{side} eth0 {rule} drop;")).unwrap_or_default();
            format!("chain {hook} {{ type filter hook {hook} priority 0; {rule} }};")
        };
        let chains = chain("input", "iifname", incoming) + &chain("output", "oifname", outgoing);
        self.run(&format!("nft 'flush ruleset; table inet faults {{ {chains} }}'"))
    }
}

pub(super) struct Network {
    pub hosts: Vec<Host>,
    _switch: Host,
}

impl Network {
    /// Host `n` has the address `10.77.0.(n + 1)`, and no default route.
    pub(super) fn new(hosts: usize) -> Result<Self> {
        let mut unshare = Command::new("unshare");
        unshare.args(["--user", "--map-root-user"]);
        let switch = Host::start(unshare)?;
        switch.run("ip link add br0 up type bridge mcast_snooping 0")?;
        let plug_in = |number| {
            let host = Host::start(switch.command("unshare"))?;
            let pid = host.0.id();
            switch.run(&format!(
                "ip link add port{number} up master br0 type veth peer name eth0 netns {pid}"
            ))?;
            host.run(&format!(
                "ip link set lo up; ip address add 10.77.0.{number}/24 dev eth0; ip link set eth0 up"
            ))?;
            Ok(host)
        };
        Ok(Self { hosts: (1..=hosts).map(plug_in).collect::<Result<_>>()?, _switch: switch })
    }

    /// Gives host `n` the address `fd77::(n + 1)`, beside its link-local one.
    pub(super) fn add_ipv6_addresses(&self) -> Result<()> {
        (1..).zip(&self.hosts).try_for_each(|(number, host)| {
            host.run(&format!("ip address add fd77::{number}/64 dev eth0 nodad"))
        })
    }
}

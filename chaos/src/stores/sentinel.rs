//! A primary and a replica, with three sentinels that are quick to fail over.

use anyhow::{Context, Result};
use turnlock_testkit::servers::SentinelGroup;
use turnlock_testkit::wait;

use super::{Harm, Store, Table, some};

pub(super) struct Group {
    group: SentinelGroup,
    primary: usize,
}

impl Group {
    pub(super) fn start() -> Result<Self> {
        let group = SentinelGroup::start()?;
        group.hurry()?;
        Ok(Self { group, primary: 0 })
    }

    /// Has the replica miss some writes, and then take over from a primary that suffers `harm`.
    fn fail_over(&mut self, harm: fn(&mut SentinelGroup, usize) -> Result<()>) -> Result<()> {
        self.group.servers[1 - self.primary].fall_behind()?;
        harm(&mut self.group, self.primary)?;
        self.group.await_primary(1 - self.primary)
    }
}

impl Table for Group {
    const HARMS: &[Harm<Self>] = &[
        ("kill-primary", |it, _| {
            it.fail_over(|group, primary| {
                group.servers[primary].kill();
                Ok(())
            })
        }),
        ("stop-primary", |it, _| it.fail_over(|group, primary| group.servers[primary].pause())),
        ("split-brain", |it, _| it.fail_over(|group, primary| group.hide(primary, true))),
        ("fail-over", |it, _| it.group.fail_over(1 - it.primary)),
        ("flush", |it, _| it.group.servers[it.primary].command(&["FLUSHALL"])),
        ("kill-sentinels", |it, rng| {
            some(&mut it.group.sentinels, rng).into_iter().for_each(|sentinel| sentinel.kill());
            Ok(())
        }),
    ];
}

impl Store for Group {
    fn url(&self) -> String {
        self.group.url()
    }

    fn heal(&mut self) -> Result<()> {
        let group = &mut self.group;
        group.sentinels.iter_mut().chain(&mut group.servers).try_for_each(|server| server.revive())?;
        (0..2).try_for_each(|server| group.hide(server, false))?;
        group.servers.iter().try_for_each(|server| server.catch_up())?;
        let mut settled = None;
        wait::until("the sentinels agree", || {
            settled = group.settled_primary()?;
            Ok(settled.is_some())
        })?;
        self.primary = settled.context("no primary")?;
        // The sentinels would do this too, after ten seconds or so.
        group.servers[1 - self.primary].replicate(group.servers[self.primary].address())?;
        group.await_replica()
    }

    fn records(&self) -> Result<usize> {
        self.group.servers[self.primary].fields()
    }

    fn connections(&self) -> usize {
        1 + self.group.sentinels.len()
    }
}

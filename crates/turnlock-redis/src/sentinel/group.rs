//! What all of a voter's links know of its sentinels.

use parking_lot::Mutex;
use redis::{ConnectionInfo, RedisConnectionInfo};
use turnlock_core::voter::protocol::ClientTime;

use super::report::Primary;
use crate::address::{Address, Seeds};

pub(crate) struct Group {
    pub(crate) seeds: Seeds,
    pub(crate) service: String,
    /// The primary's credentials and database.
    pub(crate) settings: RedisConnectionInfo,
    /// Shared, so that the times in one client's batches never go back from link to link.
    pub(super) latest: Mutex<Option<Confirmation>>,
}

/// A majority named `primary` at some time after they were `asked`.
pub(super) struct Confirmation {
    pub(super) primary: Primary,
    pub(super) asked: ClientTime,
    /// How many sentinels there were. Only a majority of those can tell of fewer.
    pub(super) size: usize,
    /// Where they were, in case those that are listed go down.
    pub(super) members: Vec<Address>,
}

impl Group {
    pub(crate) fn new(seeds: Seeds, service: String, settings: RedisConnectionInfo) -> Self {
        Self { seeds, service, settings, latest: Mutex::default() }
    }

    pub(super) fn primary_info(&self, address: &Address) -> ConnectionInfo {
        address.like(&self.seeds.info).set_redis_settings(self.settings.clone())
    }
}

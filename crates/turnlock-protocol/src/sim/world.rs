//! Clients, their tasks and voters, stepped from one event to the next.

use std::ops::Bound;
use std::task::{Poll, Waker};

use fastrand::Rng;

use super::stage::network::{Drifting, Message, Network, Packet};
use super::stage::referee::{self, Grant, Violation};
use super::stage::store::Store;
use super::stage::{COOLDOWN, HEALS_AT, LEASE};
use crate::client::{Client, Patience, RequestId};
use crate::*;

const CLIENTS: usize = 3;
const TASKS: usize = 2;
/// Packets held up, a pause, a grace and a dead claim can each still be in the way.
const SERVED_BY: u64 = HEALS_AT + 10 * LEASE;

#[derive(Clone, Copy)]
pub(super) struct Scenario {
    pub(super) voters: usize,
    pub(super) names: &'static [&'static str],
    pub(super) modes: &'static [Mode],
    pub(super) forgets: bool,
    pub(super) cools: bool,
    pub(super) revokes: bool,
    pub(super) labels: bool,
    /// The first client lists these stores instead. Then nobody need be served, so the run ends at the healing.
    pub(super) wrong_list: Option<&'static [usize]>,
}

#[derive(Clone, Copy)]
enum Doing {
    Nothing,
    Waiting { id: RequestId, name: &'static str, mode: Mode, since: u64, cools: bool },
    Holding { id: RequestId, name: &'static str, mode: Mode, lost: bool },
    Done,
}

struct Host {
    client: Client,
    /// The store behind each of its voters.
    stores: Vec<usize>,
    clock: Drifting,
    paused_until: u64,
    /// What each task does, and when it moves on by itself.
    tasks: [(Doing, u64); TASKS],
}

pub(super) struct World {
    scenario: Scenario,
    rng: Rng,
    now: u64,
    next_fault: u64,
    /// A call is its voter's place in the client's list.
    network: Network<usize>,
    hosts: Vec<Host>,
    stores: Vec<Store>,
    history: Vec<Grant>,
}

impl World {
    pub(super) fn new(scenario: Scenario, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let hosts = (0..CLIENTS).map(|id| {
            let wrong_list = scenario.wrong_list.filter(|_| id == 0);
            let stores = wrong_list.map_or_else(|| (0..scenario.voters).collect(), Vec::from);
            // As with a named set, only the length of a list tells it from another.
            let settings = Settings { grace: Micros(LEASE), voters: stores.len() as u64 - 1 };
            let client = Client::new(ClientId(id as u64), Process::default(), settings, stores.len());
            let (clock, tasks) = (Drifting::new(&mut rng), [(Doing::Nothing, 0); TASKS]);
            Host { client, stores, clock, paused_until: 0, tasks }
        });
        let hosts = hosts.collect();
        let stores = Store::several(scenario.voters, &mut rng);
        let network = Network::new(rng.fork());
        Self { scenario, rng, now: 0, next_fault: LEASE, network, hosts, stores, history: Vec::new() }
    }

    /// Runs to the end, and returns the grants.
    pub(super) fn run(mut self) -> Result<Vec<Grant>, Violation> {
        while let Some(next) = self.next_event() {
            self.now = next.max(self.now);
            let unserved = |host: &Host| host.tasks.iter().any(|(doing, _)| !matches!(doing, Doing::Done));
            if self.now > HEALS_AT && self.scenario.wrong_list.is_some() {
                return Ok(self.history);
            } else if self.now > SERVED_BY && self.hosts.iter().any(unserved) {
                return Err(Violation::Starved);
            } else if self.now > 2 * SERVED_BY {
                return Err(Violation::LeftBehind);
            }
            if self.now >= self.next_fault {
                self.fault();
            }
            while let Some(packet) = self.network.receive(self.now) {
                self.deliver(packet);
            }
            for client in 0..CLIENTS {
                self.step(client)?;
            }
        }
        for store in &mut self.stores {
            let later = store.now(self.now + 2 * LEASE);
            // The first sweep may begin past the name.
            (0..2).for_each(|_| store.table.sweep(10, later));
            if store.table.listings(Bound::Unbounded, later).next().is_some() {
                return Err(Violation::LeftBehind);
            }
        }
        self.hosts
            .iter()
            .all(|host| host.client.is_idle())
            .then_some(self.history)
            .ok_or(Violation::LeftBehind)
    }

    fn next_event(&self) -> Option<u64> {
        let hosts = self.hosts.iter().flat_map(|host| {
            let tick = host.client.next_tick().map(|due| host.clock.when(due.0));
            host.tasks.iter().map(|&(_, at)| at).chain(tick).map(|at| at.max(host.paused_until))
        });
        hosts.chain(self.network.next_arrival()).chain([self.next_fault]).min().filter(|&at| at < u64::MAX)
    }

    fn fault(&mut self) {
        if self.now >= HEALS_AT {
            self.next_fault = u64::MAX;
            return self.network.heal();
        }
        self.next_fault = HEALS_AT.min(self.now + self.rng.u64(..LEASE / 2));
        let (client, voter) = (self.rng.usize(..CLIENTS), self.rng.usize(..self.stores.len()));
        let until = self.now + self.rng.u64(..2 * LEASE);
        let store = &mut self.stores[voter];
        match self.rng.u8(..16) {
            0..=1 if self.scenario.forgets => store.restart_empty(&mut self.rng),
            2 if self.scenario.forgets => store.restore(self.now),
            3 => store.back_up(),
            4 => self.hosts[client].paused_until = until,
            5 => {
                let Host { client, stores, .. } = &mut self.hosts[client];
                client.failed(voter % stores.len(), false, ClientTime(0), ClientTime(0));
            }
            6 if self.scenario.revokes => self.revoke(client, voter),
            _ => self.network.cut(client, voter, until),
        }
    }

    fn revoke(&mut self, client: usize, voter: usize) {
        let listings = self.stores[voter].listings(self.now);
        let Some(first) = listings.flat_map(|listing| listing.claims).find(|claim| claim.vote.is_some())
        else {
            return;
        };
        let entries = vec![Entry { name: "x".into(), op: Op::Revoke(first.ticket) }];
        let batch = Batch { entries, ..self.hosts[client].client.probe(ClientTime(0)) };
        for voter in 0..self.stores.len() {
            self.network
                .send(Packet { client, voter, message: Message::Batch(batch.clone(), voter) }, self.now);
        }
    }

    fn deliver(&mut self, packet: Packet<usize>) {
        let Packet { client, voter, .. } = packet;
        let host = &mut self.hosts[client];
        let time = ClientTime(host.clock.read(self.now));
        match packet.message {
            Message::Batch(batch, call) => {
                for packet in self.stores[voter].serve(batch, call, self.now) {
                    self.network.send(packet, self.now);
                }
            }
            _ if self.now < host.paused_until => self.network.deliver_at(packet, host.paused_until),
            Message::Answer(batch, call, answer) => host.client.answered(call, &batch, answer, time),
            Message::Push(notice) => {
                let place = host.stores.iter().position(|&store| store == voter);
                host.client.pushed(place.expect("a store pushes to its own clients"), notice, time);
            }
        }
    }

    fn step(&mut self, client: usize) -> Result<(), Violation> {
        if self.now < self.hosts[client].paused_until {
            return Ok(());
        }
        let time = ClientTime(self.hosts[client].clock.read(self.now));
        self.hosts[client].client.tick(time);
        // Twice, since a later task can hand the lock to an earlier one.
        for task in (0..TASKS).chain(0..TASKS) {
            self.hosts[client].tasks[task] = self.step_task(client, task, time)?;
        }
        let host = &mut self.hosts[client];
        host.client.woken().for_each(drop);
        for (place, &voter) in host.stores.iter().enumerate() {
            while let Some(batch) = host.client.next_batch(place, time) {
                self.network.send(Packet { client, voter, message: Message::Batch(batch, place) }, self.now);
            }
        }
        Ok(())
    }

    fn step_task(&mut self, client: usize, task: usize, time: ClientTime) -> Result<(Doing, u64), Violation> {
        let (doing, at) = self.hosts[client].tasks[task];
        let (now, healed) = (self.now, self.now >= HEALS_AT);
        let engine = &mut self.hosts[client].client;
        let rest = (Doing::Nothing, now + self.rng.u64(..LEASE / 4));
        Ok(match doing {
            Doing::Nothing if now >= at => {
                let mode = self.scenario.modes[self.rng.usize(..self.scenario.modes.len())];
                let cools = self.scenario.cools && self.rng.bool();
                let terms = Terms {
                    mode,
                    lease: Micros(LEASE),
                    cooldown: cools.then_some(Micros(COOLDOWN)),
                    label: self.scenario.labels.then(|| task.to_string().into()),
                };
                let patience = if !healed && self.rng.u8(..6) == 0 { Patience::Try } else { Patience::Wait };
                let cancels =
                    if !healed && self.rng.u8(..6) == 0 { now + self.rng.u64(..LEASE) } else { u64::MAX };
                let name = self.scenario.names[self.rng.usize(..self.scenario.names.len())];
                let id = engine.request(name.into(), terms, patience, time);
                (Doing::Waiting { id, name, mode, since: now, cools }, cancels)
            }
            Doing::Waiting { id, name, mode, since, cools } => {
                match engine.poll_grant(id, Waker::noop(), time) {
                    Poll::Pending if now < at => (doing, at),
                    Poll::Ready(Ok(Some(token))) => {
                        // A voter that forgets may forget a cooldown too.
                        let cools_until =
                            if cools && !self.scenario.forgets { referee::cooled_by(since) } else { 0 };
                        self.granted(Grant { name, mode, token, at: now, cools_until })?;
                        let longest = if healed {
                            LEASE / 10
                        } else {
                            [100, LEASE / 10, 3 * LEASE][self.rng.usize(..3)]
                        };
                        (Doing::Holding { id, name, mode, lost: false }, now + self.rng.u64(..longest))
                    }
                    _ => {
                        engine.finish(id, time);
                        rest
                    }
                }
            }
            Doing::Holding { id, .. } if now >= at => {
                engine.finish(id, time);
                if healed { (Doing::Done, u64::MAX) } else { rest }
            }
            Doing::Holding { id, name, mode, lost } => match engine.remaining(id, time) {
                Ok(_) if lost => return Err(Violation::HeldAfterLoss),
                remaining => (Doing::Holding { id, name, mode, lost: remaining.is_err() }, at),
            },
            Doing::Nothing | Doing::Done => (doing, at),
        })
    }

    /// Asks every guard, those of paused clients too, whether it is held.
    fn granted(&mut self, grant: Grant) -> Result<(), Violation> {
        let mut held = Vec::new();
        for host in &self.hosts {
            for &(doing, _) in &host.tasks {
                if let Doing::Holding { id, name, mode, .. } = doing
                    && name == grant.name
                    && host.client.remaining(id, ClientTime(host.clock.read(self.now))).is_ok()
                {
                    held.push(mode);
                }
            }
        }
        referee::check(grant, &held, &self.history)?;
        self.history.push(grant);
        Ok(())
    }
}

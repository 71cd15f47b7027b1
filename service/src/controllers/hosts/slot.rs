//! One host in memory.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use jiff::Timestamp;
use kube::Resource;
use muster_assisted_api::resources::Agent;
use muster_lifecycle::presence::Presence;
use tokio::sync::watch;

use crate::platform::k8s::{Address, address, lock, version};
use crate::platform::limits::Rate;

/// A host reports a few times a second while it writes its disk, and hardly at all otherwise.
const REPORTS_PER_SECOND: u32 = 20;

pub(crate) struct Slot {
    pub(crate) address: Address,
    /// The newest Agent known. Held polls subscribe to it.
    pub(crate) agent: watch::Sender<Arc<Agent>>,
    pub(crate) reports: Rate,
    pub(super) presence: Mutex<Presence>,
    /// The same for its resident, whose poll says nothing of the live image's key.
    pub(super) resident: Mutex<Presence>,
    /// Set from a poll's arrival until this replica has noted itself on the Agent: the probes that the poll answers.
    pub(super) claim: Mutex<Option<i64>>,
    /// The notices of its status that this process has taken up, each with whether its Event is stored.
    pub(super) events: Mutex<HashMap<Timestamp, bool>>,
    /// Held while the Agent is being updated.
    pub(super) turn: tokio::sync::Mutex<()>,
    is_closed: AtomicBool,
}

impl Slot {
    pub(super) fn new(agent: Arc<Agent>) -> Self {
        let this = Self {
            address: address(&*agent),
            agent: watch::Sender::new(agent),
            reports: Rate::per_second(REPORTS_PER_SECOND),
            presence: Mutex::default(),
            resident: Mutex::default(),
            claim: Mutex::default(),
            events: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
            is_closed: AtomicBool::default(),
        };
        this.defer();
        this
    }

    /// Takes the store's word on who is heard from the host.
    pub(super) fn defer(&self) {
        let (agent, now) = (self.agent(), Instant::now());
        lock(&self.presence).defer(now, agent.shows_connected());
        lock(&self.resident)
            .defer(now, agent.record().is_some_and(|it| it.live_resident().is_some()));
    }

    pub(crate) fn hear_resident(&self) {
        lock(&self.resident).hear(Instant::now());
    }

    pub(super) fn hears_resident(&self) -> bool {
        lock(&self.resident).is_connected(Instant::now())
    }

    pub(crate) fn agent(&self) -> Arc<Agent> {
        Arc::clone(&self.agent.borrow())
    }

    /// Whether its Agent is at least as new as `other`.
    pub(super) fn has_seen(&self, other: &impl Resource) -> bool {
        version(other).is_some_and(|theirs| Some(theirs) <= version(&**self.agent.borrow()))
    }

    /// Takes a newer Agent, and gives the old one.
    pub(super) fn replace(&self, newer: Arc<Agent>) -> Arc<Agent> {
        if newer.presence().answered > self.agent().presence().answered {
            lock(&self.presence).hear(Instant::now());
        }
        self.agent.send_replace(newer)
    }

    /// Its Agent is gone. Its poll ends, and finds that the host must enrol again.
    pub(super) fn close(&self) {
        self.is_closed.store(true, SeqCst);
        self.agent.send_modify(|_| {});
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }

    pub(super) fn is_connected(&self) -> bool {
        lock(&self.presence).is_connected(Instant::now())
    }
}

//! The Agents in memory, with the indexes that requests need.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use kube::ResourceExt;
use muster_assisted_api::resources::{Agent, Condition};
use tokio::sync::watch;

use super::presence::Presence;
use crate::cluster::{lock, version};

/// A namespace and a name in it.
pub(crate) type Address = (String, String);

/// One host.
pub(crate) struct Slot {
    pub(crate) address: Address,
    /// The newest Agent known. Held polls subscribe to it.
    pub(crate) agent: watch::Sender<Arc<Agent>>,
    pub(super) presence: Mutex<Presence>,
    /// Held while the Agent is being updated.
    pub(super) turn: tokio::sync::Mutex<()>,
    /// Whether a reconcile is waiting for its turn.
    pub(super) is_queued: AtomicBool,
    /// Whether the last reconcile must be repeated although nothing changes.
    pub(super) needs_retry: AtomicBool,
    /// Whether it waits only for other installs to end.
    pub(super) needs_room: AtomicBool,
    /// Counts the times that its poll was cut short to see whether it is alive.
    pub(crate) probes: watch::Sender<u64>,
}

impl Slot {
    pub(crate) fn agent(&self) -> Arc<Agent> {
        Arc::clone(&self.agent.borrow())
    }

    pub(super) fn is_connected(&self) -> bool {
        lock(&self.presence).is_connected(Instant::now())
    }
}

/// What changed for whom.
#[derive(Default)]
pub(super) struct Change {
    /// Whether the Agent was newer than the one known.
    pub(super) is_news: bool,
    /// Other hosts whose hostname has gained or lost a rival.
    pub(super) rivals: Vec<Arc<Slot>>,
}

#[derive(Default)]
pub(super) struct Registry {
    slots: HashMap<Address, Arc<Slot>>,
    by_key_hash: HashMap<String, Address>,
    /// Approved hosts, by namespace and hostname.
    by_hostname: HashMap<Address, BTreeSet<String>>,
    /// Hosts by namespace and MAC address.
    by_mac: HashMap<Address, BTreeSet<String>>,
    installing: BTreeSet<Address>,
}

impl Registry {
    pub(super) fn get(&self, address: &Address) -> Option<Arc<Slot>> {
        self.slots.get(address).cloned()
    }

    pub(super) fn by_key_hash(&self, key_hash: &str) -> Option<Arc<Slot>> {
        self.get(self.by_key_hash.get(key_hash)?)
    }

    pub(super) fn with_mac(&self, namespace: &str, mac: &str) -> Vec<Arc<Slot>> {
        let names =
            self.by_mac.get(&(namespace.into(), mac.to_ascii_lowercase())).into_iter().flatten();
        names.filter_map(|name| self.get(&(namespace.into(), name.clone()))).collect()
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = &Arc<Slot>> {
        self.slots.values()
    }

    /// Hosts that are writing their disks now. One that lost power keeps nobody waiting.
    pub(super) fn active_installs(&self) -> usize {
        self.installing
            .iter()
            .filter_map(|address| self.slots.get(address))
            .filter(|slot| slot.is_connected())
            .count()
    }

    /// Another approved host in the namespace of `address` that has `hostname`.
    pub(super) fn hostname_rival(
        &self,
        (namespace, name): &Address,
        hostname: &str,
    ) -> Option<String> {
        self.by_hostname
            .get(&(namespace.clone(), hostname.into()))?
            .iter()
            .find(|other| *other != name)
            .cloned()
    }

    /// Takes in `agent`, unless a newer one is known: our own writes come back before the watch reports them.
    pub(super) fn put(&mut self, agent: Agent) -> (Arc<Slot>, Change) {
        let address = address(&agent);

        let mut change = Change { is_news: true, rivals: Vec::new() };
        let agent = Arc::new(agent);
        let (slot, old) = match self.get(&address) {
            Some(slot)
                if version(&*agent).is_some_and(|new| Some(new) <= version(&*slot.agent())) =>
            {
                return (slot, Change::default());
            }
            Some(slot) => {
                let old = slot.agent.send_replace(Arc::clone(&agent));
                (slot, Some(old))
            }
            None => {
                let was_connected = agent.condition("Connected").is_some_and(Condition::is_true);
                let slot = Arc::new(Slot {
                    address: address.clone(),
                    agent: watch::Sender::new(Arc::clone(&agent)),
                    presence: Mutex::new(Presence::new(Instant::now(), was_connected)),
                    turn: tokio::sync::Mutex::default(),
                    is_queued: AtomicBool::default(),
                    needs_retry: AtomicBool::default(),
                    needs_room: AtomicBool::default(),
                    probes: watch::Sender::default(),
                });
                self.slots.insert(address.clone(), Arc::clone(&slot));
                (slot, None)
            }
        };
        change.rivals = self.reindex(&address, old.as_deref(), Some(&agent));
        (slot, change)
    }

    /// Forgets `gone`, unless another Agent has taken its name since.
    pub(super) fn remove(&mut self, gone: &Agent) -> Change {
        let address = address(gone);
        let Some(slot) = self.get(&address).filter(|slot| slot.agent().uid() == gone.uid()) else {
            return Change::default();
        };
        self.slots.remove(&address);
        // Its poll ends, and the next one finds that it must enrol again.
        slot.probes.send_modify(|count| *count += 1);
        Change { is_news: true, rivals: self.reindex(&address, Some(&slot.agent()), None) }
    }

    fn reindex(
        &mut self,
        address: &Address,
        old: Option<&Agent>,
        new: Option<&Agent>,
    ) -> Vec<Arc<Slot>> {
        if let Some(key_hash) =
            old.and_then(key_hash).filter(|hash| self.by_key_hash.get(*hash) == Some(address))
        {
            self.by_key_hash.remove(key_hash);
        }
        if let Some(key_hash) = new.and_then(key_hash) {
            self.by_key_hash.insert(key_hash.into(), address.clone());
        }
        if new.and_then(|agent| agent.record()?.running_install()).is_some() {
            self.installing.insert(address.clone());
        } else {
            self.installing.remove(address);
        }

        let (namespace, name) = address;
        if old.map(macs) != new.map(macs) {
            for key in old
                .into_iter()
                .flat_map(macs)
                .map(|mac| (namespace.clone(), mac.to_ascii_lowercase()))
            {
                if self
                    .by_mac
                    .get_mut(&key)
                    .is_some_and(|names| names.remove(name) && names.is_empty())
                {
                    self.by_mac.remove(&key);
                }
            }
            for mac in new.into_iter().flat_map(macs) {
                self.by_mac
                    .entry((namespace.clone(), mac.to_ascii_lowercase()))
                    .or_default()
                    .insert(name.clone());
            }
        }
        let (old_name, new_name) = (old.and_then(claimed_hostname), new.and_then(claimed_hostname));
        let mut affected = Vec::new();
        for (hostname, is_claimed) in
            [(&old_name, false), (&new_name, true)].into_iter().filter(|_| old_name != new_name)
        {
            let Some(key) = hostname.clone().map(|hostname| (namespace.clone(), hostname)) else {
                continue;
            };
            let claimants = self.by_hostname.entry(key.clone()).or_default();
            claimants.remove(name);
            // Where several others claim it, they stay rivals whatever this host does.
            if claimants.len() == 1 {
                affected.extend(claimants.iter().map(|other| (namespace.clone(), other.clone())));
            }
            if is_claimed {
                claimants.insert(name.clone());
            } else if claimants.is_empty() {
                self.by_hostname.remove(&key);
            }
        }
        affected.iter().filter_map(|address| self.get(address)).collect()
    }
}

pub(super) fn address(agent: &Agent) -> Address {
    (agent.namespace().unwrap_or_default(), agent.name_any())
}

pub(crate) fn key_hash(agent: &Agent) -> Option<&str> {
    Some(&agent.record()?.enrolment.as_ref()?.key_hash)
}

/// The hostname that the Agent's host is to have.
pub(super) fn hostname(agent: &Agent) -> String {
    agent
        .spec
        .request()
        .hostname_for(agent.status.as_ref().and_then(|status| status.inventory.as_ref()))
        .into()
}

fn claimed_hostname(agent: &Agent) -> Option<String> {
    agent.spec.approved.then(|| hostname(agent)).filter(|hostname| !hostname.is_empty())
}

fn macs(agent: &Agent) -> &[String] {
    agent
        .record()
        .and_then(|record| record.enrolment.as_ref())
        .map_or(&[], |enrolment| &enrolment.identity.mac_addresses)
}

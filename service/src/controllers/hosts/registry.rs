//! The Agents in memory, with the indexes that requests need.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use kube::ResourceExt;
use kube::core::{ObjectMeta, PartialObjectMetaExt};
use kube::runtime::reflector::store::Writer;
use kube::runtime::watcher::Event;
use muster_assisted_api::resources::{Agent, labels};
use muster_lifecycle::operator::claimed_hostnames;

use super::AgentName;
use super::slot::Slot;
use crate::platform::handlers::Change;
use crate::platform::k8s::{Address, address};
use crate::platform::reflector::{Index, ready_writer};

/// Among the facts that hosts are found by: the BareMetalHost whose ISO one booted.
pub(super) const BOOTED_BY: &str = "BareMetalHost";

/// A change of an Agent.
pub(super) struct News {
    pub(super) change: Change<Agent>,
    /// Other hosts whose hostname has gained or lost a rival.
    pub(super) rivals: Vec<Arc<Slot>>,
}

#[derive(Default)]
pub(super) struct Registry {
    slots: HashMap<Address, Arc<Slot>>,
    pub(super) names: Writer<AgentName>,
    by_key_hash: HashMap<Box<str>, Arc<Slot>>,
    /// Hosts that are approved or installed.
    by_hostname: Index<String>,
    /// Across namespaces. Every host has several, so these share its slot where an `Index` would copy its address.
    by_fact: HashMap<Box<str>, Vec<Arc<Slot>>>,
    /// By InfraEnv. A name stands here from just before its Agent is made.
    unapproved: Index<String>,
    installing: BTreeSet<Address>,
}

impl Registry {
    pub(super) fn new() -> Self {
        Self { names: ready_writer(), ..Self::default() }
    }

    pub(super) fn get(&self, address: &Address) -> Option<Arc<Slot>> {
        self.slots.get(address).cloned()
    }

    pub(super) fn by_key_hash(&self, key_hash: &str) -> Option<Arc<Slot>> {
        self.by_key_hash.get(key_hash).cloned()
    }

    /// The hosts that have any of `facts`, in order. An empty namespace is all of them.
    pub(super) fn with_facts<'a>(
        &self,
        namespace: &str,
        facts: impl Iterator<Item = (&'static str, &'a str)>,
    ) -> Vec<Arc<Slot>> {
        let found = facts.filter_map(|fact| self.by_fact.get(&*fact_key(fact))).flatten();
        let found = found.filter(|slot| namespace.is_empty() || slot.address.0 == namespace);
        let distinct: BTreeMap<_, _> = found.map(|slot| (&slot.address, slot)).collect();
        distinct.into_values().cloned().collect()
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = &Arc<Slot>> {
        self.slots.values()
    }

    /// Hosts that are writing their disks now. One that lost power keeps nobody waiting.
    pub(super) fn installing(&self) -> impl Iterator<Item = Arc<Agent>> {
        self.installing
            .iter()
            .filter_map(|address| self.slots.get(address))
            .filter(|slot| slot.is_connected())
            .map(|slot| slot.agent())
    }

    /// Another host in the namespace of `address` that claims `hostname`.
    pub(super) fn hostname_rival(
        &self,
        (namespace, name): &Address,
        hostname: &str,
    ) -> Option<String> {
        self.by_hostname.get(namespace, hostname).find(|other| *other != name).cloned()
    }

    /// Counts a host that is about to be made among the InfraEnv's unapproved ones, unless there are `limit` already.
    pub(super) fn reserve(&mut self, address: &Address, infra_env: &str, limit: usize) -> bool {
        let has_room = self.unapproved.get(&address.0, infra_env).len() < limit;
        if has_room {
            self.unapproved.shift(&address.0, &address.1, &[], &[infra_env.into()]);
        }
        has_room
    }

    /// Ends a reservation, whether or not its host was made.
    pub(super) fn release(&mut self, address: &Address, infra_env: &str) {
        let made = self.get(address).map(|slot| unapproved_in(&slot.agent())).unwrap_or_default();
        self.unapproved.shift(&address.0, &address.1, &[infra_env.into()], &made);
    }

    /// Takes in `agent`, unless a newer one is known: our own writes come back before the watch reports them.
    pub(super) fn put(&mut self, mut agent: Agent) -> (Arc<Slot>, Option<News>) {
        muster_lifecycle::managers::keep_only_editors(&mut agent);
        let (address, agent) = (address(&agent), Arc::new(agent));
        let (slot, old) = match self.get(&address) {
            Some(slot) if slot.has_seen(&*agent) => return (slot, None),
            Some(slot) => {
                let old = slot.replace(Arc::clone(&agent));
                (slot, Some(old))
            }
            None => {
                let slot = Arc::new(Slot::new(Arc::clone(&agent)));
                self.names.apply_watcher_event(&Event::Apply(name_of(&address)));
                self.slots.insert(address.clone(), Arc::clone(&slot));
                (slot, None)
            }
        };
        let rivals = self.reindex(&slot, old.as_deref(), Some(&agent));
        (slot, Some(News { change: Change { old, new: Some(agent) }, rivals }))
    }

    /// Forgets an Agent, unless another has taken its name since.
    pub(super) fn remove(&mut self, address: &Address, uid: Option<&str>) -> Option<News> {
        let slot = self.get(address).filter(|slot| slot.agent().metadata.uid.as_deref() == uid)?;
        self.slots.remove(address);
        self.names.apply_watcher_event(&Event::Delete(name_of(address)));
        slot.close();
        let rivals = self.reindex(&slot, Some(&slot.agent()), None);
        Some(News { change: Change { old: Some(slot.agent()), new: None }, rivals })
    }

    fn reindex(
        &mut self,
        slot: &Arc<Slot>,
        old: Option<&Agent>,
        new: Option<&Agent>,
    ) -> Vec<Arc<Slot>> {
        let address = &slot.address;
        if old.and_then(Agent::enrolment) != new.and_then(Agent::enrolment) {
            self.reindex_enrolment(slot, old, new);
        }
        if new.and_then(|agent| agent.record()?.running_install()).is_some() {
            self.installing.insert(address.clone());
        } else {
            self.installing.remove(address);
        }
        let both = |keys: fn(&Agent) -> Vec<String>| {
            [old, new].map(|agent| agent.map(keys).unwrap_or_default())
        };
        let [before, after] = both(unapproved_in);
        self.unapproved.shift(&address.0, &address.1, &before, &after);
        let [before, after] = both(claimed_hostnames);
        self.by_hostname.shift(&address.0, &address.1, &before, &after);

        let (namespace, name) = address;
        let sole_rival = |hostname: &String| {
            let mut others =
                self.by_hostname.get(namespace, hostname).filter(|other| *other != name);
            // Where several others claim it, they stay rivals whatever this host does.
            let sole = others.next().filter(|_| others.next().is_none())?;
            self.get(&(namespace.clone(), sole.clone()))
        };
        before.iter().chain(&after).filter(|_| before != after).filter_map(sole_rival).collect()
    }

    fn reindex_enrolment(&mut self, slot: &Arc<Slot>, old: Option<&Agent>, new: Option<&Agent>) {
        let is_own = |other: &Arc<Slot>| Arc::ptr_eq(slot, other);
        if let Some(key_hash) = old.and_then(key_hash)
            && self.by_key_hash.get(key_hash).is_some_and(is_own)
        {
            self.by_key_hash.remove(key_hash);
        }
        self.by_key_hash.extend(new.and_then(key_hash).map(|it| (it.into(), Arc::clone(slot))));
        for fact in old.into_iter().flat_map(facts) {
            let Entry::Occupied(mut slots) = self.by_fact.entry(fact) else { continue };
            slots.get_mut().retain(|other| !is_own(other));
            if slots.get().is_empty() {
                slots.remove();
            }
        }
        for fact in new.into_iter().flat_map(facts) {
            self.by_fact
                .entry(fact)
                .or_insert_with(|| Vec::with_capacity(1))
                .push(Arc::clone(slot));
        }
    }
}

fn name_of(address: &Address) -> AgentName {
    let (namespace, name) = (Some(address.0.clone()), Some(address.1.clone()));
    ObjectMeta { namespace, name, ..ObjectMeta::default() }.into_response_partial()
}

pub(crate) fn key_hash(agent: &Agent) -> Option<&str> {
    Some(&agent.enrolment()?.key_hash)
}

fn unapproved_in(agent: &Agent) -> Vec<String> {
    agent
        .labels()
        .get(labels::INFRA_ENV)
        .filter(|_| !agent.spec.approved)
        .cloned()
        .into_iter()
        .collect()
}

fn facts(agent: &Agent) -> Vec<Box<str>> {
    let Some(enrolment) = agent.enrolment() else { return Vec::new() };
    let booted_by = enrolment.booted_by.iter().map(|it| (BOOTED_BY, it.bare_metal_host.as_str()));
    enrolment.identity.facts().chain(booted_by).map(fact_key).collect()
}

fn fact_key((name, fact): (&str, &str)) -> Box<str> {
    [name, " ", &fact.to_ascii_lowercase()].concat().into()
}

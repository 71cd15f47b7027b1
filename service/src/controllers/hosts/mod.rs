//! The Agent controller: keeps every host in memory, and is the only writer of an Agent's status.

mod contact;
mod effects;
mod enrol;
pub(crate) mod frozen;
mod labels;
pub(crate) mod queries;
mod readopt;
mod registry;
mod slot;
mod surroundings;
mod triggers;
mod update;

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

pub(crate) use enrol::Enrolled;
pub(crate) use frozen::Frozen;
use kube::ResourceExt;
use kube::api::ApiResource;
use kube::core::PartialObjectMeta;
use kube::runtime::reflector::Store;
use muster_assisted_api::identity::Identity;
use muster_assisted_api::resources::{Agent, BareMetalHost};
use muster_lifecycle::BootTarget;
use muster_lifecycle::sharing::{self, SHARERS_PER_INSTALL};
use prometheus_client::metrics::counter::Counter;
pub(crate) use registry::key_hash;
pub(crate) use slot::Slot;
use tokio::sync::Semaphore;
pub(crate) use update::{Holder, UpdateError};

use self::queries::Queries;
use self::registry::{News, Registry};
use crate::controllers::infra_envs::InfraEnvs;
use crate::controllers::profiles::ImageCache;
use crate::platform::Platform;
use crate::platform::controller::{Builder, Queue};
use crate::platform::handlers::{Change, Handlers};
use crate::platform::k8s::{self, Address, Raw, lock};
use crate::platform::limits::Rate;
use crate::platform::options::Options;
use crate::platform::reflector::Cache;

/// Enough to fill the store's batches. More would only cost memory here, and connections on a cluster.
const PARALLEL_UPDATES: u16 = 32;

const LOOK_UPS_PER_SECOND: u32 = 100;

/// All that a controller's store holds of an Agent. Its [`Slot`] has the rest, which is often newer than the watch.
pub(crate) type AgentName = PartialObjectMeta<Agent>;

/// Every host.
pub(crate) struct Hosts {
    pub(crate) platform: Arc<Platform>,
    pub(crate) infra_envs: Arc<InfraEnvs>,
    pub(crate) images: Arc<ImageCache>,
    pub(crate) queries: Queries,
    pub(crate) changes: Handlers<Change<Agent>>,
    /// Called when the service begins to stop.
    pub(crate) stops: Handlers<()>,
    /// Of OS images, to hosts.
    pub(crate) image_bytes_sent: Counter,
    registry: Mutex<Registry>,
    queue: Queue,
    announcements: Semaphore,
    /// For requests from hosts that write to the store.
    pub(crate) reports: Semaphore,
    look_ups: Rate,
    max_installs: usize,
    max_unapproved: usize,
    /// Held from counting the installs to recording a new one.
    starting: tokio::sync::Mutex<()>,
    /// The hosts that wait only for other installs to end.
    waiting: Mutex<BTreeSet<Address>>,
    is_stopping: AtomicBool,
}

impl Hosts {
    /// Returns once the Agents that exist are known.
    pub(crate) async fn start(
        platform: &Arc<Platform>,
        infra_envs: Arc<InfraEnvs>,
        images: Arc<ImageCache>,
        options: &Options,
    ) -> Arc<Self> {
        let registry = Registry::new();
        let controller = Builder::new(registry.names.as_reader());
        let this = Arc::new(Self {
            platform: Arc::clone(platform),
            infra_envs,
            images,
            queries: Queries::default(),
            changes: Handlers::default(),
            stops: Handlers::default(),
            image_bytes_sent: Counter::default(),
            registry: Mutex::new(registry),
            queue: controller.queue.clone(),
            announcements: Semaphore::new(PARALLEL_UPDATES.into()),
            reports: Semaphore::new(PARALLEL_UPDATES.into()),
            look_ups: Rate::per_second(LOOK_UPS_PER_SECOND),
            max_installs: options.max_installs,
            max_unapproved: options.max_unapproved,
            starting: tokio::sync::Mutex::default(),
            waiting: Mutex::default(),
            is_stopping: AtomicBool::default(),
        });
        this.add_triggers();
        // Nothing is decided for a host until its rivals are known.
        platform.scope.follow(&ApiResource::erase::<Agent>(&()), true, "", this.clone()).await;
        controller.run(PARALLEL_UPDATES, Arc::clone(&this), Self::reconcile);
        tokio::spawn(Arc::clone(&this).check_heartbeats());
        tokio::spawn(Arc::clone(&this).sweep_secrets());
        this
    }

    pub(crate) fn names(&self) -> Store<AgentName> {
        lock(&self.registry).names.as_reader()
    }

    pub(crate) fn get(&self, address: &Address) -> Option<Arc<Slot>> {
        lock(&self.registry).get(address)
    }

    pub(crate) fn agents(&self) -> Vec<Arc<Agent>> {
        lock(&self.registry).slots().map(|slot| slot.agent()).collect()
    }

    pub(crate) fn active_installs(&self) -> usize {
        lock(&self.registry).installing().count()
    }

    pub(crate) fn shares(&self, agent: &Agent) -> bool {
        let place = agent.metadata.namespace.as_deref().zip(agent.infra_env());
        let infra_env =
            place.and_then(|(namespace, name)| self.platform.infra_envs.get(namespace, name));
        sharing::shares(agent, infra_env.as_deref())
    }

    /// How much of the limit of installs one on `agent` takes.
    fn weight(&self, agent: &Agent) -> usize {
        if self.shares(agent) { 1 } else { SHARERS_PER_INSTALL }
    }

    /// How much of that limit is left.
    fn room(&self) -> usize {
        let installing = Vec::from_iter(lock(&self.registry).installing());
        let taken = installing.iter().map(|agent| self.weight(agent)).sum();
        self.max_installs.saturating_mul(SHARERS_PER_INSTALL).saturating_sub(taken)
    }

    /// Whether the host with this MAC address should boot its disk.
    pub(crate) fn boots_from_disk(&self, namespace: &str, mac: &str) -> bool {
        let mut agents = self.with_mac(namespace, mac).into_iter().map(|slot| slot.agent());
        agents.any(|agent| {
            agent.record().is_some_and(|record| record.life.boot_target() == BootTarget::Disk)
        })
    }

    /// The hosts that have a port with this address. An empty namespace is all of them.
    pub(crate) fn with_mac(&self, namespace: &str, mac: &str) -> Vec<Arc<Slot>> {
        lock(&self.registry).with_facts(namespace, [(Identity::MAC, mac)].into_iter())
    }

    /// The hosts that have the boot MAC address of `host`, or booted its BMC's own ISO.
    pub(crate) fn candidates_for(&self, host: &BareMetalHost) -> Vec<Arc<Slot>> {
        let ((namespace, name), mac) = (k8s::address(host), host.boot_mac());
        let facts = mac
            .iter()
            .map(|mac| (Identity::MAC, mac.as_str()))
            .chain([(registry::BOOTED_BY, name.as_str())]);
        lock(&self.registry).with_facts(&namespace, facts)
    }

    /// Answers every held poll, so that its host dials another replica at once.
    pub(crate) fn end_polls(&self) {
        self.is_stopping.store(true, SeqCst);
        self.stops.call(&());
        self.all().iter().for_each(|slot| slot.agent.send_modify(|_| {}));
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.is_stopping.load(SeqCst)
    }

    /// Has the host reconciled soon, if it is this replica's.
    fn schedule(&self, slot: &Slot) {
        if self.speaks_for(slot) {
            self.queue.add(slot.address.clone());
        }
    }

    /// Takes in an Agent as the API has it, and says whether that was news.
    fn remember(&self, agent: Agent) -> (Arc<Slot>, bool) {
        let (slot, news) = lock(&self.registry).put(agent);
        self.skip_if_held_by_other_replica(&slot);
        (slot, self.pass_on(news))
    }

    /// The same for our own write. If the watch has reported the Agent's deletion meanwhile, it stays deleted.
    fn remember_written(&self, agent: Agent) {
        let mut registry = lock(&self.registry);
        if registry.get(&k8s::address(&agent)).is_some_and(|slot| slot.agent().uid() == agent.uid())
        {
            let (_, news) = registry.put(agent);
            drop(registry);
            self.pass_on(news);
        }
    }

    /// The same for one that may hold someone else's change, of which the watch will then say nothing.
    fn learn(&self, agent: Agent) {
        if let (slot, true) = self.remember(agent) {
            self.schedule(&slot);
        }
    }

    /// The same for what the watch reports.
    fn take_in(&self, raw: &Raw) {
        let address = k8s::address(raw);
        match self.get(&address) {
            Some(slot) if slot.has_seen(raw) => return,
            // An Agent that was recreated under the same name starts with no state.
            Some(slot) if slot.agent().uid() != raw.uid() => {
                self.remove(&address, slot.agent().metadata.uid.as_deref())
            }
            _ => {}
        }
        // A copy has no spare capacity, and thousands are kept.
        raw.read::<Agent>().iter().for_each(|agent| self.learn(agent.clone()));
    }

    fn pass_on(&self, news: Option<News>) -> bool {
        let Some(News { change, rivals }) = news else { return false };
        rivals.iter().for_each(|rival| self.schedule(rival));
        self.changes.call(&change);
        true
    }

    fn skip_if_held_by_other_replica(&self, slot: &Slot) {
        if !self.speaks_for(slot) {
            slot.defer();
        }
    }

    fn all(&self) -> Vec<Arc<Slot>> {
        lock(&self.registry).slots().cloned().collect()
    }
}

impl Cache for Hosts {
    fn known(&self) -> HashMap<Address, Option<String>> {
        self.agents().iter().map(|agent| (k8s::address(&**agent), agent.uid())).collect()
    }

    fn put(self: Arc<Self>, raw: Raw) {
        let is_busy = |slot: &Arc<Slot>| !slot.has_seen(&raw) && slot.turn.try_lock().is_err();
        let own = self.get(&k8s::address(&raw)).filter(|slot| slot.agent().uid() == raw.uid());
        let Some(slot) = own.filter(is_busy) else { return self.take_in(&raw) };
        // Most likely this is the write under way, whose echo has overtaken its answer and need not be read.
        tokio::spawn(async move {
            let _turn = slot.turn.lock().await;
            if !slot.is_closed() {
                self.take_in(&raw);
            }
        });
    }

    fn remove(&self, address: &Address, uid: Option<&str>) {
        let news = lock(&self.registry).remove(address, uid);
        self.pass_on(news);
    }
}

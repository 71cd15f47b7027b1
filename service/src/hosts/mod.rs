//! The Agent controller: keeps every host in memory, and decides when each is looked at again.

mod enrol;
mod frozen;
mod presence;
mod readopt;
mod registry;
mod update;

use std::collections::HashSet;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub(crate) use enrol::Enrolled;
pub(crate) use frozen::Frozen;
use futures::StreamExt;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use muster_assisted_api::config::Secret;
use muster_assisted_api::resources::{Agent, Condition};
pub(crate) use registry::{Address, Slot, key_hash};
use tokio::sync::{Semaphore, broadcast, oneshot};
pub(crate) use update::{Holder, UpdateError};

use self::registry::{Change, Registry};
use crate::bare_metal::BareMetalHosts;
use crate::classifications::Classifications;
use crate::cluster::{self, lock};
use crate::infra_envs::InfraEnvs;
use crate::profiles::Profiles;

const SWEEP: Duration = Duration::from_secs(2);
const PARALLEL_RECONCILES: usize = 64;

/// Every host.
pub(crate) struct Hosts {
    pub(crate) client: Client,
    pub(crate) infra_envs: Arc<InfraEnvs>,
    pub(crate) profiles: Arc<Profiles>,
    pub(crate) bare_metal: BareMetalHosts,
    classifications: Classifications,
    registry: Mutex<Registry>,
    reconciles: Semaphore,
    max_installs: usize,
    /// Held from counting the installs to recording a new one.
    starting: tokio::sync::Mutex<()>,
}

impl Hosts {
    /// Returns once the Agents that exist are known.
    pub(crate) async fn start(
        client: Client,
        infra_envs: Arc<InfraEnvs>,
        profiles: Arc<Profiles>,
        max_installs: usize,
    ) -> anyhow::Result<Arc<Self>> {
        let classifications = Classifications::start(client.clone()).await?;
        let bare_metal = BareMetalHosts::load(client.clone()).await?;
        let this = Arc::new(Self {
            bare_metal,
            client,
            infra_envs,
            profiles,
            classifications,
            registry: Mutex::default(),
            reconciles: Semaphore::new(PARALLEL_RECONCILES),
            max_installs,
            starting: tokio::sync::Mutex::default(),
        });
        tokio::spawn(Arc::clone(&this).follow(this.infra_envs.changes.subscribe()));
        tokio::spawn(Arc::clone(&this).follow(this.profiles.changes.subscribe()));
        tokio::spawn(Arc::clone(&this).follow(this.classifications.changes.subscribe()));
        let (listed, is_listed) = oneshot::channel();
        tokio::spawn(Arc::clone(&this).watch(listed));
        let _ = is_listed.await;
        tokio::spawn(Arc::clone(&this).sweep());
        Ok(this)
    }

    pub(crate) fn get(&self, address: &Address) -> Option<Arc<Slot>> {
        lock(&self.registry).get(address)
    }

    /// The host whose agent holds `key`, which counts as a sign of life.
    pub(crate) fn authenticate(self: &Arc<Self>, key: &Secret) -> Option<Arc<Slot>> {
        let slot = lock(&self.registry).by_key_hash(&key.hash())?;
        lock(&slot.presence).hear(Instant::now());
        if !shows_connected(&slot.agent()) {
            self.schedule(&slot);
        }
        Some(slot)
    }

    /// Whether the host with this MAC address is installed, with nothing more asked of it.
    pub(crate) fn has_installed(&self, namespace: &str, mac: &str) -> bool {
        let agents = self.with_mac(namespace, mac).into_iter().map(|slot| slot.agent());
        agents.into_iter().any(|agent| {
            agent.record().is_some_and(|record| record.belongs_on_disk(&agent.spec.request()))
        })
    }

    pub(crate) fn with_mac(&self, namespace: &str, mac: &str) -> Vec<Arc<Slot>> {
        lock(&self.registry).with_mac(namespace, mac)
    }

    /// Has the host reconciled soon. Calls that come before its turn are merged.
    fn schedule(self: &Arc<Self>, slot: &Arc<Slot>) {
        if slot.is_queued.swap(true, SeqCst) {
            return;
        }
        let (this, slot) = (Arc::clone(self), Arc::clone(slot));
        tokio::spawn(async move {
            let _permit = this.reconciles.acquire().await;
            match this.reconcile(&slot).await {
                Ok(()) | Err(UpdateError::Gone) => {}
                Err(error) => {
                    tracing::warn!(
                        "cannot update the Agent {}/{}: {error}",
                        slot.address.0,
                        slot.address.1
                    );
                    slot.needs_retry.store(true, SeqCst);
                }
            }
        });
    }

    /// Takes in an Agent as the API has it.
    fn remember(self: &Arc<Self>, agent: Agent) -> (Arc<Slot>, bool) {
        let (slot, change) = lock(&self.registry).put(agent);
        (slot, self.tell_rivals(change))
    }

    fn forget(self: &Arc<Self>, agent: &Agent) {
        let change = lock(&self.registry).remove(agent);
        self.tell_rivals(change);
    }

    fn tell_rivals(self: &Arc<Self>, change: Change) -> bool {
        change.rivals.iter().for_each(|rival| self.schedule(rival));
        change.is_news
    }

    fn all(&self) -> Vec<Arc<Slot>> {
        lock(&self.registry).slots().cloned().collect()
    }

    async fn watch(self: Arc<Self>, listed: oneshot::Sender<()>) {
        let mut listed = Some(listed);
        let mut unlisted = HashSet::new();
        let config = watcher::Config::default().page_size(100);
        let mut events =
            watcher(Api::<Agent>::all(self.client.clone()), config).default_backoff().boxed();
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Apply(agent)) => {
                    if let (slot, true) = self.remember(agent) {
                        self.schedule(&slot);
                    }
                }
                Ok(watcher::Event::Delete(agent)) => self.forget(&agent),
                Ok(watcher::Event::Init) => {
                    unlisted = self.all().iter().map(|slot| slot.address.clone()).collect()
                }
                Ok(watcher::Event::InitApply(agent)) => {
                    unlisted.remove(&self.remember(agent).0.address);
                }
                Ok(watcher::Event::InitDone) => {
                    unlisted
                        .drain()
                        .filter_map(|address| self.get(&address))
                        .for_each(|slot| self.forget(&slot.agent()));
                    self.all().iter().for_each(|slot| self.schedule(slot));
                    listed.take().map(|listed| listed.send(()));
                }
                Err(error) => tracing::warn!("cannot watch the Agents: {error}"),
            }
        }
    }

    /// Reconciles the hosts of each namespace that `changes` names.
    async fn follow(self: Arc<Self>, mut changes: broadcast::Receiver<String>) {
        loop {
            let namespace = match changes.recv().await {
                Ok(namespace) => Some(namespace),
                Err(broadcast::error::RecvError::Lagged(_)) => None,
                Err(broadcast::error::RecvError::Closed) => return,
            };
            let is_affected = |slot: &&Arc<Slot>| {
                namespace.as_ref().is_none_or(|changed| *changed == slot.address.0)
            };
            self.all().iter().filter(is_affected).for_each(|slot| self.schedule(slot));
        }
    }

    /// Looks for what changes by time alone.
    async fn sweep(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP).await;
            self.classifications
                .count(&self.all().iter().map(|slot| slot.agent()).collect::<Vec<_>>())
                .await;
            let now = cluster::now();
            let mut room = self.max_installs.saturating_sub(lock(&self.registry).active_installs());
            for slot in self.all() {
                let agent = slot.agent();
                let install = agent.record().and_then(|record| record.install.as_ref());
                if let Some(running) = install.filter(|install| install.stage.may_write()) {
                    self.profiles.cache.keep(&running.image_checksum);
                }
                let is_overdue = install.is_some_and(|install| install.is_overdue(now));
                let has_room = room > 0 && slot.needs_room.load(SeqCst);
                room -= usize::from(has_room);
                if has_room
                    || slot.needs_retry.load(SeqCst)
                    || slot.is_connected() != shows_connected(&agent)
                    || (is_overdue && agent.condition("BootOverdue").is_none())
                {
                    self.schedule(&slot);
                }
            }
        }
    }
}

fn shows_connected(agent: &Agent) -> bool {
    agent.condition("Connected").is_some_and(Condition::is_true)
}

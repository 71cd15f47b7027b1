//! The BareMetalHost controller. Each host has a task of its own, so a slow BMC delays no other.

mod login;
mod tend;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use muster_assisted_api::resources::{Agent, BareMetalHost};
use serde_json::json;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use crate::cluster::{self, Address, Cluster, Mirror, lock};
use crate::hosts::Hosts;

/// How long a host that has written its disk waits for its BMC to eject the ISO.
const EJECT_PATIENCE: jiff::SignedDuration = jiff::SignedDuration::from_secs(120);

/// Every BareMetalHost.
pub(crate) struct BareMetalHosts {
    pub(crate) objects: Arc<Mirror<BareMetalHost>>,
    /// For the tag in each ISO URL that a BMC was given, whether that URL has been asked for.
    fetches: Mutex<HashMap<String, bool>>,
}

impl BareMetalHosts {
    pub(crate) async fn load(cluster: &Cluster) -> Self {
        Self { objects: cluster.mirror("").await, fetches: Mutex::default() }
    }

    /// Notes that the ISO URL with `tag` was asked for. A replica that does not lead says so through the status.
    pub(crate) fn note_fetch(&self, cluster: &Cluster, tag: &str) {
        if let Some(is_fetched) = lock(&self.fetches).get_mut(tag) {
            *is_fetched = true;
            return;
        }
        let is_news = |host: &Arc<BareMetalHost>| {
            host.status.as_ref().is_some_and(|status| !status.history.iso_fetched)
                && self::tag(host) == tag
        };
        let Some(host) = self.objects.all().into_iter().find(is_news) else { return };
        let api = cluster::beside::<BareMetalHost>(&cluster.client, &*host);
        let patch = Patch::Merge(json!({"status": {"history": {"isoFetched": true}}}));
        // A BMC reads the ISO in many pieces, and each is another try.
        tokio::spawn(async move {
            api.patch_status(&host.name_any(), &PatchParams::default(), &patch).await
        });
    }

    /// Whether the host of `agent` must wait with its reboot, because its BMC has yet to eject the ISO.
    pub(crate) fn delays_reboot(&self, agent: &Agent) -> bool {
        let host = agent.paired_with().and_then(|name| self.objects.get(&agent.namespace()?, name));
        let install = agent.record().and_then(|record| record.install.as_ref());
        host.zip(install).is_some_and(|(host, install)| {
            host.is_ejecting_after(&install.id)
                && cluster::now().duration_since(install.stage_start_time) < EJECT_PATIENCE
        })
    }

    /// Another BareMetalHost of the namespace that has the same boot MAC address.
    fn rival(&self, host: &BareMetalHost) -> Option<String> {
        let mac = host.boot_mac()?;
        let is_rival = |other: &Arc<BareMetalHost>| {
            other
                .spec
                .boot_mac_address
                .as_ref()
                .is_some_and(|theirs| theirs.eq_ignore_ascii_case(&mac))
                && other.metadata.uid != host.metadata.uid
        };
        self.objects
            .within(&host.namespace()?)
            .into_iter()
            .find(is_rival)
            .map(|other| other.name_any())
    }
}

/// Stands in a host's ISO URL, so that a fetch shows which BMC made it.
fn tag(host: &BareMetalHost) -> &str {
    host.metadata.uid.as_deref().and_then(|uid| uid.get(..8)).unwrap_or_default()
}

/// Keeps one task running for each BareMetalHost while this replica leads. A task ends by itself when its object
/// goes; no finalizer holds that up.
pub(crate) async fn supervise(hosts: Arc<Hosts>) {
    let (this, replicas, wake) =
        (&hosts.bare_metal, &hosts.cluster.replicas, Arc::new(Notify::new()));
    for changes in [&this.objects.changes, &replicas.changes] {
        let wake = Arc::clone(&wake);
        changes.for_each(move |_| wake.notify_one());
    }
    let mut tasks: HashMap<Address, JoinHandle<()>> = HashMap::new();
    loop {
        tasks.retain(|_, task| !task.is_finished());
        if replicas.is_leader() {
            // By name, so that a recreated object waits until the old one's task has let go of the BMC.
            for object in this.objects.all() {
                tasks
                    .entry(cluster::address(&*object))
                    .or_insert_with(|| tokio::spawn(tend::run(Arc::clone(&hosts), object)));
            }
        } else {
            // Also in the middle of an action: the next leader is about to begin.
            tasks.values().for_each(JoinHandle::abort);
            lock(&this.fetches).clear();
        }
        let _ = tokio::time::timeout(Duration::from_secs(1), wake.notified()).await;
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

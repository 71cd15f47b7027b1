//! The BareMetalHost controller. Each host has a task of its own, so a slow BMC delays no other.

mod login;
mod tend;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Api, Client, ResourceExt};
use muster_assisted_api::resources::{Agent, BareMetalHost};
use tokio::sync::broadcast;
use tokio::task::JoinHandle;

use crate::cluster::{self, lock};
use crate::hosts::Hosts;

/// How long a host that has written its disk waits for its BMC to eject the ISO.
const EJECT_PATIENCE: jiff::SignedDuration = jiff::SignedDuration::from_secs(120);

/// Every BareMetalHost.
pub(crate) struct BareMetalHosts {
    objects: Store<BareMetalHost>,
    changes: broadcast::Sender<String>,
    /// For the tag in each ISO URL that a BMC was given, whether that URL has been asked for.
    fetches: Mutex<HashMap<String, bool>>,
}

impl BareMetalHosts {
    pub(crate) async fn load(client: Client) -> anyhow::Result<Self> {
        let (objects, changes) = cluster::mirror(Api::all(client)).await?;
        Ok(Self { objects, changes, fetches: Mutex::default() })
    }

    pub(crate) fn note_fetch(&self, tag: &str) {
        if let Some(is_fetched) = lock(&self.fetches).get_mut(tag) {
            *is_fetched = true;
        }
    }

    /// Whether the host of `agent` must wait with its reboot, because its BMC has yet to eject the ISO.
    pub(crate) fn delays_reboot(&self, agent: &Agent) -> bool {
        let reference = |name| ObjectRef::new(name).within(&agent.namespace().unwrap_or_default());
        let host = agent.paired_with().and_then(|name| self.objects.get(&reference(name)));
        let install = agent.record().and_then(|record| record.install.as_ref());
        host.zip(install).is_some_and(|(host, install)| {
            host.is_ejecting_after(&install.id)
                && cluster::now().duration_since(install.stage_start_time) < EJECT_PATIENCE
        })
    }

    /// Another BareMetalHost of the namespace that has the same boot MAC address.
    fn rival(&self, host: &BareMetalHost) -> Option<String> {
        let mac = host.boot_mac()?;
        let is_rival = |other: &BareMetalHost| {
            other
                .spec
                .boot_mac_address
                .as_ref()
                .is_some_and(|theirs| theirs.eq_ignore_ascii_case(&mac))
                && other.metadata.namespace == host.metadata.namespace
                && other.metadata.uid != host.metadata.uid
        };
        self.objects.find(is_rival).map(|other| other.name_any())
    }
}

/// Keeps one task running for each BareMetalHost. A task ends by itself when its object goes; no finalizer holds that up.
pub(crate) async fn supervise(hosts: Arc<Hosts>) {
    let mut changes = hosts.bare_metal.changes.subscribe();
    let mut tasks: HashMap<ObjectRef<BareMetalHost>, JoinHandle<()>> = HashMap::new();
    loop {
        tasks.retain(|_, task| !task.is_finished());
        // By name, so that a recreated object waits until the old one's task has let go of the BMC.
        for object in hosts.bare_metal.objects.state() {
            tasks
                .entry(ObjectRef::from_obj(&*object))
                .or_insert_with(|| tokio::spawn(tend::run(Arc::clone(&hosts), object)));
        }
        let _ = tokio::time::timeout(Duration::from_secs(2), changes.recv()).await;
        tokio::time::sleep(Duration::from_millis(50)).await;
        changes = changes.resubscribe();
    }
}

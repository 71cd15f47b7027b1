//! The controller of hosted control planes. It runs each as confined processes of the service's own, or on Kubernetes as pods.

mod door;
mod egress;
mod etcd;
mod folder;
mod in_pod;
mod keys;
mod plane;
mod pods;
mod process;
mod processes;
mod running;
mod workload;

use std::collections::HashMap;
use std::fs::File;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, ensure};
pub(crate) use door::Door;
pub(crate) use etcd::check as check_snapshot;
pub use in_pod::in_pod;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use kube::runtime::controller::Action;
use muster_assisted_api::resources::{ControlPlaneState, ControlPlaneStatus, HostedCluster};
use muster_lifecycle::clusters::control_plane::etcd_urls;
use muster_lifecycle::clusters::pods::Pods;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use uuid::Uuid;

use self::folder::Folder;
use self::keys::Keys;
pub(crate) use self::keys::secret_name as keys_secret;
use self::plane::Plane;
use self::pods::{Management, Standing};
use crate::controllers::hosts::Hosts;
use crate::controllers::releases::ProgramCache;
use crate::platform::Platform;
use crate::platform::controller::Builder;
use crate::platform::k8s::{self, lock};
use crate::platform::options::{Options, Storage};
use crate::platform::site::addresses::Addresses;
use crate::platform::site::pki::Trust;

const FIRST_PORT: u16 = 6443;

/// Of one cluster at once. Each takes as much of the disk as its etcd does.
const MAX_SNAPSHOTS: usize = 2;

/// Between looks at a control plane that is starting, and at any other. Each look at pods costs a dozen requests.
const PACE_OF_PROCESSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(3)];
const PACE_OF_PODS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(10)];

pub(crate) struct ControlPlanes {
    platform: Arc<Platform>,
    hosts: Arc<Hosts>,
    pub(crate) cache: Arc<ProgramCache>,
    folder: PathBuf,
    /// The address that the service listens on, and its name or address as hosts dial it.
    listen: IpAddr,
    host: String,
    /// Where the service has no disk of its own to keep them on.
    management: Option<Management>,
    /// How many may run.
    limit: usize,
    /// By the id of their cluster.
    planes: Mutex<HashMap<Uuid, Entry>>,
    /// The ports that were handed out, which a status may not show yet.
    ports: Mutex<HashMap<String, u16>>,
}

#[derive(Clone)]
struct Entry {
    plane: Arc<tokio::sync::Mutex<Plane>>,
    door: Arc<Door>,
    snapshots: Arc<Semaphore>,
}

impl ControlPlanes {
    pub(crate) fn start(
        hosts: &Arc<Hosts>,
        cache: Arc<ProgramCache>,
        folder: PathBuf,
        (addresses, trust): (&Addresses, &Arc<Trust>),
        options: &Options,
    ) -> anyhow::Result<Arc<Self>> {
        let (platform, url) = (&hosts.platform, url::Url::parse(&addresses.hosts)?);
        let this = Arc::new(Self {
            platform: Arc::clone(platform),
            hosts: Arc::clone(hosts),
            cache,
            folder,
            listen: addresses.bound.ip(),
            host: url.host_str().unwrap_or_default().into(),
            management: (options.storage != Storage::Embedded).then(|| Management {
                client: platform.client.clone(),
                trust: Arc::clone(trust),
                url,
                image: options.control_plane_image.clone(),
                is_in_cluster: options.storage == Storage::Pod,
            }),
            limit: options.max_control_planes,
            planes: Mutex::default(),
            ports: Mutex::default(),
        });
        let controller = Builder::of(&platform.hosted_clusters, &platform.replicas);
        platform.releases.changes.add(
            &(Arc::clone(platform), controller.queue.clone()),
            |(platform, queue), _| {
                queue.add_all(platform.hosted_clusters.all());
            },
        );
        // Only a deletion that is seen removes data. A folder that no object names may be waiting for a restore.
        platform.hosted_clusters.changes.add(&this, |this, change| {
            let is_gone = |old: &&Arc<HostedCluster>| {
                change.new.as_ref().is_none_or(|new| new.uid() != old.uid())
            };
            if let Some(id) =
                change.old.as_ref().filter(is_gone).and_then(|old| old.id().parse().ok())
            {
                tokio::spawn(Arc::clone(this).remove(id));
            }
        });
        controller.run(0, Arc::clone(&this), Self::reconcile);
        Ok(this)
    }

    pub(crate) fn folder(&self, cluster: Uuid) -> Folder {
        Folder::of(&self.folder, cluster)
    }

    /// Only the replica that leads has one.
    pub(crate) fn door(&self, cluster: &str) -> Option<Arc<Door>> {
        Some(Arc::clone(&lock(&self.planes).get(&cluster.parse().ok()?)?.door))
    }

    /// A checked snapshot of the etcd of `cluster`. The permit is to be kept for as long as the file is.
    pub(crate) async fn snapshot(
        &self,
        cluster: &HostedCluster,
    ) -> anyhow::Result<(File, OwnedSemaphorePermit)> {
        let (id, port) = (cluster.id().parse()?, cluster.control_plane().map_or(0, |it| it.port));
        let entry = lock(&self.planes).get(&id).cloned().context("the service does not run it")?;
        let permit = entry.snapshots.try_acquire_owned().ok();
        let permit = permit.context("other snapshots of it are being taken; try again")?;
        let keys = Keys::ensure(&self.platform.client, cluster, false).await?;
        let pods = self.management.as_ref().map(|_| Pods::of(cluster)).transpose()?;
        let members = etcd_urls(pods.as_ref(), port);
        Ok((etcd::snapshot(&self.folder(id), &keys, &members).await?.into_file(), permit))
    }

    async fn reconcile(self: Arc<Self>, cluster: Arc<HostedCluster>) -> kube::Result<Action> {
        let Ok(id) = cluster.id().parse() else { return Ok(Action::await_change()) };
        if !cluster.is_hosted() || !self.platform.replicas.is_leader() {
            let entry = lock(&self.planes).remove(&id);
            if let Some(entry) = entry {
                entry.plane.lock().await.stop().await;
            }
            return Ok(Action::await_change());
        }
        let stored = cluster.control_plane().cloned();
        let mut status = match self.entry(id, &cluster) {
            Ok(entry) => {
                let mut plane = entry.plane.lock().await;
                if !plane.is_deleted {
                    plane.advance(&self, &cluster).await;
                }
                plane.status.clone()
            }
            Err(why) => {
                let (state, message) = (ControlPlaneState::Failed, why.to_string());
                ControlPlaneStatus { state, message, ..stored.clone().unwrap_or_default() }
            }
        };
        status.observed_generation = cluster.metadata.generation.unwrap_or_default();
        if stored.as_ref() != Some(&status) {
            // The pools' controller writes the rest of the status, and must not make this write fail.
            let patch =
                json!({"metadata": {"uid": cluster.uid()}, "status": {"controlPlane": status}});
            let api = k8s::namespaced_api::<HostedCluster>(&self.platform.client, &*cluster);
            api.patch_status(&cluster.name_any(), &PatchParams::default(), &Patch::Merge(patch))
                .await?;
        }
        let [busy, idle] = if self.management.is_some() { PACE_OF_PODS } else { PACE_OF_PROCESSES };
        Ok(Action::requeue(if status.state == ControlPlaneState::Starting { busy } else { idle }))
    }

    fn entry(&self, id: Uuid, cluster: &HostedCluster) -> anyhow::Result<Entry> {
        let limit = self.limit;
        let mut planes = lock(&self.planes);
        if let Some(entry) = planes.get(&id) {
            return Ok(entry.clone());
        }
        // Under the lock, so that a deletion either shows here or finds the entry.
        let (namespace, name) = k8s::address(cluster);
        ensure!(
            self.platform
                .hosted_clusters
                .get(&namespace, &name)
                .is_some_and(|it| it.id() == cluster.id()),
            "it is deleted"
        );
        // At a start of the service, those that hold data come before those that were refused.
        let holds_data =
            |it: &HostedCluster| it.control_plane().is_some_and(|it| !it.version.is_empty());
        let others = self.platform.hosted_clusters.all();
        let others = others.iter().filter(|it| {
            holds_data(it) || it.id().parse().is_ok_and(|id: Uuid| planes.contains_key(&id))
        });
        ensure!(
            holds_data(cluster) || others.count() < limit,
            "the service runs {limit} control planes already; delete a cluster, or raise --max-control-planes"
        );
        let (door, status) =
            (Arc::<Door>::default(), cluster.control_plane().cloned().unwrap_or_default());
        let plane = Plane {
            folder: self.folder(id),
            door: Arc::clone(&door),
            standing: Standing::default(),
            status,
            running: None,
            is_ready: false,
            is_deleted: false,
        };
        Ok(planes
            .entry(id)
            .or_insert(Entry {
                plane: Arc::new(plane.into()),
                door,
                snapshots: Semaphore::new(MAX_SNAPSHOTS).into(),
            })
            .clone())
    }

    /// The port that was `asked` for, or else the first that no other cluster has and that `is_free`.
    fn claim_port(
        &self,
        cluster: &HostedCluster,
        asked: Option<u16>,
        is_free: impl Fn(u16) -> bool,
    ) -> anyhow::Result<u16> {
        let (mut ports, all) = (lock(&self.ports), self.platform.hosted_clusters.all());
        let others = all.iter().filter(|it| it.id() != cluster.id());
        let taken =
            Vec::from_iter(others.filter_map(|it| {
                ports.get(it.id()).copied().or(it.control_plane().map(|it| it.port))
            }));
        let mut candidates = asked.map_or(FIRST_PORT..=u16::MAX, |port| port..=port);
        let port = candidates.find(|port| !taken.contains(port) && is_free(*port)).with_context(|| {
            format!("the port {} is taken on the service's machine; free it, or set spec.hosted.port to another", asked.unwrap_or(FIRST_PORT))
        })?;
        ports.insert(cluster.id().into(), port);
        Ok(port)
    }

    async fn remove(self: Arc<Self>, id: Uuid) {
        let entry = lock(&self.planes).remove(&id);
        if let Some(entry) = entry {
            let mut plane = entry.plane.lock().await;
            plane.is_deleted = true;
            plane.stop().await;
            plane.door.tunnels.retain(|_| false);
        }
        lock(&self.ports).remove(&id.to_string());
        match tokio::fs::remove_dir_all(self.folder(id).path("")).await {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                tracing::warn!("cannot delete the data of the control plane {id}: {error}");
            }
            _ => {}
        }
    }
}

//! Bringing one control plane to what its HostedCluster asks for.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use kube::ResourceExt;
use muster_assisted_api::resources::{ControlPlaneState, ControlPlaneStatus, HostedCluster};
use muster_assisted_api::text;
use muster_lifecycle::Notice;
use muster_lifecycle::clusters::control_plane::{self, Networks, PROGRAMS, Settings};
use muster_lifecycle::clusters::pods::Pods;
use muster_lifecycle::clusters::release::{self, Use};
use muster_lifecycle::pools::{Endpoint, node_name};

use super::folder::{Folder, Programs, TO_RESTORE};
use super::keys::Keys;
use super::pods::{AwaitsAddress, Exposure, Standing};
use super::processes::{self, DATA_IS_MISSING};
use super::running::Running;
use super::{ControlPlanes, Door, etcd, workload};
use crate::platform::k8s::{self, lock};
use crate::platform::sandbox::OWN_FOLDER;

pub(super) struct Plane {
    pub(super) folder: Folder,
    pub(super) door: Arc<Door>,
    /// What the object's status is to say. The reflector's copy may lag.
    pub(super) status: ControlPlaneStatus,
    pub(super) running: Option<Running>,
    /// Whether its API was ready at the last look.
    pub(super) is_ready: bool,
    /// Of its pods, if it has any.
    pub(super) standing: Standing,
    pub(super) is_deleted: bool,
}

impl Plane {
    /// Its pods go on, as Kubernetes runs those.
    pub(super) async fn stop(&mut self) {
        self.is_ready = false;
        if let Some(processes) = self.running.take().and_then(|running| running.processes) {
            processes.stop().await;
        }
    }

    /// A control plane that runs goes on as it is when an edit is refused.
    pub(super) async fn advance(&mut self, all: &ControlPlanes, cluster: &HostedCluster) {
        let refusal = self.start_as_asked(all, cluster).await.err();
        let is_refused = refusal.as_ref().is_some_and(|why| !why.is::<AwaitsAddress>());
        let fault = self.look_after(all, cluster).await.err();
        let complaint = self.complaint();
        let is_set_up = !self.status.applied.is_empty()
            && self
                .running
                .as_ref()
                .is_some_and(|it| it.settings.version.to_string() == self.status.version);
        self.status.state = match &self.running {
            _ if complaint.is_some() => ControlPlaneState::Failed,
            Some(_) if self.is_ready && is_set_up => ControlPlaneState::Running,
            Some(_) if self.is_ready && (is_refused || fault.is_some()) => {
                ControlPlaneState::Failed
            }
            None if is_refused => ControlPlaneState::Failed,
            _ => ControlPlaneState::Starting,
        };
        let remarks = refusal.iter().chain(&fault).map(|why| format!("{why:#}"));
        let remarks = complaint.or(self.standing.remark.clone()).into_iter().chain(remarks);
        self.status.message = text::plain(&Vec::from_iter(remarks).join(" | "));
        let mut known = lock(&self.door.known);
        (known.has_run, known.is_ready) = (self.has_run(), self.is_ready);
    }

    /// What will not pass without an operator.
    fn complaint(&self) -> Option<String> {
        match &self.running.as_ref()?.processes {
            Some(processes) => processes.complaint(),
            None if self.door.lacks_data() && !self.is_ready => {
                Some(format!("its data is missing from the volumes of its etcd, {DATA_IS_MISSING}"))
            }
            None => self.standing.remark.clone().filter(|_| self.standing.keeps_ending),
        }
    }

    fn has_run(&self) -> bool {
        !self.status.version.is_empty()
    }

    async fn start_as_asked(
        &mut self,
        all: &ControlPlanes,
        cluster: &HostedCluster,
    ) -> anyhow::Result<()> {
        let networks = Networks::of(cluster)?;
        self.folder.create().context("cannot make its folder")?;
        let is_new = !self.has_run() && !self.folder.has_data();
        // Pods that an earlier leader made need their way into the cluster, whatever is wrong here.
        if all.management.is_some() && lock(&self.door.known).token_hash.is_none() {
            let token = Keys::ensure(&all.platform.client, cluster, is_new).await?.pod_token()?;
            let mut known = lock(&self.door.known);
            (known.has_run, known.token_hash) = (self.has_run(), Some(token.hash()));
        }
        // Without its release, it runs from the programs that it has.
        let switched = self.switch_programs(all, cluster).await;
        if switched.is_ok() {
            self.status.release = cluster.release().unwrap_or_default().into();
        }
        let Some(programs) = self.folder.programs() else { return switched };
        let settings = self.settings(all, cluster, networks, &programs).await?;
        if self.running.as_ref().is_none_or(|running| running.settings != settings) {
            let keys = Keys::ensure(&all.platform.client, cluster, is_new).await?;
            self.stop().await;
            if settings.pods.is_none() {
                processes::prepare_data(&self.folder, &programs, &settings, self.has_run()).await?;
            }
            let (old, new) = (&self.status.url, settings.endpoint.url());
            if self.has_run() && *old != new {
                let message = format!(
                    "Its API moves to {new}, and nodes that have joined still dial {old}. Set spec.apiServerAddress to that and lead it here, or replace them"
                );
                k8s::publish(
                    &all.platform.client,
                    cluster,
                    Notice::warning("AddressChanged", message),
                );
            }
            (self.status.port, self.status.url) = (settings.port, settings.endpoint.url());
            self.running =
                Some(Running::start(&self.folder, settings, keys, &self.door.tunnels).await?);
        }
        switched
    }

    fn wanted_programs(all: &ControlPlanes, cluster: &HostedCluster) -> anyhow::Result<Programs> {
        let object = all.platform.release_of(cluster);
        let status = release::usable(cluster, object.as_deref())?;
        let mut manifests = HashSet::new();
        let files = status.files.iter().filter(|file| match Use::of(&file.name) {
            // It is for the whole cluster, although a release may list it for each architecture.
            Some(Use::Manifest) => manifests.insert(file.name.clone()),
            found => {
                file.architecture == std::env::consts::ARCH
                    && (found == Some(Use::ControlPlane) || file.name == "kubeadm")
            }
        });
        let programs = Programs {
            version: status.version.clone().unwrap_or_default(),
            files: files.cloned().collect(),
        };
        if let Some(missing) = PROGRAMS.into_iter().find(|name| !programs.has(name)) {
            bail!(
                "its release has no {missing} for {}; add it, or name another release",
                std::env::consts::ARCH
            );
        }
        control_plane::check_version(programs.version.parse()?)?;
        Ok(programs)
    }

    async fn switch_programs(
        &mut self,
        all: &ControlPlanes,
        cluster: &HostedCluster,
    ) -> anyhow::Result<()> {
        let (wanted, linked) = (Self::wanted_programs(all, cluster)?, self.folder.programs());
        if linked.as_ref() == Some(&wanted) {
            return Ok(());
        }
        let sources = wanted.sources(&all.cache)?;
        if self.has_run() {
            let from = linked.as_ref().map_or(&self.status.version, |it| &it.version).clone();
            // Pods may not have reached the version that is linked.
            for from in [&from, &self.status.version] {
                release::check_upgrade(from.parse()?, wanted.version.parse()?)?;
            }
            // A member that is a pod copies its own data.
            if from != wanted.version && linked.is_some() && self.folder.has_data() {
                let waits = || format!("its upgrade to {} waits for a snapshot", wanted.version);
                let running = self.running.as_ref().with_context(waits)?;
                let members = control_plane::etcd_urls(None, self.status.port);
                let snapshot = etcd::snapshot(&self.folder, &running.keys, &members)
                    .await
                    .with_context(waits)?;
                snapshot.as_file().sync_all()?;
                snapshot.persist(self.folder.path(&format!("before-{}.db", wanted.version)))?;
            }
            if from != wanted.version {
                let message = format!(
                    "Its control plane goes from {from} to {}, after a snapshot",
                    wanted.version
                );
                k8s::publish(&all.platform.client, cluster, Notice::normal("Upgrading", message));
            }
        }
        self.stop().await;
        self.folder.link(&wanted, &sources)
    }

    async fn settings(
        &self,
        all: &ControlPlanes,
        cluster: &HostedCluster,
        networks: Networks,
        programs: &Programs,
    ) -> anyhow::Result<Settings> {
        let hosted = cluster.spec.hosted.clone().unwrap_or_default();
        let had = Some(self.status.port).filter(|port| *port != 0);
        let (Exposure { host, ports: (port, inner) }, listen, pods) = match &all.management {
            Some(management) => {
                let pods = Pods::of(cluster)?;
                (
                    management.expose(cluster, &pods, had).await?,
                    Ipv4Addr::UNSPECIFIED.into(),
                    Some(pods),
                )
            }
            None => {
                ensure!(
                    hosted.replicas.is_none_or(|count| count == 1),
                    "only a service on Kubernetes runs several replicas; remove spec.hosted.replicas"
                );
                let (asked, held) =
                    (hosted.port.or(had), self.running.as_ref().map(|it| it.settings.port));
                let is_free = |port| TcpListener::bind((all.listen, port)).is_ok();
                let port = match asked {
                    Some(port) if asked == held => port,
                    _ => all.claim_port(cluster, asked, is_free)?,
                };
                (Exposure { host: all.host.clone(), ports: (port, port) }, all.listen, None)
            }
        };
        let mut with_port = cluster.clone();
        with_port.status.get_or_insert_default().control_plane =
            Some(ControlPlaneStatus { port, ..Default::default() });
        let endpoint = Endpoint::of(&with_port, Some(&host))?;
        let own_address: IpAddr = match &self.running {
            Some(running) if running.settings.endpoint == endpoint => running.settings.own_address,
            _ => {
                let host =
                    if pods.is_some() { endpoint.host() } else { host.trim_matches(['[', ']']) };
                let found = tokio::net::lookup_host((host, port)).await;
                let found = found.ok().and_then(|mut all| all.find(SocketAddr::is_ipv4));
                found.with_context(|| format!("{host} has no IPv4 address, which the cluster's pods need to reach its API; change --advertise or spec.apiServerAddress"))?.ip()
            }
        };
        Ok(Settings {
            folder: OWN_FOLDER,
            version: programs.version.parse()?,
            listen: (listen, inner).into(),
            port,
            own_address,
            endpoint,
            networks,
            skipped: hosted.skip_add_ons,
            pods,
        })
    }

    async fn look_after(
        &mut self,
        all: &ControlPlanes,
        cluster: &HostedCluster,
    ) -> anyhow::Result<()> {
        let Some((running, programs)) = self.running.as_mut().zip(self.folder.programs()) else {
            return Ok(());
        };
        running.renew_if_due().await?;
        running.keys.keep(&all.platform.client, cluster).await?;
        let (mut outcome, mut is_current) = (Ok(()), true);
        if let Some((management, pods)) =
            all.management.as_ref().zip(running.settings.pods.as_ref())
        {
            let standing = management.run(cluster, pods, running, &programs).await;
            self.standing = Standing::default();
            outcome = standing.map(|standing| self.standing = standing);
            is_current = self.standing.is_current;
        }
        let answer = running.is_ready().await;
        self.is_ready = matches!(answer, Ok(true));
        if !self.is_ready {
            outcome?;
            ensure!(
                !is_current || running.processes.is_some(),
                "its pods are ready, and {} does not lead to them from the service",
                self.status.url
            );
            return answer.map(drop);
        }
        // The data that it has is newer than any snapshot.
        let _ = std::fs::remove_file(self.folder.path(TO_RESTORE));
        if is_current {
            self.status.version.clone_from(&programs.version);
            self.status.networks = running.settings.networks.to_string();
            let digest = running.digest(&programs);
            if self.status.applied != digest {
                outcome = running.set_up(&programs).await.map(|()| self.status.applied = digest);
            }
        }
        // Pools bind hosts once there is a kubeconfig.
        if !self.status.applied.is_empty() {
            running.keys.publish(&all.platform.client, cluster, &self.status.url).await?;
        }
        let mut hosts = all.hosts.agents();
        hosts.retain(|agent| {
            agent.binding().is_some_and(|it| {
                it.cluster_id == cluster.id() && Some(&it.namespace) == cluster.namespace().as_ref()
            })
        });
        self.door.tunnels.retain(|node| hosts.iter().any(|agent| node_name(agent) == node));
        let (hosts, reserved) =
            (Vec::from_iter(hosts.iter().map(|agent| &**agent)), running.settings.api_names());
        let refusal =
            workload::approve_serving_certificates(&running.client, &hosts, &reserved).await;
        outcome?;
        ensure!(programs.has("kubeadm"), "its release has no kubeadm, so no host can join; add it");
        refusal.unwrap_or_default().map_or(Ok(()), |why| Err(anyhow::Error::msg(why)))
    }
}

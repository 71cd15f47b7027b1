//! One round for one cluster: look, plan, store, act.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::runtime::controller::Action;
use kube::{Api, ResourceExt};
use muster_assisted_api::resources::{
    Agent, HostedCluster, LocalReference, NodePool, NodePoolStatus,
};
use muster_lifecycle::clusters::{node, virtual_ip};
use muster_lifecycle::pools::{self, Absence, PoolsPlan, Situation};
use muster_lifecycle::{Binding, Notice};
use uuid::Uuid;

use super::Pools;
use super::view::View;
use super::workload::Workload;
use crate::controllers::cluster_credentials::{self, Credentials};
use crate::platform::k8s::{self, lock};

/// Between rounds while something is under way that no watch reports: a drain, autoscaling, or a cluster's silence.
const BUSY: Duration = Duration::from_secs(2);
/// Between rounds otherwise, for what changes by time alone, and for the Secrets.
const RESYNC: Duration = Duration::from_secs(30);

/// The changes that come within this long of a round share the next one. It is shorter after a round that has
/// changed something, which usually makes the next step possible, and while a host is out of service for a renewal.
const PAUSE: Duration = Duration::from_secs(1);
const SHORT_PAUSE: Duration = Duration::from_millis(200);

impl Pools {
    pub(super) async fn round(self: Arc<Self>, object: Arc<HostedCluster>) -> kube::Result<Action> {
        let (platform, client) = (&self.hosts.platform, &self.hosts.platform.client);
        let view = View::of(platform, object);
        let View { cluster, pools, machines } = &view;
        if !platform.replicas.is_leader() || cluster.metadata.deletion_timestamp.is_some() {
            lock(&self.workloads).remove(&k8s::address(&**cluster));
            return Ok(Action::await_change());
        }
        if self.give_ids(cluster, pools).await? {
            return Ok(Action::requeue(BUSY));
        }

        // The hosts before the Nodes: a host that has begun to write since has no Node that could be missed.
        let hosts = &self.hosts_of(cluster).await?;
        let (workload, needs_pods) =
            (self.workload(cluster).await?, pools::needs_pods(pools, machines, hosts));
        let seen = match &workload {
            Ok(workload) => workload.look(needs_pods).await,
            Err(why) => Err(why.clone()),
        };
        let release = platform.release_of(cluster);
        let profile_of = |pool: &NodePool| {
            platform.profiles.get(&k8s::address(pool).0, &pool.spec.install_profile_ref.name)
        };
        let needs_programs = !node::need_no_programs(hosts);
        let mut plan = pools::plan(&Situation {
            cluster,
            pools,
            machines,
            hosts,
            control_plane: seen.as_ref().map(|(control_plane, _)| control_plane),
            try_binding: &|agent: &Agent, binding: &Binding| {
                release.iter().try_for_each(|release| node::check_processors(agent, release))?;
                if let Some(pool) = pools.iter().find(|pool| pool.id() == binding.pool_id) {
                    let (profile, ours) =
                        (profile_of(pool).filter(|_| needs_programs), agent.architecture());
                    node::check_image(cluster, pool, profile.as_deref(), release.as_deref(), ours)?;
                }
                self.hosts.try_binding(agent, binding)
            },
            check_join: &|pool: &NodePool| {
                if pool.is_master() {
                    virtual_ip::check_free(cluster, hosts, &platform.hosted_clusters.all())?;
                }
                let profile = profile_of(pool).filter(|_| needs_programs);
                node::check(cluster, pool, profile.as_deref(), release.as_deref())
            },
            target_of: &|pool: &NodePool| {
                pools::target(cluster, profile_of(pool).as_deref(), release.as_deref())
            },
            now: k8s::now(),
        });
        if let Ok(workload) = &workload {
            plan.cluster.certificate_expiry = workload.credentials.expiry();
        }
        if let (Ok(workload), Ok((_, version))) = (&workload, &seen) {
            plan.cluster.version = Some(version.clone());
            match cluster_credentials::publish(client, cluster, &workload.credentials).await {
                Ok(name) => plan.cluster.kubeconfig = Some(LocalReference { name }),
                Err(error) => {
                    tracing::warn!(
                        "cannot store the kubeconfig of the HostedCluster {}: {error:#}",
                        cluster.name_any()
                    )
                }
            }
        }
        let is_acting = !plan.actions.is_empty()
            || plan.cluster.initialiser
                != cluster.status.as_ref().and_then(|it| it.initialiser.clone());
        let mut has_changed = true;
        if (!is_acting || view.is_current(client).await?) && platform.replicas.is_leader() {
            has_changed = self.carry_out(&view, workload.as_deref().ok(), plan).await?;
        }
        let is_renewing =
            hosts.iter().any(|agent| agent.binding().is_some_and(|it| it.renewal.is_some()));
        let pause = if has_changed || is_renewing { SHORT_PAUSE } else { PAUSE };
        tokio::time::sleep(pause).await;
        let is_busy = is_acting || needs_pods || is_renewing || seen.is_err();
        Ok(Action::requeue(if is_busy { BUSY } else { RESYNC } - pause))
    }

    /// Says whether that has changed something.
    async fn carry_out(
        &self,
        view: &View,
        workload: Option<&Workload>,
        mut plan: PoolsPlan,
    ) -> kube::Result<bool> {
        let (client, cluster) = (&self.hosts.platform.client, &*view.cluster);
        let has_news = k8s::store_status(client, cluster, &plan.cluster).await?;
        self.tell_of_cluster(cluster, &plan);
        for machine in &view.machines {
            if let Some(status) = plan.machines.get(&machine.name_any()) {
                k8s::store_status(client, machine, status).await?;
            }
        }
        let has_acted = self.act(view, workload, &mut plan).await;
        for pool in &view.pools {
            if let Some(status) = plan.pools.get(&pool.name_any()) {
                k8s::store_status(client, pool, status).await?;
                pools::notices(pool, status)
                    .into_iter()
                    .for_each(|notice| k8s::publish(client, pool, notice));
            }
        }
        Ok(has_news || has_acted)
    }

    /// True if any lacked one.
    async fn give_ids(&self, object: &HostedCluster, pools: &[NodePool]) -> kube::Result<bool> {
        let client = &self.hosts.platform.client;
        let (new_id, mut has_given) = (|| Uuid::new_v4().to_string(), false);
        if let Some(status) = pools::fresh_start(object, new_id) {
            has_given = k8s::store_status(client, object, &status).await?;
        }
        for pool in pools.iter().filter(|pool| pool.id().is_empty()) {
            let status = NodePoolStatus { id: new_id(), ..pool.status.clone().unwrap_or_default() };
            has_given |= k8s::store_status(client, pool, &status).await?;
        }
        Ok(has_given)
    }

    /// The hosts that the cluster has or may bind.
    async fn hosts_of(&self, object: &HostedCluster) -> kube::Result<Vec<Arc<Agent>>> {
        let (own, theirs) = (object.namespace().unwrap_or_default(), object.agent_namespace());
        let platform = &self.hosts.platform;
        let secrets = Api::<Secret>::namespaced(platform.client.clone(), theirs);
        let has_consent = own != theirs
            && !platform.infra_envs.within(theirs).is_empty()
            && secrets.get_opt(&pools::consent_secret(&own)).await?.is_some();
        let is_its = |agent: &Agent| {
            agent.binding().is_some_and(|binding| {
                binding.cluster_id == object.id() && binding.namespace == own
            })
        };
        let is_allowed = |agent: &Agent| {
            let infra_env = agent.enrolment().and_then(|enrolment| {
                self.hosts.platform.infra_envs.get(theirs, &enrolment.infra_env)
            });
            infra_env.is_some_and(|infra_env| {
                let listed = infra_env.spec.allowed_pool_namespaces.as_ref();
                listed.map_or(has_consent, |listed| listed.contains(&own))
            })
        };
        let mut hosts = self.hosts.agents();
        hosts.retain(|agent| is_its(agent) || agent.metadata.namespace.as_deref() == Some(theirs));
        hosts.retain(|agent| own == theirs || is_its(agent) || is_allowed(agent));
        hosts.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        Ok(hosts)
    }

    async fn workload(
        &self,
        object: &HostedCluster,
    ) -> kube::Result<Result<Arc<Workload>, Absence>> {
        let invalid = |error: anyhow::Error| Absence::Invalid(format!("{error:#}"));
        let credentials = match Credentials::ensure(&self.hosts.platform.client, object).await {
            Ok(credentials) => credentials,
            Err(error) => {
                return error.downcast().map_or_else(|error| Ok(Err(invalid(error))), Err);
            }
        };
        let address = k8s::address(object);
        let known = lock(&self.workloads).get(&address).cloned();
        if let Some(workload) = known.filter(|workload| workload.credentials == credentials) {
            return Ok(Ok(workload));
        }
        let workload = Workload::connect(credentials, self.queue.clone(), address.clone()).await;
        let workload = workload.map(Arc::new).map_err(invalid);
        lock(&self.workloads).extend(workload.clone().ok().map(|workload| (address, workload)));
        Ok(workload)
    }

    fn tell_of_cluster(&self, object: &HostedCluster, plan: &PoolsPlan) {
        let before = object.status.clone().unwrap_or_default();
        let chosen = plan
            .cluster
            .initialiser
            .as_ref()
            .filter(|chosen| before.initialiser.as_ref() != Some(chosen));
        let notices = [
            chosen.map(|chosen| {
                Notice::normal(
                    "InitialiserChosen",
                    format!("The host {} is to form the cluster", chosen.agent),
                )
            }),
            (plan.cluster.formed && !before.formed)
                .then(|| Notice::normal("Available", "The cluster's API answers")),
        ];
        notices
            .into_iter()
            .flatten()
            .for_each(|notice| k8s::publish(&self.hosts.platform.client, object, notice));
    }
}

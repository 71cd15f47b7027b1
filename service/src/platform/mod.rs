//! What the controllers and the API stand on.

pub(crate) mod access;
pub(crate) mod audit;
pub(crate) mod backend;
pub(crate) mod controller;
pub(crate) mod handlers;
pub(crate) mod k8s;
pub(crate) mod limits;
pub(crate) mod media_urls;
pub(crate) mod options;
pub(crate) mod ownership;
pub(crate) mod reflector;
pub(crate) mod replicas;
pub(crate) mod sandbox;
pub(crate) mod site;

use std::sync::Arc;

use kube::Client;
use muster_assisted_api::resources::{
    AgentClassification, BareMetalHost, HostedCluster, InfraEnv, InstallProfile, KubernetesRelease,
    Machine, NodePool,
};
use muster_lifecycle::bare_metal;

use self::reflector::{Reflector, Scope};
use self::replicas::Replicas;

/// The Kubernetes API, with one reflector for each kind that several parts of the service read.
pub(crate) struct Platform {
    pub(crate) client: Client,
    pub(crate) replicas: Arc<Replicas>,
    pub(crate) scope: Scope,
    /// Whether the API adds the operator's token to the name of a field manager.
    pub(crate) names_users: bool,
    pub(crate) infra_envs: Arc<Reflector<InfraEnv>>,
    pub(crate) profiles: Arc<Reflector<InstallProfile>>,
    pub(crate) classifications: Arc<Reflector<AgentClassification>>,
    /// By [`bare_metal::keys`], by the name of their InfraEnv, and by the tag in their ISO's URL.
    pub(crate) bare_metal_hosts: Arc<Reflector<BareMetalHost>>,
    /// By the namespace that they take hosts from.
    pub(crate) hosted_clusters: Arc<Reflector<HostedCluster>>,
    pub(crate) releases: Arc<Reflector<KubernetesRelease>>,
    /// By the name of their cluster.
    pub(crate) pools: Arc<Reflector<NodePool>>,
    /// By the name of their cluster, and by the id of their pool.
    pub(crate) machines: Arc<Reflector<Machine>>,
}

impl Platform {
    /// The release that `cluster` names, if it exists.
    pub(crate) fn release_of(&self, cluster: &HostedCluster) -> Option<Arc<KubernetesRelease>> {
        self.releases.get("", cluster.release()?)
    }

    /// Returns once the objects that exist are known.
    async fn load(scope: Scope, replicas: Arc<Replicas>, names_users: bool) -> Arc<Self> {
        let bare_metal_keys = |host: &BareMetalHost| {
            let own =
                host.infra_env().map(str::to_owned).into_iter().chain([media_urls::tag(host)]);
            own.chain(bare_metal::keys(host)).collect()
        };
        let machine_keys =
            |it: &Machine| vec![it.spec.cluster_name.clone(), it.spec.pool_id.clone()];
        Arc::new(Self {
            infra_envs: scope.reflect("").await,
            profiles: scope.reflect("").await,
            classifications: scope.reflect("").await,
            bare_metal_hosts: scope.reflect_by("", bare_metal_keys).await,
            hosted_clusters: scope
                .reflect_by("", |it: &HostedCluster| vec![it.agent_namespace().into()])
                .await,
            releases: scope.reflect("").await,
            pools: scope.reflect_by("", |it: &NodePool| vec![it.spec.cluster_name.clone()]).await,
            machines: scope.reflect_by("", machine_keys).await,
            client: scope.client.clone(),
            replicas,
            scope,
            names_users,
        })
    }
}

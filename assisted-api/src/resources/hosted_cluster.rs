//! The HostedCluster: a cluster that hosts join.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, LocalReference};

/// Which cluster, and how hosts join it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "muster.internal",
    version = "v1",
    kind = "HostedCluster",
    namespaced,
    shortname = "musterhc"
)]
#[kube(
    status = "HostedClusterStatus",
    doc = "A Kubernetes cluster that NodePools supply with hosts."
)]
#[kube(printcolumn = r#"{"name":"Distribution","type":"string","jsonPath":".spec.distribution"}"#)]
#[kube(printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.version"}"#)]
#[kube(
    printcolumn = r#"{"name":"Kubeconfig","type":"string","jsonPath":".status.kubeconfig.name"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Available","type":"string","jsonPath":".status.conditions[?(@.type==\"Available\")].status"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.conditions[?(@.type==\"Available\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct HostedClusterSpec {
    /// Where its hosts' Agents are; without it, in this namespace. The InfraEnvs of another must allow this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_namespace: Option<String>,
    /// What hosts join with.
    #[serde(default)]
    pub distribution: Distribution,
    /// The API server as hosts dial it: a name or an address, with a port if that is not 6443. Without it, the kubeconfig's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_server_address: Option<String>,
    /// A Secret with an administrator's kubeconfig for an existing control plane. Without it, a master pool forms one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubeconfig_ref: Option<LocalReference>,
    /// For an existing RKE2 or k3s cluster: a Secret with the key `token`, and `agent-token` if workers have their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub join_token_ref: Option<LocalReference>,
    /// The KubernetesRelease whose programs hosts are given. Without it, their image must hold them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release_ref: Option<LocalReference>,
    /// Has the service run the control plane, from the programs of `releaseRef`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hosted: Option<Hosted>,
    /// A registry that hosts try first for every container image, as an HTTP or HTTPS URL. It needs `releaseRef`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registry_mirror: Option<String>,
    /// Has the servers of a cluster that Muster forms hold `apiServerAddress` themselves. That must be an IP address.
    #[serde(rename = "virtualIP", skip_serializing_if = "Option::is_none")]
    pub virtual_ip: Option<VirtualIp>,
    /// Raise it to give up the first server of a cluster that has never formed, and begin again with new keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub formation_attempt: Option<u32>,
}

/// The settings of kube-vip, which announces the address from one server at a time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct VirtualIp {
    /// The servers' interface, as their installed system names it. Without it, that of the default route.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interface: Option<String>,
    /// kube-vip's container image. Without it, upstream's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
}

/// The settings of a control plane that the service runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Hosted {
    /// The port that its API listens on. Without it, the first free one from 6443, or on Kubernetes a node port.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1024, max = 65535))]
    pub port: Option<u16>,
    /// The pods' network, by default `10.244.0.0/16`. It cannot be changed later.
    #[serde(rename = "podCIDR", skip_serializing_if = "Option::is_none")]
    pub pod_cidr: Option<String>,
    /// The Services' network, by default `10.96.0.0/12`. It cannot be changed later.
    #[serde(rename = "serviceCIDR", skip_serializing_if = "Option::is_none")]
    pub service_cidr: Option<String>,
    /// The add-ons that you bring yourself.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skip_add_ons: Vec<AddOn>,
    /// On Kubernetes: how many pods each program has, 1 or 3. It cannot be changed later.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 3))]
    pub replicas: Option<u8>,
    /// On Kubernetes: the StorageClass of etcd's volumes. It is read only when they are made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,
}

/// What is installed into a hosted cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum AddOn {
    /// kube-proxy, as kubeadm installs it.
    KubeProxy,
    /// CoreDNS, as kubeadm installs it.
    Coredns,
    /// The release's manifests.
    PodNetwork,
}

/// How a control plane that the service runs stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ControlPlaneStatus {
    /// Whether it runs.
    pub state: ControlPlaneState,
    /// What it waits for, or what is wrong and the way out.
    pub message: String,
    /// The port that its API listens on; 0 until it has one.
    pub port: u16,
    /// Its API, as hosts dial it.
    pub url: String,
    /// The version that last ran. It is empty until the control plane holds data.
    pub version: String,
    /// The release whose programs it has.
    pub release: String,
    /// The `metadata.generation` that this is about.
    pub observed_generation: i64,
    /// The networks of its pods and of its Services, once it holds data.
    pub networks: String,
    /// A digest of the settings and add-ons that were last installed into it.
    pub applied: String,
}

/// Whether a control plane runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ControlPlaneState {
    /// Its API does not answer yet.
    #[default]
    Starting,
    /// Its API answers.
    Running,
    /// It cannot start, or one of its programs keeps ending.
    Failed,
}

/// A way to make a Kubernetes node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Distribution {
    /// `kubeadm join`, as a worker.
    #[default]
    Kubeadm,
    /// RKE2.
    Rke2,
    /// k3s.
    K3s,
}

impl Distribution {
    /// Its name in manifests, which is also that of its program.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kubeadm => "kubeadm",
            Self::Rke2 => "rke2",
            Self::K3s => "k3s",
        }
    }
}

/// How a cluster stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HostedClusterStatus {
    /// The `metadata.generation` that this status reflects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// What its hosts know it by. Unlike the uid, this survives a restore.
    pub id: String,
    /// The host that forms it. It is stored before that host is bound.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initialiser: Option<Initialiser>,
    /// The `spec.formationAttempt` that its id and its keys belong to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub formation_attempt: Option<u32>,
    /// Whether its API has ever answered. No host is told to form it after that.
    pub formed: bool,
    /// The API server's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// When the first certificate of its kubeconfig expires: the CA's or the administrator's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_expiry: Option<jiff::Timestamp>,
    /// The Secret with an administrator's kubeconfig.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubeconfig: Option<LocalReference>,
    /// The control plane, if the service runs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control_plane: Option<ControlPlaneStatus>,
    /// `Available` says whether its API answers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// The host that forms a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Initialiser {
    /// Its Agent.
    pub agent: String,
    /// That Agent's uid. One that was made again has forgotten whether it wrote its disk.
    pub uid: String,
}

impl HostedCluster {
    /// The namespace of its hosts' Agents.
    pub fn agent_namespace(&self) -> &str {
        let given = self.spec.agent_namespace.as_deref().filter(|name| !name.is_empty());
        given.or(self.metadata.namespace.as_deref()).unwrap_or_default()
    }

    /// Empty until the service has taken it up.
    pub fn id(&self) -> &str {
        self.status.as_ref().map_or("", |status| &status.id)
    }

    /// Whether Muster forms its control plane out of hosts.
    pub fn is_own(&self) -> bool {
        LocalReference::name_in(&self.spec.kubeconfig_ref).is_none() && !self.is_hosted()
    }

    /// Whether the service runs its control plane. One that holds data stays so, whatever becomes of `spec.hosted`.
    pub fn is_hosted(&self) -> bool {
        self.spec.hosted.is_some() || self.control_plane().is_some()
    }

    /// The Secret that its administrator's kubeconfig is published in, unless a user has supplied that.
    pub fn kubeconfig_secret(&self) -> String {
        format!("{}-admin-kubeconfig", self.metadata.name.as_deref().unwrap_or_default())
    }

    /// The name of its KubernetesRelease.
    pub fn release(&self) -> Option<&str> {
        LocalReference::name_in(&self.spec.release_ref)
    }

    /// How its control plane stands, if the service runs that.
    pub fn control_plane(&self) -> Option<&ControlPlaneStatus> {
        let status = self.status.as_ref()?.control_plane.as_ref();
        status.filter(|it| self.spec.hosted.is_some() || !it.version.is_empty())
    }
}

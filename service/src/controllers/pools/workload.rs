//! The API of a cluster that hosts join.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{Node, Pod, Secret, Taint};
use kube::api::{DeleteParams, EvictParams, ListParams, Patch, PatchParams, PostParams};
use kube::config::KubeConfigOptions;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher;
use kube::{Api, Client, Config, Resource};
use muster_assisted_api::resources::Distribution;
use muster_assisted_api::text::plain;
use muster_lifecycle::pools::{self, Absence, ControlPlane};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::controllers::cluster_credentials::Credentials;
use crate::platform::controller::{Queue, RETRY};
use crate::platform::k8s::{self, Address, has_code, lock};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const READ_TIMEOUT: Duration = Duration::from_secs(20);
/// A quiet watch must end before [`READ_TIMEOUT`] does.
const WATCH_SECONDS: u32 = 15;

/// A bootstrap token is renewed for as long as its host has not joined, so it can be short-lived.
const TOKEN_LIFE: SignedDuration = SignedDuration::from_mins(15);
const TOKEN_RENEWAL: Duration = Duration::from_secs(5 * 60);

pub(super) struct Workload {
    pub(super) credentials: Credentials,
    client: Client,
    /// When each bootstrap token's Secret was last renewed.
    renewals: Mutex<HashMap<String, Instant>>,
    /// Holds the watch of its Nodes, which ends when this is dropped.
    _watch: JoinSet<()>,
}

impl Workload {
    /// `cluster` is queued whenever a Node changes, and whenever the Nodes cannot be watched.
    pub(super) async fn connect(
        credentials: Credentials,
        queue: Queue,
        cluster: Address,
    ) -> anyhow::Result<Self> {
        let mut config =
            Config::from_custom_kubeconfig(credentials.parsed()?, &KubeConfigOptions::default())
                .await?;
        // A disruption budget refuses an eviction with a 429, which must not be tried again behind our back.
        (config.connect_timeout, config.read_timeout, config.default_retry) =
            (Some(CONNECT_TIMEOUT), Some(READ_TIMEOUT), false);
        let (client, mut watch) = (Client::try_from(config)?, JoinSet::new());
        let nodes = Api::<PartialObjectMeta<Node>>::all(client.clone());
        let mut events = watcher(nodes, watcher::Config::default().timeout(WATCH_SECONDS)).boxed();
        watch.spawn(async move {
            while let Some(event) = events.next().await {
                queue.add(cluster.clone());
                if event.is_err() {
                    tokio::time::sleep(RETRY).await;
                }
            }
        });
        Ok(Self { credentials, client, renewals: Mutex::default(), _watch: watch })
    }

    /// The control plane, and its version.
    pub(super) async fn look(&self, with_pods: bool) -> Result<(ControlPlane, String), Absence> {
        let distribution = self.credentials.distribution;
        let look = async {
            let version = plain(&self.client.apiserver_version().await?.git_version);
            let nodes = self.list(|node: Node| Some(pools::Node::read(node, distribution))).await?;
            let pods = if with_pods { self.list(pools::Pod::read).await? } else { Vec::new() };
            anyhow::Ok((
                ControlPlane { targets: self.credentials.endpoint.targets(), nodes, pods },
                version,
            ))
        };
        look.await.map_err(|error| {
            let cause = k8s::cause(error.root_cause());
            Absence::Silent(format!("its API does not answer the service: {cause}"))
        })
    }

    /// In pages, so that only what is kept of a large cluster is in memory at once.
    async fn list<K, T>(&self, read: impl Fn(K) -> Option<T>) -> kube::Result<Vec<T>>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug,
    {
        let (api, mut page, mut all) =
            (Api::<K>::all(self.client.clone()), ListParams::default().limit(500), Vec::new());
        loop {
            let list = api.list(&page).await?;
            all.extend(list.items.into_iter().filter_map(&read));
            match list.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => page = page.continue_token(&token),
                None => return Ok(all),
            }
        }
    }

    fn nodes(&self) -> Api<Node> {
        Api::all(self.client.clone())
    }

    fn secrets(&self) -> Api<Secret> {
        Api::namespaced(self.client.clone(), "kube-system")
    }

    pub(super) async fn patch_node(&self, name: &str, patch: Value) -> kube::Result<()> {
        self.nodes().patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
    }

    pub(super) async fn set_out_of_service(&self, name: &str, is_out: bool) -> kube::Result<()> {
        let node = self.nodes().get(name).await?;
        let mut taints = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
        // A Node takes one taint of a key and an effect.
        taints.retain(|taint| taint.key != pools::OUT_OF_SERVICE);
        taints.extend(is_out.then(|| Taint {
            key: pools::OUT_OF_SERVICE.into(),
            value: Some(pools::TAINT_VALUE.into()),
            effect: "NoExecute".into(),
            time_added: Some(k8s::now().into()),
        }));
        let version = node.metadata.resource_version;
        self.patch_node(
            name,
            json!({"metadata": {"resourceVersion": version}, "spec": {"taints": taints}}),
        )
        .await
    }

    pub(super) async fn evict(&self, namespace: &str, pod: &str) -> kube::Result<()> {
        match Api::<Pod>::namespaced(self.client.clone(), namespace)
            .evict(pod, &EvictParams::default())
            .await
        {
            Err(error) if !has_code(&error, 429) => Err(error),
            _ => Ok(()),
        }
    }

    pub(super) async fn remove_member(&self, node: &str) -> kube::Result<()> {
        let annotation = pools::removal_annotation(self.credentials.distribution);
        self.patch_node(node, json!({"metadata": {"annotations": {annotation: "true"}}})).await
    }

    pub(super) async fn delete_node(&self, name: &str, uid: String) -> kube::Result<()> {
        // RKE2 and k3s refuse a new host that has the name and not the password.
        if self.credentials.distribution != Distribution::Kubeadm {
            let password = format!("{name}.node-password.{}", self.credentials.distribution.name());
            match self.secrets().delete(&password, &DeleteParams::default()).await {
                Err(error) if !has_code(&error, 404) => return Err(error),
                _ => {}
            }
        }
        self.nodes().delete(name, &k8s::only_uid(Some(uid))).await.map(drop)
    }

    /// Makes or renews a kubeadm host's bootstrap token.
    pub(super) async fn admit(&self, agent: &str, machine: &str) -> anyhow::Result<()> {
        let Some((id, secret)) = self.credentials.bootstrap_token(agent, machine) else {
            return Ok(());
        };
        let name = token_name(&id);
        if lock(&self.renewals).get(&name).is_some_and(|then| then.elapsed() < TOKEN_RENEWAL) {
            return Ok(());
        }
        let token: Secret = serde_json::from_value(json!({
            "metadata": {"name": name},
            "type": "bootstrap.kubernetes.io/token",
            "stringData": {
                "token-id": id, "token-secret": secret, "expiration": k8s::now().checked_add(TOKEN_LIFE)?,
                "usage-bootstrap-authentication": "true", "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
                "description": format!("For the Machine {machine}"),
            },
        }))?;
        match self.secrets().create(&PostParams::default(), &token).await {
            Err(error) if has_code(&error, 409) => {
                self.secrets().patch(&name, &PatchParams::default(), &Patch::Merge(token)).await
            }
            created => created,
        }?;
        lock(&self.renewals).insert(name, Instant::now());
        Ok(())
    }

    /// Deletes that token. If this fails, it soon expires.
    pub(super) async fn dismiss(&self, agent: &str, machine: &str) {
        if let Some((id, _)) = self.credentials.bootstrap_token(agent, machine) {
            lock(&self.renewals).remove(&token_name(&id));
            let _ = self.secrets().delete(&token_name(&id), &DeleteParams::default()).await;
        }
    }
}

fn token_name(id: &str) -> String {
    format!("bootstrap-token-{id}")
}

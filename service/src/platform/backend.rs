//! Opening the embedded store or a real cluster, and serving what only the embedded store needs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get};
use k8s_openapi::api::core::v1::Service;
use kube::client::ClientBuilder;
use kube::config::KubeConfigOptions;
use kube::{Api, Client, Config};
use muster_assisted_api::config::Secret;
use muster_assisted_api::resources;
use muster_kube_store::{Store, status_response};
use tower::util::MapFutureLayer;

use crate::platform::access::{self, Operators};
use crate::platform::options::Storage;
use crate::platform::ownership::{Owner, Ownership};
use crate::platform::reflector::Scope;
use crate::platform::replicas::Replicas;
use crate::platform::site::data_dir::DataDir;
use crate::platform::{Platform, site};

/// How long a cluster may take to begin its answer. A host's next report waits for its last.
const PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct Backend {
    pub(crate) client: Client,
    pub(crate) operators: Arc<Operators>,
    /// The way to the API in a kubeconfig's terms, unless this service serves it.
    pub(crate) cluster: Option<serde_json::Value>,
    kind: Kind,
}

enum Kind {
    Embedded { store: Store, admin_token: Secret },
    Cluster { ownership: Ownership, is_in_pod: bool },
}

impl Backend {
    pub(crate) async fn open(storage: &Storage, folder: &DataDir) -> anyhow::Result<Self> {
        let mut config = match storage {
            Storage::Embedded => return Self::embedded(folder).await,
            Storage::Pod => Config::incluster().context("cannot use this pod's service account")?,
            Storage::Kubeconfig(path) => {
                let unusable = || format!("cannot use the kubeconfig {}", path.display());
                let file = site::kubeconfig::read_kubeconfig(Some(path)).with_context(unusable)?;
                Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
                    .await
                    .with_context(unusable)?
            }
        };
        // A write that timed out may have been stored. Repeated blindly, it would look like one that lost a race.
        config.default_retry = false;
        let impatient =
            MapFutureLayer::new(
                |answer| async move { tokio::time::timeout(PATIENCE, answer).await? },
            );
        let cluster = Some(site::kubeconfig::cluster_of(&config));
        let client = ClientBuilder::try_from(config)?.with_layer(&impatient).build();
        let ownership = Ownership::read(&client).await?;
        ownership.check()?.iter().for_each(|remark| tracing::warn!("{remark}"));
        let operators = Arc::new(Operators::by_reviews(client.clone()));
        Ok(Self {
            client,
            operators,
            cluster,
            kind: Kind::Cluster { ownership, is_in_pod: *storage == Storage::Pod },
        })
    }

    async fn embedded(folder: &DataDir) -> anyhow::Result<Self> {
        let definitions =
            resources::definitions().iter().map(serde_json::to_value).collect::<Result<_, _>>()?;
        let path = folder.path("store.db");
        // The witness is written once there is a store, also by releases that kept no store.db-revision.
        let opened = if folder.path("witness").exists() {
            Store::reopen(&path, definitions).await
        } else {
            Store::open(&path, definitions).await
        };
        let store = match opened {
            Err(lost @ muster_kube_store::Error::Lost { .. }) => bail!("{lost}. {LOST}"),
            other => other?,
        };
        let client = Client::new(store.router(), "default");
        site::ensure_namespace(&client, site::NAMESPACE)
            .await
            .context("cannot create the service's namespace")?;
        site::witness::suspend_if_copied(folder, &client).await?;
        let admin_token = access::tokens::admin_token(&client).await?;
        let operators = Arc::new(Operators::Tokens(client.clone(), store.clone()));
        Ok(Self { client, operators, cluster: None, kind: Kind::Embedded { store, admin_token } })
    }

    /// The address of the pod's load balancer. A pod's own would die with it, and differs between replicas.
    pub(crate) async fn shared_address(&self) -> anyhow::Result<Option<String>> {
        let Kind::Cluster { is_in_pod: true, .. } = self.kind else { return Ok(None) };
        let service = Api::<Service>::namespaced(self.client.clone(), site::NAMESPACE)
            .get_opt(site::NAME)
            .await?;
        service.as_ref().and_then(balancer_url).map(Some).context(NO_ADDRESS)
    }

    /// Joins the other replicas, if there can be any.
    pub(crate) async fn join(
        &self,
        url: &str,
        namespaces: &[String],
    ) -> anyhow::Result<Arc<Platform>> {
        let (replicas, left_alone) = match &self.kind {
            Kind::Embedded { .. } => (Replicas::alone(&self.client, url).await?, Vec::new()),
            Kind::Cluster { ownership, .. } => (
                Replicas::join(&self.client, url).await?,
                ownership.named(|owner| owner != Owner::Muster),
            ),
        };
        let scope =
            Scope { client: self.client.clone(), namespaces: namespaces.into(), left_alone };
        Ok(Platform::load(scope, replicas, matches!(self.kind, Kind::Embedded { .. })).await)
    }

    /// The Kubernetes API, where it is this service's to serve.
    pub(crate) fn routes(&self) -> Router {
        match &self.kind {
            Kind::Embedded { store, .. } => access::guarded(store, Arc::clone(&self.operators)),
            Kind::Cluster { .. } => Router::new(),
        }
    }

    /// Answers `/readyz`. A cluster's outage does not count: it would take every replica out of the load balancer,
    /// while they still serve waiting hosts and boot media from memory.
    pub(crate) fn readiness(&self) -> MethodRouter {
        let Kind::Embedded { store, .. } = &self.kind else { return get("ok") };
        let store = store.clone();
        get(async move || {
            store.check().await.map(|()| "ok").map_err(|why| {
                status_response(
                    StatusCode::INTERNAL_SERVER_ERROR,
                    "InternalError",
                    &why.to_string(),
                )
            })
        })
    }

    pub(crate) fn admin_token(&self) -> Option<&Secret> {
        let Kind::Embedded { admin_token, .. } = &self.kind else { return None };
        Some(admin_token)
    }

    /// Completes when the service must not go on.
    pub(crate) async fn lost(&self) -> anyhow::Error {
        match &self.kind {
            Kind::Embedded { .. } => std::future::pending().await,
            Kind::Cluster { ownership, .. } => ownership.changed(&self.client).await,
        }
    }

    pub(crate) async fn close(&self) {
        if let Kind::Embedded { store, .. } = &self.kind {
            store.close().await;
        }
    }

    pub(crate) fn end_watches(&self) {
        if let Kind::Embedded { store, .. } = &self.kind {
            store.end_watches();
        }
    }
}

const LOST: &str = "Nothing was changed. Put store.db and store.db-wal back, or start on an empty folder and run \
    `muster restore`. To go on with what is left, delete the files store.db-revision and witness, and \
    also move store.db-wal away if store.db is empty";

const NO_ADDRESS: &str = "the Service muster has no load balancer's address to give to hosts; wait for one, or \
    name a node's with `muster manifest --advertise https://NODE:30443`";

fn balancer_url(service: &Service) -> Option<String> {
    let ingress = service.status.as_ref()?.load_balancer.as_ref()?.ingress.as_ref()?.first()?;
    let port = service.spec.as_ref()?.ports.as_ref()?.first()?.port;
    let host = ingress.hostname.as_ref().or(ingress.ip.as_ref())?;
    Some(if host.contains(':') {
        format!("https://[{host}]:{port}")
    } else {
        format!("https://{host}:{port}")
    })
}

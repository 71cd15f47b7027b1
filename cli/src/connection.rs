//! Finding the service as kubectl would.

use std::fmt::Debug;
use std::path::PathBuf;

use anyhow::Context;
use k8s_openapi::NamespaceResourceScope;
use kube::api::ListParams;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Api, Client, Config, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::places;

#[derive(clap::Args)]
pub(crate) struct Connection {
    /// The kubeconfig [default: $KUBECONFIG, else ~/.kube/config, else that of `muster login` or of a service on this machine]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace [default: that of the kubeconfig's context]
    #[arg(long, short, global = true)]
    pub(crate) namespace: Option<String>,
}

/// A kind that lives in a namespace.
pub(crate) trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + Serialize
        + DeserializeOwned
{
}

/// A way to the API, and the namespace to work in.
pub(crate) struct Site {
    pub(crate) client: Client,
    pub(crate) config: Config,
    pub(crate) namespace: String,
}

impl Site {
    pub(crate) fn server(&self) -> String {
        self.config.cluster_url.to_string().trim_end_matches('/').into()
    }

    pub(crate) fn api<K: Kind>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub(crate) async fn list<K: Kind>(&self) -> kube::Result<Vec<K>> {
        Ok(self.api::<K>().list(&ListParams::default()).await?.items)
    }

    /// Like `list`, but empty where the kind is absent or the operator may not list it.
    pub(crate) async fn list_if_allowed<K: Kind>(&self) -> kube::Result<Vec<K>> {
        match self.list().await {
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => Ok(Vec::new()),
            listed => listed,
        }
    }

    /// Where the service's own routes are. On the embedded store, that is where its API is.
    pub(crate) async fn service_url(&self) -> anyhow::Result<String> {
        Ok(muster_service::status::own_url(&self.client).await?.unwrap_or_else(|| self.server()))
    }
}

impl Connection {
    /// Whether any cluster is named, be it well or badly.
    pub(crate) fn is_configured(&self) -> bool {
        let is_current =
            |file: Kubeconfig| file.current_context.is_some_and(|name| !name.is_empty());
        self.kubeconfig.is_some()
            || self.context.is_some()
            || match Kubeconfig::read() {
                Ok(file) => is_current(file),
                Err(KubeconfigError::FindPath) => false,
                Err(KubeconfigError::ReadConfig(error, _)) => {
                    error.kind() != std::io::ErrorKind::NotFound
                }
                Err(_) => true,
            }
    }

    pub(crate) async fn open(self) -> anyhow::Result<Site> {
        if let Some(job) = crate::job::current() {
            let file = Kubeconfig::from_yaml(&job.kubeconfig)
                .ok()
                .context("the job's kubeconfig is not valid")?;
            let mut config =
                Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
            for (name, value) in &job.headers {
                config.headers.push((name.parse()?, value.parse()?));
            }
            // The service's own proxy is for fetching images.
            config.proxy_url = None;
            return self.site(config);
        }
        let way_out = "cannot find the service; start `muster serve`, or set KUBECONFIG to the kubeconfig in its data \
            folder, or to its cluster's. The package's is for root";
        let is_unsaid = !self.is_configured() && std::env::var_os("KUBECONFIG").is_none();
        let path =
            self.kubeconfig.clone().or_else(|| places::local_kubeconfig().filter(|_| is_unsaid));
        let file = muster_service::read_kubeconfig(path.as_deref()).context(way_out)?;
        let choice =
            KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let mut config = Config::from_custom_kubeconfig(file, &choice).await.context(way_out)?;
        // The API takes it for the field manager, and so the audit log shows it.
        config
            .headers
            .push(("user-agent".parse()?, muster_lifecycle::managers::COMMAND_LINE.parse()?));
        self.site(config)
    }

    fn site(self, config: Config) -> anyhow::Result<Site> {
        let namespace = self.namespace.unwrap_or_else(|| config.default_namespace.clone());
        Ok(Site { client: Client::try_from(config.clone())?, config, namespace })
    }
}

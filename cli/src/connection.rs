//! Finding the service as kubectl would.

use std::path::PathBuf;

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

#[derive(clap::Args)]
pub(crate) struct Connection {
    /// The kubeconfig [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The namespace [default: that of the kubeconfig's context]
    #[arg(long, short, global = true)]
    namespace: Option<String>,
}

impl Connection {
    /// A client, and the namespace to work in.
    pub(crate) async fn open(self) -> anyhow::Result<(Client, String)> {
        let way_out =
            "cannot find the service; set KUBECONFIG to the kubeconfig in its data folder";
        let file = self
            .kubeconfig
            .map_or_else(Kubeconfig::read, Kubeconfig::read_from)
            .context(way_out)?;
        let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
            .await
            .context(way_out)?;
        let namespace = self.namespace.unwrap_or_else(|| config.default_namespace.clone());
        Ok((Client::try_from(config)?, namespace))
    }
}

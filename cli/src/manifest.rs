//! `muster manifest`.

use std::io::Write;
use std::time::Duration;

use anyhow::Context;
use muster_service::manifest::{self, Manifest};

use crate::connection::Connection;

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    connection: Connection,
    /// Print only the CustomResourceDefinitions
    #[arg(long)]
    crds_only: bool,
    /// The image that the Containerfile built, as the cluster can pull it
    #[arg(long, default_value = concat!("localhost/muster:", env!("CARGO_PKG_VERSION")))]
    image: String,
    /// The URL that hosts dial. A port from 30000 to 32767 becomes a node port [default: the load balancer's address]
    #[arg(long, value_name = "URL")]
    advertise: Option<String>,
    /// Also serve boot media over plain HTTP at this URL, for BMCs and iPXE
    #[arg(long, value_name = "URL")]
    media_advertise: Option<String>,
    /// Work, and have rights, in this namespace only. It can be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = crate::objects::name)]
    only_namespace: Vec<String>,
    /// Leave out the kinds that another operator has here, such as Metal3's BareMetalHost
    #[arg(long)]
    skip_foreign: bool,
    /// More flags for `muster serve`
    #[arg(last = true, value_name = "SERVE FLAGS")]
    more: Vec<String>,
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let mut manifest = Manifest::default();
    (manifest.image, manifest.namespaces, manifest.arguments) =
        (arguments.image, arguments.only_namespace, arguments.more);
    (manifest.advertise, manifest.media_advertise) =
        (arguments.advertise, arguments.media_advertise);
    if arguments.connection.is_configured() {
        let client = arguments.connection.open().await?.client;
        let foreign = tokio::time::timeout(
            PATIENCE,
            manifest::foreign_definitions(&client, arguments.skip_foreign),
        )
        .await;
        manifest.without =
            foreign.context("the cluster does not answer, so its CRDs cannot be checked")??;
    } else {
        tracing::warn!(
            "there is no kubeconfig, so no cluster was checked for another operator's CRDs"
        );
    }
    let objects = if arguments.crds_only { manifest.definitions() } else { manifest.objects()? };
    let documents: Vec<_> = objects.iter().map(muster_service::yaml).collect::<Result<_, _>>()?;
    Ok(std::io::stdout().write_all(documents.join("---\n").as_bytes())?)
}

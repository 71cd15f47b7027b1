//! `muster cluster` and `muster kubeconfig`.

mod consent;
mod convert;
mod create;
mod show;

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::Subcommand;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use muster_assisted_api::resources::{Condition, ControlPlaneState, HostedCluster, NodePool};
use muster_assisted_api::text;
use muster_lifecycle::clusters::control_plane::PROGRAMS;
use muster_lifecycle::clusters::release::{check_upgrade, usable};
use serde_json::json;

use crate::connection::{Connection, Site};
use crate::output::{self, Output, count, print};
use crate::{ask, objects, release};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a HostedCluster and its NodePools. They take hosts that are approved and have no profile of their own.
    #[command(after_help = "Examples:
  muster cluster create prod --hosted --release v1.34 --profile debian --workers 2
  muster cluster create edge --distribution k3s --release k3s-1.34 --virtual-ip 192.0.2.10 \\
      --profile debian --servers 3 --workers 5")]
    Create(Box<create::Create>),
    /// List the clusters.
    List(Output),
    /// Show a cluster, its control plane, its pools and their hosts.
    Describe {
        /// The cluster
        name: String,
        #[command(flatten)]
        output: Output,
    },
    /// Print the end of what a program of a hosted control plane has logged.
    Logs {
        /// The cluster
        name: String,
        /// The program
        #[arg(value_parser = PROGRAMS, default_value = "kube-apiserver")]
        program: String,
    },
    /// Give a cluster another release. A hosted control plane is upgraded after a snapshot; its nodes stay as they are until their pools roll out.
    Upgrade {
        /// The cluster
        name: String,
        /// The release, which may be one minor version ahead
        #[arg(long, value_name = "NAME", value_parser = release::name)]
        release: String,
        /// Do not ask, where a pool's policy rolls the release out
        #[arg(long, short)]
        yes: bool,
    },
    /// Give up the first server of a k3s or RKE2 cluster that has never formed, and begin again with new keys.
    Retry {
        /// The cluster
        name: String,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Delete a cluster and its pools. No host is erased or restarted.
    Delete {
        /// The cluster
        name: String,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Print Muster's objects for HyperShift's HostedCluster and NodePools, and name what has no counterpart.
    #[command(after_help = "Example:
  muster cluster convert hypershift.yaml --release v1.34 --profile debian | kubectl apply -f -")]
    Convert(convert::Convert),
}

#[derive(clap::Args)]
pub(crate) struct KubeconfigArguments {
    #[command(flatten)]
    connection: Connection,
    /// The HostedCluster
    cluster: String,
}

pub(crate) async fn kubeconfig(arguments: KubeconfigArguments) -> anyhow::Result<()> {
    let Site { client, namespace, .. } = arguments.connection.open().await?;
    let text = muster_service::cluster_kubeconfig(&client, &namespace, &arguments.cluster).await?;
    output::print_secret(text.expose())
}

pub(crate) async fn run(Arguments { connection, command }: Arguments) -> anyhow::Result<()> {
    match command {
        Command::Create(create) => create.run(connection).await,
        Command::Convert(convert) => convert.run(),
        Command::List(output) => show::list(&connection.open().await?, output).await,
        Command::Describe { name, output } => {
            show::describe(&connection.open().await?, &name, output).await
        }
        Command::Logs { name, program } => {
            let site = connection.open().await?;
            let cluster = get(&site, &name).await?;
            ensure!(
                cluster.is_hosted(),
                "the control plane of {name} is not hosted, so its logs are on its servers"
            );
            let log = muster_service::control_plane_log(&site.client, &cluster, &program).await?;
            print(
                &String::from_utf8_lossy(&log)
                    .replace(|it: char| it.is_control() && it != '\n', " "),
            )
        }
        Command::Upgrade { name, release, yes } => {
            upgrade(&connection.open().await?, &name, &release, yes).await
        }
        Command::Retry { name, yes } => retry(&connection.open().await?, &name, yes).await,
        Command::Delete { name, yes } => delete(&connection.open().await?, &name, yes).await,
    }
}

pub(crate) async fn get(site: &Site, name: &str) -> anyhow::Result<HostedCluster> {
    let missing = || format!("there is no cluster {name} in the namespace {}", site.namespace);
    site.api().get_opt(name).await?.with_context(missing)
}

async fn pools_of(site: &Site, cluster: &str) -> kube::Result<Vec<NodePool>> {
    let mut pools = site.list::<NodePool>().await?;
    pools.retain(|pool| pool.spec.cluster_name == cluster);
    Ok(pools)
}

/// Waits until a hosted API answers, from the release that its cluster names.
async fn await_control_plane(site: &Site, name: &str) -> anyhow::Result<()> {
    let mut said = String::new();
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let cluster = get(site, name).await?;
        let (plane, generation) = (cluster.control_plane(), cluster.metadata.generation);
        let Some(plane) = plane.filter(|it| Some(it.observed_generation) == generation) else {
            continue;
        };
        let conditions = cluster.status.as_ref().map_or(&[][..], |status| &status.conditions);
        let available = Condition::find(conditions, "Available");
        let mut message = text::plain(&plane.message);
        match plane.state {
            ControlPlaneState::Failed => {
                bail!("the control plane does not run: {message}. The service keeps trying");
            }
            ControlPlaneState::Running if cluster.release() != Some(&plane.release) => {
                bail!(
                    "the control plane stays on {}: {message}. The service keeps trying",
                    plane.release
                );
            }
            ControlPlaneState::Running if available.is_some_and(Condition::is_true) => {
                return print(&format!("Kubernetes {} answers at {}.\n", plane.version, plane.url));
            }
            ControlPlaneState::Running if cluster.spec.api_server_address.is_some() => {
                message = format!(
                    "it listens on the port {}, and waits for {} to lead there",
                    plane.port, plane.url
                );
            }
            _ => {}
        }
        if message != said && !message.is_empty() {
            eprintln!("{name}: {message}");
        }
        said = message;
    }
}

async fn upgrade(site: &Site, name: &str, release: &str, is_agreed: bool) -> anyhow::Result<()> {
    let (mut cluster, reference) = (get(site, name).await?, json!({"name": release}));
    cluster.spec.release_ref = serde_json::from_value(reference.clone())?;
    let object = release::api(site).get_opt(release).await?;
    let to = usable(&cluster, object.as_ref())?.version.as_deref();
    if let Some(from) = cluster.control_plane().map(|it| &it.version).filter(|it| !it.is_empty()) {
        let to = to.with_context(|| format!("the release {release} has no control plane"))?;
        check_upgrade(from.parse()?, to.parse()?)
            .with_context(|| format!("cannot upgrade {name}"))?;
    }
    crate::pool::confirm_policies(site, |pool| pool.spec.cluster_name == name, is_agreed).await?;
    let patch = Patch::Merge(json!({"spec": {"releaseRef": reference}}));
    site.api::<HostedCluster>().patch(name, &PatchParams::default(), &patch).await?;
    if cluster.is_hosted() {
        await_control_plane(site, name).await?;
    }
    print(
        "Hosts that join from now on get the new programs. Those that have joined keep theirs until their pool rolls out.\n",
    )
}

async fn hosts_of(site: &Site, pools: &[NodePool]) -> kube::Result<Vec<String>> {
    let mut hosts = Vec::new();
    for pool in pools {
        hosts.extend(crate::pool::host_names(site, pool).await?);
    }
    Ok(hosts)
}

async fn retry(site: &Site, name: &str, is_agreed: bool) -> anyhow::Result<()> {
    let cluster = get(site, name).await?;
    let status = cluster.status.clone().unwrap_or_default();
    ensure!(
        cluster.is_own() && !status.formed,
        "{name} has no first server to give up, as it has formed or is not formed by hosts; to replace a host, run `muster host replace`"
    );
    ensure!(
        status.initialiser.is_some(),
        "{name} has no first server yet; `muster pool list` says why"
    );
    print(&format!(
        "The cluster gets new keys and another first server. Whatever the present one has formed is cut off from it.\n{}{}",
        crate::pool::fate_of(&hosts_of(site, &pools_of(site, name).await?).await?),
        "Switch that host off, or boot it into discovery, so that it does not answer at the cluster's address.\n"
    ))?;
    ensure!(ask::confirm(&format!("Begin {name} again?"), is_agreed)?, "nothing was changed");
    let attempt = status.formation_attempt.unwrap_or(0).saturating_add(1);
    let patch = json!({"metadata": {"uid": cluster.uid()}, "spec": {"formationAttempt": attempt}});
    site.api::<HostedCluster>().patch(name, &PatchParams::default(), &Patch::Merge(patch)).await?;
    print(&format!("hostedcluster/{name} begins again\n"))
}

async fn delete(site: &Site, name: &str, is_agreed: bool) -> anyhow::Result<()> {
    let (cluster, pools) = (get(site, name).await?, pools_of(site, name).await?);
    let hosts = hosts_of(site, &pools).await?;
    let loss = if cluster.is_hosted() {
        "Its control plane stops, and all that it holds is lost for good: every object, its keys and its snapshots."
    } else if cluster.is_own() {
        "Its servers go on running. Muster's copy of its keys and its kubeconfig is lost, so save that first."
    } else {
        "Its control plane goes on running, and keeps its Nodes."
    };
    print(&format!(
        "{loss}\n{} will be deleted too.\n{}",
        count(pools.len(), "pool"),
        crate::pool::fate_of(&hosts)
    ))?;
    ensure!(
        ask::confirm(&format!("Delete the cluster {name}?"), is_agreed)?,
        "nothing was deleted"
    );
    objects::delete::<HostedCluster>(site, name).await?;
    for pool in &pools {
        objects::delete::<NodePool>(site, &pool.name_any()).await?;
    }
    Ok(())
}

//! `muster pool`.

mod rollout;
mod settings;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Subcommand;
use kube::ResourceExt;
use kube::api::{ListParams, Patch, PatchParams};
use muster_assisted_api::resources::{
    Agent, Condition, HostedCluster, InstallProfile, Machine, NodePool, Phase, RolloutState,
};
use muster_assisted_api::text;
use muster_lifecycle::pools;
use serde_json::json;

pub(crate) use self::rollout::{confirm_policies, confirm_policies_of};
pub(crate) use self::settings::Settings;
use crate::connection::{Connection, Site};
use crate::objects::{self, Objects};
use crate::output::{Output, count, print};
use crate::{ask, table};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Add a pool to a cluster.
    #[command(
        after_help = "Example:\n  muster pool create gpu --cluster prod --profile debian --replicas 2 -l gpu=true"
    )]
    Create {
        /// The pool
        #[arg(value_parser = objects::name)]
        name: String,
        /// Its cluster
        #[arg(long, value_name = "NAME")]
        cluster: String,
        /// The InstallProfile
        #[arg(long, value_name = "NAME")]
        profile: String,
        /// How many nodes
        #[arg(long, value_name = "N", default_value_t = 0)]
        replicas: u16,
        /// What its hosts are for
        #[arg(long, value_parser = ["worker", "master"], default_value = "worker")]
        role: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Change a pool, for the hosts that it binds from now on. Labels are added to those that it has.
    Set {
        /// The pool
        name: String,
        /// The InstallProfile
        #[arg(long, value_name = "NAME")]
        profile: Option<String>,
        #[command(flatten)]
        settings: Settings,
        /// Do not ask, where the pool's policy rolls the profile out
        #[arg(long, short)]
        yes: bool,
    },
    /// Reimage a pool's outdated hosts, a few at a time. It shows which disks are erased, and asks.
    #[command(after_help = "Examples:
  muster pool rollout edge --profile debian-next --max-unavailable 3
  muster pool rollout edge --pause
  muster pool rollout edge --undo")]
    Rollout(rollout::Arguments),
    /// Delete a pool. Its Nodes stay in the cluster, and no host is erased or restarted.
    Delete {
        /// The pool
        name: String,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// List the pools.
    List(Output),
    /// Show a pool's Machines, and why hosts do not fit if any are lacking.
    Describe {
        /// The pool
        name: String,
        #[command(flatten)]
        output: Output,
    },
    /// Wait until pools have all their nodes Ready, and say what they wait for.
    Wait {
        /// The pools
        #[arg(required = true, value_name = "POOL")]
        names: Vec<String>,
        /// Give up after this long, such as 30m [default: never]
        #[arg(long, value_name = "SPAN")]
        timeout: Option<jiff::SignedDuration>,
    },
    /// Set how many nodes a pool has. Those that leave are drained, and not erased.
    #[command(after_help = "Example:\n  muster pool scale edge 8")]
    Scale {
        /// The pool
        name: String,
        /// How many nodes
        replicas: u16,
    },
}

pub(crate) async fn run(Arguments { connection, command }: Arguments) -> anyhow::Result<()> {
    let site = connection.open().await?;
    match command {
        Command::Create { name, cluster, profile, replicas, role, settings } => {
            let own = json!({"clusterName": cluster, "installProfileRef": {"name": profile}, "replicas": replicas, "role": role});
            let (spec, mut objects) = (settings.spec(own), Objects::default());
            let pool = NodePool::new(&name, serde_json::from_value(spec.clone())?);
            pools::check(&pool, &crate::cluster::get(&site, &cluster).await?)?;
            objects.add::<NodePool>(&name, json!({"spec": spec}));
            objects.create(&site, false).await?;
            remark_on_profile(&site, &profile).await
        }
        Command::Set { name, profile, settings, yes } => {
            let spec = settings.spec(
                json!({"installProfileRef": profile.as_ref().map(|name| json!({"name": name}))}),
            );
            ensure!(
                spec != json!({}),
                "nothing is to be changed; `muster pool set --help` lists the flags"
            );
            get(&site, &name).await?;
            confirm_policies(&site, |it| profile.is_some() && it.name_any() == name, yes).await?;
            site.api::<NodePool>()
                .patch(&name, &PatchParams::default(), &Patch::Merge(json!({"spec": spec})))
                .await?;
            print(&format!("nodepool/{name} changed\n"))?;
            match profile {
                Some(profile) => remark_on_profile(&site, &profile).await,
                None => Ok(()),
            }
        }
        Command::Rollout(arguments) => rollout::run(&site, arguments).await,
        Command::Delete { name, yes } => {
            let hosts = host_names(&site, &get(&site, &name).await?).await?;
            print(&fate_of(&hosts))?;
            if !hosts.is_empty() {
                print(
                    "Their Nodes stay in the cluster. To drain and remove those, scale the pool to 0 first.\n",
                )?;
            }
            ensure!(ask::confirm(&format!("Delete the pool {name}?"), yes)?, "nothing was deleted");
            objects::delete::<NodePool>(&site, &name).await
        }
        Command::List(output) => output.print(&site.list::<NodePool>().await?, |pools| list(pools)),
        Command::Describe { name, output } => {
            let pool = get(&site, &name).await?;
            let (text, machines) = describe(&site, &pool).await?;
            output.print(&json!({"pool": pool, "machines": machines}), |_| text)
        }
        Command::Wait { names, timeout } => {
            let timeout = timeout.map_or(Duration::MAX, |span| span.unsigned_abs());
            tokio::time::timeout(timeout, wait(&site, &names)).await.context("the time is up")?
        }
        Command::Scale { name, replicas } => {
            let is_autoscaled = get(&site, &name).await?.spec.autoscaling.is_some();
            ensure!(
                !is_autoscaled,
                "the pool {name} sets its own size; change its spec.autoscaling"
            );
            let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
            site.api::<NodePool>().patch(&name, &PatchParams::default(), &patch).await?;
            print(&format!("nodepool/{name} scaled\n"))
        }
    }
}

/// A profile may be made after the pool that names it, but a slip of the keys should not go unnoticed.
pub(crate) async fn remark_on_profile(site: &Site, name: &str) -> anyhow::Result<()> {
    if site.api::<InstallProfile>().get_opt(name).await?.is_none() {
        eprintln!(
            "There is no profile {} in the namespace {}, so no host is bound until you make it; `muster profile list` shows those that exist.",
            text::plain(name),
            site.namespace
        );
    }
    Ok(())
}

async fn get(site: &Site, name: &str) -> anyhow::Result<NodePool> {
    let missing = || format!("there is no pool {name} in the namespace {}", site.namespace);
    site.api().get_opt(name).await?.with_context(missing)
}

async fn machines(site: &Site, pool: &NodePool) -> kube::Result<Vec<Machine>> {
    let mut machines = site.list::<Machine>().await?;
    machines.retain(|machine| machine.spec.pool_id == pool.id());
    Ok(machines)
}

/// Deleting a Machine raises no generation, so for a moment the pool's status still counts it.
async fn has_its_machines(site: &Site, pool: &NodePool) -> kube::Result<bool> {
    let is_running =
        |it: &&Machine| it.status.as_ref().is_some_and(|it| it.phase == Phase::Running);
    let running = machines(site, pool).await?.iter().filter(is_running).count();
    Ok(running >= pool.spec.replicas.unsigned_abs() as usize)
}

pub(crate) async fn wait(site: &Site, names: &[String]) -> anyhow::Result<()> {
    for name in names {
        let mut said = String::new();
        loop {
            let pool = get(site, name).await?;
            let status = pool
                .status
                .as_ref()
                .filter(|it| it.observed_generation == pool.metadata.generation);
            if let Some(ready) = status.and_then(|it| Condition::find(&it.conditions, "Ready")) {
                if ready.is_true() {
                    if has_its_machines(site, &pool).await? {
                        break print(&format!("{name} is ready.\n"))?;
                    }
                } else if std::mem::replace(&mut said, ready.message.clone()) != ready.message {
                    eprintln!("{name}: {}", text::plain(&said));
                }
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
    Ok(())
}

fn list(pools: &[NodePool]) -> String {
    let row = |pool: &NodePool| {
        let (spec, status) = (pool.spec.clone(), pool.status.clone().unwrap_or_default());
        let rollout =
            status.rollout.filter(|it| it.is_active() || it.state == RolloutState::Stopped);
        let rollout = rollout.map(|it| format!("Rollout {:?}: {}", it.state, it.message));
        let state = Condition::find(&status.conditions, "Ready").map(|it| it.message.clone());
        let state = rollout
            .into_iter()
            .chain(state)
            .chain(status.withheld_repair)
            .filter(|it| !it.is_empty());
        let updated = status
            .updated_replicas
            .map_or("unknown".into(), |count| format!("{count} of {}", spec.replicas));
        let ready = format!("{} of {}", status.replicas, spec.replicas);
        [
            pool.name_any(),
            spec.cluster_name,
            spec.role,
            ready,
            updated,
            Vec::from_iter(state).join(". "),
        ]
    };
    table::render(
        ["NAME", "CLUSTER", "ROLE", "READY", "UP TO DATE", "STATE"],
        pools.iter().map(row),
    )
}

/// The hosts that `pool` can take. One who may not list those gets none.
async fn agents(site: &Site, pool: &NodePool) -> kube::Result<Vec<Agent>> {
    let cluster = site.api::<HostedCluster>().get_opt(&pool.spec.cluster_name).await?;
    let namespace = cluster.as_ref().map_or(&*site.namespace, HostedCluster::agent_namespace);
    let agents = kube::Api::<Agent>::namespaced(site.client.clone(), namespace)
        .list(&ListParams::default())
        .await;
    Ok(agents.into_iter().flatten().collect())
}

/// Their hostnames, by their Agents' names.
async fn hostnames(site: &Site, pool: &NodePool) -> kube::Result<HashMap<String, String>> {
    let named =
        agents(site, pool).await?.into_iter().map(|agent| (agent.name_any(), agent.hostname()));
    Ok(named.filter(|(_, hostname)| !hostname.is_empty()).collect())
}

/// The names of the hosts that are bound to `pool`.
pub(crate) async fn host_names(site: &Site, pool: &NodePool) -> kube::Result<Vec<String>> {
    let (names, machines) = (hostnames(site, pool).await?, machines(site, pool).await?);
    let agents = machines.into_iter().filter_map(|machine| machine.status?.agent);
    Ok(agents.map(|agent| names.get(&agent).cloned().unwrap_or(agent)).collect())
}

/// What becomes of `hosts` when their pool is deleted.
pub(crate) fn fate_of(hosts: &[String]) -> String {
    match hosts {
        [] => "It has no hosts.\n".into(),
        _ => format!(
            "It has {}: {}. None is erased or restarted, and each needs a new approval for its next use.\n",
            count(hosts.len(), "host"),
            text::plain(&hosts.join(", "))
        ),
    }
}

/// `pool` for people, and its Machines.
pub(crate) async fn describe(site: &Site, pool: &NodePool) -> kube::Result<(String, Vec<Machine>)> {
    let (names, machines) = (hostnames(site, pool).await?, machines(site, pool).await?);
    let name = |agent: String| names.get(&agent).cloned().unwrap_or(agent);
    let row = |machine: &Machine| {
        let status = machine.status.clone().unwrap_or_default();
        let (host, node) =
            (name(status.agent.unwrap_or_default()), status.node_name.unwrap_or_default());
        let updated = status.up_to_date.map_or("", |it| if it { "yes" } else { "no" });
        [
            machine.name_any(),
            format!("{:?}", status.phase),
            host,
            node,
            updated.into(),
            status.message,
        ]
    };
    let mut parts = vec![
        list(std::slice::from_ref(pool)),
        table::render(
            ["MACHINE", "PHASE", "HOST", "NODE", "UP TO DATE", "STATE"],
            machines.iter().map(row),
        ),
    ];
    let unfit = pool.status.clone().unwrap_or_default().unfit;
    if !unfit.is_empty() {
        let rows = unfit.into_iter().map(|host| [name(host.agent), host.reason]);
        parts.push(table::render(["FREE HOST", "WHY IT DOES NOT FIT"], rows));
    }
    Ok((parts.join("\n"), machines))
}

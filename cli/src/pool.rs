//! `muster pool`.

use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Subcommand;
use kube::ResourceExt;
use kube::api::{ListParams, Patch, PatchParams};
use muster_assisted_api::resources::{Condition, Machine, NodePool, Phase};
use muster_assisted_api::text;
use serde_json::json;

use crate::connection::{Connection, Site};
use crate::output::{Output, print};
use crate::table;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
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
        Command::List(output) => {
            let pools = site.api::<NodePool>().list(&ListParams::default()).await?;
            output.print(&pools.items, |pools| list(pools))
        }
        Command::Describe { name, output } => {
            let pool = get(&site, &name).await?;
            let machines = machines(&site, &pool).await?;
            output
                .print(&json!({"pool": pool, "machines": machines}), |_| describe(&pool, &machines))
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

async fn get(site: &Site, name: &str) -> anyhow::Result<NodePool> {
    let missing = || format!("there is no pool {name} in the namespace {}", site.namespace);
    site.api().get_opt(name).await?.with_context(missing)
}

async fn machines(site: &Site, pool: &NodePool) -> kube::Result<Vec<Machine>> {
    let mut machines = site.api::<Machine>().list(&ListParams::default()).await?.items;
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

async fn wait(site: &Site, names: &[String]) -> anyhow::Result<()> {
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
        let state = Condition::find(&status.conditions, "Ready").map(|it| it.message.clone());
        let ready = format!("{} of {}", status.replicas, spec.replicas);
        [pool.name_any(), spec.cluster_name, spec.role, ready, state.unwrap_or_default()]
    };
    table::render(["NAME", "CLUSTER", "ROLE", "READY", "STATE"], pools.iter().map(row))
}

fn describe(pool: &NodePool, machines: &[Machine]) -> String {
    let row = |machine: &Machine| {
        let status = machine.status.clone().unwrap_or_default();
        let (host, node) = (status.agent.unwrap_or_default(), status.node_name.unwrap_or_default());
        [machine.name_any(), format!("{:?}", status.phase), host, node, status.message]
    };
    let mut parts = vec![
        list(std::slice::from_ref(pool)),
        table::render(["MACHINE", "PHASE", "HOST", "NODE", "STATE"], machines.iter().map(row)),
    ];
    let unfit = pool.status.clone().unwrap_or_default().unfit;
    if !unfit.is_empty() {
        let rows = unfit.into_iter().map(|host| [host.agent, host.reason]);
        parts.push(table::render(["FREE HOST", "WHY IT DOES NOT FIT"], rows));
    }
    parts.join("\n")
}

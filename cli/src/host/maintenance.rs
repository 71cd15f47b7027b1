//! `muster host maintenance`.

use std::time::Duration;

use kube::Api;
use muster_assisted_api::resources::{Agent, Machine};
use muster_assisted_api::text;
use muster_lifecycle::operator::HostSummary;
use serde_json::json;

use super::select::Selection;
use super::{edit, words};
use crate::connection::Site;
use crate::output::{count, print};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Put hosts in maintenance, and wait until their Nodes are drained.
    #[command(
        after_help = "Example:\n  muster host maintenance begin worker-0 --reason 'DIMM A3, ticket 4711'"
    )]
    Begin {
        #[command(flatten)]
        selection: Selection,
        /// Why, for whoever looks at the hosts meanwhile
        #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        reason: String,
        /// Do not wait for the drain
        #[arg(long)]
        no_wait: bool,
    },
    /// Put hosts back in service. The disks and links that they have then count as all that they should have.
    End(Selection),
}

pub(super) async fn run(site: &Site, command: Command) -> anyhow::Result<()> {
    let (selection, reason, waits) = match command {
        Command::Begin { selection, reason, no_wait } => (selection, Some(reason), !no_wait),
        Command::End(selection) => (selection, None, false),
    };
    let agents = selection.required(site).await?;
    for agent in &agents {
        edit::patch(site, agent, json!({"spec": {"maintenance": reason}})).await?;
    }
    for agent in agents.iter().filter(|_| waits) {
        await_drain(site, agent).await?;
    }
    let state = if reason.is_some() { "in maintenance" } else { "back in service" };
    print(&format!("{} {state}.\n", count(agents.len(), "host")))
}

async fn await_drain(site: &Site, agent: &Agent) -> anyhow::Result<()> {
    let Some(binding) = agent.binding() else { return Ok(()) };
    let (machines, mut said) =
        (Api::<Machine>::namespaced(site.client.clone(), &binding.namespace), String::new());
    let is_undrained = |it: &muster_assisted_api::resources::MachineStatus| {
        it.node_name.is_some() && !it.is_drained
    };
    while let Some(status) =
        machines.get_opt(&binding.machine).await?.and_then(|it| it.status).filter(is_undrained)
    {
        if std::mem::replace(&mut said, status.message) != said {
            eprintln!("{}: {}", words::name(&HostSummary::of(agent)), text::plain(&said));
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}

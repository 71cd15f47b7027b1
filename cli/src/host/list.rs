//! `muster host list` and `muster host missing`.

use anyhow::ensure;
use kube::ResourceExt;
use muster_assisted_api::resources::{Agent, BareMetalHost};
use muster_lifecycle::operator::{HostSummary, RollCall, roll_call};

use super::select::Selection;
use super::{export, words};
use crate::connection::Site;
use crate::output::{Format, Output, count, print};
use crate::table;

pub(super) const HEAD: [&str; 9] = [
    "ID",
    "HOSTNAME",
    "SERIAL",
    "ADDRESS",
    "SWITCH PORT",
    "DISKS",
    "IMAGE",
    "STATE",
    "WAITING FOR",
];

pub(super) fn row(host: &HostSummary) -> [String; 9] {
    let first = |all: &[String]| match all {
        [] => "-".into(),
        [only] => only.clone(),
        [first, rest @ ..] => format!("{first} +{}", rest.len()),
    };
    let warning = if host.has_failing_disk { " (failing)" } else { "" };
    [
        words::short_id(host),
        host.hostname.clone(),
        host.serial.clone(),
        first(&host.addresses),
        first(&host.switch_ports),
        host.disks.join(", ") + warning,
        words::image(host).unwrap_or("-".into()),
        words::state(host),
        words::causes(host),
    ]
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Form {
    Text,
    Json,
    Yaml,
    Csv,
    Ansible,
}

async fn export(site: &Site, agents: &[Agent], form: Form) -> anyhow::Result<()> {
    let machines = match site.list::<BareMetalHost>().await {
        // On a cluster, the kind may be absent.
        Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
        other => other?,
    };
    let machines = machines.iter().map(|machine| (machine.name_any(), machine)).collect();
    let hosts = Vec::from_iter(agents.iter().map(|agent| export::Host::of(agent, &machines)));
    print(&if form == Form::Csv { export::csv(&hosts)? } else { export::ansible(&hosts) })
}

pub(super) async fn list(site: &Site, selection: &Selection, form: Form) -> anyhow::Result<()> {
    let agents = selection.find(site).await?;
    let format = match form {
        Form::Text => Format::Text,
        Form::Json => Format::Json,
        Form::Yaml => Format::Yaml,
        Form::Csv | Form::Ansible => return export(site, &agents, form).await,
    };
    let output = Output { format };
    let hosts: Vec<_> = agents.iter().map(HostSummary::of).collect();
    output.print(&hosts, |hosts| table::render(HEAD, hosts.iter().map(row)))?;
    if output.format == Format::Text && *selection == Selection::default() {
        // One who may not read BareMetalHosts still gets the list.
        match call(site, &agents).await {
            Ok(call) if call.expected > 0 => eprint!("\n{}", crate::roll_call::summary(&call)),
            _ if hosts.is_empty() => eprintln!(
                "No host has appeared in the namespace {}. Boot one from the ISO that `muster infraenv download` saves.",
                site.namespace
            ),
            _ => {}
        }
    }
    Ok(())
}

pub(super) async fn missing(site: &Site, output: Output) -> anyhow::Result<()> {
    let call = call(site, &Selection::default().find(site).await?).await?;
    output.print(&call, crate::roll_call::text)?;
    ensure!(call.missing.is_empty(), "{} missing", count(call.missing.len(), "host"));
    Ok(())
}

async fn call(site: &Site, agents: &[Agent]) -> anyhow::Result<RollCall> {
    let expected = site.list::<BareMetalHost>().await?;
    Ok(roll_call(expected.iter(), agents.iter()))
}

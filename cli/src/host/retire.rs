//! `muster host retire`.

use anyhow::{anyhow, ensure};
use kube::ResourceExt;
use muster_assisted_api::resources::Agent;
use muster_lifecycle::operator::{HostSummary, Intent, Proposal, Standing};
use muster_service::operator::{carry_out, propose};

use super::decide::{Consent, refusal};
use super::select::Selection;
use super::{describe, follow, power, words};
use crate::ask;
use crate::connection::Site;
use crate::output::{Format, print};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// A disk to erase, by serial number, WWN, id or device node. It can be repeated
    #[arg(long, value_name = "DISK", required_unless_present = "all_disks")]
    disk: Vec<String>,
    /// Erase every disk that can be written and is not on a SAN
    #[arg(long)]
    all_disks: bool,
    #[command(flatten)]
    consent: Consent,
}

pub(super) async fn run(site: &Site, arguments: Arguments) -> anyhow::Result<()> {
    let mut agents = arguments.selection.required(site).await?;
    if arguments.selection.names.is_empty() {
        agents.retain(|agent| {
            let standing = HostSummary::of(agent).standing;
            standing != Standing::Erased
                && (standing != Standing::Maintenance || arguments.selection.state.is_some())
        });
    }
    ensure!(
        agents.len() < 2 || arguments.disk.is_empty(),
        "--disk is for one host; give --all-disks, or retire each by itself"
    );
    let intent = Intent::Retire { disks: Vec::new(), all_disks: true };
    for agent in agents.iter().filter(|_| agents.len() > 1) {
        let proposal = propose(&site.client, agent, &intent).await;
        proposal.map_err(|why| {
            anyhow!("nothing is changed\n{}", refusal(&HostSummary::of(agent), &why))
        })?;
    }
    for agent in agents {
        retire(site, agent, &arguments).await?;
    }
    Ok(())
}

async fn retire(site: &Site, mut agent: Agent, arguments: &Arguments) -> anyhow::Result<()> {
    let (disk, all_disks, consent) =
        (arguments.disk.clone(), arguments.all_disks, arguments.consent);
    let host = match arguments.selection.names.as_slice() {
        [only] => only.clone(),
        _ => words::short_id(&HostSummary::of(&agent)),
    };
    if !agent.is_live() {
        // Nobody has seen what these names will mean after the boot.
        let moves = |name: &&String| name.starts_with("/dev/") && !name.starts_with("/dev/disk/");
        let is_kernels = |name: &&String| {
            moves(name)
                || agent
                    .hardware()
                    .is_some_and(|it| it.disks.iter().any(|disk| disk.name == **name))
        };
        if let Some(name) = disk.iter().find(is_kernels).filter(|_| consent.yes) {
            anyhow::bail!(
                "{name} may be another disk after the restart; give its serial number, or leave out --yes"
            );
        }
    }
    let intent = Intent::Retire { disks: disk, all_disks };
    let power = loop {
        let proposal = propose(&site.client, &agent, &intent).await;
        let proposal = proposal.map_err(|why| anyhow!(refusal(&HostSummary::of(&agent), &why)))?;
        consent.show(std::slice::from_ref(&proposal))?;
        if consent.dry_run {
            return Ok(());
        }
        let is_begun = agent.record().is_some_and(|record| record.wants_erasing());
        let way_back = format!(
            ". To keep its system: muster host withdraw {host}, and then muster host power restart {host}"
        );
        ensure!(
            consent.yes || confirm(&proposal)?,
            "nothing is erased{}",
            if is_begun { &way_back } else { "" }
        );
        agent = carry_out(&site.client, &proposal).await?;
        if !proposal.erases.is_empty() {
            break proposal.power;
        }
        if proposal.power.is_none() {
            eprintln!(
                "It has no BMC that Muster knows and no resident, so boot it from the ISO yourself."
            );
        }
        eprintln!(
            "Waiting for it to boot the ISO. You can stop here, and run this again when it has."
        );
        agent = follow::until(site, &agent, |it| {
            it.is_live() || it.condition("RecallFailed").is_some()
        })
        .await?;
        if let Some(failure) = agent.condition("RecallFailed") {
            anyhow::bail!(
                "nothing is erased: {}; boot it from the ISO yourself",
                words::sentence(&failure.message)
            );
        }
    };
    if !consent.wait {
        eprintln!(
            "Erasing. `muster host wait` follows it, and `muster host describe` has the receipts."
        );
        return Ok(());
    }
    let outcome = follow::wait(site, std::slice::from_ref(&agent), None).await;
    if consent.output.format == Format::Text {
        print(&describe::receipts(&site.api::<Agent>().get(&agent.name_any()).await?))?;
    }
    outcome?;
    match power.and(agent.paired_with()) {
        Some(host) => power::await_power(site, host, false).await,
        None => Ok(()),
    }
}

/// By serial number, so that the operator has looked at which machine this is.
fn confirm(proposal: &Proposal) -> anyhow::Result<bool> {
    if proposal.erases.is_empty() {
        return ask::confirm("Go ahead?", false);
    }
    let host = &proposal.host;
    let (what, wanted) = match host.serial.trim() {
        "" => ("id, as shown above", words::short_id(host)),
        serial => ("serial number", serial.into()),
    };
    Ok(ask::answer(&format!("To erase, type the machine's {what}:"))?.eq_ignore_ascii_case(&wanted))
}

//! Approving, retrying and reinstalling: show, ask, and then do exactly that.

use std::num::NonZeroUsize;

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, stream};
use muster_assisted_api::keep::{Filter, KeepError};
use muster_assisted_api::resources::Action;
use muster_lifecycle::operator::{
    HostSummary, Intent, Power, Proposal, Standing, Wishes, note_namesakes,
};
use muster_service::operator::{carry_out, propose};
use serde_json::Value;

use super::select::Selection;
use super::{follow, preview, words};
use crate::ask::confirm;
use crate::connection::Site;
use crate::output::{Output, count};

/// How many hosts are asked about at once.
const PARALLEL: usize = 16;

/// How long a batch may take before it counts as failed.
const BATCH_PATIENCE: jiff::SignedDuration = jiff::SignedDuration::from_hours(1);

#[derive(clap::Args)]
pub(super) struct WishFlags {
    /// The disk, by device node, serial number, WWN or id [default: as the hints say, else the only one if it is blank]
    #[arg(long, value_name = "DISK", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    disk: Option<String>,
    /// Describe the disk, which suits many hosts: model=BOSS, minSizeGigabytes=400, rotational=false. It can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = crate::profile::hint, conflicts_with = "disk")]
    disk_hint: Vec<(String, Value)>,
    /// Keep the disk's partitions that have this GPT label, which may be a glob, or this number or range: data*, 5, 5-7,
    /// 5-. It can be repeated [default: those that the host keeps already]
    #[arg(long, value_name = "LABEL|NUMBERS", value_delimiter = ',', value_parser = partition_filter)]
    keep_partition: Vec<String>,
    /// A second disk, to be one RAID 1 array with the first, or none [default: that of its last install, else the profile's]
    #[arg(long, value_name = "DISK", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    mirror_disk: Option<String>,
    /// Stop keeping the partitions that an earlier --keep-partition named
    #[arg(long, conflicts_with = "keep_partition")]
    keep_no_partitions: bool,
    /// What to install [default: the InfraEnv's profile; without one, the host waits for a pool]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    profile: Option<String>,
    /// The installed system's name [default: the one that it has]
    #[arg(long, value_name = "NAME")]
    hostname: Option<String>,
    /// What it is for [default: the one that it has, else worker]
    #[arg(long, value_parser = ["worker", "master", "arbiter"])]
    role: Option<String>,
    /// Install although another disk has one of the image's filesystem labels
    #[arg(long)]
    allow_label_clash: bool,
    /// Install although the image seems to lack a driver for the disk or for a NIC
    #[arg(long)]
    allow_missing_drivers: bool,
}

fn partition_filter(item: &str) -> Result<String, KeepError> {
    Filter::parse(item.trim()).map(|_| item.into())
}

impl TryFrom<WishFlags> for Wishes {
    type Error = serde_json::Error;

    fn try_from(flags: WishFlags) -> serde_json::Result<Self> {
        let WishFlags {
            keep_partition,
            keep_no_partitions,
            disk,
            disk_hint,
            mirror_disk,
            profile,
            hostname,
            role,
            allow_label_clash,
            allow_missing_drivers,
        } = flags;
        let hints =
            (!disk_hint.is_empty()).then(|| serde_json::from_value(Value::from_iter(disk_hint)));
        Ok(Self {
            role,
            disk,
            keep_partitions: (keep_no_partitions || !keep_partition.is_empty())
                .then_some(keep_partition),
            mirror_disk,
            disk_hints: hints.transpose()?,
            hostname,
            profile,
            allow_label_clash,
            allow_missing_drivers,
        })
    }
}

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Consent {
    /// Show what would happen, and change nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    pub(super) yes: bool,
    /// Stay until it is done, with progress bars
    #[arg(long)]
    pub(super) wait: bool,
    #[command(flatten)]
    pub(super) output: Output,
}

impl Consent {
    pub(super) fn show(self, proposals: &[Proposal]) -> anyhow::Result<()> {
        self.output.print(&proposals, |all| {
            all.iter().map(|it| preview::text(it) + "\n").collect::<String>() + &preview::total(all)
        })
    }
}

/// Whether a host that was not named, but selected, is one that `intent` is about. One that is retired, is in
/// maintenance or has failed, is approved or reinstalled only where that state was asked for.
fn concerns(intent: &Intent, host: &HostSummary, selection: &Selection) -> bool {
    use Standing::*;
    match intent {
        _ if selection.state.is_some() && host.actions.contains(&intent.action()) => true,
        Intent::Approve(_) => {
            matches!(host.standing, Discovering | Unapproved | Waiting | Offline | Pending)
        }
        Intent::Retry => host.actions.contains(&Action::Retry),
        _ => !matches!(host.standing, Retiring | Erasing | Erased | Maintenance),
    }
}

pub(super) async fn run(
    site: &Site,
    selection: &Selection,
    intent: Intent,
    consent: Consent,
    batch: Option<NonZeroUsize>,
) -> anyhow::Result<()> {
    let (mut agents, is_named) = (selection.given(site).await?, !selection.names.is_empty());
    // Nothing to retry is good news, and a script that asks must not fail on it.
    if agents.is_empty() && intent == Intent::Retry {
        eprintln!("No host is selected, so there is nothing to retry.");
        return consent.show(&[]);
    }
    ensure!(!agents.is_empty(), "no host of the namespace {} is selected", site.namespace);
    let selected = agents.len();
    agents.retain(|agent| is_named || concerns(&intent, &HostSummary::of(agent), selection));
    if agents.len() < selected {
        eprintln!("Passing over {} that this is not for.", count(selected - agents.len(), "host"));
    }
    if let Intent::Approve(wishes) | Intent::Reinstall(wishes) = &intent {
        ensure!(wishes.hostname.is_none() || agents.len() <= 1, "--hostname is for one host");
    }

    let ask = async |agent| (HostSummary::of(agent), propose(&site.client, agent, &intent).await);
    let (mut proposals, mut refusals) = (Vec::new(), Vec::new());
    for (host, answer) in
        stream::iter(&agents).map(ask).buffered(PARALLEL).collect::<Vec<_>>().await
    {
        match answer {
            Ok(proposal) => proposals.push(proposal),
            Err(why) => refusals.push(refusal(&host, &why)),
        }
    }
    if !refusals.is_empty() && (is_named || proposals.is_empty()) {
        bail!("nothing is changed\n{}", refusals.join("\n"));
    }
    refusals.iter().for_each(|refusal| eprintln!("Left out: {refusal}"));
    let neighbours = Selection::default().find(site).await?;
    note_namesakes(&mut proposals.iter_mut().collect::<Vec<_>>(), &neighbours);
    consent.show(&proposals)?;

    let restarts = proposals.iter().filter(|it| it.power == Some(Power::RestartIntoIso)).count();
    match batch {
        Some(size) => {
            eprintln!("They are taken {size} at a time, for as long as this command runs.")
        }
        None if restarts > 1 => {
            eprintln!("All go down AT ONCE. --max-unavailable N takes N at a time.")
        }
        None => {}
    }

    if !consent.dry_run && !proposals.is_empty() {
        ensure!(confirm("Go ahead?", consent.yes)?, "nothing is changed");
        let (store, mut left) =
            (async |shown| (shown, carry_out(&site.client, shown).await), proposals.len());
        for part in proposals.chunks(batch.map_or(usize::MAX, usize::from)) {
            let mut stored = Vec::new();
            for (shown, answer) in
                stream::iter(part).map(store).buffered(PARALLEL).collect::<Vec<_>>().await
            {
                match answer {
                    Ok(agent) => stored.push(agent),
                    Err(why) => refusals.push(refusal(&shown.host, &why)),
                }
            }
            eprintln!("Approved {}.", count(stored.len(), "host"));
            left -= part.len();
            let untouched =
                || format!("it has stopped, and left {} untouched", count(left, "host"));
            if batch.is_some() {
                follow::wait(site, &stored, Some(BATCH_PATIENCE)).await.with_context(untouched)?;
                ensure!(stored.len() == part.len(), "{}\n{}", untouched(), refusals.join("\n"));
            } else if consent.wait {
                follow::wait(site, &stored, None).await?;
            }
        }
    }
    ensure!(
        refusals.is_empty(),
        "{} left out\n{}",
        count(refusals.len(), "host"),
        refusals.join("\n")
    );
    Ok(())
}

pub(super) fn refusal(host: &HostSummary, why: &anyhow::Error) -> String {
    format!("{}: {}", words::name(host), words::sentence(&crate::explain(why)))
}

//! A disk as an operator must see it before it is erased.

use jiff::Timestamp;
use serde::Serialize;

use crate::host::keeping;
use crate::{Install, Request};
use muster_assisted_api::hardware::Disk;
use muster_assisted_api::inventory::{DiskContents, DiskHealth, Partition, Signature};
use muster_assisted_api::quantity;
use muster_assisted_api::resources::Agent;

/// A disk, and what it holds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DiskView {
    /// The best name to choose it by.
    pub id: String,
    /// The kernel's name in the boot that reported it.
    pub name: String,
    /// The serial number.
    pub serial: String,
    /// The model.
    pub model: String,
    /// The capacity.
    pub size_bytes: u64,
    /// `HDD`, `SSD`, `Multipath` and so on.
    pub drive_type: String,
    /// Its own verdict on its health.
    pub health: DiskHealth,
    /// Why it cannot be written; empty if it can.
    pub not_eligible_reasons: Vec<String>,
    /// Whether it is known to hold nothing.
    pub is_blank: bool,
    /// What it holds, in words.
    pub holds: String,
    /// Its partitions and filesystems. None are known of a disk that Muster has written since it was reported.
    pub signatures: Vec<Signature>,
    /// The Muster install that it holds.
    #[serde(rename = "installID")]
    pub install_id: Option<String>,
    /// When the host reported it. An installed system reports nothing, so it may have changed since.
    pub reported_time: Option<Timestamp>,
    /// In a preview: the partitions that stay although the disk is written.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept_partitions: Vec<PartitionView>,
    /// In a preview with such partitions: the rest of what it holds, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loses: Option<String>,
    /// In a preview: the partitions that are erased although installs keep them, or the last one did.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub no_longer_kept: Vec<PartitionView>,
}

/// A partition that a preview singles out.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PartitionView {
    /// Its entry in the table.
    #[serde(flatten)]
    pub partition: Partition,
    /// Its name, its size and what it holds.
    pub words: String,
}

impl DiskView {
    /// Every disk of `agent`.
    pub fn all(agent: &Agent) -> Vec<Self> {
        let disks = agent.hardware().into_iter().flat_map(|hardware| &hardware.disks);
        disks.map(|disk| Self::of(agent, disk)).collect()
    }

    pub(super) fn of(agent: &Agent, disk: &Disk) -> Self {
        let contents = disk.contents.as_ref();
        let mut view = Self {
            id: disk.id.clone(),
            name: disk.name.clone(),
            serial: disk.serial.clone(),
            model: disk.model.clone(),
            size_bytes: disk.size_bytes,
            drive_type: disk.drive_type.clone(),
            health: disk.details.health,
            not_eligible_reasons: match disk.is_nameable() {
                true => Vec::new(),
                false => disk.installation_eligibility.not_eligible_reasons.clone(),
            },
            is_blank: disk.is_blank(),
            holds: contents.map_or("something that could not be read".into(), in_words),
            signatures: contents.map(|contents| contents.signatures.clone()).unwrap_or_default(),
            install_id: disk.install_id().map(str::to_owned),
            reported_time: agent.record().and_then(|record| record.inventory_time),
            kept_partitions: Vec::new(),
            loses: None,
            no_longer_kept: Vec::new(),
        };
        if let Some(install) = unreported_install(agent, disk) {
            let Install { id, profile, hostname, .. } = install;
            view.holds = match install.is_written() {
                true => {
                    format!("{hostname}, installed from {profile} (install {id}), and its data")
                }
                false => format!("the unfinished install {id} of {profile}"),
            };
            (view.is_blank, view.signatures, view.install_id) =
                (false, Vec::new(), Some(id.clone()));
        }
        view
    }

    /// `disk` as a decision erases it. Only an install keeps what `request` names.
    pub(super) fn erased(agent: &Agent, disk: &Disk, request: &Request, is_install: bool) -> Self {
        let mut view = Self::of(agent, disk);
        let Some((record, contents)) = agent.record().zip(disk.contents.as_ref()) else {
            return view;
        };
        // A filter that names nothing holds the install, and the others still say what is to stay.
        let named = keeping::select(record, request, disk).unwrap_or_else(|_| {
            let is_named = |it: &&Partition| request.keep.iter().any(|filter| filter.matches(it));
            contents.partitions.iter().filter(is_named).cloned().collect()
        });
        let is_installs = record.approved_disk().is_none_or(|it| it.identity.matches(&disk.into()));
        let mut rest = DiskContents { signatures: Vec::new(), ..contents.clone() };
        for partition in &contents.partitions {
            let is_in =
                |all: &[Partition]| all.iter().any(|it| it.start_bytes == partition.start_bytes);
            if is_install && is_in(&named) {
                view.kept_partitions.push(PartitionView::of(partition, contents));
            } else if (is_installs && is_in(&named)) || is_in(keeping::kept_before(record, disk)) {
                view.no_longer_kept.push(PartitionView::of(partition, contents));
            }
        }
        if !view.kept_partitions.is_empty() {
            let is_lost = |it: &&Signature| {
                it.partition.is_some()
                    && !view.kept_partitions.iter().any(|kept| kept.partition.holds(it))
            };
            rest.signatures = contents.signatures.iter().filter(is_lost).cloned().collect();
            view.loses = Some(match (&view.install_id, rest.install_id.is_some()) {
                (Some(id), false) => format!("the Muster install {id}"),
                (None, _) if rest.signatures.is_empty() => "no partition".into(),
                _ => in_words(&rest),
            });
        }
        view
    }
}

impl PartitionView {
    fn of(partition: &Partition, contents: &DiskContents) -> Self {
        let found = contents.signatures.iter().filter(|it| partition.holds(it)).map(kind_and_label);
        let words = std::iter::once(partition.describe()).chain(found).collect::<Vec<_>>();
        Self { partition: partition.clone(), words: words.join(", with ") }
    }
}

fn kind_and_label(signature: &Signature) -> String {
    let kind = if signature.kind.is_empty() { "unknown data" } else { &signature.kind };
    match signature.label.as_str() {
        "" => kind.into(),
        label => format!("{kind} \"{label}\""),
    }
}

/// An installed system reports no inventory, so the last one still shows the disk as it was before.
fn unreported_install<'a>(agent: &'a Agent, disk: &Disk) -> Option<&'a Install> {
    let record = agent.record()?;
    let install = record.install()?;
    let pin = install.pin_of(&disk.into())?;
    let is_unchanged = disk.contents.as_ref().is_some_and(|it| it.fingerprint == pin.fingerprint);
    let is_reported = !is_unchanged || (agent.is_live() && record.running_install().is_none());
    (install.begun && !is_reported && !install.is_overwritten).then_some(install)
}

fn in_words(contents: &DiskContents) -> String {
    let thing = |signature: &Signature| {
        let (kind, words) = (signature.kind.as_str(), kind_and_label(signature));
        match signature.partition {
            Some(number) => {
                // Its name in the GPT is what keeps a partition.
                let entry = contents.partitions.iter().find(|it| it.number == number);
                let name = entry
                    .map(|it| &it.label)
                    .filter(|it| !it.is_empty() && **it != signature.label);
                let name = name.map(|name| format!(", named {name:?}")).unwrap_or_default();
                format!(
                    "partition {number}: {words} ({}{name})",
                    quantity::decimal(signature.size_bytes)
                )
            }
            None if matches!(kind, "gpt" | "dos") => format!("a {kind} partition table"),
            None => words,
        }
    };
    let mark = contents.install_id.iter().map(|id| format!("the Muster install {id}"));
    let things: Vec<String> = mark.chain(contents.signatures.iter().map(thing)).collect();
    match (contents.blank, things.is_empty()) {
        (true, _) => "nothing".into(),
        (false, true) => "data of an unknown kind".into(),
        (false, false) => things.join(", "),
    }
}

//! A host in one row.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;

use muster_assisted_api::hardware::{Disk, Hardware, Interface};
use muster_assisted_api::inventory::{DiskHealth, Neighbor};
use muster_assisted_api::record::{Finding, Health, Maintenance};
use muster_assisted_api::resources::{Action, Agent, labels};
use muster_assisted_api::{quantity, text};

use crate::{Contact, Phase, Purpose};

/// Where a host stands, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Standing {
    /// It has not reported its hardware since it booted.
    Discovering,
    /// It is in the live image, and is not approved.
    Unapproved,
    /// It is approved, and waits for something else.
    Waiting,
    /// It is silent, and is not known to run an installed system.
    Offline,
    /// It is silent, and its disk is overwritten when it next boots the discovery image.
    Pending,
    /// It has a system, and is wanted in the discovery image to be reinstalled or to be a spare.
    Recalling,
    /// It fell silent while a disk was being written or erased, which starts again at its next boot.
    Interrupted,
    /// Its retirement is asked for, and no disk is named yet.
    Retiring,
    /// Its disk is being written.
    Installing,
    /// Its disk is written, and the new system has not called back or joined its cluster.
    Rebooting,
    /// It came back to the ISO, or should have called back long ago.
    Stuck,
    /// Its install is done.
    Installed,
    /// Its install is done, and its Node, its BMC or its resident tells of a fault.
    Unhealthy,
    /// It is installed or is a spare, and is in maintenance.
    Maintenance,
    /// Its install or an erasure has failed.
    Failed,
    /// Its disks are being erased.
    Erasing,
    /// The disks that were named are erased.
    Erased,
}

impl Standing {
    /// Every standing.
    pub const ALL: &[Self] = &[
        Self::Discovering,
        Self::Unapproved,
        Self::Waiting,
        Self::Offline,
        Self::Pending,
        Self::Recalling,
        Self::Interrupted,
        Self::Retiring,
        Self::Installing,
        Self::Rebooting,
        Self::Stuck,
        Self::Installed,
        Self::Unhealthy,
        Self::Maintenance,
        Self::Failed,
        Self::Erasing,
        Self::Erased,
    ];
}

impl fmt::Display for Standing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

/// What a list shows of a host, and what it can be searched by.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HostSummary {
    /// Its Agent's namespace.
    pub namespace: String,
    /// Its Agent's name.
    pub id: String,
    /// The name that it has, or would be installed with.
    pub hostname: String,
    /// The serial number.
    pub serial: String,
    /// The maker and the model.
    pub model: String,
    /// Logical processors.
    pub cpus: i64,
    /// RAM.
    pub memory_bytes: i64,
    /// The MAC addresses of its ports.
    pub macs: Vec<String>,
    /// Its IP addresses, IPv4 first, without those that hold on one link only.
    pub addresses: Vec<String>,
    /// Each as the switch and its port.
    pub switch_ports: Vec<String>,
    /// The disks that can be written, such as `2x 960 GB SSD`.
    pub disks: Vec<String>,
    /// Their serial numbers.
    pub disk_serials: Vec<String>,
    /// Whether one of its disks says that it is failing.
    pub has_failing_disk: bool,
    /// Where it stands.
    pub standing: Standing,
    /// Its phase.
    pub phase: &'static str,
    /// Who was last heard from it, and when.
    pub contact: Option<Contact>,
    /// While its system is to run: the verdict on its health.
    pub health: Option<Health>,
    /// What that rests on.
    pub findings: Vec<Finding>,
    /// The kernel that its resident has reported.
    pub kernel: Option<String>,
    /// The image that it runs.
    pub image: Option<ImageView>,
    /// Its maintenance.
    pub maintenance: Option<Maintenance>,
    /// When it reported the hardware that is shown.
    pub inventory_time: Option<Timestamp>,
    /// What an operator can do with it now.
    pub actions: Vec<Action>,
    /// How much of an install or erasure is done.
    pub percent: Option<u8>,
    /// All that it waits for, or what it is doing, or why it failed.
    pub waits: Vec<String>,
    /// Whether it is in the live image and is heard from.
    pub is_connected: bool,
    /// Whether it is approved.
    pub is_approved: bool,
    /// The role in effect.
    pub role: String,
    /// The InfraEnv that it came from.
    pub infra_env: String,
    /// The NodePool that has bound it.
    pub pool: Option<String>,
    /// That pool's namespace.
    pub pool_namespace: Option<String>,
    /// The BareMetalHost that it is paired with.
    pub bare_metal_host: Option<String>,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
}

/// The image that a host runs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ImageView {
    /// The InstallProfile that it came from.
    pub profile: String,
    /// Its checksum.
    pub checksum: String,
    /// Whether the host would get the same now, if that is known.
    pub is_up_to_date: Option<bool>,
}

impl ImageView {
    fn of(agent: &Agent) -> Option<Self> {
        let (install, verdict) = (agent.record()?.install()?, agent.condition("ImageUpToDate")?);
        let is_up_to_date = (verdict.status != "Unknown").then(|| verdict.is_true());
        Some(Self {
            profile: install.profile.clone(),
            checksum: install.image_checksum.clone(),
            is_up_to_date,
        })
    }
}

impl HostSummary {
    /// The row of `agent`.
    pub fn of(agent: &Agent) -> Self {
        let unknown = Hardware::default();
        let hardware = agent.hardware().unwrap_or(&unknown);
        let vendor = &hardware.system_vendor;
        let ports = || hardware.interfaces.iter().filter(|port| !port.details.bmc_link);
        let (record, (standing, percent, waits)) = (agent.record(), standing(agent));
        let mut macs: Vec<String> = ports().map(mac).filter(|mac| !mac.is_empty()).collect();
        macs.sort();
        macs.dedup();
        Self {
            namespace: agent.namespace().unwrap_or_default(),
            id: agent.name_any(),
            hostname: agent.hostname(),
            serial: vendor.serial_number.clone(),
            model: format!("{} {}", vendor.manufacturer, vendor.product_name).trim().into(),
            cpus: hardware.cpu.count,
            memory_bytes: hardware.memory.physical_bytes,
            macs,
            addresses: ports()
                .flat_map(|port| &port.ip_v4_addresses)
                .chain(ports().flat_map(|port| &port.ip_v6_addresses))
                .filter_map(|network| network.split('/').next())
                .filter(|address| !address.starts_with("fe80:"))
                .map(str::to_owned)
                .collect(),
            switch_ports: ports()
                .flat_map(|port| &port.details.neighbors)
                .map(Neighbor::to_string)
                .collect(),
            disks: count_disks(&hardware.disks),
            disk_serials: hardware
                .disks
                .iter()
                .map(|it| it.serial.clone())
                .filter(|it| !it.is_empty())
                .collect(),
            has_failing_disk: hardware
                .disks
                .iter()
                .any(|disk| disk.details.health == DiskHealth::Failing),
            standing,
            health: record.and_then(|it| Some(it.verdict()?.0)),
            findings: record.map(|it| it.health.clone()).unwrap_or_default(),
            kernel: record.and_then(|it| Some(it.resident.as_ref()?.report.kernel.clone())),
            image: ImageView::of(agent),
            maintenance: record.and_then(|it| it.maintenance.clone()),
            phase: record.map_or("Discovering", |record| record.phase().name()),
            contact: record.and_then(|record| record.contact.clone()),
            inventory_time: record.and_then(|record| record.inventory_time),
            actions: agent.status.as_ref().map(|status| status.actions.clone()).unwrap_or_default(),
            percent,
            waits,
            is_connected: agent.shows_connected(),
            is_approved: agent.spec.approved,
            role: agent.status.as_ref().map(|status| status.role.clone()).unwrap_or_default(),
            infra_env: agent.infra_env().unwrap_or_default().into(),
            pool: agent.binding().map(|binding| binding.pool.clone()),
            pool_namespace: agent.binding().map(|binding| binding.namespace.clone()),
            bare_metal_host: agent.paired_with().map(str::to_owned),
            labels: agent
                .labels()
                .iter()
                .filter(|(key, _)| *key != labels::INFRA_ENV)
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
        }
    }

    /// Whether `name` is its hostname, serial number or a MAC address, in any case or spelling, or its whole id.
    pub fn is_named(&self, name: &str) -> bool {
        let names = [&self.id, &self.hostname, &self.serial].into_iter();
        !name.is_empty()
            && (names.chain(&self.bare_metal_host).any(|known| known.eq_ignore_ascii_case(name))
                || self.macs.iter().any(|mac| text::is_same_mac(mac, name)))
    }
}

/// A bond gives all its ports one address, which is not the one on the machine's label.
fn mac(port: &Interface) -> String {
    let own = &port.details.permanent_mac_address;
    if own.is_empty() { &port.mac_address } else { own }.clone()
}

fn count_disks(disks: &[Disk]) -> Vec<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    for disk in disks.iter().filter(|disk| disk.is_nameable()) {
        *counts.entry((disk.size_bytes, &disk.drive_type)).or_default() += 1;
    }
    let words = |((bytes, kind), count)| match count {
        1 => format!("{} {kind}", quantity::decimal(bytes)),
        _ => format!("{count}x {} {kind}", quantity::decimal(bytes)),
    };
    counts.into_iter().map(words).collect()
}

/// The word for its phase and contact, how much is done, and what the status says beside that.
fn standing(agent: &Agent) -> (Standing, Option<u8>, Vec<String>) {
    let Some(status) = &agent.status else { return (Standing::Discovering, None, Vec::new()) };
    let (is_connected, state) = (agent.shows_connected(), status.debug_info.state.as_str());
    let is_stuck =
        agent.condition("BootOverdue").is_some() || state == "installing-pending-user-action";
    let (standing, percent) = match status.record.phase() {
        Phase::Installing(_) | Phase::Erasing(_) if !is_connected => (Standing::Interrupted, None),
        Phase::Installing(install) => (Standing::Installing, Some(install.percent)),
        Phase::Erasing(erasure) => {
            (Standing::Erasing, erasure.pending().map(|disk| disk.percent.unwrap_or(0)))
        }
        Phase::Booting(_) | Phase::Joining(_) | Phase::Running(_) if is_stuck => {
            (Standing::Stuck, None)
        }
        Phase::Booting(install) | Phase::Joining(install) => {
            (Standing::Rebooting, Some(install.percent))
        }
        Phase::Running(_) => (Standing::Installed, None),
        Phase::Recalling(_) if agent.condition("RecallFailed").is_some() => (Standing::Stuck, None),
        Phase::Recalling(Purpose::Reinstall | Purpose::Release | Purpose::Rollout) => {
            (Standing::Recalling, None)
        }
        Phase::Recalling(Purpose::Retirement) => (Standing::Retiring, None),
        Phase::Retired => (Standing::Erased, None),
        Phase::Failed(_) => (Standing::Failed, None),
        Phase::Discovering | Phase::Available if status.record.is_retiring() => {
            (Standing::Retiring, None)
        }
        Phase::Discovering | Phase::Available if !is_connected => (
            if agent.condition("InstallPending").is_some() {
                Standing::Pending
            } else {
                Standing::Offline
            },
            None,
        ),
        Phase::Discovering => (Standing::Discovering, None),
        Phase::Available if agent.spec.approved => (Standing::Waiting, None),
        Phase::Available => (Standing::Unapproved, None),
    };
    let is_at_an_end =
        standing == Standing::Erased || matches!(state, "installed" | "added-to-existing-cluster");
    let said = status.debug_info.state_info.trim_start_matches("Waiting: ").split(" | ");
    let waits = Vec::from_iter(said.filter(|_| !is_at_an_end).map(str::to_owned));
    let ill = status.record.health.iter().filter(|it| it.health == Health::Unhealthy);
    let ill = Vec::from_iter(ill.map(|it| format!("{} since {}", it.message, it.since)));
    match (standing, &status.record.maintenance) {
        (Standing::Installed | Standing::Waiting | Standing::Offline, Some(it))
            if waits.is_empty() || standing != Standing::Installed =>
        {
            (
                Standing::Maintenance,
                None,
                [vec![format!("{} (since {})", it.reason, it.since)], waits].concat(),
            )
        }
        (Standing::Installed, None) if waits.is_empty() && !ill.is_empty() => {
            (Standing::Unhealthy, None, ill)
        }
        _ => (standing, percent, waits),
    }
}

//! An imaginary host's installed system: its kubelet and its resident.

use muster_assisted_api::inventory::Inventory;
use muster_assisted_api::orders::InstallBundle;
use muster_assisted_api::resident::{self, DiskReport, Order, Poll, SystemReport};
use tokio::task::JoinSet;

use super::kubelet::Kubelet;
use crate::retry::Retry;
use crate::service::Link;

/// What the live image has left on the disk.
pub(super) struct System {
    pub(super) link: Link,
    pub(super) bundle: InstallBundle,
    pub(super) machine: Inventory,
}

impl System {
    /// Returns when its resident is told to boot the discovery image.
    pub(super) async fn run(self, joins: bool, may_have_resident: bool) {
        let (name, mut kubelet) = (&self.machine.hostname, JoinSet::new());
        if joins && self.bundle.files.iter().any(|file| file.path.starts_with("/etc/muster/join/"))
        {
            match Kubelet::of(&self.bundle, &self.machine) {
                Ok(own) => drop(kubelet.spawn(own.run())),
                Err(why) => tracing::warn!("{name} does not join: {why:#}"),
            }
        }
        if !may_have_resident || !self.bundle.units.iter().any(|unit| unit == resident::UNIT) {
            return std::future::pending().await;
        }
        while self.await_order().await == Order::Reboot {
            tracing::info!("{name} reboots");
        }
        tracing::info!("{name} returns to discovery");
    }

    /// Plays the resident for one boot.
    async fn await_order(&self) -> Order {
        let disks = self.machine.disks.iter();
        let links = self.machine.interfaces.iter().filter(|nic| nic.has_carrier);
        let report = SystemReport {
            boot_id: uuid::Uuid::new_v4().to_string(),
            kernel: "imaginary".into(),
            disks: disks
                .map(|disk| DiskReport { id: disk.serial.clone(), faults: Vec::new() })
                .collect(),
            links: links.map(|nic| nic.name.clone()).collect(),
            ..SystemReport::default()
        };
        let (poll, mut retry) = (Poll { report, order: None }, Retry::default());
        loop {
            match self.link.poll_as_resident(&self.bundle, &poll).await {
                Ok(Some(order)) => return order,
                Ok(None) => retry.succeed(),
                Err(fault) => retry.pause(&fault).await,
            }
        }
    }
}

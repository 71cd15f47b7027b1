//! A BMC that speaks Redfish.

use anyhow::anyhow;
use async_trait::async_trait;
use jiff::Timestamp;
use muster_assisted_api::text::plain;
use muster_lifecycle::bare_metal::BmcFacts;
use muster_redfish::{
    BootDevice, BootMode, DiskBoot, Drive, Error, IfRunning, Persistence, PowerState, Reboot,
};

use super::bmc::{self, Bmc, BmcError, Boot, Look, Result};

/// A client, and what it boots the discovery image from.
pub(super) struct Redfish(pub(super) muster_redfish::Bmc, pub(super) BootDevice);

impl From<Error> for BmcError {
    fn from(error: Error) -> Self {
        match (error.retry_after(), error) {
            (_, Error::Credentials) => Self::Credentials,
            (Some(pause), error) => Self::NotNow { cause: error.into(), pause },
            (None, error) => Self::Other(error.into()),
        }
    }
}

impl Redfish {
    async fn set_mode(&mut self, mode: Option<&str>) -> muster_redfish::Result<()> {
        match mode {
            Some("legacy") => self.0.set_boot_mode(BootMode::Legacy).await,
            Some(_) => self.0.set_boot_mode(BootMode::Uefi).await,
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Bmc for Redfish {
    async fn look(&mut self) -> Result<Look> {
        let identity = self.0.identity().await?;
        let serials = identity.serial_number.into_iter().chain(identity.sku).collect();
        let (facts, is_on) =
            (BmcFacts { uuid: identity.uuid, serials }, identity.power != PowerState::Off);
        Ok(Look { facts, is_on, health: identity.health.as_deref().map(plain) })
    }

    async fn failed_drives(&mut self) -> Result<Vec<String>> {
        let failing = self.0.disks().await?.into_iter().filter(|drive| drive.is_failing);
        let words = |drive: Drive| {
            plain(
                &Vec::from_iter([drive.name, drive.serial_number].into_iter().flatten()).join(" "),
            )
        };
        Ok(failing.map(words).collect())
    }

    async fn event_log(&mut self) -> Result<Vec<(Timestamp, Option<String>)>> {
        let entries = self.0.event_log().await?.into_iter();
        Ok(entries
            .filter_map(|it| Some((it.created.parse().ok()?, it.is_warning.then_some(it.message))))
            .collect())
    }

    async fn prefer_network(&mut self, mode: Option<&str>) -> Result<()> {
        self.set_mode(mode).await?;
        Ok(self.0.set_boot_device(self.1, Persistence::Once).await?)
    }

    async fn boot_discovery(&mut self, boot: Boot<'_>) -> Result<()> {
        if self.1 != BootDevice::VirtualCd {
            return bmc::boot_by_network(self, boot).await;
        }
        let urls =
            boot.urls.iter().map(|url| url.parse()).collect::<muster_redfish::Result<Vec<_>>>()?;
        self.set_mode(boot.mode).await?;
        let if_running = match (boot.may_restart, boot.may_power_off) {
            (false, _) => IfRunning::Refuse,
            (true, true) if boot.gently => IfRunning::ShutDown,
            (true, true) => IfRunning::Restart,
            (true, false) => IfRunning::Reboot,
        };
        Ok(self.0.boot_iso_from_any(&urls, if_running).await.map(drop)?)
    }

    async fn prefer_disk(&mut self, mode: Option<&str>) -> Result<&'static str> {
        // A mode that cannot be set must not keep the ISO in the drive.
        if let Err(error) = self.set_mode(mode).await {
            tracing::warn!("the boot mode for the disk was not set: {error}");
        }
        let outcome = match self.1 {
            BootDevice::VirtualCd => self.0.eject_and_prefer_disk().await,
            _ => self.0.prefer_disk().await,
        };
        Ok(match outcome? {
            DiskBoot::Always => bmc::DISK_ALWAYS,
            DiskBoot::Once => {
                "the disk is the next boot device; after that the machine's own boot order decides"
            }
            _ => bmc::BOOT_ORDER,
        })
    }

    async fn reboot(&mut self, gently: bool) -> Result<()> {
        Ok(self.0.reboot(if gently { Reboot::Graceful } else { Reboot::Forced }).await?)
    }

    async fn restart(&mut self) -> Result<()> {
        Ok(self.0.restart().await?)
    }

    async fn power_on(&mut self) -> Result<()> {
        Ok(self.0.power_on().await?)
    }

    async fn power_off(&mut self, gently: bool) -> Result<()> {
        let was_ignored =
            |it| matches!(it, Error::NoEffect(_) | Error::Unsupported(_) | Error::Refused(_));
        if !gently || self.0.shut_down().await.is_err_and(was_ignored) {
            self.0.power_off().await?;
        }
        match self.0.power_state().await? {
            PowerState::Off => Ok(()),
            _ => Err(BmcError::Other(anyhow!("the machine is still on"))),
        }
    }

    async fn log_out(self: Box<Self>) {
        self.0.close().await;
    }
}

//! A BMC that speaks IPMI.

use async_trait::async_trait;
use jiff::Timestamp;
use muster_assisted_api::placeholder;
use muster_assisted_api::text::plain;
use muster_ipmi::{BootDevice, Error, Power, Sensors};
use muster_lifecycle::bare_metal::BmcFacts;

use super::bmc::{self, Bmc, BmcError, Boot, Look, Result};

pub(super) struct Ipmi {
    client: muster_ipmi::Bmc,
    /// As they were last read, which takes too long for every look.
    sensors: Sensors,
}

impl Ipmi {
    pub(super) fn new(client: muster_ipmi::Bmc) -> Self {
        Self { client, sensors: Sensors::default() }
    }
}

impl From<Error> for BmcError {
    fn from(error: Error) -> Self {
        match error {
            Error::Credentials => Self::Credentials,
            error => Self::Other(error.into()),
        }
    }
}

/// IPMI must be told a mode, and Metal3's default is UEFI.
fn is_uefi(mode: Option<&str>) -> bool {
    mode != Some("legacy")
}

#[async_trait]
impl Bmc for Ipmi {
    async fn look(&mut self) -> Result<Look> {
        let chassis = self.client.chassis().await?;
        let serials = self.client.inventory().await?.serial_numbers;
        let serials =
            serials.iter().map(|it| plain(placeholder::real(it))).filter(|it| !it.is_empty());
        let health = match &self.sensors {
            sensors if !chassis.faults.is_empty() || !sensors.critical.is_empty() => "Critical",
            sensors if !sensors.warning.is_empty() => "Warning",
            _ => "OK",
        };
        // Its GUID is left out: vendors order the bytes in three ways, and some give one that SMBIOS does not have.
        let facts = BmcFacts { uuid: None, serials: serials.collect() };
        Ok(Look { facts, is_on: chassis.is_on, health: Some(health.into()) })
    }

    async fn failed_drives(&mut self) -> Result<Vec<String>> {
        self.sensors = self.client.sensors().await?;
        Ok(self.sensors.failed_drives.iter().map(|it| plain(it)).collect())
    }

    async fn event_log(&mut self) -> Result<Vec<(Timestamp, Option<String>)>> {
        Ok(self.client.event_log().await?)
    }

    async fn boot_discovery(&mut self, boot: Boot<'_>) -> Result<()> {
        bmc::boot_by_network(self, boot).await
    }

    async fn prefer_network(&mut self, mode: Option<&str>) -> Result<()> {
        Ok(self.client.set_boot_device(BootDevice::Network, is_uefi(mode)).await?)
    }

    async fn prefer_disk(&mut self, mode: Option<&str>) -> Result<&'static str> {
        match self.client.set_boot_device(BootDevice::Disk, is_uefi(mode)).await {
            // An installed host is offered nothing by the network, so it comes to its disk all the same.
            Err(Error::Failed(..)) => Ok(bmc::BOOT_ORDER),
            outcome => Ok(outcome.map(|()| bmc::DISK_ALWAYS)?),
        }
    }

    /// IPMI can ask an operating system only to shut down.
    async fn reboot(&mut self, _: bool) -> Result<()> {
        Ok(self.client.switch(Power::Reset).await?)
    }

    async fn restart(&mut self) -> Result<()> {
        self.power_off(false).await?;
        self.power_on().await
    }

    async fn power_on(&mut self) -> Result<()> {
        Ok(self.client.switch(Power::On).await?)
    }

    async fn power_off(&mut self, gently: bool) -> Result<()> {
        if gently {
            match self.client.switch(Power::ShutDown).await {
                Err(Error::NoEffect(_) | Error::Failed(..)) => {}
                outcome => return Ok(outcome?),
            }
        }
        Ok(self.client.switch(Power::Off).await?)
    }

    async fn log_out(self: Box<Self>) {}
}

//! What a BMC knows of its machine. Nothing here changes anything.

use serde::Serialize;

use crate::resource::{Resource, list};
use crate::{Bmc, BootMode, Error, MacAddress, PowerState, Result};

/// Which machine this is, and its state. A field is `None` where the BMC does not say.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Identity {
    /// The system's Redfish path.
    pub system: String,
    /// Its maker.
    pub manufacturer: Option<String>,
    /// Its model.
    pub model: Option<String>,
    /// Its serial number. On a Dell this is the board's; the one in SMBIOS is `sku`.
    pub serial_number: Option<String>,
    /// Its stock-keeping unit, or service tag.
    pub sku: Option<String>,
    /// Its UUID in lower case. Some BMCs swap the bytes of the first three groups, compared with SMBIOS.
    pub uuid: Option<String>,
    /// The version of its BIOS or UEFI firmware.
    pub bios_version: Option<String>,
    /// Its power.
    pub power: PowerState,
    /// Its boot mode.
    pub boot_mode: Option<BootMode>,
    /// `OK`, `Warning` or `Critical`, for it and all its parts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<String>,
}

/// A network port of the machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Nic {
    /// The BMC's name for it.
    pub id: String,
    /// The address in use.
    pub mac: MacAddress,
    /// The address from the factory, where it differs.
    pub permanent_mac: Option<MacAddress>,
}

/// A disk of the machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Drive {
    /// The BMC's name for it.
    pub name: Option<String>,
    /// Its model.
    pub model: Option<String>,
    /// Its serial number.
    pub serial_number: Option<String>,
    /// Its size.
    pub bytes: Option<u64>,
    /// `HDD` or `SSD`.
    pub media_type: Option<String>,
    /// Whether it has failed, or predicts that it will.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_failing: bool,
}

/// What the machine is made of. Many BMCs know little of it before its first power-on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Hardware {
    /// The processors' model.
    pub cpu_model: Option<String>,
    /// How many processors there are.
    pub cpu_sockets: Option<u64>,
    /// How many threads they run in all.
    pub cpu_threads: Option<u64>,
    /// The installed memory.
    pub memory_bytes: Option<u64>,
    /// The network ports.
    pub nics: Vec<Nic>,
    /// The disks; none if the BMC cannot list them.
    pub drives: Vec<Drive>,
    /// The BMC's model.
    pub bmc_model: Option<String>,
    /// The BMC's firmware version.
    pub bmc_firmware: Option<String>,
}

impl Bmc {
    /// Reads the machine's identity and power: one request, once the system is found.
    pub async fn identity(&mut self) -> Result<Identity> {
        let system = self.system().await?;
        Ok(Identity {
            system: system.path().to_owned(),
            manufacturer: system.text("/Manufacturer"),
            model: system.text("/Model"),
            serial_number: system.text("/SerialNumber"),
            sku: system.text("/SKU"),
            uuid: system.text("/UUID").map(|uuid| uuid.to_lowercase()),
            bios_version: system.text("/BiosVersion"),
            power: PowerState::of(&system),
            boot_mode: BootMode::of(&system),
            health: system.text("/Status/HealthRollup").or_else(|| system.text("/Status/Health")),
        })
    }

    /// Lists the machine's network ports, without the BMC's own link to it.
    pub async fn nics(&mut self) -> Result<Vec<Nic>> {
        let system = self.system().await?;
        self.nics_of(&system).await
    }

    /// Reads processors, memory, ports and disks: a request for each port and disk.
    pub async fn hardware(&mut self) -> Result<Hardware> {
        let system = self.system().await?;
        let managers = self.managers(&system).await?;
        let gibibytes = system.at("/MemorySummary/TotalSystemMemoryGiB").as_f64();
        Ok(Hardware {
            cpu_model: system.text("/ProcessorSummary/Model"),
            cpu_sockets: system.at("/ProcessorSummary/Count").as_u64(),
            cpu_threads: system.at("/ProcessorSummary/LogicalProcessorCount").as_u64(),
            memory_bytes: gibibytes.map(|size| (size * f64::from(1 << 30)) as u64),
            nics: self.nics_of(&system).await?,
            drives: self.disks_of(&system).await?,
            bmc_model: managers.first().and_then(|manager| manager.text("/Model")),
            bmc_firmware: managers.first().and_then(|manager| manager.text("/FirmwareVersion")),
        })
    }

    /// Lists the machine's disks: a request for each.
    pub async fn disks(&mut self) -> Result<Vec<Drive>> {
        let system = self.system().await?;
        self.disks_of(&system).await
    }

    pub(crate) async fn nics_of(&mut self, system: &Resource) -> Result<Vec<Nic>> {
        Ok(self.ports_of(system).await?.into_iter().flatten().collect())
    }

    /// The machine's ports, with `None` for each whose address the BMC does not give.
    pub(crate) async fn ports_of(&mut self, system: &Resource) -> Result<Vec<Option<Nic>>> {
        let ports = self.connection.members(system.link("/EthernetInterfaces")).await?;
        Ok(ports.iter().filter(|port| !leads_to_bmc(port)).map(nic).collect())
    }

    async fn disks_of(&mut self, system: &Resource) -> Result<Vec<Drive>> {
        let controllers = unless_refused(self.connection.members(system.link("/Storage")).await)?;
        let mut links: Vec<_> =
            controllers.iter().flat_map(|controller| controller.links("/Drives")).collect();
        links.sort();
        links.dedup();
        let mut disks = unless_refused(self.connection.find_all(&links).await)?;
        if disks.is_empty() {
            for controller in
                unless_refused(self.connection.members(system.link("/SimpleStorage")).await)?
            {
                let devices = list(controller.at("/Devices")).iter().cloned();
                disks.extend(devices.map(|body| Resource {
                    body,
                    url: controller.url.clone(),
                    etag: None,
                }));
            }
        }
        Ok(disks.iter().filter(|disk| disk.at("/Status/State") != "Absent").map(drive).collect())
    }
}

/// A BMC may link to storage that it cannot describe, which is no reason to withhold the rest.
fn unless_refused(outcome: Result<Vec<Resource>>) -> Result<Vec<Resource>> {
    match outcome {
        Err(Error::Refused(refusal)) => {
            tracing::info!("the disks are unknown: {refusal}");
            Ok(Vec::new())
        }
        outcome => outcome,
    }
}

fn leads_to_bmc(port: &Resource) -> bool {
    port.at("/Id") == "ToManager" || port.link("/Links/HostInterface").is_some()
}

fn nic(port: &Resource) -> Option<Nic> {
    let id = port.text("/Id").unwrap_or_default();
    let address = |pointer| {
        port.text(pointer)?.parse::<MacAddress>().ok().filter(|mac| !mac.is_placeholder())
    };
    let permanent = address("/PermanentMACAddress");
    let mac = address("/MACAddress").or_else(|| address("/MacAddress")).or(permanent)?;
    Some(Nic { id, mac, permanent_mac: permanent.filter(|permanent| *permanent != mac) })
}

fn drive(disk: &Resource) -> Drive {
    Drive {
        name: disk.text("/Name"),
        model: disk.text("/Model"),
        serial_number: disk.text("/SerialNumber"),
        bytes: disk.at("/CapacityBytes").as_u64(),
        media_type: disk.text("/MediaType"),
        is_failing: disk.at("/FailurePredicted") == true
            || matches!(disk.at("/Status/Health").as_str(), Some("Warning" | "Critical")),
    }
}

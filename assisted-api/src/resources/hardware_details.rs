//! A machine's hardware as a BareMetalHost's status shows it, with Metal3's field names.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::shared::Shared;

/// What the machine's Agent last reported.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HardwareDetails {
    /// The name that the live system has.
    pub hostname: String,
    /// Who made the machine.
    pub system_vendor: VendorDetails,
    /// Its firmware.
    pub firmware: FirmwareDetails,
    /// The RAM.
    pub ram_mebibytes: i64,
    /// The processors.
    pub cpu: CpuDetails,
    /// Its network interfaces. One that has addresses of both families is listed twice.
    pub nics: Vec<NicDetails>,
    /// Its disks.
    pub storage: Vec<StorageDetails>,
}

/// Who made a machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct VendorDetails {
    /// The maker.
    pub manufacturer: String,
    /// The model.
    pub product_name: String,
    /// The serial number.
    pub serial_number: String,
}

/// A machine's firmware.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FirmwareDetails {
    /// The BIOS or UEFI firmware.
    pub bios: BiosDetails,
}

/// A BIOS or UEFI firmware.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BiosDetails {
    /// The maker.
    pub vendor: String,
    /// The version.
    pub version: String,
    /// The release date, as the firmware gives it.
    pub date: String,
}

/// The processors, taken together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CpuDetails {
    /// Such as `x86_64`.
    pub arch: String,
    /// The model.
    pub model: String,
    /// The clock rate.
    pub clock_megahertz: f64,
    /// Logical processors.
    pub count: i64,
    /// Feature flags, in alphabetical order.
    #[schemars(with = "Vec<String>")]
    pub flags: Shared<Vec<String>>,
}

/// A network interface, with one of its addresses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NicDetails {
    /// The kernel's name for it.
    pub name: String,
    /// The PCI ids of its vendor and its device.
    pub model: String,
    /// In lower case, with colons.
    pub mac: String,
    /// The address, without a prefix length.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip: Option<String>,
    /// In whole gigabits a second; 0 when unknown.
    pub speed_gbps: i64,
    /// Whether the machine booted from it over the network.
    pub pxe: bool,
    /// Such as `0000:3b:00.0`.
    pub pci_address: String,
    /// The switch port that it is connected to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lldp: Option<LldpDetails>,
}

/// A switch port, as it describes itself over LLDP.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LldpDetails {
    /// The switch's id.
    #[serde(rename = "switchID")]
    pub switch_id: String,
    /// The port.
    #[serde(rename = "portID")]
    pub port_id: String,
    /// The switch's name.
    #[serde(rename = "switchSystemName")]
    pub switch_system_name: String,
}

/// A disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageDetails {
    /// Its link under `/dev/disk/by-path`, or else its device node.
    pub name: String,
    /// Its device node and its links.
    pub alternate_names: Vec<String>,
    /// Whether it spins.
    pub rotational: bool,
    /// `HDD`, `SSD` or `NVME`; absent for a disk on a SAN.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The capacity.
    pub size_bytes: u64,
    /// The maker.
    pub vendor: String,
    /// The model.
    pub model: String,
    /// The serial number.
    pub serial_number: String,
    /// The World Wide Name, without the vendor's extension.
    pub wwn: String,
    /// That extension.
    pub wwn_vendor_extension: String,
    /// The two together.
    pub wwn_with_extension: String,
    /// The SCSI address.
    pub hctl: String,
}

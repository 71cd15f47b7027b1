//! A machine's hardware as an Agent's status shows it, with upstream's field names.

use serde::{Deserialize, Serialize};

use crate::inventory::{
    self, DiskContents, DiskDetails, InterfaceDetails, Inventory, MachineDetails,
};
use crate::quantity;
use crate::shared::Shared;
use crate::static_network::AppliedNetwork;

/// The model that the hosts of `muster-agent simulate` report.
pub const IMAGINARY_PRODUCT: &str = "Imaginary host";

/// What the agent last reported.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Hardware {
    /// The name that the live system has.
    pub hostname: String,
    /// The BMC's IPv4 address.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub bmc_address: String,
    /// The BMC's IPv6 address.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub bmc_v6_address: String,
    /// `none`, `1.2` or `2.0`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tpm_version: String,
    /// The processors.
    pub cpu: Cpu,
    /// The RAM.
    pub memory: Memory,
    /// Who made the machine.
    pub system_vendor: SystemVendor,
    /// How it booted.
    pub boot: Boot,
    /// Its network interfaces.
    pub interfaces: Vec<Interface>,
    /// Its graphics and compute cards.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<Gpu>,
    /// Its disks.
    pub disks: Vec<Disk>,
    /// Storage controllers that have no driver or have not answered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub silent_storage_controllers: Vec<String>,
    /// The static network that the host took from its ISO.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub static_network: Option<AppliedNetwork>,
    /// What Muster reports beyond upstream.
    pub details: MachineDetails,
}

/// The processors, taken together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Cpu {
    /// Logical processors.
    pub count: i64,
    /// The clock rate.
    pub clock_megahertz: i64,
    /// Feature flags, as the kernel names them.
    #[cfg_attr(feature = "resources", schemars(with = "Vec<String>"))]
    pub flags: Shared<Vec<String>>,
    /// The model.
    pub model_name: String,
    /// Such as `x86_64`.
    pub architecture: String,
}

/// The RAM.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Memory {
    /// What is installed.
    pub physical_bytes: i64,
    /// What the kernel can use.
    pub usable_bytes: i64,
}

/// Who made the machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct SystemVendor {
    /// The maker.
    pub manufacturer: String,
    /// The model.
    pub product_name: String,
    /// The serial number.
    pub serial_number: String,
    /// Whether it is a virtual machine.
    #[serde(rename = "virtual")]
    pub is_virtual: bool,
}

/// How the machine booted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Boot {
    /// `bios` or `uefi`.
    pub current_boot_mode: String,
    /// The MAC address that it booted from over the network.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub pxe_interface: String,
    /// `persistent` or `ephemeral`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub device_type: String,
    /// `Unknown`, `NotSupported`, `Enabled` or `Disabled`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub secure_boot_state: String,
}

/// A network interface.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Interface {
    /// The kernel's name for it.
    pub name: String,
    /// In lower case, with colons.
    pub mac_address: String,
    /// In CIDR form.
    pub ip_v4_addresses: Vec<String>,
    /// In CIDR form.
    pub ip_v6_addresses: Vec<String>,
    /// Bytes.
    pub mtu: i64,
    /// -1 when unknown.
    pub speed_mbps: i64,
    /// Whether it has a link.
    pub has_carrier: bool,
    /// Such as `up` and `broadcast`.
    #[cfg_attr(feature = "resources", schemars(with = "Vec<String>"))]
    pub flags: Shared<Vec<String>>,
    /// The PCI vendor id.
    pub vendor: String,
    /// The PCI device id.
    pub product: String,
    /// The firmware's name for it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub bios_dev_name: String,
    /// What Muster reports beyond upstream.
    pub details: InterfaceDetails,
}

/// A graphics or compute card.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Gpu {
    /// The model.
    pub name: String,
    /// The maker.
    pub vendor: String,
    /// The PCI vendor id.
    #[serde(rename = "vendorID")]
    pub vendor_id: String,
    /// The PCI device id.
    #[serde(rename = "deviceID")]
    pub device_id: String,
    /// The PCI address.
    pub address: String,
}

/// A disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Disk {
    /// The best name to choose it by.
    pub id: String,
    /// The kernel's name, which can change at every boot.
    pub name: String,
    /// The device node.
    pub path: String,
    /// Its link under `/dev/disk/by-id`.
    #[serde(rename = "byID")]
    pub by_id: String,
    /// Its link under `/dev/disk/by-path`.
    pub by_path: String,
    /// Every other node and link that leads to it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    /// The SCSI address.
    pub hctl: String,
    /// The World Wide Name.
    pub wwn: String,
    /// The serial number.
    pub serial: String,
    /// The maker.
    pub vendor: String,
    /// The model.
    pub model: String,
    /// The capacity.
    pub size_bytes: u64,
    /// Bytes in a logical sector; 0 when unknown.
    pub logical_sector_size: u32,
    /// Bytes in a physical sector; 0 when unknown.
    pub physical_sector_size: u32,
    /// `HDD`, `SSD`, `ODD`, `Multipath` and so on.
    pub drive_type: String,
    /// Whether it has a boot signature.
    pub bootable: bool,
    /// Whether it may be installed to.
    pub installation_eligibility: Eligibility,
    /// What it holds; absent when it could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contents: Option<DiskContents>,
    /// What Muster reports beyond upstream.
    pub details: DiskDetails,
}

/// Whether a disk may be installed to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Eligibility {
    /// True when there is no reason against it.
    pub eligible: bool,
    /// The reasons against it.
    pub not_eligible_reasons: Vec<String>,
}

impl Disk {
    /// Names it so that an operator can find it in the rack: `sda (960 GB, serial S64F)`.
    pub fn describe(&self) -> String {
        let size = quantity::decimal(self.size_bytes);
        match self.serial.as_str() {
            "" => format!("{} ({size}, id {})", self.name, self.id),
            serial => format!("{} ({size}, serial {serial})", self.name),
        }
    }

    /// Whether `path` is its id, its device node or a link to it.
    pub fn has_path(&self, path: &str) -> bool {
        let paths = [&self.id, &self.path, &self.by_id, &self.by_path];
        paths.into_iter().chain(&self.aliases).any(|known| known == path)
    }

    /// Whether `name` is such a path, its kernel name, its serial number or its WWN.
    pub fn has_name(&self, name: &str) -> bool {
        let names = [&self.name, &self.serial, &self.wwn];
        !name.is_empty() && (self.has_path(name) || names.into_iter().any(|known| known == name))
    }

    /// Whether it may be written if it is named, which more disks may than are eligible to be picked.
    pub fn is_nameable(&self) -> bool {
        self.installation_eligibility.eligible || self.details.may_be_named
    }

    /// Whether it is on a SAN, where other machines may be using it too.
    pub fn is_shared(&self) -> bool {
        matches!(self.drive_type.as_str(), "Multipath" | "FC" | "iSCSI")
    }

    /// The id of the Muster install that it holds.
    pub fn install_id(&self) -> Option<&str> {
        self.contents.as_ref()?.install_id.as_deref()
    }

    /// Whether it is known to hold nothing.
    pub fn is_blank(&self) -> bool {
        self.contents.as_ref().is_some_and(|contents| contents.blank)
    }
}

impl From<inventory::Disk> for Disk {
    fn from(disk: inventory::Disk) -> Self {
        let inventory::Eligibility { eligible, not_eligible_reasons } =
            disk.installation_eligibility;
        Self {
            id: disk.id,
            name: disk.name,
            path: disk.path,
            by_id: disk.by_id,
            by_path: disk.by_path,
            aliases: disk.aliases,
            hctl: disk.hctl,
            wwn: disk.wwn,
            serial: disk.serial,
            vendor: disk.vendor,
            model: disk.model,
            size_bytes: disk.size_bytes,
            logical_sector_size: disk.logical_sector_size,
            physical_sector_size: disk.physical_sector_size,
            drive_type: disk.drive_type,
            bootable: disk.bootable,
            installation_eligibility: Eligibility { eligible, not_eligible_reasons },
            contents: disk.contents,
            details: disk.details,
        }
    }
}

impl From<inventory::Interface> for Interface {
    fn from(interface: inventory::Interface) -> Self {
        Self {
            name: interface.name,
            mac_address: interface.mac_address,
            ip_v4_addresses: interface.ipv4_addresses,
            ip_v6_addresses: interface.ipv6_addresses,
            mtu: interface.mtu,
            speed_mbps: interface.speed_mbps,
            has_carrier: interface.has_carrier,
            flags: interface.flags.into(),
            vendor: interface.vendor,
            product: interface.product,
            bios_dev_name: interface.biosdevname,
            details: interface.details,
        }
    }
}

impl From<Inventory> for Hardware {
    fn from(inventory: Inventory) -> Self {
        let Inventory { cpu, memory, system_vendor: vendor, boot, .. } = inventory;
        let gpu = |inventory::Gpu { name, vendor, vendor_id, device_id, address }| Gpu {
            name,
            vendor,
            vendor_id,
            device_id,
            address,
        };
        Self {
            hostname: inventory.hostname,
            bmc_address: inventory.bmc_address,
            bmc_v6_address: inventory.bmc_v6address,
            tpm_version: inventory.tpm_version,
            cpu: Cpu {
                count: cpu.count,
                clock_megahertz: cpu.frequency as i64,
                flags: cpu.flags.into(),
                model_name: cpu.model_name,
                architecture: cpu.architecture,
            },
            memory: Memory {
                physical_bytes: memory.physical_bytes,
                usable_bytes: memory.usable_bytes,
            },
            system_vendor: SystemVendor {
                manufacturer: vendor.manufacturer,
                product_name: vendor.product_name,
                serial_number: vendor.serial_number,
                is_virtual: vendor.is_virtual,
            },
            boot: Boot {
                current_boot_mode: boot.current_boot_mode,
                pxe_interface: boot.pxe_interface,
                device_type: boot.device_type,
                secure_boot_state: boot.secure_boot_state,
            },
            interfaces: inventory.interfaces.into_iter().map(Interface::from).collect(),
            gpus: inventory.gpus.into_iter().map(gpu).collect(),
            disks: inventory.disks.into_iter().map(Disk::from).collect(),
            silent_storage_controllers: inventory.silent_storage_controllers,
            details: inventory.details,
            static_network: inventory.static_network,
        }
    }
}

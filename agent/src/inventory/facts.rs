//! The capture format: what the kernel, udev and the firmware said, before any judgement.
//!
//! A fact that does not exist is left out. One that exists and could not be read is [`Reading::Unreadable`].

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use muster_assisted_api::inventory::DiskContents;
pub use muster_hardware::health::{HealthAnswer, HealthProtocol};
use serde::{Deserialize, Serialize};

/// Raised only when a fact changes its meaning. New facts are simply absent from old captures.
pub const VERSION: u32 = 1;

/// The UEFI variable, among [`Capture::files`].
pub const SECURE_BOOT: &str =
    "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";

/// The attribute of a device that names the kernel module of its driver.
pub const MODULE: &str = "driver/module";

/// One machine at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Capture {
    pub capture_version: u32,
    pub system: System,
    /// Files outside any device, by absolute path.
    pub files: Attributes,
    /// Devices by their path in sysfs.
    pub devices: BTreeMap<String, Device>,
    pub udev: UdevState,
    pub uses: Reading<Vec<Use>>,
    /// What opening each disk showed, by its path in sysfs.
    pub media: BTreeMap<String, Reading<Medium>>,
    /// What each disk said of its health, by its path in sysfs.
    pub health: BTreeMap<String, Reading<HealthAnswer>>,
    pub network: Reading<Network>,
    pub neighbors: Reading<Vec<LinkNeighbors>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bmc: Option<Reading<Bmc>>,
    pub firmware_messages: Reading<Vec<String>>,
    /// Why whole groups of facts are missing, by group.
    pub failures: BTreeMap<String, String>,
}

/// A fact, or why it could not be had.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Reading<T = String> {
    Unreadable { unreadable: String },
    Value(T),
}

impl<T> Reading<T> {
    pub fn value(&self) -> Option<&T> {
        match self {
            Self::Value(value) => Some(value),
            Self::Unreadable { .. } => None,
        }
    }

    pub fn failure(&self) -> Option<&str> {
        match self {
            Self::Value(_) => None,
            Self::Unreadable { unreadable } => Some(unreadable),
        }
    }
}

impl<T: Default> Default for Reading<T> {
    fn default() -> Self {
        Self::Value(T::default())
    }
}

impl<T, E: std::fmt::Display> From<Result<T, E>> for Reading<T> {
    fn from(result: Result<T, E>) -> Self {
        result.map_or_else(|error| Self::Unreadable { unreadable: error.to_string() }, Self::Value)
    }
}

/// Small files by name: text trimmed, bytes in hex, a link as its target's last part, a folder as a name a line.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attributes(pub BTreeMap<String, Reading>);

impl Attributes {
    /// The text; empty when it is absent or unreadable.
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).and_then(Reading::value).map_or("", String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.text(name).parse().ok()
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        hex::decode(self.text(name)).unwrap_or_default()
    }

    /// The names that could not be read, each with the cause.
    pub fn failures(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(name, reading)| Some((name.as_str(), reading.failure()?)))
    }
}

/// The processors and memory as the kernel counts them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct System {
    pub hostname: String,
    pub architecture: String,
    pub cpu_count: usize,
    pub cpu_brand: String,
    pub usable_memory: u64,
    pub root_is_in_memory: bool,
}

/// A folder under `/sys/devices`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    pub subsystem: String,
    pub attributes: Attributes,
    /// Absent until udev has dealt with the device.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub udev: Option<UdevRecord>,
    /// Set when reading it, or its attributes, never returned.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hung: bool,
}

/// A device's entry in udev's database.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UdevRecord {
    pub properties: BTreeMap<String, String>,
    /// Relative to `/dev`.
    pub links: Vec<String>,
}

/// What udevd is doing. Later variants win when it is looked at twice.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum UdevState {
    #[default]
    Absent,
    Idle,
    Busy,
}

/// Something that the running system does with a block device.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct Use {
    /// `major:minor`.
    pub device: String,
    /// Completes "it is …".
    pub purpose: String,
}

/// What reading a disk showed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Medium {
    /// The kernel refused an exclusive open.
    pub busy: bool,
    pub boot_signature: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iso_label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contents: Option<DiskContents>,
}

/// The BMC's answers, in hex.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bmc {
    pub device_id: String,
    pub ipv4: Vec<String>,
    pub ipv6: Vec<String>,
}

/// What systemd-networkd heard on one link, in its own words.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct LinkNeighbors {
    pub interface_index: u32,
    pub neighbors: BTreeSet<Neighbor>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Neighbor {
    #[serde(rename = "ChassisID")]
    pub chassis_id: String,
    #[serde(rename = "PortID")]
    pub port_id: String,
    pub port_description: String,
    pub system_name: String,
}

/// The answers to rtnetlink's dumps, without their counters and timers.
#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    pub links: Vec<Link>,
    pub addresses: Vec<Address>,
    pub routes: Vec<Route>,
}

#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Link {
    pub index: u32,
    pub name: String,
    /// Such as `bond`; empty for hardware.
    pub kind: String,
    pub flags: u32,
    pub mtu: u32,
    pub address: String,
    /// Empty when the kernel made the address up.
    pub permanent_address: String,
    pub master: Option<u32>,
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct Address {
    pub link: u32,
    pub address: IpAddr,
    pub prefix: u8,
    pub flags: u8,
}

/// One next hop of a unicast route in the main table.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct Route {
    pub link: u32,
    pub destination: IpAddr,
    pub gateway: Option<IpAddr>,
    pub metric: u32,
}

/// A captured device in its place in the tree.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub path: &'a str,
    pub device: &'a Device,
    capture: &'a Capture,
}

impl Capture {
    pub fn node(&self, path: &str) -> Option<Node<'_>> {
        self.devices.get_key_value(path).map(|(path, device)| Node { path, device, capture: self })
    }

    pub fn nodes<'a>(&'a self, subsystem: &'a str) -> impl Iterator<Item = Node<'a>> {
        let members = self.devices.iter().filter(move |(_, device)| device.subsystem == subsystem);
        members.map(|(path, device)| Node { path, device, capture: self })
    }
}

impl<'a> Node<'a> {
    pub fn name(self) -> &'a str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// The device node of a block device. sysfs writes a slash in a name as `!`.
    pub fn dev_path(self) -> String {
        format!("/dev/{}", self.name().replace('!', "/"))
    }

    pub fn attributes(self) -> &'a Attributes {
        &self.device.attributes
    }

    pub fn text(self, attribute: &str) -> &'a str {
        self.attributes().text(attribute)
    }

    /// A udev property; empty when there is none.
    pub fn property(self, name: &str) -> &'a str {
        self.device
            .udev
            .as_ref()
            .and_then(|udev| udev.properties.get(name))
            .map_or("", String::as_str)
    }

    /// The devices that it hangs from, nearest first.
    pub fn ancestors(self) -> impl Iterator<Item = Node<'a>> {
        self.path
            .rmatch_indices('/')
            .filter_map(move |(end, _)| self.capture.node(&self.path[..end]))
    }

    pub fn ancestor(self, subsystem: &str) -> Option<Node<'a>> {
        self.ancestors().find(|node| node.device.subsystem == subsystem)
    }

    /// The USB device, rather than the interface, that it hangs from.
    pub fn usb_device(self) -> Option<Node<'a>> {
        self.ancestors().find(|node| node.attributes().has("idVendor"))
    }

    pub fn descendants(self) -> impl Iterator<Item = Node<'a>> {
        // '0' is the character after '/'.
        let below =
            self.capture.devices.range(format!("{}/", self.path)..format!("{}0", self.path));
        below.map(move |(path, device)| Node { path, device, capture: self.capture })
    }
}

/// A hardware address in lower case, with colons.
pub fn mac_text(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":")
}

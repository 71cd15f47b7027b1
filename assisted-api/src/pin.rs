//! How a chosen disk is recognised again, whatever the kernel calls it by then.

use serde::{Deserialize, Serialize};

/// The facts of a disk that outlast a reboot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct DiskIdentity {
    /// The World Wide Name.
    pub wwn: String,
    /// The serial number.
    pub serial: String,
    /// The model.
    pub model: String,
    /// The capacity.
    pub size_bytes: u64,
    /// Where it is plugged in. A pin keeps this only when nothing else tells the disk apart.
    pub by_path: String,
}

impl DiskIdentity {
    /// The facts to pin this disk by, among `all` the machine's disks, or `None` if they cannot tell it from another.
    pub fn among(&self, all: &[Self]) -> Option<Self> {
        let is_unique = |pin: &Self| all.iter().filter(|disk| pin.matches(disk)).count() == 1;
        let anywhere = Self { by_path: String::new(), ..self.clone() };
        if !(self.wwn.is_empty() && self.serial.is_empty()) && is_unique(&anywhere) {
            return Some(anywhere);
        }
        (!self.by_path.is_empty() && is_unique(self)).then(|| self.clone())
    }

    /// Whether `disk` has every fact that this pin holds.
    pub fn matches(&self, disk: &Self) -> bool {
        (&self.wwn, &self.serial, &self.model, self.size_bytes)
            == (&disk.wwn, &disk.serial, &disk.model, disk.size_bytes)
            && (self.by_path.is_empty() || self.by_path == disk.by_path)
    }

    /// The one disk in `disks` that matches, or `None` if none or several do.
    pub fn find<'a, D>(&self, disks: &'a [D]) -> Option<&'a D>
    where
        Self: From<&'a D>,
    {
        let mut matching = disks.iter().filter(|disk| self.matches(&Self::from(disk)));
        matching.next().filter(|_| matching.next().is_none())
    }
}

impl From<&crate::inventory::Disk> for DiskIdentity {
    fn from(disk: &crate::inventory::Disk) -> Self {
        Self::from(&crate::hardware::Disk::from(disk.clone()))
    }
}

impl From<&crate::hardware::Disk> for DiskIdentity {
    fn from(disk: &crate::hardware::Disk) -> Self {
        Self {
            wwn: disk.wwn.clone(),
            serial: disk.serial.clone(),
            model: disk.model.clone(),
            size_bytes: disk.size_bytes,
            by_path: disk.by_path.clone(),
        }
    }
}

/// A disk as it was when the operator chose it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct PinnedDisk {
    /// Its id at that time, for people to read.
    pub id: String,
    /// What it is recognised by.
    pub identity: DiskIdentity,
    /// The fingerprint of what it held.
    pub fingerprint: String,
}

/// The ids of `disks`, for a message.
pub fn ids<'a>(disks: impl Iterator<Item = &'a PinnedDisk>) -> String {
    Vec::from_iter(disks.map(|disk| disk.id.as_str())).join(" and ")
}

#[cfg(test)]
mod tests {
    use super::DiskIdentity;

    fn disk(serial: &str, by_path: &str) -> DiskIdentity {
        DiskIdentity {
            serial: serial.into(),
            by_path: by_path.into(),
            size_bytes: 1 << 30,
            ..DiskIdentity::default()
        }
    }

    #[test]
    fn a_disk_with_a_serial_is_recognised_in_another_slot() {
        let all = [disk("A", "slot-1"), disk("B", "slot-2")];
        let pin = all[0].among(&all).unwrap();
        assert!(pin.matches(&disk("A", "slot-2")));
        assert!(!pin.matches(&disk("B", "slot-1")));
    }

    #[test]
    fn a_shared_or_missing_serial_pins_the_slot_too() {
        for serial in ["", "0123456789"] {
            let all = [disk(serial, "slot-1"), disk(serial, "slot-2")];
            let pin = all[0].among(&all).unwrap();
            assert!(pin.matches(&all[0]) && !pin.matches(&all[1]));
        }
    }

    #[test]
    fn a_disk_with_only_a_kernel_name_cannot_be_pinned() {
        let all = [disk("", "")];
        assert_eq!(all[0].among(&all), None);
    }
}

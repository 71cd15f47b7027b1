//! Disks and what they hold.

use serde::{Deserialize, Serialize};

use super::DiskDetails;
use crate::{quantity, text};

/// A disk, listed once however many paths lead to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Disk {
    /// The best name that it has: `by_id`, else `by_path`, else another `by-id` link, else `path`.
    pub id: String,
    /// The kernel's name, such as `sda`. It can change at every boot.
    pub name: String,
    /// The device node, such as `/dev/sda`.
    pub path: String,
    /// Its `wwn-` or `nvme-eui` link under `/dev/disk/by-id`.
    pub by_id: String,
    /// Its link under `/dev/disk/by-path`.
    pub by_path: String,
    /// Every other device node and `by-id` or `by-path` link that leads to it.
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
    /// `HDD`, `SSD`, `ODD`, `Multipath`, `iSCSI`, `FC`, `RAID` and so on.
    pub drive_type: String,
    /// Whether it has a boot signature.
    pub bootable: bool,
    /// Whether its medium can be taken out.
    pub removable: bool,
    /// Whether it has a World Wide Name.
    pub has_uuid: bool,
    /// The devices built on it, separated by commas.
    pub holders: String,
    /// Whether it holds the discovery ISO.
    pub is_installation_media: bool,
    /// Whether it may be installed to.
    pub installation_eligibility: Eligibility,
    /// What it holds; absent when it could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contents: Option<DiskContents>,
    /// Muster's other additions.
    pub details: DiskDetails,
}

/// Whether a disk may be installed to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Eligibility {
    /// True when there is no reason against it.
    pub eligible: bool,
    /// The reasons against it.
    pub not_eligible_reasons: Vec<String>,
}

/// What a disk holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct DiskContents {
    /// True when it has no signature, and its first and last MiB are zeros.
    pub blank: bool,
    /// A digest of the signatures. It changes when the disk is partitioned or formatted.
    pub fingerprint: String,
    /// The id of the Muster install that it holds.
    #[serde(rename = "installID", skip_serializing_if = "Option::is_none")]
    pub install_id: Option<String>,
    /// Partition tables, partitions, filesystems and memberships.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signatures: Vec<Signature>,
    /// The partitions of its GPT, other than Muster's own. These are the ones that an install can keep.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub partitions: Vec<Partition>,
}

impl DiskContents {
    /// Whether it has a GPT.
    pub fn has_gpt(&self) -> bool {
        self.signatures.iter().any(|signature| signature.kind == "gpt")
    }

    /// Whether its table lists the `kept` partitions and nothing else, as it does during an install that keeps them.
    pub fn has_only(&self, kept: &[Partition]) -> bool {
        self.install_id.is_none()
            && !kept.is_empty()
            && kept.len() == self.partitions.len()
            && kept.iter().all(|kept| self.find(kept).is_some())
    }

    /// The partition that has the same bytes as `wanted`, whatever its number.
    pub fn find(&self, wanted: &Partition) -> Option<&Partition> {
        let extent = |partition: &Partition| (partition.start_bytes, partition.size_bytes);
        self.partitions.iter().find(|partition| extent(partition) == extent(wanted))
    }
}

/// One entry of a GPT.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Partition {
    /// Its number, from 1.
    pub number: u32,
    /// Its label in the table, which is not that of its filesystem.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub label: String,
    /// Where it starts.
    pub start_bytes: u64,
    /// Its size.
    pub size_bytes: u64,
}

impl Partition {
    /// Names it for an operator: `partition 5 "data" (800 GB)`.
    pub fn describe(&self) -> String {
        let (number, size) = (self.number, quantity::decimal(self.size_bytes));
        match self.label.as_str() {
            "" => format!("partition {number} ({size})"),
            label => format!("partition {number} \"{}\" ({size})", text::plain(label)),
        }
    }

    /// Whether `signature` was found in it.
    pub fn holds(&self, signature: &Signature) -> bool {
        signature.partition.is_some() && signature.start_bytes == self.start_bytes
    }
}

/// One recognised thing on a disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Signature {
    /// As blkid names it, such as `gpt`, `ext4` or `LVM2_member`; empty for a partition with unknown content.
    #[serde(rename = "type")]
    pub kind: String,
    /// The partition's number; absent for the disk as a whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<u32>,
    /// Where the partition starts.
    pub start_bytes: u64,
    /// The size of the partition or disk.
    pub size_bytes: u64,
    /// The label.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub label: String,
    /// The UUID.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uuid: String,
}

impl Signature {
    /// The label or UUID by which a new system could take it for one of its `image`, or for its cloud-init seed.
    pub fn clash(&self, image: &[Self], has_seed: bool) -> Option<String> {
        let is_seed = has_seed && self.label.eq_ignore_ascii_case("cidata");
        let has_label = !self.label.is_empty() && image.iter().any(|new| new.label == self.label);
        let has_uuid = !self.uuid.is_empty() && image.iter().any(|new| new.uuid == self.uuid);
        let label = (is_seed || has_label).then(|| format!("label {}", self.label));
        label.or(has_uuid.then(|| format!("UUID {}", self.uuid))).map(|name| text::plain(&name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clash_is_named_in_plain_text() {
        let of = |label: &str, uuid: &str| Signature {
            label: label.into(),
            uuid: uuid.into(),
            ..Signature::default()
        };
        let image = [of("a\nb", "1"), of("", "")];
        assert_eq!(of("a\nb", "1").clash(&image, false).unwrap(), "label a b");
        assert_eq!(of("data", "1").clash(&image, false).unwrap(), "UUID 1");
        assert_eq!(of("CIDATA", "").clash(&image, true).unwrap(), "label CIDATA");
        assert_eq!(of("CIDATA", "").clash(&image, false), None);
        assert_eq!(of("", "").clash(&image, true), None);
    }
}

//! Metal3's way to describe a disk.

use serde::{Deserialize, Serialize};

use crate::hardware::Disk;

/// Describes a disk. Every hint that is given must hold, and exactly one eligible disk must match.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct RootDeviceHints {
    /// A device node, or a link under `/dev/disk`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_name: Option<String>,
    /// The SCSI address, such as `0:0:0:0`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hctl: Option<String>,
    /// Part of the model's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Part of the maker's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vendor: Option<String>,
    /// The serial number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial_number: Option<String>,
    /// The least size, in units of 1,000,000,000 bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_size_gigabytes: Option<i64>,
    /// The World Wide Name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wwn: Option<String>,
    /// The World Wide Name with its vendor extension.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wwn_with_extension: Option<String>,
    /// The vendor extension of the World Wide Name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wwn_vendor_extension: Option<String>,
    /// True for a spinning disk, false for any other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotational: Option<bool>,
}

/// A 128-bit name is a 64-bit one followed by its vendor extension; udev reports the halves apart.
const WWN_DIGITS: usize = 16;

impl RootDeviceHints {
    /// Whether no hint is given. An empty string or a size of zero, as templates leave them, is none.
    pub fn is_empty(&self) -> bool {
        let texts = [
            &self.device_name,
            &self.hctl,
            &self.model,
            &self.vendor,
            &self.serial_number,
            &self.wwn,
            &self.wwn_with_extension,
            &self.wwn_vendor_extension,
        ];
        !texts.into_iter().any(is_given)
            && self.min_size_gigabytes.is_none_or(|size| size <= 0)
            && self.rotational.is_none()
    }

    /// Whether every hint that is given holds of `disk`, as the disk itself spells its facts.
    pub fn matches(&self, disk: &Disk) -> bool {
        let holds = |hint: &Option<String>, test: &dyn Fn(&str) -> bool| {
            hint.as_deref().is_none_or(|hint| hint.is_empty() || test(hint))
        };
        let digits = |wwn: &str| wwn.to_ascii_lowercase().trim_start_matches("0x").to_owned();
        let wwn = digits(&disk.wwn);
        let halves =
            wwn.split_at_checked(WWN_DIGITS).filter(|_| wwn.bytes().all(|b| b.is_ascii_hexdigit()));
        let (short_wwn, extension) = halves.unwrap_or((&wwn, ""));
        let gigabytes = i64::try_from(disk.size_bytes / 1_000_000_000).unwrap_or(i64::MAX);

        holds(&self.device_name, &|name| disk.has_path(name))
            && holds(&self.hctl, &|hctl| hctl == disk.hctl)
            && holds(&self.model, &|model| disk.model.contains(model))
            && holds(&self.vendor, &|vendor| disk.vendor.contains(vendor))
            && holds(&self.serial_number, &|serial| serial == disk.serial)
            && holds(&self.wwn, &|hint| {
                !wwn.is_empty() && [&wwn, short_wwn].contains(&digits(hint).as_str())
            })
            && holds(&self.wwn_with_extension, &|hint| !wwn.is_empty() && digits(hint) == wwn)
            && holds(&self.wwn_vendor_extension, &|hint| {
                !extension.is_empty() && digits(hint) == extension
            })
            && self.min_size_gigabytes.is_none_or(|least| gigabytes >= least)
            && self.rotational.is_none_or(|rotational| rotational == (disk.drive_type == "HDD"))
    }

    /// The same as udev spells those facts, which is how Assisted's inventory has them, and so how manifests do.
    pub fn matches_as_udev_spells(&self, disk: &Disk) -> bool {
        let is_part = |hint: &Option<String>, whole: &str| {
            hint.as_deref().is_none_or(|hint| udev_spelling(whole).contains(&udev_spelling(hint)))
        };
        let is_serial = |hint: &str| {
            hint.is_empty() || udev_serials(disk).any(|serial| serial == udev_spelling(hint))
        };
        is_part(&self.model, &disk.model)
            && is_part(&self.vendor, &disk.vendor)
            && self.serial_number.as_deref().is_none_or(is_serial)
            && Self { model: None, vendor: None, serial_number: None, ..self.clone() }.matches(disk)
    }

    /// Whether they name one disk, by something that stays with it from boot to boot, and do not merely describe it.
    pub fn names_one_disk(&self) -> bool {
        [&self.serial_number, &self.wwn, &self.wwn_with_extension].into_iter().any(is_given)
            || is_link(&self.device_name)
    }

    /// What `disk` has in each field that a hint is given for, such as `model "PM9A3"`.
    pub fn compared(&self, disk: &Disk) -> Vec<String> {
        let wwn = [&self.wwn, &self.wwn_with_extension, &self.wwn_vendor_extension];
        let texts = [
            ("deviceName", is_given(&self.device_name), &disk.path),
            ("by-path link", is_link(&self.device_name), &disk.by_path),
            ("by-id link", is_link(&self.device_name), &disk.by_id),
            ("hctl", is_given(&self.hctl), &disk.hctl),
            ("model", is_given(&self.model), &disk.model),
            ("vendor", is_given(&self.vendor), &disk.vendor),
            ("serialNumber", is_given(&self.serial_number), &disk.serial),
            ("wwn", wwn.into_iter().any(is_given), &disk.wwn),
        ];
        let texts = texts.into_iter().filter(|(_, is_compared, _)| *is_compared);
        let size = self.min_size_gigabytes.filter(|least| *least > 0);
        texts
            .map(|(field, _, value)| format!("{field} {value:?}"))
            .chain(size.map(|_| format!("{} whole gigabytes", disk.size_bytes / 1_000_000_000)))
            .chain(self.rotational.map(|_| format!("rotational {}", disk.drive_type == "HDD")))
            .collect()
    }
}

fn is_given(hint: &Option<String>) -> bool {
    hint.as_ref().is_some_and(|hint| !hint.is_empty())
}

fn is_link(device_name: &Option<String>) -> bool {
    device_name.as_ref().is_some_and(|name| name.starts_with("/dev/disk/"))
}

/// udev puts one underscore for each run of spaces, and one for each character that it allows in no link's name. A
/// hint of spaces alone stays as it is, or it would be a part of every name.
fn udev_spelling(text: &str) -> String {
    let words: Vec<&str> = text.split_whitespace().collect();
    if words.is_empty() {
        return text.into();
    }
    let is_barred = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && !"#+-.:=@_".contains(c);
    words.join("_").replace(is_barred, "_")
}

/// udev's `ID_SERIAL_SHORT` is the serial number, or the WWN of a SCSI disk that has one. Its `ID_SERIAL` follows the
/// bus in the name of a link.
fn udev_serials(disk: &Disk) -> impl Iterator<Item = String> {
    let links = [&disk.id, &disk.by_id].into_iter().chain(&disk.aliases);
    let long =
        links.filter_map(|link| Some(link.strip_prefix("/dev/disk/by-id/")?.split_once('-')?.1));
    [disk.serial.as_str()]
        .into_iter()
        .chain(disk.wwn.strip_prefix("0x"))
        .chain(long)
        .map(udev_spelling)
}

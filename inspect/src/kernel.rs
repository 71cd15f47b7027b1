//! An image's kernel and its drivers.

use std::collections::BTreeSet;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};

use crate::tree::{Tree, Volume};

/// The folders below `kernel/drivers/` that hold what stands between a processor and a disk or a NIC.
const RELEVANT: [&str; 19] = [
    "ata/",
    "block/",
    "hv/",
    "message/",
    "misc/cardreader/",
    "mmc/",
    "net/",
    "nvme/",
    "pci/",
    "scsi/",
    "staging/qlge/",
    "thunderbolt/",
    "ufs/",
    "usb/core/",
    "usb/dwc",
    "usb/host/",
    "usb/storage/",
    "virtio/",
    "xen/",
];

/// Parts of those that no server needs. The list of drivers is stored, so it is kept short.
const IRRELEVANT: [&str; 9] = [
    "net/arcnet/",
    "net/can/",
    "net/dsa/",
    "net/hamradio/",
    "net/ieee802154/",
    "net/phy/",
    "net/wan/",
    "net/wireless/",
    "net/wwan/",
];

/// A distribution's kernel has about 900, in under 10 kB.
const MAX_DRIVER_BYTES: usize = 64 << 10;

/// The drivers that cannot start a card without a file, and how its name or folder begins. Most others use what the
/// card has in its flash, and `ice` falls back to a safe mode.
const FIRMWARE: [(&str, &str); 12] = [
    ("aic94xx", "aic94xx"),
    ("bfa", "ctfw"),
    ("bna", "ctfw"),
    ("bnx2", "bnx2"),
    ("bnx2x", "bnx2x"),
    ("cxgb3", "cxgb3"),
    ("liquidio", "liquidio"),
    ("myri10ge", "myri10ge"),
    ("qede", "qed"),
    ("qedf", "qed"),
    ("qedi", "qed"),
    ("qla1280", "qlogic"),
];

pub(crate) struct Kernel {
    pub(crate) version: String,
    /// `usr/lib` or `lib`.
    library: &'static str,
    built_in: BTreeSet<String>,
    modules: BTreeSet<String>,
    pub(crate) has_raid1_built_in: bool,
}

impl Kernel {
    /// The one that a boot loader would put first.
    pub(crate) fn newest(root: &Tree) -> Result<Self> {
        for library in ["usr/lib", "lib"] {
            let mut versions = root.list(&format!("{library}/modules"))?;
            versions.sort_by_cached_key(|version| numbers(version));
            for version in versions.into_iter().rev() {
                let list = |name| root.text(&format!("{library}/modules/{version}/{name}"));
                // A kernel that was removed leaves its folder behind, without these.
                if let (Some(built_in), Some(modules)) =
                    (list("modules.builtin")?, list("modules.dep")?)
                {
                    let has_raid1_built_in = built_in.contains("/md/raid1.ko");
                    let (built_in, modules) = (drivers_in(&built_in)?, drivers_in(&modules)?);
                    return Ok(Self { version, library, built_in, modules, has_raid1_built_in });
                }
            }
        }
        bail!("no folder in /lib/modules has a modules.builtin and a modules.dep")
    }

    pub(crate) fn drivers(&self) -> String {
        Vec::from_iter(self.built_in.union(&self.modules).map(String::as_str)).join(" ")
    }

    /// The drivers that are built in, or among `early`.
    pub(crate) fn boot_drivers(&self, early: &BTreeSet<String>) -> String {
        let early = self.modules.intersection(early).chain(&self.built_in);
        Vec::from_iter(BTreeSet::from_iter(early.map(String::as_str))).join(" ")
    }

    pub(crate) fn drivers_without_firmware(&self, root: &Tree) -> Result<Vec<String>> {
        let mut files = Vec::new();
        for folder in ["", "updates", &self.version] {
            files.extend(root.list(&format!("{}/firmware/{folder}", self.library))?);
        }
        let has =
            |start| files.iter().any(|file| file.split(['-', '_', '.']).next() == Some(start));
        let lacking = FIRMWARE
            .iter()
            .filter(|(driver, start)| self.modules.contains(*driver) && !has(*start));
        Ok(lacking.map(|(driver, _)| (*driver).into()).collect())
    }

    /// By its name in Debian, the Red Hat family or SUSE, or where OSTree keeps it.
    pub(crate) fn open_initramfs<'a>(
        &self,
        root: &Tree<'a>,
        volumes: &'a [Volume],
    ) -> Result<Box<dyn Read + 'a>> {
        let version = &self.version;
        let names = [
            format!("initrd.img-{version}"),
            format!("initramfs-{version}.img"),
            format!("initrd-{version}"),
            format!("{}/modules/{version}/initramfs.img", self.library),
        ];
        let trees = volumes.iter().map(Tree::of).chain([root.clone()]);
        let paths =
            Vec::from_iter(names.iter().flat_map(|name| [format!("boot/{name}"), name.clone()]));
        let mut found =
            trees.filter_map(|tree| paths.iter().find_map(|it| tree.open(it).transpose()));
        found.next().with_context(|| format!("no file is named for the kernel {version}"))?
    }
}

fn numbers(version: &str) -> Vec<u64> {
    version
        .split(|letter: char| !letter.is_ascii_digit())
        .filter_map(|it| it.parse().ok())
        .collect()
}

/// The name that the kernel gives the module in the file at `path`.
pub(crate) fn module_name(path: &str) -> Option<String> {
    let (name, packing) = path.rsplit('/').next()?.split_once(".ko")?;
    let is_name =
        name.len() < 64 && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
    (is_name && ["", ".gz", ".xz", ".zst"].contains(&packing)).then(|| name.replace('-', "_"))
}

/// Each line of `list` begins with a module's path.
fn drivers_in(list: &str) -> Result<BTreeSet<String>> {
    let is_relevant = |path: &&str| match path.strip_prefix("kernel/drivers/") {
        Some(path) => {
            let is_in = |folders: &[&str]| folders.iter().any(|folder| path.starts_with(folder));
            is_in(&RELEVANT) && !is_in(&IRRELEVANT)
        }
        // What a vendor adds, as in extra/ or updates/, may be anything.
        None => !path.starts_with("kernel/"),
    };
    let paths = list.lines().filter_map(|line| line.split(':').next()).filter(is_relevant);
    let drivers: BTreeSet<_> = paths.filter_map(module_name).collect();
    let length: usize = drivers.iter().map(String::len).sum();
    ensure!(length <= MAX_DRIVER_BYTES, "their names take over {} KiB", MAX_DRIVER_BYTES >> 10);
    Ok(drivers)
}

//! An Ignition config, put where the image's initramfs looks for one.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::mount::{self, Placed};
use super::{File, FirstBoot, FirstBootError};
use crate::contents::{self, Contents};
use crate::disk::{Disk, MIB};
use crate::network::ConfigFile;
use crate::table::{ImageLayout, Partition};

/// The oldest version that can merge. Ignition translates every part to its own version first.
const VERSION: &str = "3.0.0";

#[derive(Clone, Copy)]
enum Family {
    CoreOs,
    Flatcar,
}

impl Family {
    /// The name of the partition, and the label of its filesystem.
    fn label(self) -> &'static str {
        match self {
            Self::CoreOs => "boot",
            Self::Flatcar => "OEM",
        }
    }

    /// The family that `partitions` show, and the one of them that is to hold the config.
    fn of(partitions: &[Partition]) -> Option<(Self, Partition)> {
        [Self::Flatcar, Self::CoreOs].into_iter().find_map(|family| {
            // The first MiB is not on the device yet, so a filesystem that starts in it could not be mounted.
            let found = partitions
                .iter()
                .find(|found| found.name == family.label() && found.start_bytes >= MIB);
            Some((family, found?.clone()))
        })
    }

    /// The driver for partition `number`, if Ignition would read the filesystem on it.
    fn driver(self, number: u32, contents: &Contents) -> Option<&'static str> {
        let found = contents.signatures.iter().find(|found| {
            found.partition == Some(number) && found.label.as_deref() == Some(self.label())
        })?;
        mount::driver(&found.kind).filter(|driver| matches!(*driver, "ext4" | "btrfs"))
    }
}

/// Whether an image that holds `contents` has the filesystem that an Ignition config is placed on, which a plan finds
/// out only after the write. `None` if it has no partition for one, which a plan refuses at once.
pub fn has_ignition_filesystem(contents: &Contents) -> Option<bool> {
    let (family, partition) = Family::of(&contents.partitions)?;
    Some(family.driver(partition.number, contents).is_some())
}

pub(super) struct Delivery {
    family: Family,
    partition: Partition,
    /// The config first. Paths are relative to the partition's root.
    files: Vec<File>,
}

impl Delivery {
    pub(super) fn new(
        data: &FirstBoot,
        user_data: &[u8],
        image: &ImageLayout,
        mark: &Partition,
    ) -> Result<Self, FirstBootError> {
        let (family, partition) = Family::of(&image.partitions).ok_or_else(|| {
            let problem = "has no partition named boot (Fedora CoreOS) or OEM (Flatcar) for Ignition to read; \
                           use one of those images, or firstBoot: cloud-init";
            FirstBootError::Image(problem.into())
        })?;
        if data.ignition_mirror.is_some() && matches!(family, Family::Flatcar) {
            return Err(FirstBootError::Image(
                "is Flatcar, which cannot mirror its boot disk".into(),
            ));
        }
        let config = |path, network: Vec<File>| {
            let mut own = own_config(data, &network);
            if let Some(disks) = &data.ignition_mirror {
                super::ignition_mirror::add(&mut own["storage"], disks, image, mark);
            }
            File::new(path, 0o600, merged(user_data, &own))
        };
        let files = match family {
            Family::Flatcar => vec![config(
                "config.ign",
                within("/etc/systemd/network", 0o644, &data.network.to_networkd()?),
            )],
            Family::CoreOs => {
                let keyfiles = data.network.to_keyfiles()?;
                let mut files = vec![config(
                    "ignition/config.ign",
                    within("/etc/NetworkManager/system-connections", 0o600, &keyfiles),
                )];
                // These serve the initramfs, where Ignition may have to fetch what the user's config names.
                files.extend(within("coreos-firstboot-network", 0o600, &keyfiles));
                files
            }
        };
        Ok(Self { family, partition, files })
    }

    pub(super) fn config(&self) -> &[u8] {
        &self.files[0].contents
    }

    pub(super) fn place(&self, disk: &dyn Disk) -> Result<(), FirstBootError> {
        let files = self.files.iter();
        let files =
            files.map(|it| Placed { path: &it.path, mode: Some(it.mode), contents: &it.contents });
        mount::write_files(disk, &self.partition, self.filesystem(disk)?, &Vec::from_iter(files))
    }

    fn filesystem(&self, disk: &dyn Disk) -> Result<&'static str, FirstBootError> {
        let (label, number) = (self.family.label(), self.partition.number);
        match self.family.driver(number, &contents::probe(disk)?) {
            Some(driver) => Ok(driver),
            None => Err(FirstBootError::Image(format!(
                "has no ext4 or btrfs filesystem labelled {label} on partition {number}, so Ignition would find no config; \
                 check that it is a Fedora CoreOS or Flatcar image for bare metal"
            ))),
        }
    }
}

fn within(folder: &str, mode: u32, files: &[ConfigFile]) -> Vec<File> {
    files
        .iter()
        .map(|file| File::new(format!("{folder}/{}", file.name), mode, file.contents.as_str()))
        .collect()
}

fn embedded(bytes: &[u8]) -> Value {
    json!({"source": format!("data:;base64,{}", BASE64_STANDARD.encode(bytes))})
}

/// Ignition does the merging, so the user's config may be of any version that the image knows. Lists are
/// joined, and where both name one file or unit the later config wins.
fn merged(user_data: &[u8], own: &Value) -> String {
    if user_data.is_empty() {
        return own.to_string();
    }
    json!({"ignition": {"version": VERSION, "config": {"merge": [embedded(user_data), embedded(own.to_string().as_bytes())]}}}).to_string()
}

fn own_config(data: &FirstBoot, network: &[File]) -> Value {
    let hostname =
        data.hostname.as_ref().map(|name| File::new("/etc/hostname", 0o644, format!("{name}\n")));
    // Ignition refuses a path that is listed twice.
    let generated = hostname
        .iter()
        .chain(network)
        .filter(|file| data.files.iter().all(|given| given.path != file.path));
    let file = |file: &File| json!({"path": file.path, "mode": file.mode, "overwrite": true, "contents": embedded(&file.contents)});
    let units: std::collections::BTreeSet<_> = data.units.iter().collect();
    let mut config = json!({
        "ignition": {"version": VERSION},
        "storage": {"files": generated.chain(&data.files).map(file).collect::<Vec<_>>()},
        "systemd": {"units": units.iter().map(|name| json!({"name": name, "enabled": true})).collect::<Vec<_>>()},
    });
    if !data.keys().is_empty() {
        config["passwd"] = json!({"users": [{"name": "core", "sshAuthorizedKeys": data.keys()}]});
    }
    config
}

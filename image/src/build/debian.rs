//! The cached parts of the image: all that comes from Debian, and so does not change with the agent.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use muster_assisted_api::Architecture;
use serde::{Deserialize, Serialize};

use super::error::{BuildError, OnPath};
use super::loader::Loader;
use super::mirror::Mirror;
use super::{digest, drivers, host, iso, packages, recipe, system};
use crate::NetworkLoader;

pub(super) const KERNEL: &str = "vmlinuz";
pub(super) const INITRD: &str = "initrd";
pub(super) const NOTICES: &str = "copyright";
pub(super) const SHIM: &str = "shim.efi";
pub(super) const GRUB: &str = "grub.efi";
pub(super) const ISOLINUX: &str = "isolinux.bin";
pub(super) const ISOLINUX_CORE: &str = NetworkLoader::PxelinuxCore.file();
pub(super) const HYBRID_MBR: &str = "isohdpfx.bin";
const RECORD: &str = "record.json";
const LIBRARIES: &str = "libraries";

/// Each part, and where Debian has it.
fn boot_loaders(architecture: Architecture) -> Vec<(&'static str, String)> {
    let (efi, grub) =
        (architecture.efi(), format!("usr/lib/grub/{}-efi-signed", architecture.grub()));
    let uefi = [
        (SHIM, format!("usr/lib/shim/shim{efi}.efi.signed")),
        (GRUB, format!("{grub}/gcd{efi}.efi.signed")),
        (NetworkLoader::Grub.file(), format!("{grub}/grubnet{efi}.efi.signed")),
    ];
    let bios = [
        (ISOLINUX, "usr/lib/ISOLINUX/isolinux.bin"),
        (ISOLINUX_CORE, "usr/lib/syslinux/modules/bios/ldlinux.c32"),
        (HYBRID_MBR, "usr/lib/ISOLINUX/isohdpfx.bin"),
        (NetworkLoader::Pxelinux.file(), "usr/lib/PXELINUX/pxelinux.0"),
    ];
    let bios = bios.into_iter().filter(|_| architecture == Architecture::X86_64);
    uefi.into_iter().chain(bios.map(|(part, path)| (part, path.into()))).collect()
}

/// Higher levels take several times as long to save 2% of the ISO.
const SYSTEM_LEVEL: i32 = 19;

/// A folder in the cache. Its name covers the recipe's revision, which so versions this record too.
#[derive(Serialize, Deserialize)]
pub(super) struct DebianParts {
    #[serde(skip)]
    folder: PathBuf,
    pub architecture: Architecture,
    /// Of the recipe and the packages' versions.
    pub digest: String,
    pub packages: BTreeMap<String, String>,
}

impl DebianParts {
    /// Takes the parts from the cache, whose lock the caller holds, or makes them there.
    pub(super) fn obtain(
        cache: &Path,
        architecture: Architecture,
        mirror: Option<&str>,
    ) -> Result<Self, BuildError> {
        let recipe = digest(&recipe::whole(architecture));
        let key = digest(&[recipe.as_bytes(), mirror.unwrap_or_default().as_bytes()]);
        let folder = cache.join(format!("debian-{}", &key[..16]));
        let record =
            fs::read(folder.join(RECORD)).ok().and_then(|json| serde_json::from_slice(&json).ok());
        if let Some(parts) = record {
            return Ok(Self { folder, ..parts });
        }

        host::require(
            &[&packages::TOOLS[..], &iso::TOOLS, host::emulator(architecture).as_slice()].concat(),
        )?;
        let work = host::WorkFolder::create(cache)?;
        let made = work.path().join("parts");
        let packages = make(&Mirror::choose(mirror)?, architecture, work.path(), &made)?;
        let digest = digest(&[recipe.as_bytes(), format!("{packages:?}").as_bytes()]);
        let parts = Self { folder, architecture, digest, packages };
        host::write(
            &made.join(RECORD),
            serde_json::to_vec(&parts).map_err(Into::into).on("encode", RECORD)?,
        )?;
        parts.adopt(&made)?;
        Ok(parts)
    }

    /// Moves finished parts into place, on disk first so that a power cut leaves no half of them.
    fn adopt(&self, made: &Path) -> Result<(), BuildError> {
        for file in host::files_under(made)? {
            File::open(made.join(&file))
                .and_then(|file| file.sync_all())
                .on("flush", made.join(&file))?;
        }
        if self.folder.exists() {
            fs::remove_dir_all(&self.folder).on("remove", &self.folder)?;
        }
        fs::rename(made, &self.folder).on("create", &self.folder)
    }

    pub(super) fn read(&self, part: &str) -> Result<Vec<u8>, BuildError> {
        host::read(&self.folder.join(part))
    }

    /// The loader with exactly the libraries that the image has.
    pub(super) fn loader(&self) -> Loader {
        Loader { root: self.folder.join(LIBRARIES), architecture: self.architecture }
    }
}

fn make(
    mirror: &Mirror,
    architecture: Architecture,
    work: &Path,
    parts: &Path,
) -> Result<BTreeMap<String, String>, BuildError> {
    let debian = Loader { root: work.join("root"), architecture };
    let packages = packages::unpack(mirror, architecture, work, &debian.root)?;
    let boot_files = host::files_under(&debian.root.join("boot"))?;
    let release = boot_files.iter().find_map(|name| name.strip_prefix("vmlinuz-"));
    let release =
        release.ok_or_else(|| BuildError::MissingFromDebian("a kernel in /boot".into()))?;

    tracing::info!("packing Linux {release}, its drivers and the live system");
    host::copy(&debian.root.join(format!("boot/vmlinuz-{release}")), &parts.join(KERNEL))?;
    for (part, path) in boot_loaders(architecture) {
        host::copy(&debian.root.join(path), &parts.join(part))?;
    }
    let mut system = system::archive(&debian, work, &parts.join(LIBRARIES))?;
    let drivers = drivers::archive(&debian, release, work, &mut system)?.plain();
    let system = system.compressed(SYSTEM_LEVEL);
    host::write(
        &parts.join(INITRD),
        [system.on("pack", "the programs")?, drivers.on("pack", "the drivers")?].concat(),
    )?;
    host::write(&parts.join(NOTICES), notices(&debian.root, &packages)?)?;
    Ok(packages)
}

/// Each package's copyright notice, and the licences that those refer to.
fn notices(root: &Path, packages: &BTreeMap<String, String>) -> Result<Vec<u8>, BuildError> {
    let licences = host::files_under(&root.join("usr/share/common-licenses"))?;
    let licences =
        licences.iter().map(|name| (format!("Licence {name}"), format!("common-licenses/{name}")));
    let notices = packages
        .iter()
        .map(|(name, version)| (format!("{name} {version}"), format!("doc/{name}/copyright")));
    let mut text = Vec::new();
    for (title, path) in notices.chain(licences) {
        text.extend(format!("======== {title} ========\n\n").bytes());
        text.extend(host::read(&root.join("usr/share").join(path))?);
        text.push(b'\n');
    }
    Ok(text)
}

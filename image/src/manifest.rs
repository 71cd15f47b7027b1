//! The record of a base image: what went in, and where its parts lie in the ISO.

use std::collections::BTreeMap;

use muster_assisted_api::Architecture;
use serde::{Deserialize, Serialize};

use crate::arguments::SLOT_SIZE;

pub(crate) const MANIFEST_FILE: &str = "manifest.json";
pub(crate) const MANIFEST_VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub version: u32,
    #[serde(default)]
    pub architecture: Architecture,
    /// A digest of all that the build read, to tell whether another would change anything.
    pub inputs: String,
    pub iso_sha256: String,
    pub iso_size: u64,
    pub kernel_arguments: Vec<String>,
    pub layout: Layout,
    /// Debian's packages and their versions.
    pub packages: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub kernel: Extent,
    pub initrd: Extent,
    /// The second initrd, all zeros in the base image.
    pub overlay: Extent,
    /// Only x86-64 has a BIOS.
    pub isolinux_arguments: Option<Extent>,
    pub grub_arguments: Extent,
    /// Shim and GRUB, inside the EFI partition. An image of the first release does not say.
    #[serde(default)]
    pub loaders: Option<[Extent; 2]>,
}

/// A range of the ISO, in bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub offset: u64,
    pub size: u64,
}

impl Extent {
    pub(crate) fn end(self) -> u64 {
        self.offset.saturating_add(self.size)
    }
}

impl Manifest {
    /// Named for its content, so that replacing the manifest switches to a new image in one step.
    pub(crate) fn iso_file(&self) -> String {
        format!("base-{}.iso", self.iso_sha256.chars().take(16).collect::<String>())
    }

    /// Whether the parts lie apart and within the ISO, which personalising relies on.
    pub(crate) fn is_consistent(&self) -> bool {
        let Layout { kernel, initrd, overlay, isolinux_arguments, grub_arguments, loaders } =
            self.layout;
        let mut extents = vec![kernel, initrd, overlay, grub_arguments];
        extents.extend(loaders.into_iter().flatten().chain(isolinux_arguments));
        extents.sort_by_key(|extent| extent.offset);
        self.iso_sha256.bytes().all(|byte| byte.is_ascii_hexdigit())
            && extents.is_sorted_by(|first, second| first.end() <= second.offset)
            && extents.iter().all(|extent| extent.end() <= self.iso_size)
            && isolinux_arguments
                .iter()
                .chain([&grub_arguments])
                .all(|slot| slot.size == SLOT_SIZE as u64)
    }
}

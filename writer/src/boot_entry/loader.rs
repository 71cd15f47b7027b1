//! Finds the boot loader on an EFI system partition.

use std::io;

use crate::disk::{ReadDisk, read_span};
use crate::fat::Fat;
use crate::table::Partition;

const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "AA64" } else { "X64" };
const MAX_FOLDERS: usize = 64;

/// Disk images are made to start from the path for removable media, so that comes first. Then shim, which
/// Secure Boot needs, and then GRUB.
pub(super) fn find(disk: &dyn ReadDisk, esp: &Partition) -> io::Result<Option<String>> {
    let Some(fat) = Fat::open(disk, esp.start_bytes, &read_span(disk, esp.start_bytes, 512)?)
    else {
        return Ok(None);
    };
    let Some(efi) =
        fat.root()?.into_iter().find(|entry| entry.is_folder() && entry.name() == "EFI")
    else {
        return Ok(None);
    };
    let mut paths = Vec::new();
    for folder in fat.list(&efi)?.iter().filter(|entry| entry.is_folder()).take(MAX_FOLDERS) {
        paths.extend(
            fat.list(folder)?.iter().map(|file| format!(r"\EFI\{}\{}", folder.name(), file.name())),
        );
    }
    let preferred =
        [r"\BOOT\BOOT", r"\SHIM", r"\GRUB"].map(|stem| format!("{stem}{ARCHITECTURE}.EFI"));
    Ok(preferred
        .iter()
        .find_map(|ending| paths.iter().find(|path| path.ends_with(ending)))
        .cloned())
}

//! The scripts that iPXE runs.

use super::{INITRD, IPXE_SCRIPT, KERNEL};

/// Has the machine say which it is.
pub(super) fn ask_again_with_mac(url: &str) -> String {
    format!("#!ipxe\nchain --replace {url}/{IPXE_SCRIPT}?mac=${{netX/mac}}\n")
}

/// A failure status makes UEFI try its next boot entry instead of opening its menu.
pub(super) fn boot_from_disk() -> String {
    "#!ipxe\necho Muster has installed this host; going on to its disk\nexit 1\n".into()
}

pub(super) fn boot_discovery(url: &str, command_line: &str) -> String {
    format!(
        "#!ipxe\nkernel {url}/{KERNEL} initrd={INITRD} {command_line}\ninitrd {url}/{INITRD}\nboot\n"
    )
}

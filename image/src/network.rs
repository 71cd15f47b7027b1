//! The files of one machine's network boot. They lie in one folder, which TFTP and HTTP serve alike.

use muster_assisted_api::Architecture;
use muster_assisted_api::netboot::Step;

use crate::medium::Piece;
use crate::{BaseImage, BootMedia, Medium};

/// Debian's GRUB for networks reads this file, wherever it was itself loaded from.
pub const GRUB_ENTRY_PATH: &str = "grub/grub.cfg";

/// It leads GRUB to its machine's own script. If that fails, the firmware goes on to its next boot device.
const GRUB_ENTRY: &str = "source /$grub_cpu/$net_default_mac/grub.cfg\nexit 1\n";

const PXELINUX_SCRIPT: &str = "pxelinux.cfg/default";

/// A boot loader that only network boot needs. It lies beside the ISO, which would otherwise grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NetworkLoader {
    Grub,
    Pxelinux,
    PxelinuxCore,
}

impl NetworkLoader {
    pub(crate) fn of(architecture: Architecture) -> &'static [Self] {
        match architecture {
            Architecture::X86_64 => &[Self::Grub, Self::Pxelinux, Self::PxelinuxCore],
            Architecture::Aarch64 => &[Self::Grub],
        }
    }

    pub(crate) const fn file(self) -> &'static str {
        match self {
            Self::Grub => "grubnet.efi",
            Self::Pxelinux => "pxelinux.0",
            Self::PxelinuxCore => "ldlinux.c32",
        }
    }
}

impl BaseImage {
    /// The file at [`GRUB_ENTRY_PATH`], which is the same for every machine.
    pub fn grub_entry(&self) -> Medium {
        Medium::new(self, vec![Piece::Bytes(GRUB_ENTRY.as_bytes().into())])
    }
}

impl BootMedia {
    /// The name of the file that the firmware is to fetch first.
    pub fn first_network_file(&self, is_uefi: bool) -> String {
        match is_uefi {
            true => format!("shim{}.efi", self.architecture().efi()),
            false => NetworkLoader::Pxelinux.file().into(),
        }
    }

    /// Whether the base image has the boot loaders for that.
    pub fn boots_by_network(&self) -> bool {
        self.network_loaders.len() == NetworkLoader::of(self.architecture()).len()
    }

    /// The folder of the machine whose port has the address `mac`, written with dashes.
    pub fn network_folder(&self, mac: &str) -> String {
        format!("{}/{mac}", self.architecture().grub())
    }

    /// The file `name` of that folder, and how far a machine has come that asks for it.
    pub fn network_file(&self, mac: &str, name: &str) -> Option<(Medium, Step)> {
        let loader = |wanted| {
            let found = self.network_loaders.iter().find(|(loader, _)| *loader == wanted);
            Some((found?.1.clone(), Step::Loader))
        };
        let script = |text: String| Some((Medium::of_text(&self.kernel(), &text), Step::Script));
        // It tells the inventory which port the machine booted from.
        let (folder, port) = (self.network_folder(mac), format!("BOOTIF=01-{mac}"));
        match name {
            "vmlinuz" => Some((self.kernel(), Step::Kernel)),
            "initrd" => Some((self.initrd(), Step::Initrd)),
            "grub.cfg" => script(format!(
                "echo Loading Muster\nif linux /{folder}/vmlinuz {port} {}; then\nif initrd /{folder}/initrd; then boot; fi\nfi\n",
                self.grub_arguments
            )),
            PXELINUX_SCRIPT => script(format!(
                "DEFAULT live\nPROMPT 0\nNOESCAPE 1\nALLOWOPTIONS 0\nLABEL live\nLINUX vmlinuz\nINITRD initrd\nAPPEND {port} {}\n",
                self.kernel_command_line()
            )),
            _ if name == self.first_network_file(true) => {
                self.loaders().map(|[shim, _]| (shim, Step::Loader))
            }
            _ if name == format!("grub{}.efi", self.architecture().efi()) => {
                loader(NetworkLoader::Grub)
            }
            _ => [NetworkLoader::Pxelinux, NetworkLoader::PxelinuxCore]
                .into_iter()
                .find(|it| it.file() == name)
                .and_then(loader),
        }
    }
}

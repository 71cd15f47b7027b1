//! Lays an InfraEnv's configuration over the base image.

use std::io;
use std::sync::Arc;

use muster_assisted_api::Architecture;
use muster_assisted_api::config::{AgentConfig, CONFIG_PATH};

use crate::archive::Archive;
use crate::arguments::CommandLine;
use crate::manifest::Extent;
use crate::medium::Piece;
use crate::{BaseImage, KernelArgument, Medium, NetworkLoader};

/// What a machine boots for one InfraEnv: the ISO, or over iPXE the kernel, the initrd and the command line.
#[derive(Clone, Debug)]
pub struct BootMedia {
    iso: Medium,
    kernel: Medium,
    initrd: Medium,
    kernel_command_line: String,
    loaders: Option<[Medium; 2]>,
    architecture: Architecture,
    pub(crate) grub_arguments: String,
    pub(crate) network_loaders: Arc<[(NetworkLoader, Medium)]>,
}

impl BootMedia {
    /// The processors that it runs on.
    pub fn architecture(&self) -> Architecture {
        self.architecture
    }

    /// The ISO, for a CD or a USB stick.
    pub fn iso(&self) -> Medium {
        self.iso.clone()
    }

    /// Debian's signed kernel.
    pub fn kernel(&self) -> Medium {
        self.kernel.clone()
    }

    /// The live system and its configuration, in one file.
    pub fn initrd(&self) -> Medium {
        self.initrd.clone()
    }

    /// Debian's signed shim and GRUB, if the base image says where they are.
    pub fn loaders(&self) -> Option<[Medium; 2]> {
        self.loaders.clone()
    }

    /// The kernel's arguments. They are safe to put on an iPXE script's `kernel` line.
    pub fn kernel_command_line(&self) -> &str {
        &self.kernel_command_line
    }
}

/// Why a configuration cannot go into an image. No message quotes the input, which may hold secrets.
#[derive(Debug, thiserror::Error)]
pub enum PersonaliseError {
    /// A boot loader would not pass an argument on as it is.
    #[error("kernel argument number {position} {reason}")]
    BadArgument {
        /// Its place in the list, from 1.
        position: usize,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// The kernel would cut the command line short.
    #[error("the kernel arguments take {length} bytes and the limit is {limit}; remove some")]
    ArgumentsTooLong {
        /// The command line's length.
        length: usize,
        /// The most that fits.
        limit: usize,
    },
    /// The configuration is larger than the room reserved for it.
    #[error(
        "the configuration takes {size} bytes compressed and the image has room for {limit}; \
         shorten the trust bundle, or spread the hosts' networks over several InfraEnvs"
    )]
    ConfigTooLarge {
        /// Its compressed size.
        size: u64,
        /// The most that fits.
        limit: u64,
    },
    /// The configuration could not be encoded.
    #[error("cannot pack the configuration: {0}")]
    Packing(io::Error),
}

impl BaseImage {
    /// Gives the media for a configuration. It reads and writes no file, and equal inputs give equal bytes.
    pub fn personalise(
        &self,
        config: &AgentConfig,
        kernel_arguments: &[KernelArgument],
    ) -> Result<BootMedia, PersonaliseError> {
        let layout = self.manifest.layout;
        let command_line = CommandLine::new(&self.manifest.kernel_arguments, kernel_arguments)?;
        let overlay: Arc<[u8]> = overlay(config).map_err(PersonaliseError::Packing)?.into();
        if overlay.len() as u64 > layout.overlay.size {
            return Err(PersonaliseError::ConfigTooLarge {
                size: overlay.len() as u64,
                limit: layout.overlay.size,
            });
        }
        let mut patches = vec![
            (layout.overlay.offset, Arc::clone(&overlay)),
            (layout.grub_arguments.offset, command_line.grub_slot().into()),
        ];
        patches.extend(
            layout.isolinux_arguments.map(|it| (it.offset, command_line.isolinux_slot().into())),
        );
        Ok(BootMedia {
            architecture: self.manifest.architecture,
            grub_arguments: command_line.for_grub(),
            network_loaders: Arc::clone(&self.network_loaders),
            iso: Medium::new(self, patched(self.manifest.iso_size, patches)),
            kernel: Medium::new(self, vec![Piece::Base(layout.kernel)]),
            initrd: Medium::new(self, vec![Piece::Base(layout.initrd), Piece::Bytes(overlay)]),
            kernel_command_line: command_line.text(),
            loaders: layout
                .loaders
                .map(|all| all.map(|it| Medium::new(self, vec![Piece::Base(it)]))),
        })
    }
}

fn overlay(config: &AgentConfig) -> io::Result<Vec<u8>> {
    let mut archive = Archive::default();
    archive.file(CONFIG_PATH, 0o600, serde_json::to_vec(config)?);
    let keys =
        config.ssh_authorized_keys.iter().map(|key| key.trim()).filter(|key| !key.is_empty());
    let keys: String = keys.flat_map(|key| [key, "\n"]).collect();
    if !keys.is_empty() {
        archive.folder("root", 0o700);
        archive.folder("root/.ssh", 0o700);
        archive.file("root/.ssh/authorized_keys", 0o600, keys);
    }
    archive.compressed(zstd::DEFAULT_COMPRESSION_LEVEL)
}

/// The whole base ISO, with each patch in place of the bytes at its offset.
fn patched(iso_size: u64, mut patches: Vec<(u64, Arc<[u8]>)>) -> Vec<Piece> {
    patches.sort_by_key(|(offset, _)| *offset);
    let mut pieces = Vec::new();
    let mut position = 0;
    for (offset, bytes) in patches {
        pieces.push(Piece::Base(Extent { offset: position, size: offset - position }));
        position = offset + bytes.len() as u64;
        pieces.push(Piece::Bytes(bytes));
    }
    pieces.push(Piece::Base(Extent { offset: position, size: iso_size - position }));
    pieces
}

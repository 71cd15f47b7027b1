//! One install, whichever service ordered it. An agent makes the plan from what it is told, and then carries it out.

use uuid::Uuid;

use crate::config::Secret;
use crate::orders::{FirstBootKind, ImageFile, Warrant};

/// The architecture of an order, or of a release's program, that names none.
pub const DEFAULT_ARCHITECTURE: &str = "x86_64";

/// What to write where, and how it is to start.
#[derive(Clone)]
pub struct InstallPlan {
    /// The id to leave on the disks.
    pub install_id: Uuid,
    /// The only disks that may be written. Two are a mirror.
    pub targets: Vec<Warrant>,
    /// What they are to hold.
    pub payload: Payload,
    /// What the installed system is given.
    pub first_boot: FirstBoot,
    /// The processors that the payload runs on, as `uname -m` names them.
    pub architecture: String,
}

/// A disk image.
#[derive(Clone, Debug)]
pub struct Payload {
    /// Where it is. The URL may hold a token.
    pub url: Secret,
    /// Its checksum, or the URL of a sums file.
    pub checksum: String,
}

/// What configures the installed system. It holds secrets, so it cannot be printed.
#[derive(Clone, Default)]
pub struct FirstBoot {
    /// Who reads the rest.
    pub kind: FirstBootKind,
    /// The host's name, unless the user data gives it.
    pub hostname: Option<String>,
    /// Who may log in.
    pub ssh_authorized_keys: Vec<String>,
    /// The network of a host for which the ISO has no static one.
    pub default_network: DefaultNetwork,
    /// Files to write.
    pub files: Vec<File>,
    /// The systemd units to enable.
    pub units: Vec<String>,
    /// cloud-init user data or an Ignition config; empty for none.
    pub user_data: Vec<u8>,
    /// Files to change in the image before it boots.
    pub image_files: Vec<ImageFile>,
}

/// How an installed system with no static network gets its addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DefaultNetwork {
    /// As its image sees fit.
    #[default]
    LeftToImage,
    /// Automatically, on each NIC that got an address in the live system.
    AsDiscovered,
}

/// A file for the installed system, owned by root.
#[derive(Clone, Debug)]
pub struct File {
    /// An absolute path.
    pub path: String,
    /// Its permission bits.
    pub mode: u32,
    /// Its text.
    pub contents: Secret,
}

impl File {
    /// A file with these parts.
    pub fn new(path: impl Into<String>, mode: u32, contents: impl Into<String>) -> Self {
        Self { path: path.into(), mode, contents: Secret::new(contents) }
    }
}

//! What the installed system needs at its first boot, and the mark that says which install made it.
//!
//! [`Plan::new`] refuses all that it can and touches nothing. [`Plan::place`] runs once the image is on
//! the disk and verified.
//!
//! ```
//! use muster_writer::disk::ReadDisk;
//! use muster_writer::first_boot::{FirstBoot, Kind, Plan};
//! use muster_writer::{ConfirmedDisk, Image, ReadBack};
//!
//! fn install(image: Image, disk: ConfirmedDisk) -> Result<(), Box<dyn std::error::Error>> {
//!     let mut data = FirstBoot::new(uuid::Uuid::new_v4(), Kind::CloudInit);
//!     data.hostname = Some("worker-0.example.com".into());
//!     data.user_data = b"#cloud-config\npackages: [htop]\n".to_vec();
//!     let plan = Plan::new(&data, image.layout(), disk.size(), disk.sector_size())?;
//!     plan.check_machine()?;
//!
//!     let unsealed = image.write(disk, ReadBack::Everything)?;
//!     plan.place(&unsealed)?;
//!     Ok(unsealed.seal()?)
//! }
//! ```

mod check;
mod cloud_init;
mod fat;
mod ignition;
mod ignition_mirror;
mod image_files;
mod mount;
mod network;
mod partition;
mod user_data;

use std::ops::Range;
use std::{fmt, io};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::ignition::has_ignition_filesystem;
pub use self::image_files::ImageFile;
pub use self::partition::RESERVED_BYTES;
pub use self::user_data::{MAX_USER_DATA, check_user_data};
use crate::contents::{self, mark};
use crate::disk::{Disk, MIB, read_head, read_span};
use crate::fields::put;
use crate::network::{Network, NetworkError};
use crate::table::{self, ImageLayout, Partition, TableError};

/// Why first-boot data cannot be placed. No message quotes user data or a file's contents.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FirstBootError {
    /// A hostname, key, file or unit that cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// User data that the installed system would ignore or fail on.
    #[error("the user data {0}")]
    UserData(String),
    /// A network that cannot be applied.
    #[error(transparent)]
    Network(#[from] NetworkError),
    /// The image does not suit the disk.
    #[error(transparent)]
    Table(#[from] TableError),
    /// The image has no place for the data.
    #[error("the image {0}")]
    Image(String),
    /// The disk or the kernel failed.
    #[error("cannot place the first-boot data: {0}")]
    Io(#[from] io::Error),
    /// The disk returned something other than what was written.
    #[error(
        "the first-boot data reads back differently from how it was written; the disk may be failing"
    )]
    ReadBack,
}

/// What configures the installed system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// cloud-init, from a NoCloud seed.
    CloudInit,
    /// Ignition, on Fedora CoreOS, Flatcar and their relatives.
    Ignition,
    /// Nothing. Only the install mark is written.
    None,
}

/// A file for the installed system, owned by root.
#[derive(Clone)]
#[non_exhaustive]
pub struct File {
    /// An absolute path. With Ignition `/usr` is read-only; `/etc` and `/var` suit every kind.
    pub path: String,
    /// Permission bits, such as `0o600`.
    pub mode: u32,
    /// Its bytes.
    pub contents: Vec<u8>,
}

impl File {
    /// A file with these parts.
    pub fn new(path: impl Into<String>, mode: u32, contents: impl Into<Vec<u8>>) -> Self {
        Self { path: path.into(), mode, contents: contents.into() }
    }
}

/// What a first boot is made from. With [`Kind::None`] only the id and `image_files` are used, and user data is refused.
#[derive(Clone)]
#[non_exhaustive]
pub struct FirstBoot {
    /// The install's id, which the mark records.
    pub install_id: Uuid,
    /// What reads the rest.
    pub kind: Kind,
    /// The whole hostname, with its domain if it has one.
    pub hostname: Option<String>,
    /// Public keys for the image's default user. An item may hold several lines.
    pub ssh_keys: Vec<String>,
    /// The network.
    pub network: Network,
    /// Files to write.
    pub files: Vec<File>,
    /// The names of systemd units to enable, and to start at the first boot too. Each is the image's own or
    /// one of `files`, under `/etc/systemd/system`, and needs an `[Install]` section.
    pub units: Vec<String>,
    /// The user's own cloud-init user data or Ignition config; empty for none.
    pub user_data: Vec<u8>,
    /// Files to change in the image's own filesystems, for what must be in place before the system starts.
    pub image_files: Vec<ImageFile>,
    /// With Ignition: the lasting names of the disk and of a second one. CoreOS erases both, and mirrors itself on them.
    pub ignition_mirror: Option<[String; 2]>,
}

impl FirstBoot {
    /// A first boot that configures nothing yet.
    pub fn new(install_id: Uuid, kind: Kind) -> Self {
        Self {
            install_id,
            kind,
            hostname: None,
            ssh_keys: Vec::new(),
            network: Network::default(),
            files: Vec::new(),
            units: Vec::new(),
            user_data: Vec::new(),
            image_files: Vec::new(),
            ignition_mirror: None,
        }
    }

    fn keys(&self) -> Vec<&str> {
        let lines = self.ssh_keys.iter().flat_map(|keys| keys.lines()).map(str::trim);
        let mut seen = std::collections::HashSet::new();
        lines
            .filter(|line| !line.is_empty() && !line.starts_with('#') && seen.insert(*line))
            .collect()
    }
}

/// First-boot data, checked and rendered for one image on one disk.
pub struct Plan {
    install_id: Uuid,
    image: ImageLayout,
    disk_size: u64,
    partition: Partition,
    payload: Vec<u8>,
    ignition: Option<ignition::Delivery>,
    image_files: image_files::Edits,
}

impl Plan {
    /// Checks `data` against the image and the disk, and renders it.
    pub fn new(
        data: &FirstBoot,
        image: &ImageLayout,
        disk_size: u64,
        sector_size: u32,
    ) -> Result<Self, FirstBootError> {
        let partition = partition::choose(image, disk_size, sector_size)?;
        let user_data = user_data::accept(data.kind, &data.user_data)?;
        if data.kind != Kind::None {
            check::first_boot(data)?;
        }
        let mut payload = vec![0; mark::PARTITION_BYTES as usize];
        let mut ignition = None;
        match data.kind {
            Kind::CloudInit => {
                let volume = fat::Volume {
                    label: b"CIDATA     ",
                    serial: data.install_id.as_fields().0,
                    sector_size,
                };
                volume.format(&mut payload, &cloud_init::seed(data, user_data)?)?;
            }
            Kind::Ignition => {
                ignition = Some(ignition::Delivery::new(data, user_data, image, &partition)?)
            }
            Kind::None => {}
        }
        put(&mut payload, mark::OFFSET, &mark::record(data.install_id));
        Ok(Self {
            install_id: data.install_id,
            image: image.clone(),
            disk_size,
            partition,
            payload,
            ignition,
            image_files: image_files::Edits::new(&data.image_files, image)?,
        })
    }

    /// Refuses a machine on which [`place`](Self::place) could not work: Ignition and `image_files` need a
    /// loop device and the right to mount. Call it before the first write.
    pub fn check_machine(&self) -> Result<(), FirstBootError> {
        if self.ignition.is_some() || !self.image_files.is_empty() {
            mount::check_available()?;
        }
        Ok(())
    }

    /// The Ignition config that will be placed, if the kind is Ignition. It holds the secrets of the data.
    pub fn ignition_config(&self) -> Option<&[u8]> {
        self.ignition.as_ref().map(ignition::Delivery::config)
    }

    pub(crate) fn install_id(&self) -> Uuid {
        self.install_id
    }

    /// Where the image lies on the disk, and Muster's own partition.
    pub(crate) fn extents(&self) -> [Range<u64>; 2] {
        let end = partition::of_image(&self.image).map(Partition::end_bytes).fold(MIB, u64::max);
        [0..end, self.partition.start_bytes..self.partition.end_bytes()]
    }

    /// Fits the image's table to `disk`, adds the data and the mark, flushes, and reads them back.
    pub fn place(&self, disk: &dyn Disk) -> Result<(), FirstBootError> {
        self.check_disk(disk)?;
        table::fit_to_disk(disk)?;
        if let Some(ignition) = &self.ignition {
            ignition.place(disk)?;
        }
        self.image_files.place(disk)?;
        disk.write_at(&self.payload, self.partition.start_bytes)?;
        table::set_partition(disk, &self.partition)?;
        disk.flush()?;

        let marked = contents::probe(disk)?.install_id == Some(self.install_id.to_string());
        let intact =
            read_span(disk, self.partition.start_bytes, self.payload.len())? == self.payload;
        if marked && intact { Ok(()) } else { Err(FirstBootError::ReadBack) }
    }

    fn check_disk(&self, disk: &dyn Disk) -> Result<(), FirstBootError> {
        let found = table::inspect(&read_head(disk)?)?;
        let same = partition::of_image(&found).eq(partition::of_image(&self.image))
            && found.slots == self.image.slots;
        if same && disk.size() == self.disk_size {
            return Ok(());
        }
        Err(FirstBootError::Image(
            "or the disk is not the one that the first boot was planned for".into(),
        ))
    }
}

// These hold tokens and keys, which must reach no log.

impl fmt::Debug for File {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("File").field("path", &self.path).finish_non_exhaustive()
    }
}

impl fmt::Debug for FirstBoot {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("FirstBoot")
            .field("install_id", &self.install_id)
            .field("kind", &self.kind)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Plan").field("partition", &self.partition).finish_non_exhaustive()
    }
}

//! Opening a disk so that nothing else can be using it.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, OFlags};

use super::medium::Kernel;
use super::{ConfirmedDisk, DeviceNumber};
use crate::error::{Cause, During, Result};

const FILE_SECTOR_SIZE: u32 = 512;

pub(super) fn exclusively(path: &Path) -> Result<ConfirmedDisk> {
    let name = path.display().to_string();
    let refused = |reason: &str| Cause::DiskRefused { disk: name.clone(), reason: reason.into() };
    let in_use = |reason: String| Cause::DiskInUse { disk: name.clone(), reason };
    let action = format!("open {name}");

    // Without O_CREAT, O_EXCL claims a block device against mounts and holders, its partitions' too. Files ignore it.
    let opened = OpenOptions::new()
        .read(true)
        .write(true)
        .custom_flags(OFlags::EXCL.bits().cast_signed())
        .open(path);
    let mut file = opened.map_err(|error| match error.kind() {
        io::ErrorKind::ResourceBusy => in_use(
            "it or a partition of it is mounted, or held by swap, LVM, RAID or another program; lsblk shows which".into(),
        ),
        io::ErrorKind::NotFound => refused("it does not exist; name a disk, or a file made with truncate"),
        _ => refused(&error.to_string()),
    })?;
    let metadata = file.metadata().during(&action)?;

    let (number, sector_size) = if metadata.file_type().is_block_device() {
        let number = DeviceNumber {
            major: rustix::fs::major(metadata.rdev()),
            minor: rustix::fs::minor(metadata.rdev()),
        };
        let sysfs = PathBuf::from(format!("/sys/dev/block/{number}"));
        if sysfs.join("partition").exists() {
            return Err(refused("it is a partition; name the whole disk"));
        }
        if fs::read(sysfs.join("ro")).is_ok_and(|flag| flag.starts_with(b"1")) {
            return Err(refused("it is read-only"));
        }
        (Some(number), rustix::fs::ioctl_blksszget(&file).during(&action)?)
    } else if metadata.is_file() {
        if is_locked(&file) {
            return Err(in_use("another program, such as a virtual machine, has locked it".into()));
        }
        (None, FILE_SECTOR_SIZE)
    } else {
        return Err(refused("it is neither a block device nor a plain file"));
    };
    if let Some(device) = loop_device_on(&metadata) {
        return Err(in_use(format!("it backs {device}; detach that with losetup -d")));
    }

    let size = file.seek(SeekFrom::End(0)).during(&action)?;
    let medium = Kernel::new(file, size, sector_size).during(&action)?;
    Ok(ConfirmedDisk {
        number,
        node: Some(Node::of(&metadata)),
        ..ConfirmedDisk::on(Box::new(medium), name, size, sector_size)
    })
}

/// Takes both kinds of lock, which do not see each other. QEMU uses the second.
fn is_locked(file: &File) -> bool {
    let operation = FlockOperation::NonBlockingLockExclusive;
    [rustix::fs::flock(file, operation), rustix::fs::fcntl_lock(file, operation)].iter().any(
        |outcome| matches!(*outcome, Err(rustix::io::Errno::AGAIN | rustix::io::Errno::ACCESS)),
    )
}

/// A loop device takes no lock and no claim on what backs it.
fn loop_device_on(metadata: &Metadata) -> Option<String> {
    fs::read_dir("/sys/block").ok()?.flatten().find_map(|device| {
        let backing = fs::read_to_string(device.path().join("loop/backing_file")).ok()?;
        let same = Node::at(Path::new(backing.trim_end_matches('\n')))? == Node::of(metadata);
        same.then(|| format!("/dev/{}", device.file_name().display()))
    })
}

/// What a path leads to, whatever links lie between.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Node {
    Device(u64),
    File { filesystem: u64, inode: u64 },
}

impl Node {
    pub(super) fn at(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::of)
    }

    fn of(metadata: &Metadata) -> Self {
        if metadata.file_type().is_block_device() {
            Self::Device(metadata.rdev())
        } else {
            Self::File { filesystem: metadata.dev(), inode: metadata.ino() }
        }
    }
}

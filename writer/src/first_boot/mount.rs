//! Mounts one partition of a disk whose table the kernel cannot see yet.
//!
//! The mount is attached to no folder and the loop device detaches itself, so both end with their
//! descriptors, also when the process dies.

use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::fs::{CWD, FileType, Mode, OFlags, makedev, mkdirat, mknodat, openat};
use rustix::io::Errno;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsconfig_set_string, fsmount,
    fsopen,
};

use super::File;
use crate::disk::Disk;
use crate::fields::put;
use crate::ioctl::ioctl;
use crate::table::Partition;

const CONTROL: &str = "/dev/loop-control";
const LOOP_CONFIGURE: u32 = 0x4c0a;
const LOOP_CTL_GET_FREE: u32 = 0x4c82;
const LO_FLAGS_AUTOCLEAR: u32 = 4;
/// Another process may take the free device first.
const ATTEMPTS: usize = 64;

fn failed(action: &str, error: impl Into<io::Error>) -> io::Error {
    let error = error.into();
    io::Error::new(error.kind(), format!("cannot {action}: {error}"))
}

fn open_device(path: &str) -> io::Result<fs::File> {
    fs::File::options().read(true).write(true).open(path)
}

fn open_control() -> io::Result<fs::File> {
    let opened = open_device(CONTROL).or_else(|error| {
        if error.kind() != io::ErrorKind::NotFound {
            return Err(error);
        }
        // Opening the node makes the kernel load the driver, but without systemd nobody has made the node.
        mknodat(
            CWD,
            CONTROL,
            FileType::CharacterDevice,
            Mode::RUSR | Mode::WUSR,
            makedev(10, 237),
        )?;
        open_device(CONTROL)
    });
    opened.map_err(|error| failed("use loop devices, which takes root and the loop module", error))
}

fn open_filesystem(kind: &str) -> io::Result<OwnedFd> {
    fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)
        .map_err(|error| failed(&format!("mount {kind}, which takes root and its module"), error))
}

pub(super) fn check_available() -> io::Result<()> {
    open_control()?;
    open_filesystem("ext4").map(drop)
}

pub(super) struct LoopDevice {
    path: String,
    _attached: fs::File,
}

impl LoopDevice {
    #[allow(unsafe_code)]
    pub(super) fn attach(disk: &dyn Disk, partition: &Partition) -> io::Result<Self> {
        let backing = disk.descriptor().ok_or_else(|| {
            io::Error::other("this disk is no device or file, so it cannot be mounted")
        })?;
        // struct loop_config of <linux/loop.h>: the descriptor, the block size, and a loop_info64.
        let mut config = [0_u8; 304];
        put(&mut config, 0, &backing.as_raw_fd().to_ne_bytes());
        put(&mut config, 4, &disk.sector_size().to_ne_bytes());
        put(&mut config, 32, &partition.start_bytes.to_ne_bytes());
        put(&mut config, 40, &partition.size_bytes.to_ne_bytes());
        put(&mut config, 60, &LO_FLAGS_AUTOCLEAR.to_ne_bytes());

        let control = open_control()?;
        for _ in 0..ATTEMPTS {
            // SAFETY: this request takes no argument.
            let number = unsafe { ioctl(&control, LOOP_CTL_GET_FREE, std::ptr::null_mut()) }?;
            let path = format!("/dev/loop{number}");
            let device =
                open_device(&path).map_err(|error| failed(&format!("open {path}"), error))?;
            // SAFETY: `config` is as long as the struct that the kernel copies, and holds no pointers.
            match unsafe { ioctl(&device, LOOP_CONFIGURE, config.as_mut_ptr().cast()) } {
                Ok(_) => return Ok(Self { path, _attached: device }),
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {}
                Err(error) => return Err(failed(&format!("set up {path}"), error)),
            }
        }
        Err(io::Error::other("every free loop device was taken by another process"))
    }

    /// Mounts the filesystem, does `work`, and syncs and unmounts it.
    pub(super) fn with_mounted<T>(
        &self,
        kind: &str,
        work: impl FnOnce(&Root) -> io::Result<T>,
    ) -> io::Result<T> {
        let context = open_filesystem(kind)?;
        let attributes = MountAttrFlags::MOUNT_ATTR_NODEV
            | MountAttrFlags::MOUNT_ATTR_NOEXEC
            | MountAttrFlags::MOUNT_ATTR_NOATIME;
        let root = fsconfig_set_string(&context, "source", &self.path)
            .and_then(|()| fsconfig_create(&context))
            .and_then(|()| fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes))
            .map(Root)
            .map_err(|error| failed(&format!("mount the image's {kind} filesystem"), error))?;
        let result = work(&root)?;
        rustix::fs::syncfs(root.folder(".")?)?;
        Ok(result)
    }
}

/// A mounted filesystem. Paths are at most one folder deep, and no link in the image is followed.
pub(super) struct Root(OwnedFd);

const NO_LINKS: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);

impl Root {
    fn folder(&self, name: &str) -> io::Result<OwnedFd> {
        Ok(openat(&self.0, name, NO_LINKS | OFlags::DIRECTORY, Mode::empty())?)
    }

    fn open(&self, path: &str, flags: OFlags) -> io::Result<fs::File> {
        let (folder, name) = path.split_once('/').unwrap_or((".", path));
        Ok(openat(self.folder(folder)?, name, NO_LINKS | flags, Mode::empty())?.into())
    }

    pub(super) fn write(&self, file: &File) -> io::Result<()> {
        let write = || {
            if let Some((folder, _)) = file.path.split_once('/') {
                mkdirat(&self.0, folder, Mode::RWXU)
                    .or_else(|error| if error == Errno::EXIST { Ok(()) } else { Err(error) })?;
            }
            let mut opened =
                self.open(&file.path, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC)?;
            rustix::fs::fchmod(&opened, Mode::from_raw_mode(file.mode))?;
            opened.write_all(&file.contents)?;
            opened.sync_all()
        };
        write().map_err(|error| failed(&format!("write {} in the image", file.path), error))
    }

    pub(super) fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        let mut contents = Vec::new();
        self.open(path, OFlags::RDONLY)?.read_to_end(&mut contents)?;
        Ok(contents)
    }
}

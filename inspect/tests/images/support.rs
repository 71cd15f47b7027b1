//! Folders of files, and disks made of them.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use muster_assisted_api::record::SystemFacts;
use muster_lifecycle::kernel_arguments::BootFile;
use muster_writer::contents::{DiskReader, probe};
use tempfile::TempDir;

pub const KERNEL: &str = "6.12.10-1";

/// Runs a script in `folder`, and gives its output.
#[track_caller]
pub fn shell(folder: &Path, script: &str) -> String {
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap());
    let mut command = Command::new("sh");
    let output =
        command.args(["-ec", script]).current_dir(folder).env("PATH", path).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub struct Files(pub TempDir);

impl Files {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn place(&self, path: &str) -> PathBuf {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn with(self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.place(path), contents).unwrap();
        self
    }

    pub fn with_link(self, path: &str, target: &str) -> Self {
        std::os::unix::fs::symlink(target, self.place(path)).unwrap();
        self
    }

    pub fn without(self, path: &str) -> Self {
        shell(self.0.path(), &format!("rm -r {path}"));
        self
    }

    /// The same files in the folder `path`.
    pub fn under(self, path: &str) -> Self {
        let outer = Self::new();
        fs::rename(self.0.path(), outer.place(path)).unwrap();
        outer
    }

    /// As a cpio archive, passed through `packer`.
    pub fn archive(&self, packer: &str) -> Vec<u8> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let script =
            format!("find . | cpio --quiet -o -H newc | {packer} >{}", file.path().display());
        shell(self.0.path(), &script);
        fs::read(file).unwrap()
    }

    /// A system with merged `/usr` and cloud-init, and without `/boot`.
    pub fn system() -> Self {
        let modules = format!("usr/lib/modules/{KERNEL}");
        let dependencies =
            "kernel/drivers/scsi/megaraid/megaraid_sas.ko.xz: kernel/drivers/scsi/scsi_mod.ko.xz
kernel/drivers/usb/storage/usb-storage.ko.zst:
kernel/drivers/nvme/host/nvme.ko:
kernel/drivers/net/ethernet/broadcom/bnx2.ko.xz:
kernel/drivers/net/ethernet/broadcom/bnx2x/bnx2x.ko.xz:
kernel/drivers/net/wireless/intel/iwlwifi.ko.xz:
kernel/sound/core/snd.ko.xz:
updates/dkms/ice.ko.xz:
";
        Self::new()
            .with("usr/lib/os-release", "NAME=Example\nPRETTY_NAME=\"Example Linux 9 (Plow)\"\n")
            .with_link("etc/os-release", "../usr/lib/os-release")
            .with("usr/bin/dash", elf(62))
            .with_link("usr/bin/sh", "/usr/bin/dash")
            .with_link("bin", "usr/bin")
            .with_link("lib", "usr/lib")
            .with("usr/bin/cloud-init", "")
            .with("usr/bin/systemctl", "")
            .with("usr/lib/firmware/bnx2x/bnx2x-e2-7.13.21.0.fw.xz", "")
            .with(&format!("{modules}/modules.dep"), dependencies)
            .with(
                &format!("{modules}/modules.builtin"),
                "kernel/drivers/scsi/sd_mod.ko\nkernel/fs/ext4/ext4.ko\n",
            )
            .with("usr/lib/modules/6.12.9-1/modules.dep", "")
            .with("usr/lib/modules/6.12.9-1/modules.builtin", "")
            .with("usr/lib/modules/6.13.0-removed/modules.dep", "")
    }

    /// An initramfs with the driver of NVMe.
    pub fn early() -> Self {
        Self::new()
            .with(&format!("usr/lib/modules/{KERNEL}/kernel/drivers/nvme/host/nvme.ko"), [7; 5001])
    }
}

/// The start of a program for `machine`.
pub fn elf(machine: u8) -> Vec<u8> {
    [b"\x7fELF\x02\x01\x01".as_slice(), &[0; 9], &[3, 0, machine, 0]].concat()
}

/// mkfs.xfs takes no folder, but a description of one.
fn describe(folder: &Path, text: &mut String) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (name, path) = (entry.file_name().into_string().unwrap(), entry.path());
        match fs::read_link(&path) {
            Ok(target) => writeln!(text, "{name} l--777 0 0 {}", target.display()).unwrap(),
            Err(_) if path.is_dir() => {
                writeln!(text, "{name} d--755 0 0").unwrap();
                describe(&path, text);
            }
            Err(_) => writeln!(text, "{name} ---644 0 0 {}", path.display()).unwrap(),
        }
    }
    text.push_str("$\n");
}

pub struct Disk(TempDir);

impl Disk {
    /// Each partition has a name, a kind of filesystem and its files. Only ext4 gets the name as its label.
    pub fn of(partitions: &[(&str, &str, &Files)]) -> Self {
        let work = tempfile::tempdir().unwrap();
        let (mut table, mut start) = ("label: gpt\n".to_owned(), 1);
        for (name, kind, files) in partitions {
            let (from, mut proto) =
                (files.0.path().display(), "none\n0 0\nd--755 0 0\n".to_owned());
            describe(files.0.path(), &mut proto);
            fs::write(work.path().join("proto"), proto).unwrap();
            let (size, make) = match *kind {
                "ext4" => (8, format!("mkfs.ext4 -q -L '{name}' -d {from} part")),
                "xfs" => (300, "mkfs.xfs -q -p proto part".into()),
                "btrfs" => (128, format!("mkfs.btrfs -q --rootdir {from} part")),
                "vfat" => (8, format!("mkfs.fat part; mcopy -s -i part {from}/* ::")),
                "luks" => (8, r"printf 'LUKS\272\276\0\2' | dd of=part conv=notrunc".into()),
                other => panic!("{other}"),
            };
            let copy =
                format!("dd if=part of=disk bs=1M seek={start} conv=sparse,notrunc; rm part");
            shell(work.path(), &format!("truncate -s {size}M part; {make}; {copy}"));
            writeln!(table, "start={start}MiB, size={size}MiB, name=\"{name}\"").unwrap();
            start += size;
        }
        fs::write(work.path().join("table"), table).unwrap();
        shell(
            work.path(),
            &format!(
                "truncate -s {}M disk; sfdisk -q --wipe-partitions never disk <table",
                start + 1
            ),
        );
        Self(work)
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("disk")
    }

    pub fn read(&self) -> (SystemFacts, Vec<BootFile>) {
        let disk = DiskReader::open(self.path()).unwrap();
        let contents = probe(&disk).unwrap();
        muster_inspect::read(disk, &contents)
    }
}

pub fn facts_of(root: &Files) -> SystemFacts {
    Disk::of(&[("root", "ext4", root)]).read().0
}

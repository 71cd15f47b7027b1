//! Real block devices, which are loop devices made here.

use std::path::Path;

use super::lab::{IMAGE, IMAGE_SIZE, Lab, MIB, OLD, install, open_disk};
use crate::{Cause, ConfirmedDisk, Error};

/// A loop device on a lab's `disk`.
struct Loop<'a> {
    lab: &'a Lab,
    device: String,
}

impl<'a> Loop<'a> {
    fn attach(lab: &'a Lab, options: &str) -> Self {
        Self { lab, device: lab.shell(&format!("losetup --find --show {options} disk")) }
    }

    fn install(&self, image: &str) -> Result<(), Error> {
        install(&self.lab.request(image), open_disk(Path::new(&self.device))?)
    }

    fn sysfs(&self) -> String {
        self.device.replace("/dev", "/sys/block")
    }
}

impl Drop for Loop<'_> {
    fn drop(&mut self) {
        self.lab.shell(&format!("umount mounted || true; losetup -d {}", self.device));
    }
}

#[test]
fn a_block_device_gets_the_image_and_the_kernel_forgets_its_old_partitions() {
    let lab = Lab::new();
    let device = Loop::attach(&lab, "--partscan");
    let number = ConfirmedDisk::open(Path::new(&device.device), |_, number| {
        Err(number.unwrap().to_string())
    });
    assert!(
        number
            .err()
            .unwrap()
            .to_string()
            .ends_with(&lab.shell(&format!("cat {}/dev", device.sysfs())))
    );

    lab.shell("qemu-img convert -c -O qcow2 -o cluster_size=512 raw qcow2");
    lab.shell(&format!("addpart {} 9 2048 2048", device.device));
    let has_old_partition = || lab.shell(&format!("ls {}/", device.sysfs())).contains("p9");
    assert!(has_old_partition());
    device.install("qcow2").unwrap();
    assert!(lab.get("disk") == *IMAGE);
    assert!(!has_old_partition());
}

#[test]
fn a_4kn_device_takes_only_a_4k_image() {
    let lab = Lab::new();
    lab.reset_disk(8 * MIB);
    let device = Loop::attach(&lab, "--sector-size 4096");
    assert!(device.install("raw").unwrap_err().to_string().contains("4096-byte sectors"));
    assert!(lab.get("disk") == vec![OLD; 8 * MIB]);

    lab.shell("truncate -s 6M 4k; printf 'g\\nn\\n\\n\\n\\nw\\n' | fdisk -b 4096 4k");
    device.install("4k").unwrap();
    let report = lab.shell(&format!("sgdisk -v {}", device.device));
    assert!(report.contains("No problems found") && !report.contains("Problem:"), "{report}");
}

#[test]
fn a_mounted_device_and_the_file_behind_it_are_in_use() {
    let lab = Lab::new();
    lab.shell("mkfs.ext4 -qF disk; mkdir mounted");
    let device = Loop::attach(&lab, "");
    lab.shell(&format!("mount -o ro {} mounted", device.device));
    let error = device.install("raw").unwrap_err();
    assert!(matches!(error.cause(), Cause::DiskInUse { .. }), "{error}");
    lab.assert_refuses(&lab.request("raw"), &device.device);
}

#[test]
fn a_read_only_device_is_refused() {
    let lab = Lab::new();
    let device = Loop::attach(&lab, "--read-only");
    assert!(device.install("raw").unwrap_err().to_string().to_lowercase().contains("read-only"));
    assert!(lab.get("disk") == vec![OLD; IMAGE_SIZE]);
}

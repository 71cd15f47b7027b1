//! What ends up on the disk when things go wrong, and when it is erased.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::process::Command;

use serde_json::json;

use crate::lab::{Disk, Firmware, Machine, Run, Site};

const MIB: u64 = 1 << 20;

fn read(path: &std::path::Path, mebibytes: std::ops::Range<u64>) -> Vec<u8> {
    let mut bytes = vec![0; ((mebibytes.end - mebibytes.start) * MIB) as usize];
    File::open(path).unwrap().read_exact_at(&mut bytes, mebibytes.start * MIB).unwrap();
    bytes
}

fn is_zeros(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0)
}

fn signatures(disk: &Disk) -> String {
    Command::new("wipefs").args(["--noheadings", "--output", "TYPE"]).arg(&disk.path).succeed()
}

/// A disk full of old data that is an LVM physical volume.
fn old_volume(site: &Site, name: &str, mebibytes: u64) -> Disk {
    let disk = Disk::with_data(site, name, mebibytes);
    let mut head = [0; 4096];
    let label = b"LABELONE\x01\0\0\0\0\0\0\0\x91\x07\xdb\x2b\x20\0\0\0LVM2 001abcdefghijklmnopqrstuvwxyz012345";
    head[512..][..label.len()].copy_from_slice(label);
    File::options().write(true).open(&disk.path).unwrap().write_all_at(&head, 0).unwrap();
    assert_eq!(signatures(&disk), "LVM2_member");
    disk
}

#[test]
fn an_install_that_loses_power_completes_and_its_disk_can_be_erased() {
    let site = Site::start();
    // A little noise in every MiB makes each a write of its own, and keeps the download small.
    let image = site.path("www/os.raw");
    let (file, mut noise) = (File::create(&image).unwrap(), [0; 4096]);
    for mebibyte in 0..400 {
        File::open("/dev/urandom").unwrap().read_exact(&mut noise).unwrap();
        file.write_all_at(&noise.repeat(256), mebibyte * MIB).unwrap();
    }
    file.set_len(440 * MIB).unwrap();
    Command::new("sgdisk").args(["--zap-all"]).arg(&image).succeed();
    Command::new("sgdisk").args(["--new=1:0:0"]).arg(&image).succeed();
    site.profile("os", &site.published("os.raw"), json!({"firstBoot": "none"}));
    site.infra_env("lab", json!({"installProfileRef": {"name": "os"}}));

    let (target, kept) = (old_volume(&site, "old", 512), old_volume(&site, "kept", 16));
    let untouched = kept.digest();
    let machine = Machine::new(&site, 1, Firmware::Bios).with_cd(&site.download_iso("lab"));
    let vm = machine
        .clone()
        .with_disk(&target, "scsi-hd,serial=OLD,scsi-id=0")
        .with_disk(&kept, "scsi-hd,serial=KEPT,scsi-id=1")
        .power_on();
    let agent = site.await_agent();
    site.patch(
        &agent.object(),
        json!({"approved": true, "role": "worker", "installation_disk_id": "OLD"}),
    );
    let first_data = read(&image, 1..2);
    while read(&target.path, 1..2) != first_data {
        site.await_status(&agent, |status| status["progress"]["currentStage"] != "Done");
    }
    drop(vm);
    assert!(is_zeros(&read(&target.path, 0..1)), "a half-written disk could boot");
    let install = site.status(&agent)["install"]["id"].take();

    // The disks have changed places, too.
    let vm = machine
        .with_disk(&kept, "scsi-hd,serial=KEPT,scsi-id=0")
        .with_disk(&target, "scsi-hd,serial=OLD,scsi-id=1")
        .power_on();
    let status = site.await_stage(&agent, "Done");
    assert_eq!((&status["install"]["id"], &status["install"]["generation"]), (&install, &json!(1)));
    assert!(read(&target.path, 1..439) == read(&image, 1..439), "the disk differs from the image");
    assert!(
        Command::new("sgdisk")
            .arg("--verify")
            .arg(&target.path)
            .succeed()
            .contains("No problems found")
    );

    assert!(!signatures(&target).contains("LVM"));

    site.await_status(&agent, |status| {
        status["install"]["returnedToISO"] == true && status["inventoryIsCurrent"] == true
    });
    site.erase(&agent, json!({"disks": ["OLD"], "installIDs": [install]}));
    site.await_condition(&agent.object(), "DisksErased", "True");
    let receipt = &site.status(&agent)["erasure"]["disks"][0]["receipt"];
    assert!(
        receipt["erasedBytes"] == 512 * MIB
            && receipt["method"].as_str().unwrap().starts_with("overwritten"),
        "{receipt}"
    );
    drop(vm);
    assert!(is_zeros(&read(&target.path, 0..512)));
    assert_eq!(kept.digest(), untouched);
}

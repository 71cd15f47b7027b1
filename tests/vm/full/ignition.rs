//! Ignition's config, placed by the agent in a guest and read back by other programs.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::lab::{Disk, Firmware, Image, Machine, Run, Site};

const USER_CONFIG: &str =
    r#"{"ignition":{"version":"3.3.0"},"passwd":{"users":[{"name":"operator"}]}}"#;

/// An image whose one partition is `label`, 128 MiB from the second MiB on.
pub(super) fn image(site: &Site, label: &str, filesystem: &str) -> Image {
    let (name, partition) = (format!("{label}.raw"), site.path(label));
    let path = site.path(&format!("www/{name}"));
    File::create(&partition).unwrap().set_len(128 << 20).unwrap();
    Command::new(format!("mkfs.{filesystem}")).args(["-q", "-L", label]).arg(&partition).succeed();
    File::create(&path).unwrap().set_len(130 << 20).unwrap();
    Command::new("sgdisk")
        .args(["--new=1:1M:+128M", &format!("--change-name=1:{label}")])
        .arg(&path)
        .succeed();
    copy(&partition, &path, "seek=1");
    site.published(&name)
}

fn copy(from: &Path, to: &Path, offset: &str) {
    let (from, to) = (format!("if={}", from.display()), format!("of={}", to.display()));
    Command::new("dd").args([&from, &to, offset, "bs=1M", "count=128", "conv=notrunc"]).succeed();
}

pub(super) fn partition_of(site: &Site, disk: &Disk) -> PathBuf {
    copy(&disk.path, &site.path("partition"), "skip=1");
    site.path("partition")
}

fn assert_is_ours_and_the_users(site: &Site, config: &str) {
    Command::new("ignition-validate").arg("-").attempt_with(config.as_bytes()).unwrap();
    // Each of the two configs may stand in a data URL inside another.
    let mut texts = vec![config.to_owned()];
    let parsed: Value = serde_json::from_str(config).unwrap();
    for merged in parsed["ignition"]["config"]["merge"].as_array().unwrap() {
        let encoded = merged["source"].as_str().unwrap().split_once("base64,").unwrap().1;
        texts.push(Command::new("base64").arg("-d").attempt_with(encoded.as_bytes()).unwrap());
    }
    let key = std::fs::read_to_string(site.path("key.pub")).unwrap();
    for expected in [key.trim(), "muster-callback.service", "/etc/hostname", "operator"] {
        assert!(texts.iter().any(|text| text.contains(expected)), "{expected} is not in {texts:?}");
    }
}

#[test]
fn ignition_lands_on_ext4_and_btrfs_and_a_reinstall_spares_the_data_disk() {
    let site = Site::start();
    site.kubectl("create secret generic mine")
        .arg(format!("--from-literal=config.ign={USER_CONFIG}"))
        .succeed();
    let spec = json!({"firstBoot": "ignition", "userDataRef": {"name": "mine"}});
    site.profile("coreos", &image(&site, "boot", "ext4"), spec.clone());
    site.profile("flatcar", &image(&site, "OEM", "btrfs"), spec);
    site.infra_env("lab", json!({"installProfileRef": {"name": "coreos"}}));
    let (system, data) =
        (Disk::blank(&site, "system", 256), Disk::with_data(&site, "database", 16));
    let untouched = data.digest();
    let machine = Machine::new(&site, 1, Firmware::Bios).with_cd(&site.download_iso("lab"));
    let _vm = machine
        .with_disk(&system, "nvme,serial=SYSTEM")
        .with_disk(&data, "nvme,serial=DATA")
        .power_on();
    let agent = site.await_agent();

    site.patch(
        &agent.object(),
        json!({"approved": true, "role": "worker", "installation_disk_id": "SYSTEM"}),
    );
    let first = site.await_stage(&agent, "Rebooting")["install"]["id"].take();
    let boot = partition_of(&site, &system);
    Command::new("e2fsck").arg("-fn").arg(&boot).succeed();
    assert_is_ours_and_the_users(
        &site,
        &Command::new("debugfs").args(["-R", "cat /ignition/config.ign"]).arg(boot).succeed(),
    );

    site.await_status(&agent, |status| status["install"]["returnedToISO"] == true);
    site.patch(&agent.object(), json!({"installGeneration": 2, "replaceInstallID": first, "installProfileRef": {"name": "flatcar"}}));
    site.await_status(&agent, |status| {
        status["install"]["generation"] == 2 && status["install"]["stage"] == "Rebooting"
    });
    let (oem, restored) = (partition_of(&site, &system), site.path("restored"));
    std::fs::create_dir(&restored).unwrap();
    Command::new("btrfs").arg("check").arg(&oem).succeed();
    Command::new("btrfs").arg("restore").arg(oem).arg(&restored).succeed();
    assert_is_ours_and_the_users(
        &site,
        &std::fs::read_to_string(restored.join("config.ign")).unwrap(),
    );
    assert_eq!(data.digest(), untouched);
}

//! One ISO boots by every firmware, from a CD and from a USB stick. The main job covers the two plain CDs.

use serde_json::json;

use crate::lab::{Disk, Firmware, Machine, Run, Site, Vm};

#[test]
fn bios_boots_from_a_stick() {
    boot_from_stick(Firmware::Bios);
}

#[test]
fn uefi_boots_from_a_stick() {
    boot_from_stick(Firmware::Uefi);
}

#[test]
fn secure_boot_boots_from_a_stick() {
    boot_from_stick(Firmware::SecureBoot);
}

#[test]
fn secure_boot_boots_from_a_cd() {
    let site = Site::start();
    infra_env_with_arguments(&site);
    let vm =
        Machine::new(&site, 1, Firmware::SecureBoot).with_cd(&site.download_iso("lab")).power_on();
    assert_booted(&site, &vm, Firmware::SecureBoot);
    let lockdown = vm.run("root", "dmesg | grep -i 'locked down'");
    assert!(lockdown.contains("Secure Boot"), "{lockdown}");
}

/// The stick does not call itself removable, so only what it holds can keep it from being the sole disk.
fn boot_from_stick(firmware: Firmware) {
    let site = Site::start();
    infra_env_with_arguments(&site);
    site.profile("tiny", &site.tiny_image("tiny.raw"), json!({"firstBoot": "none"}));
    let stick = Disk { path: site.download_iso("lab") };
    std::fs::File::options().write(true).open(&stick.path).unwrap().set_len(1 << 30).unwrap();
    let untouched = stick.last_write();
    let vm = Machine::new(&site, 1, firmware)
        .with("-device qemu-xhci")
        .with_disk(&stick, "usb-storage,serial=STICK,bootindex=1")
        .power_on();
    assert_booted(&site, &vm, firmware);

    let agent = site.await_agent();
    site.patch(
        &agent.object(),
        json!({"approved": true, "role": "worker", "installation_disk_id": "/dev/sda", "installProfileRef": {"name": "tiny"}}),
    );
    site.await_waiting(&agent, "is not eligible: it holds the discovery ISO");
    assert_eq!(stick.last_write(), untouched);
}

pub(super) fn infra_env_with_arguments(site: &Site) {
    let changes = [
        ("append", r#"rack="row 4""#),
        ("replace", "console=ttyS0,9600"),
        ("delete", "quiet"),
        ("append", "loglevel=3"),
    ]
    .map(|(operation, value)| json!({"operation": operation, "value": value}));
    site.infra_env("lab", json!({"kernelArguments": changes}));
}

fn assert_booted(site: &Site, vm: &Vm, firmware: Firmware) {
    let boot = &site.status(&site.await_agent())["inventory"]["boot"];
    // Whether the plain OVMF is built with Secure Boot depends on the distribution.
    let has_secure_boot = || vm.run("root", "ls /sys/firmware/efi/efivars").contains("SecureBoot-");
    let mode = match firmware {
        Firmware::Bios => "bios NotSupported",
        Firmware::Uefi if has_secure_boot() => "uefi Disabled",
        Firmware::Uefi | Firmware::Arm64 => "uefi NotSupported",
        Firmware::SecureBoot => "uefi Enabled",
    };
    let text = |field: &str| boot[field].as_str().unwrap();
    assert_eq!(format!("{} {}", text("currentBootMode"), text("secureBootState")), mode);
    assert_has_arguments(&vm.run("root", "cat /proc/cmdline"));

    let mut keyless = std::process::Command::new("ssh");
    keyless.args(["-o", "PubkeyAuthentication=no"]).args(vm.ssh("root", "true").get_args());
    let refusal = keyless.fail();
    assert!(refusal.contains("Permission denied (publickey)"), "{refusal}");
}

pub(super) fn assert_has_arguments(command_line: &str) {
    let words: Vec<_> = command_line.split(' ').collect();
    let consoles: Vec<_> = words.iter().filter(|word| word.starts_with("console=")).collect();
    assert_eq!(consoles, [&"console=ttyS0,9600"]);
    assert!(!words.contains(&"quiet") && words.contains(&"loglevel=3"), "{command_line}");
    // GRUB moves the quotes around the whole argument, which is the same to the kernel.
    let quoted = [r#" rack="row 4" "#, r#" "rack=row 4" "#];
    assert!(quoted.iter().any(|form| command_line.contains(form)), "{command_line}");
}

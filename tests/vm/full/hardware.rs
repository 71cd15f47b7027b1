//! The storage controllers and NICs that QEMU has, odd disks, and hardware that comes and goes.

use std::fs::File;
use std::process::Command;

use serde_json::{Value, json};

use super::hardware_witnesses;
use crate::lab::{Agent, Disk, Firmware, Machine, Run, Site, eventually};

/// Each disk's name, which is its serial number and its filesystem's label, then its controller and the disk itself.
const CONTROLLERS: [(&str, &str, &str); 11] = [
    ("nvme", "", "nvme"),
    ("ahci", "", "ide-hd,bus=ide.1"),
    ("ide", "-device piix4-ide,id=pata", "ide-hd,bus=pata.0"),
    ("megasas", "-device megasas,id=raid1", "scsi-hd,bus=raid1.0"),
    ("megasas2", "-device megasas-gen2,id=raid2", "scsi-hd,bus=raid2.0"),
    ("mptsas", "-device mptsas1068,id=sas", "scsi-hd,bus=sas.0,wwn=0x5000c500a1b2c3e0"),
    ("lsi", "-device lsi53c895a,id=lsi", "scsi-hd,bus=lsi.0"),
    ("pvscsi", "-device pvscsi,id=vmware", "scsi-hd,bus=vmware.0"),
    ("virtioblk", "", "virtio-blk-pci"),
    ("virtioscsi", "", "scsi-hd,bus=scsi.0"),
    ("usb", "-device qemu-xhci", "usb-storage"),
];

/// QEMU's model and Linux's driver.
const NICS: [(&str, &str); 8] = [
    ("e1000", "e1000"),
    ("e1000e", "e1000e"),
    ("i82559er", "e100"),
    ("rtl8139", "8139cp"),
    ("pcnet", "pcnet32"),
    ("tulip", "tulip"),
    ("vmxnet3", "vmxnet3"),
    ("virtio-net-pci", "virtio_net"),
];

fn site_with_tiny_image() -> Site {
    let site = Site::start();
    site.profile("tiny", &site.tiny_image("tiny.raw"), json!({"firstBoot": "none"}));
    site.infra_env("lab", json!({"installProfileRef": {"name": "tiny"}}));
    site
}

/// Waits until exactly `count` entries of the inventory's `list` pass `test`.
#[track_caller]
fn await_listed(
    site: &Site,
    agent: &Agent,
    (count, list): (usize, &str),
    test: impl Fn(&Value) -> bool,
) -> Vec<Value> {
    eventually(|| {
        let all = site.status(agent)["inventory"][list].take();
        let found: Vec<_> = all.as_array().unwrap().iter().filter(|it| test(it)).cloned().collect();
        if found.len() == count { Ok(found) } else { Err(format!("not {count} such in {all}")) }
    })
}

#[track_caller]
fn await_disk(site: &Site, agent: &Agent, test: impl Fn(&Value) -> bool) -> Value {
    await_listed(site, agent, (1, "disks"), test).remove(0)
}

#[test]
fn every_controller_shows_its_disk_and_every_nic_gets_a_lease() {
    let site = site_with_tiny_image();
    let mut machine = Machine::new(&site, 1, Firmware::Bios)
        .with_cd(&site.download_iso("lab"))
        .with("-smp 2,sockets=2 -uuid 4c4c4544-0058-4b10-8034-b7c04f513933")
        .with("-smbios type=1,manufacturer=Acme,product=Rack,serial=S1 -smbios type=2,serial=B1")
        .with("-smbios type=17,loc_pfx=DIMM_A,manufacturer=Chips,serial=36A1,part=EM4R,speed=3200");
    for (name, controller, device) in CONTROLLERS {
        let disk = Disk::with_data(&site, name, 4);
        machine = machine.with(controller).with_disk(&disk, &format!("{device},serial={name}"));
    }
    for (net, (model, _)) in NICS.iter().enumerate() {
        machine = machine.with(&format!(
            "-netdev user,id=net{net},net=10.1.{net}.0/24,restrict=on,ipv6=off \
             -device {model},netdev=net{net},romfile=,mac=52:54:00:00:01:0{net}"
        ));
    }
    let vm = machine.power_on();
    let agent = site.await_agent();

    for (net, (_, driver)) in NICS.iter().enumerate() {
        let has_lease = |nic: &Value| nic["ipV4Addresses"] == json!([format!("10.1.{net}.15/24")]);
        let nic = &await_listed(&site, &agent, (1, "interfaces"), has_lease)[0];
        assert_eq!(nic["details"]["driver"], *driver);
    }
    for (name, ..) in CONTROLLERS {
        let disk =
            await_disk(&site, &agent, |disk| disk["contents"]["signatures"][0]["label"] == name);
        assert_eq!(disk["installationEligibility"]["eligible"], true, "{disk}");
    }
    let status = site
        .await_status(&agent, |status| status["inventory"]["silentStorageControllers"].is_null());
    for lack in ["missingFirmware", "nicsWithoutDriver", "unreadable"] {
        let listed = &status["inventory"]["details"][lack];
        assert!(listed.as_array().is_none_or(Vec::is_empty), "{lack}: {listed}");
    }
    hardware_witnesses::assert_agree(&site, &vm, &status);
}

#[test]
fn a_san_disk_is_one_disk_and_is_installed_only_when_it_is_named() {
    let site = site_with_tiny_image();
    let [lun, locked, virtual_disk] =
        ["lun", "locked", "ilo"].map(|name| Disk::blank(&site, name, 128));
    let untouched = lun.last_write();
    let drive = |id: &str, disk: &Disk| {
        format!("-drive if=none,id={id},format=raw,file.locking=off,file={}", disk.path.display())
    };
    let mut machine = Machine::new(&site, 1, Firmware::Bios)
        .with_cd(&site.download_iso("lab"))
        .with(&drive("locked", &locked))
        .with(&drive("ilo", &virtual_disk))
        .with("-set drive.locked.read-only=on -device virtio-blk-pci,drive=locked,serial=LOCKED")
        .with("-device qemu-xhci -device usb-bot,id=bmc -device scsi-hd,bus=bmc.0,drive=ilo,vendor=iLO")
        .with("-no-reboot");
    for path in ["left", "right"] {
        machine = machine.with(&drive(path, &lun)).with(&format!(
            "-device virtio-scsi-pci,id=hba-{path} \
             -device scsi-hd,bus=hba-{path}.0,drive={path},serial=LUN7,wwn=0x50060e8012345678"
        ));
    }
    let _vm = machine.power_on();
    let agent = site.await_agent();

    for reason in ["it is read-only", "it is a virtual disk of the BMC"] {
        let verdict = json!({"eligible": false, "notEligibleReasons": [reason]});
        await_disk(&site, &agent, |disk| disk["installationEligibility"] == verdict);
    }
    let disk = await_disk(&site, &agent, |disk| disk["driveType"] == "Multipath");
    assert_eq!(disk["details"]["paths"].as_array().unwrap().len(), 2, "{disk}");
    await_disk(&site, &agent, |disk| disk["serial"] == "LUN7");

    site.patch(&agent.object(), json!({"approved": true, "role": "worker"}));
    site.await_waiting(&agent, "no disk is chosen, and the only one is on a SAN");
    assert_eq!(lun.last_write(), untouched);
    site.patch(&agent.object(), json!({"installation_disk_id": "0x50060e8012345678"}));
    site.await_stage(&agent, "Done");
    let table = Command::new("sgdisk").args(["--verify", "--print"]).arg(&lun.path).succeed();
    assert!(table.contains("No problems found") && table.contains("EF00"), "{table}");
}

#[test]
fn a_hot_plugged_disk_with_4096_byte_sectors_takes_only_an_image_made_for_them() {
    let site = site_with_tiny_image();
    let mut vm = Machine::new(&site, 1, Firmware::Bios)
        .with_cd(&site.download_iso("lab"))
        .with("-device pcie-root-port,id=bay,chassis=1 -no-reboot")
        .power_on();
    let agent = site.await_agent();
    let disk = Disk::blank(&site, "native", 128);
    let untouched = disk.last_write();

    let file = json!({"driver": "file", "filename": disk.path});
    vm.command("blockdev-add", json!({"driver": "raw", "node-name": "native", "file": file}));
    let device = json!({
        "driver": "scsi-hd", "id": "plugged", "bus": "scsi.0", "drive": "native", "serial": "4KN",
        "logical_block_size": 4096, "physical_block_size": 4096,
    });
    let is_plugged = |disk: &Value| disk["serial"] == "4KN" && disk["logicalSectorSize"] == 4096;
    vm.command("device_add", device.clone());
    await_disk(&site, &agent, is_plugged);
    vm.command("device_del", json!({"id": "plugged"}));
    await_listed(&site, &agent, (0, "disks"), is_plugged);
    let mac = "52:54:00:00:02:01";
    vm.command("device_add", json!({"driver": "e1000e", "bus": "bay", "mac": mac, "romfile": ""}));
    await_listed(&site, &agent, (1, "interfaces"), |nic| nic["macAddress"] == mac);
    vm.command("device_add", device);
    await_disk(&site, &agent, |disk| is_plugged(disk) && disk["contents"]["blank"] == true);

    site.patch(&agent.object(), json!({"approved": true, "role": "worker"}));
    site.await_waiting(&agent, "has 4096-byte sectors, and the image was made for 512");
    assert_eq!(disk.last_write(), untouched);

    let fdisk = || {
        let mut fdisk = Command::new("fdisk");
        fdisk.env("LC_ALL", "C").args(["--sector-size", "4096"]);
        fdisk
    };
    let image = site.path("www/4k.raw");
    File::create(&image).unwrap().set_len(8 << 20).unwrap();
    fdisk().arg(&image).attempt_with(b"g\nn\n1\n256\n1279\nw\n").unwrap();
    site.profile("4k", &site.published("4k.raw"), json!({"firstBoot": "none"}));
    site.patch(&agent.object(), json!({"installProfileRef": {"name": "4k"}}));
    site.await_stage(&agent, "Done");
    let table = fdisk().arg(&disk.path).attempt_with(b"v\np\nq\n").unwrap();
    assert!(table.contains("No errors detected") && table.contains(" 1279 "), "{table}");
}

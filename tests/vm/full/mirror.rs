//! A host whose boot disks are a mirror.

use serde_json::json;

use crate::lab::{Disk, Firmware, Machine, Run, Site, Vm};

#[test]
fn a_mirrored_host_boots_with_either_disk_removed() {
    let folder = Site::debian_folder_with("--mirror");
    let site = Site::start();
    site.profile("plain", &site.debian(), json!({}));
    std::os::unix::fs::symlink(folder, site.path("www/mdadm")).unwrap();
    let [url, sums] =
        ["debian.raw.zst", "SHA256SUMS"].map(|name| site.url_of(&format!("mdadm/{name}")));
    site.muster(&format!("profile create mdadm --image {url} --checksum {sums} --resident --kernel-argument muster.test")).succeed();
    site.infra_env("lab", json!({}));
    let disks = [("A", Disk::blank(&site, "a", 1500)), ("B", Disk::blank(&site, "b", 1600))];
    let bare = Machine::new(&site, 1, Firmware::Uefi).with("-m 1024");
    let with = |disks: &[(&str, Disk)]| {
        disks.iter().fold(bare.clone(), |machine, (serial, disk)| {
            machine.with_disk(disk, &format!("virtio-blk-pci,serial={serial}"))
        })
    };
    let live = with(&disks).with_cd(&site.download_iso("lab")).with(Vm::PAUSE_AT_REBOOT).power_on();
    let agent = site.await_agent();
    let approve = |profile| {
        site.muster(&format!(
            "host approve {} --disk A --mirror-disk B --hostname twin --yes --profile {profile}",
            agent.id
        ))
    };
    site.await_condition("installprofile/plain", "Ready", "True");
    assert!(approve("plain").fail().contains("cannot assemble a mirror"));
    assert_eq!(approve("mdadm").succeed().matches("ERASES").count(), 2);
    live.await_console("Restarting system");
    drop(live);

    let vm = with(&disks).power_on();
    site.await_stage(&agent, "Done");
    site.await_condition(&agent.object(), "Healthy", "True");
    assert!(vm.run("debian", "findmnt -no SOURCE /").starts_with("/dev/md"));
    assert_eq!(vm.run("debian", "efibootmgr | grep -c twin"), "2");
    let state = vm.run("debian", "sudo cloud-init status --wait; echo both >mine; sync; sudo mdadm --wait /dev/md127; cat /proc/mdstat");
    assert!(state.contains("[UU]"), "{state}");
    drop(vm);

    for left in disks.chunks(1) {
        let vm = with(left).power_on();
        assert_eq!(
            vm.run("debian", "cat mine; grep -o muster.test /proc/cmdline"),
            "both\nmuster.test"
        );
        assert!(vm.run("debian", "findmnt -no SOURCE /").starts_with("/dev/md"));
        site.await_condition(&agent.object(), "Healthy", "is degraded");
    }
}

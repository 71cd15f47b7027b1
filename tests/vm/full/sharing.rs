//! Two real machines with little memory, which share an image.

use std::process::Command;

use serde_json::json;

use crate::lab::{Daemon, Disk, Firmware, Machine, Neighbour, Run, ip};

const MIB: u64 = 96;

#[test]
fn two_machines_with_384_mib_share_an_image_and_both_disks_equal_it() {
    let (neighbour, site) = Neighbour::of_new_site();
    let mut dnsmasq = neighbour.command("dnsmasq --no-daemon --conf-file=/dev/null --port=0 --leasefile-ro --no-ping --dhcp-range=198.51.100.50,198.51.100.60");
    let _dnsmasq = Daemon::start(&mut dnsmasq, &site.path("dnsmasq.log"));
    site.profile("noise", &site.noisy_image("noise.raw", MIB), json!({"firstBoot": "none"}));
    site.infra_env("lab", json!({"installProfileRef": {"name": "noise"}, "imageSharing": "Peers"}));
    let iso = site.download_iso("lab");
    let machines = [(1, Firmware::Bios), (2, Firmware::Uefi)].map(|(number, firmware)| {
        ip(&format!("tuntap add tap{number} mode tap"));
        ip(&format!("link set tap{number} up master boot"));
        let (disk, mut machine) = (Disk::blank(&site, &number.to_string(), 2 * MIB), Machine::new(&site, number, firmware));
        machine.user_network = None;
        let nic = format!("-netdev tap,id=net,ifname=tap{number},script=no,downscript=no -device virtio-net-pci,netdev=net,romfile=,mac={}", machine.mac());
        let machine = machine.with(&nic).with("-m 384 -no-reboot").with_cd(&iso);
        (machine.with_disk(&disk, &format!("virtio-blk-pci,serial=DISK{number}")).power_on(), disk)
    });
    let agents = site.await_agents(2);
    site.await_condition("installprofile/noise", "Ready", "True");
    site.muster("host approve --all --yes").succeed();
    agents.iter().for_each(|agent| drop(site.await_stage(agent, "Done")));

    for (_, disk) in &machines {
        let mut cmp = Command::new("cmp");
        cmp.args(["--ignore-initial=1M", &format!("--bytes={}M", MIB - 1)]);
        cmp.arg(site.path("www/noise.raw")).arg(&disk.path).succeed();
    }
    assert!(
        machines
            .iter()
            .any(|(vm, _)| vm.console().contains("the image comes from the host at 198.51.100."))
    );
    assert!(site.image_bytes_sent() < (MIB << 20) * 7 / 4, "{}", site.image_bytes_sent());
}

//! Machines with no medium, switched on over IPMI, beside a DHCP server that knows nothing of Muster.

use serde_json::json;

use super::networks::TAP;
use crate::lab::{Daemon, Disk, Firmware, IpmiSimulator, Machine, Neighbour, Run, Site, ip};

/// A service with `--netboot`, and the site's own dnsmasq.
pub(super) fn start_rack() -> (Site, (Daemon, Neighbour)) {
    let (neighbour, site) = Neighbour::of_new_site();
    let mut dnsmasq = neighbour.command("dnsmasq --no-daemon --conf-file=/dev/null --port=0 --leasefile-ro --no-ping --dhcp-range=198.51.100.50,198.51.100.50");
    let dnsmasq = Daemon::start(&mut dnsmasq, &site.path("dnsmasq.log"));
    ip("tuntap add tap0 mode tap");
    ip("link set tap0 up master boot");
    (site, (dnsmasq, neighbour))
}

/// A machine on that network. `port` is added to the options of its NIC.
pub(super) fn cabled(site: &Site, firmware: Firmware, port: &str) -> Machine {
    let mut machine = Machine::new(site, 1, firmware);
    (machine.user_network, machine.address) = (None, Some("198.51.100.50"));
    let nic = format!("{TAP}{port},mac={}", machine.mac());
    machine.with(&nic).with("-m 1024 -smbios type=1,serial=S1234")
}

/// Gives the console of all that followed the first power-on, and the host's Secure Boot state.
fn install(firmware: Firmware, port: &str, disk_options: &str, more: &str) -> (String, String) {
    let (site, _rack) = start_rack();
    let bmc = IpmiSimulator::start(&site, "S1234");
    let disk = Disk::blank(&site, "system", 2048);
    let machine = cabled(&site, firmware, port)
        .with_disk(&disk, &format!("scsi-hd,serial=SYSTEM{disk_options}"))
        .with(more);
    site.profile("debian", &site.debian(), json!({}));
    site.infra_env("lab", json!({"installProfileRef": {"name": "debian"}}));
    site.apply(&IpmiSimulator::bare_metal_host(&site, &machine.mac()));

    bmc.await_commands("boot=pxe power=1");
    let vm = machine.power_on();
    let status = site.await_stage(&site.await_agent(), "Done");
    assert_eq!(bmc.commands(), "boot=pxe power=1 boot=default");
    assert_eq!(
        (status["install"].get("returnedToISO"), vm.run("debian", "findmnt -no FSTYPE /").as_str()),
        (None, "ext4")
    );
    assert_eq!(status["inventory"]["boot"]["pxeInterface"], machine.mac());
    (
        vm.console() + &site.muster("status").succeed(),
        status["inventory"]["boot"]["secureBootState"].to_string(),
    )
}

#[test]
fn under_secure_boot() {
    assert_eq!(install(Firmware::SecureBoot, "", "", "").1, r#""Enabled""#);
}

#[test]
fn by_a_bios_that_always_tries_the_network_first() {
    assert!(
        install(Firmware::Bios, "pxe-virtio.rom,disable-legacy=on,bootindex=1", ",bootindex=2", "")
            .0
            .contains("it is installed, and boots its disk")
    );
}

#[test]
fn by_uefi_http_boot() {
    let no_pxe = ["4", "6"]
        .map(|it| format!("-fw_cfg name=opt/org.tianocore/IPv{it}PXESupport,string=n"))
        .join(" ");
    assert!(
        install(Firmware::SecureBoot, "", "", &no_pxe).0.contains("URI: http://198.51.100.1:8480/")
    );
}

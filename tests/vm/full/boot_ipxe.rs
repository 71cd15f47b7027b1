//! Real iPXE, set up as the manual says, on machines that always try the network first.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::Command;

use serde_json::json;

use super::boot::{assert_has_arguments, infra_env_with_arguments};
use crate::lab::{Daemon, Disk, Firmware, Image, Machine, Run, Site, eventually_says, ip};

const ADDRESS: &str = "192.0.2.10";

/// `mov dx, 0x3f8; mov si, 0x7c0e; mov cx, 11; rep outsb; jmp $; nop`, and the text that this sends to the serial port.
const BOOT_CODE: &[u8] = b"\xba\xf8\x03\xbe\x0e\x7c\xb9\x0b\x00\xf3\x6e\xeb\xfe\x90DISK BOOTED";

#[test]
fn bios_boots_by_ipxe_until_it_is_installed_unless_told_always_to() {
    install_by_ipxe(Firmware::Bios, "DISK BOOTED", |site, machine, disk| {
        let (agent, written) = (site.await_agent(), disk.last_write());
        site.patch("infraenv/lab", json!({"ipxeScriptType": "DiscoveryImageAlways"}));
        site.await_condition("infraenv/lab", "ImageCreated", "True");
        let _vm = machine.power_on();
        site.await_status(&agent, |status| status["install"]["returnedToISO"] == true);
        assert_eq!(disk.last_write(), written);
    });
}

/// OVMF lets each of the NIC's other protocols time out before it tries the disk, so this stops at the first of them.
#[test]
fn uefi_boots_by_ipxe_and_goes_to_its_next_entry_once_installed() {
    install_by_ipxe(Firmware::Uefi, "Start PXE over IPv6", |_, _, _| {});
}

/// `next` is what the console shows once iPXE has given way. `afterwards` gets the machine switched off.
fn install_by_ipxe(firmware: Firmware, next: &str, afterwards: impl Fn(&Site, &Machine, &Disk)) {
    let site = Site::start_with(&["--media-listen", "0.0.0.0:8080"]);
    infra_env_with_arguments(&site);
    site.profile("tiny", &talking_image(&site), json!({"firstBoot": "none"}));
    let _dhcp = dhcp_server(&site);

    let mut machine = Machine::new(&site, 1, firmware);
    machine.user_network = None;
    let (mac, disk) = (machine.mac(), Disk::blank(&site, "system", 128));
    // Without graphics, the BIOS copies the screen to the serial port.
    let machine = machine
        .with("-machine graphics=off -netdev tap,id=tap,ifname=tap0,script=no,downscript=no")
        .with(&format!("-device virtio-net-pci,netdev=tap,mac={mac},bootindex=1"))
        .with_disk(&disk, "scsi-hd,serial=SYSTEM,bootindex=2");
    let vm = machine.power_on();
    let agent = site.await_agent();
    assert_eq!(site.status(&agent)["inventory"]["boot"]["pxeInterface"], mac);
    let mut ssh = Command::new("ssh");
    ssh.args(["-p", "22", "-o", &format!("HostName={ADDRESS}")]);
    assert_has_arguments(&ssh.args(vm.ssh("root", "cat /proc/cmdline").get_args()).succeed());

    site.patch(
        &agent.object(),
        json!({"approved": true, "role": "worker", "installProfileRef": {"name": "tiny"}}),
    );
    site.await_stage(&agent, "Done");
    let sent_on = "going on to its disk";
    vm.await_console(sent_on);
    eventually_says(next, || vm.console().split_once(sent_on).unwrap().1.into());
    drop(vm);
    afterwards(&site, &machine, &disk);
}

fn talking_image(site: &Site) -> Image {
    site.tiny_image("tiny.raw");
    let file = File::options().write(true).open(site.path("www/tiny.raw")).unwrap();
    file.write_all_at(BOOT_CODE, 0).unwrap();
    site.published("tiny.raw")
}

/// The BIOS has iPXE in its NIC's ROM, and UEFI is first given it by TFTP.
fn dhcp_server(site: &Site) -> Daemon {
    site.await_condition("infraenv/lab", "ImageCreated", "True");
    let script = site.get("infraenv/lab")["status"]["bootArtifacts"]["ipxeScript"].take();
    ip("tuntap add tap0 mode tap");
    ip("address add 192.0.2.1/24 dev tap0");
    ip("link set tap0 up");
    let mut dnsmasq = Command::new("dnsmasq");
    dnsmasq
        .args(
            "--no-daemon --conf-file=/dev/null --port=0 --interface=tap0 --leasefile-ro".split(' '),
        )
        .args(["--no-ping", "--dhcp-ignore-clid", &format!("--dhcp-range={ADDRESS},{ADDRESS}")])
        .args(["--enable-tftp", "--tftp-root=/usr/lib/ipxe", "--dhcp-userclass=set:ipxe,iPXE"])
        .arg("--dhcp-boot=tag:!ipxe,snponly.efi")
        .arg(format!("--dhcp-boot=tag:ipxe,{}", script.as_str().unwrap()));
    Daemon::start(&mut dnsmasq, &site.path("dnsmasq.log"))
}

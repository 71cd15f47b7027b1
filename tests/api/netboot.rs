//! Network boot, asked as firmware asks, and fetched by curl.

use std::net::{Ipv4Addr, UdpSocket};

use muster_redfish::mock::{PASSWORD, USERNAME};
use serde_json::{Value, json};

use crate::lab::{Neighbour, RedfishMock, Run, Site, eventually, eventually_says, ip};

/// That of the first imaginary host.
const KNOWN: [u8; 6] = [2, 0, 0, 0, 0, 0];
const STRANGER: [u8; 6] = [2, 0, 0, 0, 0, 9];
const BIOS: u8 = 0;
const UEFI: u8 = 7;
const HTTP: u8 = 16;

fn packet(kind: u8, mac: [u8; 6], firmware: u8) -> Vec<u8> {
    let mut packet = vec![0; 236];
    packet[..3].copy_from_slice(&[1, 1, 6]);
    packet[28..34].copy_from_slice(&mac);
    let class: &[u8] = if firmware == HTTP { b"HTTPClient" } else { b"PXEClient" };
    [
        &packet,
        &[99, 130, 83, 99, 53, 1, kind, 93, 2, 0, firmware, 60, class.len() as u8][..],
        class,
        &[255],
    ]
    .concat()
}

/// The machine that the next answer is for, and its boot file.
fn answer(socket: &UdpSocket) -> ([u8; 6], String) {
    let mut packet = [0; 1500];
    while packet[0] != 2 {
        socket.recv(&mut packet).unwrap();
    }
    assert_eq!(
        packet[16..24],
        [0, 0, 0, 0, 198, 51, 100, 1],
        "it hands out an address, or names another server"
    );
    (
        packet[28..34].try_into().unwrap(),
        String::from_utf8_lossy(&packet[108..236]).trim_end_matches('\0').into(),
    )
}

fn discover(socket: &UdpSocket, mac: [u8; 6], firmware: u8) {
    socket.send_to(&packet(1, mac, firmware), (Ipv4Addr::BROADCAST, 67)).unwrap();
}

fn expect(site: &Site, spec: Value) {
    site.tiny_lab();
    site.iso_url("lab");
    let mut host = json!({
        "apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost",
        "metadata": {"name": "w0", "labels": {"infraenvs.agent-install.openshift.io": "lab"}}, "spec": spec,
    });
    host["spec"]["bootMACAddress"] = "02:00:00:00:00:00".into();
    site.apply(&host);
}

#[test]
fn an_expected_machine_is_woken_and_served_until_it_is_installed() {
    let (neighbour, site) = Neighbour::of_new_site();
    let (client, relay, wake) = (neighbour.socket(68), neighbour.socket(67), neighbour.socket(9));
    expect(&site, json!({"online": true}));
    let mut magic = [0; 102];
    wake.recv(&mut magic).unwrap();
    assert_eq!(magic[..], [vec![0xff; 6], KNOWN.repeat(16)].concat());

    let mut random = fastrand::Rng::with_seed(17);
    for port in [67, 69, 4011].repeat(20) {
        let noise =
            Vec::from_iter(std::iter::repeat_with(|| random.u8(..)).take(port as usize % 1000 * 5));
        client.send_to(&noise, (Neighbour::SERVICE, port)).unwrap();
    }
    // Answers come in order, so the stranger has had none.
    discover(&client, STRANGER, UEFI);
    discover(&client, KNOWN, BIOS);
    let folder = "x86_64/02-00-00-00-00-00";
    assert_eq!(answer(&client), (KNOWN, format!("{folder}/pxelinux.0")));
    client.send_to(&packet(3, KNOWN, UEFI), (Neighbour::SERVICE, 4011)).unwrap();
    assert_eq!(answer(&client).1, format!("{folder}/shimx64.efi"));
    let mut relayed = packet(1, KNOWN, HTTP);
    relayed[24..28].copy_from_slice(&[198, 51, 100, 2]);
    relay.send_to(&relayed, (Neighbour::SERVICE, 67)).unwrap();
    assert_eq!(answer(&relay).1, format!("http://198.51.100.1:8480/{folder}/shimx64.efi"));

    let fetch = |url: &str| {
        neighbour
            .command(&format!(
                "curl -sSf --noproxy * --tftp-blksize 1400 -o {} {url}",
                site.path("fetched").display()
            ))
            .attempt()
    };
    let kernel = site.get("infraenv/lab")["status"]["bootArtifacts"]["kernel"].take();
    site.curl(kernel.as_str().unwrap()).arg("-o").arg(site.path("kernel")).succeed();
    let servers = ["tftp://198.51.100.1", "http://198.51.100.1:8480"];
    for server in servers {
        fetch(&format!("{server}/{folder}/vmlinuz")).unwrap();
        site.shell("cmp fetched kernel").succeed();
        fetch(&format!("{server}/x86_64/02-00-00-00-00-09/initrd")).unwrap_err();
    }
    eventually_says("it fetched the kernel", || {
        site.muster("host missing").attempt().unwrap_or_else(|text| text)
    });
    eventually_says("no BareMetalHost has its MAC address", || site.muster("status").succeed());

    let _host = site.simulate("host", &site.config("lab"), "--hosts 1");
    let agent = site.await_agent();
    site.patch(&agent.object(), super::approval());
    site.await_stage(&agent, "Done");
    site.muster("infraenv set lab --network-boot AnyMachine").succeed();
    discover(&client, KNOWN, UEFI);
    discover(&client, STRANGER, UEFI);
    assert_eq!(answer(&client).0, STRANGER);
    servers
        .iter()
        .for_each(|server| drop(fetch(&format!("{server}/{folder}/initrd")).unwrap_err()));
    eventually_says("boots its disk", || site.muster("status").succeed());
}

#[test]
fn another_interface_hears_nothing_and_a_wrong_one_is_named() {
    let (neighbour, mut site) = Neighbour::of_new_site();
    ip("link add other up type bridge");
    ip("address add 203.0.113.1/24 dev other");
    let outsider = Neighbour::plugged_into(&site, "other", "203.0.113.2/24");
    site.muster("infraenv create lab --network-boot AnyMachine").succeed();
    let (inside, outside) = (neighbour.socket(68), outsider.socket(68));
    discover(&outside, STRANGER, UEFI);
    outside.send_to(&packet(3, STRANGER, UEFI), (Neighbour::SERVICE, 4011)).unwrap();
    for url in ["tftp://198.51.100.1", "http://198.51.100.1:8480"] {
        outsider.command(&format!("curl -sS --noproxy * --max-time 2 {url}/grub/grub.cfg")).fail();
    }
    discover(&inside, KNOWN, UEFI);
    assert_eq!(answer(&inside).0, KNOWN);
    let status = eventually_says("02:00:00:00:00:00", || site.muster("status").succeed());
    assert!(!status.contains("02:00:00:00:00:09"), "{status}");

    site.kill_service();
    site.flags[1] = "eth7".into();
    assert!(site.serve(0).fail().contains("boot (198.51.100.1)"));
    site.flags.drain(..2);
    site.start_service();
    eventually(|| {
        Some(site.muster("status").succeed())
            .filter(|it| !it.contains("netboot"))
            .ok_or("it still says so".into())
    });
}

#[test]
fn the_scheme_redfish_boots_by_the_network_and_leaves_virtual_media_alone() {
    let (_neighbour, site) = Neighbour::of_new_site();
    let bmc = RedfishMock::of_host(0, |_| {});
    site.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "bmc"}, "stringData": {"username": USERNAME, "password": PASSWORD}}));
    expect(
        &site,
        json!({"online": true, "bmc": {"address": bmc.address().replace("-virtualmedia", ""), "credentialsName": "bmc"}}),
    );
    site.await_condition("bmh/w0", "Provisioned", "has not asked to boot yet");
    assert_eq!(format!("{:?}", bmc.truth().boots), "[Network]");

    let _host = site.simulate("host", &site.config("lab"), "--hosts 1");
    site.await_stage(&site.await_agent(), "Done");
    assert_eq!(format!("{:?}", bmc.reboot()), "Disk");
    assert!(!format!("{:?}", bmc.truth().writes).contains("Media"), "{:?}", bmc.truth().writes);
}

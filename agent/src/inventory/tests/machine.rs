//! Identity, the network and the machine as a whole.

use muster_assisted_api::identity::Identity;

use super::{captured, denied, device, inventory, set, set_file};
use crate::inventory::facts::{Bmc, Capture, Reading, SECURE_BOOT};
use crate::inventory::interpret;

const SMBIOS: &str = "/sys/firmware/dmi/tables/DMI";

fn identity(capture: &Capture) -> Identity {
    interpret::machine(capture).identity
}

#[test]
fn placeholders_are_no_part_of_an_identity() {
    let mut capture = captured("desktop");
    let only_the_mac =
        Identity { mac_addresses: vec!["52:54:00:ab:cd:ef".into()], ..Identity::default() };
    assert_eq!(identity(&capture), only_the_mac);
    for serial in [
        "",
        "unknown",
        "None",
        "(none)",
        "-",
        "Not Specified",
        "Unspecified Base Board Serial Number",
        "PCA_number.ACC",
        "To be filled by O.E.M.",
        "0123456789",
        "0000000000",
        "................",
        "N/A",
    ] {
        set_file(&mut capture, "/sys/class/dmi/id/board_serial", serial);
        assert_eq!(identity(&capture), only_the_mac, "{serial}");
    }
    for uuid in [
        "FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF",
        "00000000-0000-0000-0000-000000000000",
        "Not Settable",
    ] {
        set_file(&mut capture, "/sys/class/dmi/id/product_uuid", uuid);
        assert_eq!(identity(&capture), only_the_mac, "{uuid}");
    }
}

#[test]
fn identity_has_the_permanent_macs_of_bonded_nics_and_not_the_bmcs() {
    let expected: Vec<_> = (1..=5).map(|last| format!("52:54:00:00:00:0{last}")).collect();
    assert_eq!(identity(&captured("server")).mac_addresses, expected);
}

#[test]
fn virtual_functions_and_made_up_macs_are_no_part_of_an_identity() {
    let mut capture = captured("server");
    let nics = inventory(&capture).interfaces;
    let nic = |driver: &str| nics.iter().find(|nic| nic.details.driver == driver).unwrap();
    set(&mut capture, &nic("e1000e").details.pci_address, "physfn", "0000:00:1a.0");
    set(&mut capture, &nic("vmxnet3").name, "device/driver", "iavf");
    set(&mut capture, &nic("e100").name, "addr_assign_type", "1");
    let Reading::Value(network) = &mut capture.network else { panic!() };
    network
        .links
        .iter_mut()
        .find(|link| link.name == nic("e100").name)
        .unwrap()
        .permanent_address
        .clear();
    assert_eq!(identity(&capture).mac_addresses, ["52:54:00:00:00:03", "52:54:00:00:00:04"]);
}

#[test]
fn a_nameless_host_is_called_after_its_mac() {
    let mut capture = captured("desktop");
    for name in
        ["localhost", "LOCALHOST", "localhost.localdomain", "localhost6.localdomain6", "(none)", ""]
    {
        capture.system.hostname = name.into();
        assert_eq!(inventory(&capture).hostname, "52-54-00-ab-cd-ef");
    }
    capture.system.hostname = "localhost-rack4".into();
    assert_eq!(inventory(&capture).hostname, "localhost-rack4");
}

#[test]
fn the_server_tells_of_its_firmware_bmc_tpm_and_cards() {
    let server = inventory(&captured("server"));
    assert_eq!(
        (&*server.boot.current_boot_mode, &*server.boot.secure_boot_state),
        ("uefi", "Enabled")
    );
    assert_eq!(
        (&*server.bmc_address, &*server.details.firmware.bmc_version),
        ("192.0.2.40", "2.78")
    );
    assert_eq!(server.tpm_version, "2.0");
    assert_eq!(
        Vec::from_iter(server.gpus.iter().map(|gpu| (&*gpu.vendor_id, &*gpu.device_id))),
        [("1002", "5046")]
    );
    assert_eq!(server.details.missing_firmware, ["e100/d102e_ucode.bin"]);
    assert_eq!(server.details.nics_without_driver, ["0000:00:10.0 [10ec:8029]"]);
}

#[test]
fn a_nic_names_the_switch_port_that_it_hears() {
    let nics = inventory(&captured("server")).interfaces;
    let heard = nics.iter().flat_map(|nic| {
        nic.details
            .neighbors
            .iter()
            .map(|port| (&*nic.details.driver, &*port.system_name, &*port.port_description))
    });
    assert_eq!(heard.collect::<Vec<_>>(), [("e1000e", "switch-4", "Uplink")]);
}

#[test]
fn unreadable_differs_from_absent() {
    let mut capture = captured("desktop");
    let absent = inventory(&capture);
    assert_eq!((&*absent.tpm_version, &*absent.boot.secure_boot_state), ("none", "NotSupported"));
    assert_eq!(absent.details.unreadable, [""; 0]);

    capture.bmc = Some(denied());
    capture.files.0.extend([(SMBIOS.into(), denied()), (SECURE_BOOT.into(), denied())]);
    device(&mut capture, "eth0").hung = true;
    let unread = inventory(&capture);
    assert_eq!(
        (&*unread.memory.physical_bytes_method, &*unread.boot.secure_boot_state),
        ("meminfo", "Unknown")
    );
    for subject in ["the BMC", SMBIOS, SECURE_BOOT, "eth0"] {
        assert!(
            unread.details.unreadable.iter().any(|line| line.contains(&format!("{subject}: "))),
            "{subject}"
        );
    }
}

#[test]
fn memory_counts_large_modules_and_neither_empty_slots_nor_flash() {
    let structure = |kind: u8, handle: u8, fields: &[(usize, &[u8])]| {
        let mut bytes = [0; 0x28 + 2];
        bytes[..3].copy_from_slice(&[kind, 0x28, handle]);
        fields
            .iter()
            .for_each(|(offset, value)| bytes[*offset..][..value.len()].copy_from_slice(value));
        hex::encode(bytes)
    };
    let table = [
        structure(16, 1, &[(5, &[3])]),
        structure(16, 2, &[(5, &[5])]),
        structure(17, 3, &[(4, &[1]), (0x0c, &[0xff, 0x7f]), (0x1c, &65536_u32.to_le_bytes())]),
        structure(17, 4, &[(4, &[1]), (0x0c, &16384_u16.to_le_bytes())]),
        structure(17, 5, &[(4, &[1])]),
        structure(17, 6, &[(4, &[2]), (0x0c, &[0x00, 0x90])]),
    ];
    let mut capture = captured("desktop");
    set_file(&mut capture, SMBIOS, &table.concat());
    let found = inventory(&capture);
    assert_eq!(
        (found.memory.physical_bytes, found.details.dimms.len(), found.details.memory_slots),
        (80 << 30, 2, 3)
    );
}

#[test]
fn the_bmcs_ipv6_address_is_the_first_that_is_active_and_routable() {
    let slot = |address: &str, status| {
        let address = hex::encode(address.parse::<std::net::Ipv6Addr>().unwrap().octets());
        format!("110080{address}40{status}")
    };
    let ipv6 = vec![
        slot("::", "00"),
        slot("2001:db8::1", "01"),
        slot("fe80::1", "00"),
        slot("2001:db8::40", "00"),
    ];
    let bmc = Bmc { ipv4: vec!["1100000000".into()], ipv6, ..Bmc::default() };
    let found = inventory(&Capture { bmc: Some(Reading::Value(bmc)), ..Capture::default() });
    assert_eq!((&*found.bmc_address, &*found.bmc_v6address), ("", "2001:db8::40"));
}

#[test]
fn the_pxe_interface_is_read_in_both_forms() {
    let mut capture = captured("desktop");
    for command_line in ["quiet BOOTIF=01-52-54-00-AB-CD-EF", "BOOTIF=52:54:00:ab:cd:ef quiet"] {
        set_file(&mut capture, "/proc/cmdline", command_line);
        assert_eq!(inventory(&capture).boot.pxe_interface, "52:54:00:ab:cd:ef");
    }
}

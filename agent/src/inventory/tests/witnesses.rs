//! The inventory agrees with lsblk, lscpu, dmidecode and ip, in the captured machines and on this one.

use std::collections::BTreeSet;

use muster_assisted_api::inventory::Inventory;
use serde_json::Value;

use super::{captured, fixture, inventory, output};
use crate::inventory::{interpret, survey};

const MACHINES: [&str; 2] = ["server", "desktop"];

fn recorded(machine: &str, file: &str) -> String {
    std::fs::read_to_string(fixture(machine, file)).unwrap()
}

fn list(json: &str, key: &str) -> Vec<Value> {
    serde_json::from_str::<Value>(json).unwrap().pointer(key).unwrap().as_array().unwrap().clone()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default().trim()
}

fn check_disks(inventory: &Inventory, lsblk: &str) {
    let mut rows = list(lsblk, "/blockdevices");
    rows.retain(|row| {
        !["loop", "zram", "ram", "nbd", "dm-"]
            .iter()
            .any(|name| text(&row["name"]).starts_with(name))
    });
    let names: BTreeSet<_> = rows.iter().map(|row| text(&row["name"])).collect();
    assert!(inventory.disks.iter().all(|disk| names.contains(&*disk.name)), "{names:?}");
    for row in &rows {
        let node = format!("/dev/{}", text(&row["name"]));
        let found: Vec<_> = inventory
            .disks
            .iter()
            .filter(|disk| disk.path == node || disk.aliases.contains(&node))
            .collect();
        let [disk] = found[..] else { panic!("{node} is listed {} times", found.len()) };
        assert_eq!(row["size"], disk.size_bytes, "{node}");
        assert_eq!(row["log-sec"], disk.logical_sector_size, "{node}");
        assert_eq!(row["phy-sec"], disk.physical_sector_size, "{node}");
        assert_eq!(row["rm"], disk.removable, "{node}");
        // Without udev, lsblk leaves some of these out.
        for (column, ours) in [("serial", &disk.serial), ("wwn", &disk.wwn), ("model", &disk.model)]
        {
            assert!(["", ours].contains(&text(&row[column])), "{node}: {ours:?} against {row}");
        }
        if disk.drive_type == "HDD" || disk.drive_type == "SSD" {
            assert_eq!(row["rota"], disk.drive_type == "HDD", "{node}");
            assert_eq!(text(&row["hctl"]), disk.hctl);
        }
    }
}

fn check_processors(inventory: &Inventory, lscpu: &str) {
    let rows = list(lscpu, "/lscpu");
    let field = |name: &str| {
        text(&rows.iter().find(|row| row["field"] == format!("{name}:")).unwrap()["data"])
    };
    let cpu = &inventory.cpu;
    assert_eq!(cpu.count.to_string(), field("CPU(s)"));
    assert_eq!(cpu.architecture, field("Architecture"));
    assert_eq!(cpu.model_name, field("Model name"));
    assert_eq!(cpu.flags.join(" "), field("Flags"));
    let nodes = rows.iter().filter(|row| {
        text(&row["field"]).starts_with("NUMA node") && row["field"] != "NUMA node(s):"
    });
    let expand = |list: &str| -> Vec<u32> {
        let ranges =
            list.split_terminator(',').map(|range| range.split_once('-').unwrap_or((range, range)));
        ranges.flat_map(|(first, last)| first.parse().unwrap()..=last.parse().unwrap()).collect()
    };
    let ours = inventory.details.numa_nodes.iter().map(|node| expand(&node.cpus));
    assert_eq!(
        ours.collect::<Vec<_>>(),
        nodes.map(|row| expand(text(&row["data"]))).collect::<Vec<_>>()
    );
}

fn check_interfaces(inventory: &Inventory, ip_address: &str) {
    let rows = list(ip_address, "");
    for interface in &inventory.interfaces {
        let row = rows.iter().find(|row| row["ifname"] == interface.name).unwrap();
        assert_eq!(row["address"], interface.mac_address);
        assert_eq!(row["mtu"], interface.mtu);
        assert_eq!(text(&row["master"]), interface.details.member_of);
        assert_eq!(
            row["flags"].as_array().unwrap().contains(&"LOWER_UP".into()),
            interface.has_carrier
        );
        assert!(["", &interface.details.permanent_mac_address].contains(&text(&row["permaddr"])));
        let lasting = row["addr_info"].as_array().unwrap().iter().filter(|address| {
            address["family"] == "inet"
                || address["scope"] != "link" && address["temporary"] != true
        });
        let theirs: Vec<_> = lasting
            .map(|address| format!("{}/{}", text(&address["local"]), address["prefixlen"]))
            .collect();
        assert_eq!([&interface.ipv4_addresses[..], &interface.ipv6_addresses].concat(), theirs);
    }
}

#[test]
fn captured_machines_agree_with_lsblk_lscpu_and_ip() {
    for machine in MACHINES {
        let inventory = inventory(&captured(machine));
        check_disks(&inventory, &recorded(machine, "lsblk.json"));
        check_processors(&inventory, &recorded(machine, "lscpu.json"));
        let ip_address = recorded(machine, "ip-address.json");
        check_interfaces(&inventory, &ip_address);
        assert_eq!(
            inventory.interfaces.len(),
            list(&ip_address, "").iter().filter(|row| row["ifname"] != "lo").count()
        );
    }
}

#[test]
fn this_machine_agrees_with_lsblk_lscpu_and_ip() {
    let inventory = survey().inventory;
    let columns = "KNAME,SIZE,SERIAL,WWN,MODEL,HCTL,LOG-SEC,PHY-SEC,ROTA,RM";
    let lsblk =
        output("lsblk", &["--json", "--all", "--bytes", "--list", "--nodeps", "--output", columns]);
    check_disks(&inventory, &lsblk.replace("\"kname\"", "\"name\""));
    check_processors(&inventory, &output("lscpu", &["--json"]));
    check_interfaces(&inventory, &output("ip", &["--json", "address"]));
}

#[test]
fn captured_routes_agree_with_ip() {
    for machine in MACHINES {
        let mut theirs = Vec::new();
        for (family, file, anywhere) in
            [(2, "ip-route4.json", "0.0.0.0"), (10, "ip-route6.json", "::")]
        {
            for row in list(&recorded(machine, file), "") {
                let destination =
                    text(&row["dst"]).split('/').next().unwrap().replace("default", anywhere);
                for hop in row["nexthops"].as_array().unwrap_or(&vec![row.clone()]) {
                    let (link, gateway) = (text(&hop["dev"]), text(&hop["gateway"]));
                    theirs.push(format!(
                        "{family} {destination} {link} {gateway} {}",
                        row["metric"].as_i64().unwrap_or(0)
                    ));
                }
            }
        }
        let ours = inventory(&captured(machine)).routes.into_iter().map(|route| {
            format!(
                "{} {} {} {} {}",
                route.family, route.destination, route.interface, route.gateway, route.metric
            )
        });
        assert_eq!(ours.collect::<Vec<_>>(), theirs);
    }
}

#[test]
fn captured_server_agrees_with_dmidecode() {
    let report = recorded("server", "dmidecode.txt");
    let field = |section: &str, name: &str| {
        let section =
            report.split("\n\n").find(|text| text.lines().nth(1) == Some(section)).unwrap();
        section.lines().find_map(|line| line.trim().strip_prefix(&format!("{name}: "))).unwrap()
    };
    let machine = interpret::machine(&captured("server"));
    let (vendor, details) = (&machine.inventory.system_vendor, &machine.inventory.details);
    let [dimm] = &details.dimms[..] else { panic!("{:?}", details.dimms) };
    for (ours, section, name) in [
        (&details.firmware.bios_vendor, "BIOS Information", "Vendor"),
        (&details.firmware.bios_version, "BIOS Information", "Version"),
        (&details.firmware.bios_date, "BIOS Information", "Release Date"),
        (&vendor.manufacturer, "System Information", "Manufacturer"),
        (&vendor.product_name, "System Information", "Product Name"),
        (&vendor.serial_number, "System Information", "Serial Number"),
        (&machine.identity.system_uuid, "System Information", "UUID"),
        (&machine.identity.board_serial, "Base Board Information", "Serial Number"),
        (&format!("{} GB", machine.inventory.memory.physical_bytes >> 30), "Memory Device", "Size"),
        (&format!("{} GB", dimm.size_bytes >> 30), "Memory Device", "Size"),
        (&format!("{} MT/s", dimm.speed_mts), "Memory Device", "Speed"),
        (&dimm.slot, "Memory Device", "Locator"),
        (&dimm.kind, "Memory Device", "Type"),
        (&dimm.manufacturer, "Memory Device", "Manufacturer"),
        (&dimm.part_number, "Memory Device", "Part Number"),
        (&dimm.serial_number, "Memory Device", "Serial Number"),
    ] {
        assert_eq!(ours, field(section, name));
    }
}

//! What lsblk, lscpu, dmidecode and ip say in a guest, held against its Agent's status.

use std::process::Command;

use serde_json::Value;

use crate::lab::{Run, Site, Vm};

/// The live image has none of them, so they come from this machine with its libraries.
const PACK: &str = r#"set -e; mkdir lab; for name in lsblk lscpu dmidecode ip; do
    program=$(PATH=$PATH:/usr/sbin command -v $name)
    cp "$program" lab/; ldd "$program" | grep -o '/[^ ]*' | xargs cp -t lab
done; tar -cf lab.tar lab"#;

pub(super) fn assert_agree(site: &Site, vm: &Vm, status: &Value) {
    Command::new("sh").args(["-c", PACK]).current_dir(site.path("")).succeed();
    let archive = std::fs::read(site.path("lab.tar")).unwrap();
    vm.ssh("root", "tar -xf - -C /run").attempt_with(&archive).unwrap();
    let ask = |command: &str| {
        let loader = "/run/lab/ld-linux-x86-64.so.2 --library-path /run/lab";
        vm.ssh("root", &format!("{loader} /run/lab/{command}")).succeed()
    };
    let json = |command: &str| serde_json::from_str::<Value>(&ask(command)).unwrap();

    let inventory = &status["inventory"];
    let columns = "NAME,SIZE,SERIAL,WWN,MODEL,HCTL,LOG-SEC,PHY-SEC";
    check_disks(inventory, &json(&format!("lsblk --json --bytes --nodeps --output {columns}")));
    check_processors(&inventory["cpu"], &json("lscpu --json"));
    check_interfaces(inventory, &json("ip --json address"));
    check_smbios(status, &ask("dmidecode --type 0,1,2,17"));
}

fn rows(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn row<'a>(list: &'a Value, key: &str, value: &Value) -> &'a Value {
    let found = rows(list).iter().find(|row| row[key] == *value);
    found.unwrap_or_else(|| panic!("no {key} is {value} in {list}"))
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().into(),
        other => other.to_string(),
    }
}

fn check_disks(inventory: &Value, lsblk: &Value) {
    assert_eq!(rows(&inventory["disks"]).len(), rows(&lsblk["blockdevices"]).len());
    let mut differences = Vec::new();
    for theirs in rows(&lsblk["blockdevices"]) {
        let ours = row(&inventory["disks"], "name", &theirs["name"]);
        for (field, column) in [
            ("sizeBytes", "size"),
            ("serial", "serial"),
            ("wwn", "wwn"),
            ("model", "model"),
            ("hctl", "hctl"),
            ("logicalSectorSize", "log-sec"),
            ("physicalSectorSize", "phy-sec"),
        ] {
            if text(&ours[field]) != text(&theirs[column]) {
                differences.push(format!("{field} {} against {theirs}", ours[field]));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

fn check_processors(cpu: &Value, lscpu: &Value) {
    let field =
        |name: &str| text(&row(&lscpu["lscpu"], "field", &format!("{name}:").into())["data"]);
    assert_eq!(text(&cpu["count"]), field("CPU(s)"));
    assert_eq!(cpu["architecture"], field("Architecture"));
    assert_eq!(cpu["modelName"], field("Model name"));
    assert_eq!(rows(&cpu["flags"]).iter().map(text).collect::<Vec<_>>().join(" "), field("Flags"));
}

fn check_interfaces(inventory: &Value, ip: &Value) {
    let links: Vec<_> = rows(ip).iter().filter(|link| link["ifname"] != "lo").collect();
    assert_eq!(rows(&inventory["interfaces"]).len(), links.len());
    for theirs in links {
        let ours = row(&inventory["interfaces"], "name", &theirs["ifname"]);
        assert_eq!((&ours["macAddress"], &ours["mtu"]), (&theirs["address"], &theirs["mtu"]));
        let addresses = rows(&theirs["addr_info"])
            .iter()
            .filter(|address| address["family"] == "inet")
            .map(|address| format!("{}/{}", text(&address["local"]), address["prefixlen"]));
        assert_eq!(ours["ipV4Addresses"], Value::from_iter(addresses));
    }
}

fn check_smbios(status: &Value, report: &str) {
    let field = |kind: u8, name: &str| {
        let heading = format!("DMI type {kind},");
        let section = report.split("\n\n").find(|section| section.contains(&heading)).unwrap();
        section.lines().find_map(|line| line.trim().strip_prefix(&format!("{name}: "))).unwrap()
    };
    for (pointer, kind, name) in [
        ("/inventory/details/firmware/biosVendor", 0, "Vendor"),
        ("/inventory/details/firmware/biosVersion", 0, "Version"),
        ("/inventory/systemVendor/manufacturer", 1, "Manufacturer"),
        ("/inventory/systemVendor/productName", 1, "Product Name"),
        ("/inventory/systemVendor/serialNumber", 1, "Serial Number"),
        ("/enrolment/identity/systemUUID", 1, "UUID"),
        ("/enrolment/identity/boardSerial", 2, "Serial Number"),
        ("/inventory/details/dimms/0/slot", 17, "Locator"),
        ("/inventory/details/dimms/0/partNumber", 17, "Part Number"),
    ] {
        assert_eq!(status.pointer(pointer), Some(&field(kind, name).into()), "{pointer}");
    }
    let mebibytes = status["inventory"]["memory"]["physicalBytes"].as_u64().unwrap() >> 20;
    assert_eq!(format!("{mebibytes} MB"), field(17, "Size").replace("MiB", "MB"));
}

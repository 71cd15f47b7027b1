//! The spellings of single values.

use serde_json::{Value, json};

use super::{assert_refused, last, made};

/// What a row makes whose other cells are sound.
fn row(cells: &[(&str, &str)]) -> Result<Value, String> {
    let sound = [
        ("hostname", "w0"),
        ("mac", "52:54:00:00:00:0a"),
        ("bmc", "192.0.2.1"),
        ("username", "root"),
        ("password", "hunter2"),
    ];
    let others =
        sound.iter().filter(|(heading, _)| cells.iter().all(|(given, _)| given != heading));
    let (headings, values): (Vec<&str>, Vec<&str>) = others.chain(cells).copied().unzip();
    last(format!("{}\n{}", headings.join("\t"), values.join("\t")))
}

#[test]
fn each_spelling_gives_the_one_value() {
    for (field, spellings, expected) in [
        (
            "mac",
            &[
                "52-54-00-0A-0B-0C",
                "5254.000a.0b0c",
                "5254000A0B0C",
                "525400-0a0b0c",
                "52 54 00 0a 0b 0c",
                "52:54:0:a:b:c",
                "0x5254000a0b0c",
            ][..],
            json!("52:54:00:0a:0b:0c"),
        ),
        ("mac", &["001122334455", "=\"001122334455\""], json!("00:11:22:33:44:55")),
        ("hostname", &["W0.Example.COM", "w0.example.com."], json!("w0.example.com")),
        (
            "bmc",
            &[
                "BMC.example.com",
                "https://bmc.example.com/",
                "HTTPS://bmc.example.com/login.html#home",
            ],
            json!("redfish-virtualmedia://bmc.example.com"),
        ),
        ("bmc", &["2001:db8:0::7", "[2001:db8::7]"], json!("redfish-virtualmedia://[2001:db8::7]")),
        (
            "bmc",
            &["http://192.0.2.1:8000/redfish/v1/Systems/1"],
            json!("redfish-virtualmedia+http://192.0.2.1:8000/redfish/v1/Systems/1"),
        ),
        (
            "bmc",
            &["idrac-virtualmedia://b/redfish/v1/Systems/System.Embedded.1"],
            json!("idrac-virtualmedia://b/redfish/v1/Systems/System.Embedded.1"),
        ),
        ("role", &["Master", "control-plane", "Control Plane"], json!("master")),
        ("role", &["", "auto-assign", "-"], json!(null)),
        ("role", &["Server", "Application Server", "hypervisor"], json!(null)),
        ("role", &["K8s Worker", "kubernetes-worker-node", "Worker Server"], json!("worker")),
        ("disk", &["/dev/sda", "sda", "deviceName = /dev/sda"], json!({"deviceName": "/dev/sda"})),
        ("disk", &["nvme0n1"], json!({"deviceName": "/dev/nvme0n1"})),
        (
            "disk",
            &["S64FNE0R801234", "serialNumber=S64FNE0R801234"],
            json!({"serialNumber": "S64FNE0R801234"}),
        ),
        ("disk", &["0x5000c500a1b2c3d4"], json!({"wwn": "0x5000c500a1b2c3d4"})),
        (
            "disk",
            &["model=DELLBOSS VD; minSizeGigabytes=400"],
            json!({"model": "DELLBOSS VD", "minSizeGigabytes": 400}),
        ),
        ("disk", &["", "-"], json!(null)),
        ("serial", &["N/A", "none"], json!(null)),
        ("password", &["none"], json!("none")),
        ("labels", &["a=b,c/d=", "c/d=; a = b", "a=b c/d="], json!({"a": "b", "c/d": ""})),
    ] {
        for spelling in spellings {
            assert_eq!(row(&[(field, spelling)]).unwrap()[field], expected, "{spelling}");
        }
    }
    assert_eq!(
        row(&[("Label: Rack", "R4"), ("labels", "a=b")]).unwrap()["labels"],
        json!({"rack": "R4", "a": "b"})
    );
}

#[test]
fn network_columns_become_nmstate() {
    let cells = [
        ("IP", "198.51.100.7"),
        ("Subnet Mask", "255.255.255.0"),
        ("IPv6", "2001:db8::7/64"),
        ("Gateway", "198.51.100.1, fe80::1"),
        ("DNS 1", "192.0.2.53"),
        ("DNS 2", "2001:db8::53"),
        ("VLAN ID", "30.0"),
    ];
    let fixed = |ip, length| json!({"enabled": true, "dhcp": false, "address": [{"ip": ip, "prefix-length": length}]});
    let route = |all, gateway| json!({"destination": all, "next-hop-address": gateway, "next-hop-interface": "eth0.30"});
    let expected = json!({
        "interfaces": [
            {"name": "eth0", "type": "ethernet", "state": "up"},
            {"name": "eth0.30", "type": "vlan", "state": "up", "vlan": {"base-iface": "eth0", "id": 30},
             "ipv4": fixed("198.51.100.7", 24), "ipv6": fixed("2001:db8::7", 64)},
        ],
        "routes": {"config": [route("0.0.0.0/0", "198.51.100.1"), route("::/0", "fe80::1")]},
        "dns-resolver": {"config": {"server": ["192.0.2.53", "2001:db8::53"]}},
    });
    assert_eq!(row(&cells).unwrap()["network"], expected);
    assert_eq!(row(&[("ip", "DHCP"), ("gateway", "192.0.2.254")]).unwrap()["network"], Value::Null);
    assert_eq!(
        row(&[("vlan", "VLAN 30")]).unwrap()["network"]["interfaces"][1]["ipv4"]["dhcp"],
        true
    );
}

#[test]
fn bond_columns_join_the_boot_port_with_the_others() {
    let ports = ("Bond Ports", "52:54:00:00:00:0A, 5254.0000.000b ens1f1");
    let made =
        row(&[("Bond Mode", "LACP"), ports, ("vlan", "30"), ("ip", "198.51.100.7/24")]).unwrap();
    assert_eq!(
        made["ports"],
        json!([{"name": "eth0", "macAddress": "52:54:00:00:00:0a"}, {"name": "eth1", "macAddress": "52:54:00:00:00:0b"}])
    );
    let [.., bond, vlan] = &made["network"]["interfaces"].as_array().unwrap()[..] else { panic!() };
    assert_eq!(
        bond["link-aggregation"],
        json!({"mode": "802.3ad", "port": ["eth0", "eth1", "ens1f1"]})
    );
    assert_eq!(vlan["vlan"], json!({"base-iface": "bond0", "id": 30}));
    assert_eq!(vlan["ipv4"]["address"][0]["ip"], "198.51.100.7");

    let second = ("MAC 2", "52 54 00 00 00 0b");
    for mode in ["Active Backup", "active/backup", "mode=1", "1.0"] {
        let bond = &row(&[("bond", mode), second]).unwrap()["network"]["interfaces"][2];
        assert_eq!(
            (&bond["link-aggregation"]["mode"], &bond["ipv4"]["dhcp"]),
            (&json!("active-backup"), &json!(true))
        );
    }
    for cells in [&[second][..], &[second, ("bond", "")], &[second, ("bond", "no")]] {
        assert_eq!(row(cells).unwrap()["network"], Value::Null);
    }
    let shared = "hostname,mac,bond,mac2\nw0,525400000001,lacp,525400000002\nw1,525400000002,,";
    assert_refused(last(shared), "is in row 2 already");
}

#[test]
fn a_wrong_value_is_refused_with_the_way_out() {
    let ip = ("ip", "198.51.100.7/24");
    for (cells, cause) in [
        (&[("mac", "5.254E+11")][..], "has become a number"),
        (&[("mac", "5,254E+11")], "has become a number"),
        (&[("mac", "1122334455")], "give 12 hex digits"),
        (&[("mac", "52:54:00:00:00:0a 52:54:00:00:00:0b")], "not one MAC"),
        (&[("mac", "é:54:00:00:00:0a")], "not one MAC"),
        (&[("mac", "ff:ff:ff:ff:ff:ff")], "multicast"),
        (&[("hostname", "localhost")], "not a hostname"),
        (&[("bmc", "irmc://192.0.2.1")], "unsupported scheme"),
        (&[("bmc", "https://root:hunter2@192.0.2.1")], "give the credentials separately"),
        (&[("bmc", "root:1/hunter2@192.0.2.1")], "give the credentials separately"),
        (&[("bmc", "192.0.2.010")], "without leading zeros"),
        (&[("bmc", "192.0.2")], "four numbers"),
        (&[("serial", "1.23457E+15")], "has become a number"),
        (&[("role", "hunter2")], "use worker"),
        (&[("role", "Access Switch")], "take out the rows that are not servers"),
        (&[("role", "Console Server")], "use worker"),
        (&[("disk", "2x960GB")], "does not name a disk"),
        (&[("disk", "960 GB SSD")], "does not name a disk"),
        (&[("disk", "/dev/sda,/dev/sdb")], "does not name a disk"),
        (&[("disk", "colour=hunter2")], "does not name a disk"),
        (&[("bond", "yes"), ("mac2", "52:54:00:00:00:0b")], "is not a bond's mode"),
        (&[("bond", "lacp")], "has no port beside the boot port"),
        (&[("bond", "lacp"), ("bond ports", "52:54:00:00:00:0a")], "has no port beside"),
        (&[("bond", "lacp"), ("bond ports", "eth1")], "is not a list of ports"),
        (&[("bond", "lacp"), ("mac2", "5.254E+11")], "has become a number"),
        (&[("bond ports", "eno2")], "column bond: is not in the header"),
        (&[("fingerprint", "ab:cd")], "64 hex digits"),
        (&[("labels", "rack")], "write a=b"),
        (&[("label:hall", "Hall B")], "not a label"),
        (&[("labels", "rack=4"), ("label:rack", "5")], "another value"),
        (&[("labels", "infraenvs.agent-install.openshift.io=other")], "sets itself"),
        (&[("ip", "198.51.100.7")], "add a column netmask"),
        (&[("ip", "198.51.100.7/33")], "over 32"),
        (&[("ip", "198.51.100.255/24")], "broadcast"),
        (&[("ip", "192.0.2.1/24")], "(ip): is in row 2 already"),
        (&[ip, ("netmask", "16")], "make them agree"),
        (&[ip, ("netmask", "255.0.255.0")], "(netmask): has no usable prefix"),
        (&[ip, ("gateway", "198.51.101.1")], "outside the network"),
        (&[ip, ("gateway", "fe80::1")], "outside the network"),
        (&[ip, ("gateway", "198.51.100.7")], "own address"),
        (&[ip, ("dns", "ns1.example.com")], "(dns): is not an IP address"),
        (&[("vlan", "4095")], "1 to 4094"),
        (&[("vlan", "1,000")], "1 to 4094"),
        (&[("vlan", "30,40")], "1 to 4094"),
    ] {
        assert_refused(row(cells), cause);
    }
}

#[test]
fn one_bmc_may_serve_several_systems() {
    let two = |first: &str, second: &str| {
        made(format!(
            "hostname,mac,bmc,username,password\nw0,525400000001,{first},u,p\nw1,525400000002,{second},u,p"
        ))
    };
    assert!(two("b/redfish/v1/Systems/1", "b/redfish/v1/Systems/10").is_ok());
    assert!(two("b:8001", "b:8002").is_ok());
    assert_refused(two("b/redfish/v1/Systems/1", "ilo5-virtualmedia://B:443"), "in row 2 already");
}

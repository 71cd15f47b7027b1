//! Other tools' exports, with the headings that those tools write.

use serde_json::json;

use super::{Objects, Options, assert_refused, last, list_with, notices, settings};

const TINKERBELL: &str = "hostname,bmc_ip,bmc_username,bmc_password,mac,ip_address,netmask,gateway,nameservers,labels,disk,vlan_id\n\
    cp-01,192.0.2.1,root,hunter2,CC:48:3A:00:00:01,198.51.100.2,255.255.254.0,198.51.100.1,192.0.2.53|192.0.2.54,type=cp|rack=4,/dev/nvme0n1,30\n";

/// NetBox's "All Data", less most of the columns that mean nothing here.
const NETBOX: &str = "Name,Status,Tenant,Site,Rack,Role,Manufacturer,Type,IP Address,ID,Serial number,Asset tag,Parent Device,\
    IPv4 Address,IPv6 Address,OOB IP,Cluster,Tags,Console ports,Interfaces\r\n\
    Web-01,Active,,Oslo,R4,Server,Dell,PowerEdge R650,2001:db8::7/64,17,7XK2M01,,,198.51.100.7/24,2001:db8::7/64,192.0.2.1/24,,\"a,b\",0,4\r\n";

fn with_login(ignores_ip: bool) -> Options {
    let (username, password) = (Some("root".into()), Some("hunter2".into()));
    Options { username, password, ignores_ip, ..Options::default() }
}

#[test]
fn every_column_of_tinkerbells_list_is_read() {
    let made = last(TINKERBELL).unwrap();
    assert_eq!(made["disk"], json!({"deviceName": "/dev/nvme0n1"}));
    assert_eq!(made["labels"], json!({"type": "cp", "rack": "4"}));
    let network = &made["network"];
    assert_eq!(
        network["interfaces"][1]["ipv4"]["address"],
        json!([{"ip": "198.51.100.2", "prefix-length": 23}])
    );
    assert_eq!(network["dns-resolver"]["config"]["server"], json!(["192.0.2.53", "192.0.2.54"]));
    assert_eq!(notices(TINKERBELL), "");
}

#[test]
fn netboxs_devices_need_only_a_login_and_a_word_on_their_addresses() {
    assert_refused(last(NETBOX), "from --bmc-password-file");
    assert_refused(
        list_with(NETBOX.as_bytes(), None, &with_login(false)),
        "add a column mac, or give --ignore-ip",
    );

    let list = list_with(NETBOX.as_bytes(), None, &with_login(true)).unwrap();
    let (row, header) = (&list.rows[0], &list.header);
    let Objects { host, network, .. } = Objects::of(row, header, &settings(), None);
    assert_eq!((host.agent_field("hostname"), host.agent_field("role")), (Some("web-01"), None));
    assert_eq!(
        (host.serial(), &host.spec.boot_mac_address, network.is_none()),
        (Some("7XK2M01"), &None, true)
    );
    let bmc = row.bmc.as_ref().unwrap();
    assert_eq!(
        [&bmc.address, &bmc.username, &bmc.password],
        ["redfish-virtualmedia://192.0.2.1", "root", "hunter2"]
    );

    let without_bmc = NETBOX.replace("192.0.2.1/24", "");
    assert_refused(
        list_with(without_bmc.as_bytes(), None, &with_login(true)),
        "every host needs a BMC",
    );
}

#[test]
fn netboxs_addresses_are_applied_once_it_has_a_mac() {
    let file = NETBOX
        .replace("Interfaces", "Interfaces,Primary MAC")
        .replace(",0,4", ",0,4,52:54:00:00:00:0A");
    let list = list_with(file.as_bytes(), None, &with_login(false)).unwrap();
    let addresses = &list.rows[0].network.as_ref().unwrap().addresses;
    assert_eq!(
        json!(addresses.iter().map(ToString::to_string).collect::<Vec<_>>()),
        json!(["198.51.100.7/24", "2001:db8::7/64"])
    );
    assert!(list.findings.notices().any(|notice| notice.contains("has no column gateway")));
}

#[test]
fn a_rows_own_login_comes_before_the_flags() {
    let file = TINKERBELL.replace("root,hunter2", "admin,own");
    let list = list_with(file.as_bytes(), None, &with_login(false)).unwrap();
    let bmc = list.rows[0].bmc.as_ref().unwrap();
    assert_eq!([&bmc.username, &bmc.password], ["admin", "own"]);
}

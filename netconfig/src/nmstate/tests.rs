use serde_json::json;

use super::*;

fn read(document: &Value) -> Result<(Network, Vec<String>)> {
    let ports = [("eth0", "52:54:00:00:00:01"), ("eth1", "52:54:00:00:00:02")];
    Network::from_nmstate(
        document,
        &ports.map(|(name, mac)| (name.to_owned(), mac.parse().unwrap())).into(),
    )
}

fn vlan_on_bond() -> Value {
    json!({
        "interfaces": [
            {"name": "bond0.30", "type": "vlan", "state": "up", "vlan": {"base-iface": "bond0", "id": 30},
             "ipv4": {"enabled": true, "dhcp": false, "address": [{"ip": "192.0.2.14", "prefix-length": "24"}]},
             "ipv6": {"enabled": false, "dhcp": true}},
            {"name": "bond0", "type": "bond", "mtu": 9000, "mac-address": "52:54:00:00:00:02", "ipv4": {"enabled": "no"},
             "link-aggregation": {"mode": "802.3ad", "options": {"miimon": 150}, "port": ["eth0", "eth1"]}},
            {"name": "eth9", "state": "absent"},
        ],
        "dns-resolver": {"config": {"server": ["192.0.2.53"]}},
        "routes": {"config": [
            {"destination": "0.0.0.0/0", "next-hop-address": "192.0.2.1", "next-hop-interface": "bond0.30", "table-id": 254, "metric": -1},
        ]},
    })
}

#[test]
fn a_vlan_on_a_bond_is_read_with_its_implied_ports() {
    let (network, unused) = read(&vlan_on_bond()).unwrap();
    assert_eq!(unused, [""; 0]);
    let expected = json!({"interfaces": [
        {"name": "bond0.30", "link": {"type": "vlan", "parent": "bond0", "id": 30}, "addresses": ["192.0.2.14/24"],
         "routes": [{"destination": "0.0.0.0/0", "gateway": "192.0.2.1"}], "dns_servers": ["192.0.2.53"]},
        {"name": "bond0", "mtu": 9000, "link": {"type": "bond", "members": ["eth1", "eth0"], "mode": "802.3ad", "options": {"miimon": "150"}}},
        {"name": "eth0", "mtu": 9000, "link": {"type": "ethernet", "mac": "52:54:00:00:00:01"}},
        {"name": "eth1", "mtu": 9000, "link": {"type": "ethernet", "mac": "52:54:00:00:00:02"}},
    ]});
    assert_eq!(network, serde_json::from_value(expected).unwrap());
}

#[test]
fn settings_without_effect_are_named() {
    let port = json!({"name": "eth0", "ethtool": {}, "ipv4": {"enabled": true, "dhcp": true, "dhcp-client-id": "iaid+duid"}});
    let (_, unused) = read(&json!({"interfaces": [port], "route-rules": {}})).unwrap();
    assert_eq!(
        unused,
        [
            "config.interfaces[0].ipv4.dhcp-client-id",
            "config.interfaces[0].ethtool",
            "config.route-rules"
        ]
    );
}

#[test]
fn a_request_for_a_mac_is_named_unless_the_interface_gets_that_mac() {
    let (first, second) = ("52:54:00:00:00:01", "52:54:00:00:00:02");
    let (port, bond, vlan, bridge) = (0_usize, 1, 2, 3);
    for (leader, index, key, value, is_met) in [
        ("eth0", port, "mac-address", first, true),
        ("eth0", port, "mac-address", "02:00:00:00:00:09", false),
        ("eth0", bond, "mac-address", second, true),
        ("eth0", bond, "mac-address", "02:00:00:00:00:09", false),
        ("eth0", vlan, "mac-address", first, true),
        ("eth0", vlan, "mac-address", second, false),
        ("eth0", bridge, "mac-address", first, true),
        ("eth0", bridge, "copy-mac-from", "eth1", false),
        ("eth0", bridge, "copy-mac-from", "eth7", false),
        ("eno1", bridge, "copy-mac-from", "eno1", true),
        ("eno1", vlan, "mac-address", second, false),
    ] {
        let mut document = json!({"interfaces": [
            {"name": "eth1"},
            {"name": "bond0", "type": "bond", "link-aggregation": {"mode": "lacp", "port": [leader, "eth1"]}},
            {"name": "bond0.30", "type": "vlan", "vlan": {"base-iface": "bond0", "id": 30}},
            {"name": "br0", "type": "linux-bridge", "bridge": {"port": [{"name": "bond0.30"}]},
             "ipv4": {"enabled": true, "dhcp": true}},
        ]});
        document["interfaces"][index][key] = json!(value);
        let unmet = (!is_met).then(|| format!("config.interfaces[{index}].{key}"));
        assert_eq!(read(&document).unwrap().1, Vec::from_iter(unmet), "{document}");
    }
}

#[test]
fn what_cannot_be_applied_is_refused_with_its_place() {
    for (pointer, value, message) in [
        ("/interfaces/1/type", json!("ovs-bridge"), r#"config.interfaces[1].type is "ovs-bridge""#),
        (
            "/interfaces/0/ipv4/address/0/ip",
            json!("192.0.2.300"),
            r#"address[0].ip is "192.0.2.300""#,
        ),
        ("/interfaces/0/ipv4/address/0/ip", json!("2001:db8::1"), "is of the other IP version"),
        ("/interfaces/2/state", json!("up"), "list eth9 in interfaces"),
        (
            "/routes/config/0/next-hop-interface",
            json!("eno1"),
            r#"is "eno1", which is not an interface"#,
        ),
        ("/routes/config/0/table-id", json!(100), "must be 254"),
        (
            "/interfaces/2/state",
            json!("upp"),
            r#"interfaces[2].state is "upp"; use one of up, down"#,
        ),
        (
            "/interfaces/2",
            json!({"name": "eno3", "identifier": "pci-address"}),
            "list eno3 in interfaces",
        ),
        (
            "/interfaces/2",
            json!({"name": "eno3", "controller": "bond1"}),
            r#"controller is "bond1", which is not a bond"#,
        ),
        (
            "/interfaces/2",
            json!({"name": "eno3", "ipv4": {"dhcp": true, "auto-route-table-id": 200}}),
            "auto-route-table-id must be 254",
        ),
        (
            "/interfaces/2",
            json!({"name": "br0", "type": "linux-bridge", "bridge": {"port": [{"name": "eno3", "vlan": {"mode": "trunk"}}]}}),
            "port[0].vlan is not supported",
        ),
        (
            "/interfaces/1/link-aggregation/port/1",
            json!("eth2"),
            r#"its member "eth2" must be listed"#,
        ),
        ("/interfaces/1/link-aggregation/mode", json!(7), r#"the bond mode "7" is unknown"#),
        (
            "/interfaces/1/link-aggregation/options",
            json!({"arp_interval": 100}),
            r#""arp_interval" is not supported"#,
        ),
        ("/routes/config/0", json!({"state": "absnet"}), r#"state is "absnet""#),
        (
            "/routes/config/0",
            json!({"route-type": "blackhole"}),
            "only routes through an interface",
        ),
        ("/interfaces", json!("eth0"), "config.interfaces must be a list"),
        ("", json!({}), "gives no interface an address"),
    ] {
        let mut document = vlan_on_bond();
        *document.pointer_mut(pointer).unwrap() = value;
        let error = read(&document).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

fn assert_reads(yaml: &str, interfaces: Value) {
    let (network, unused) = read(&serde_saphyr::from_str(yaml).unwrap()).unwrap();
    assert_eq!(unused, [""; 0]);
    assert_eq!(network, serde_json::from_value(json!({"interfaces": interfaces})).unwrap());
}

#[test]
fn a_mode_and_its_options_may_be_numbers_or_aliases() {
    for (given, mode) in [
        (json!("lacp"), "802.3ad"),
        (json!(4), "802.3ad"),
        (json!("0"), "balance-rr"),
        (json!(1), "active-backup"),
        (json!(6), "balance-alb"),
    ] {
        let mut document = vlan_on_bond();
        let options = json!({"lacp_rate": 1, "xmit_hash_policy": "2", "ad_select": 2, "min_links": 1, "use_carrier": true, "all_slaves_active": "dropped"});
        document["interfaces"][1]["link-aggregation"] =
            json!({"mode": given, "ports": ["eth1"], "options": options});
        let options = json!({"lacp_rate": "fast", "xmit_hash_policy": "layer2+3", "ad_select": "count", "min_links": "1"});
        assert_eq!(
            json!(read(&document).unwrap().0.interfaces[1].link),
            json!({"type": "bond", "members": ["eth1"], "mode": mode, "options": options})
        );
    }
}

#[test]
fn members_may_name_their_controller_and_need_no_mac_if_their_names_are_predictable() {
    let yaml = "
interfaces:
  - {name: ens1f0, type: ethernet, controller: bond0}
  - {name: eth0, type: 802-3-ethernet, controller: bond0}
  - {name: eth1, controller: ''}
  - name: bond0
    type: bond
    copy-mac-from: eth0
    link-aggregation: {mode: lacp, ports-config: [{name: enp3s0}]}
    ipv4: {enabled: true, dhcp: true}
";
    let bond = json!({"type": "bond", "members": ["eth0", "enp3s0", "ens1f0"], "mode": "802.3ad"});
    assert_reads(
        yaml,
        json!([
            {"name": "ens1f0", "link": {"type": "named"}},
            {"name": "eth0", "link": {"type": "ethernet", "mac": "52:54:00:00:00:01"}},
            {"name": "eth1", "link": {"type": "ethernet", "mac": "52:54:00:00:00:02"}},
            {"name": "bond0", "link": bond, "dhcp4": true},
            {"name": "enp3s0", "link": {"type": "named"}},
        ]),
    );
}

#[test]
fn a_bridge_has_a_spanning_tree_unless_that_is_turned_off() {
    let yaml = "
interfaces:
  - name: br0
    type: linux-bridge
    bridge: {options: {stp: {enabled: false, forward-delay: 0}}, port: [{name: eth0, vlan: {}}]}
    ipv4: {enabled: true, dhcp: true}
  - {name: br1, type: linux-bridge}
  - {name: eno2, controller: br1}
";
    assert_reads(
        yaml,
        json!([
            {"name": "br0", "link": {"type": "bridge", "ports": ["eth0"]}, "dhcp4": true},
            {"name": "br1", "link": {"type": "bridge", "ports": ["eno2"], "stp": {}}},
            {"name": "eno2", "link": {"type": "named"}},
            {"name": "eth0", "link": {"type": "ethernet", "mac": "52:54:00:00:00:01"}},
        ]),
    );
}

#[test]
fn what_nmstatectl_shows_is_read_without_its_leases() {
    let yaml = "
dns-resolver: {running: {server: [192.0.2.53]}, config: {}}
routes:
  running: [{destination: 0.0.0.0/0, next-hop-interface: eth0}]
  config: [{destination: 198.51.100.7, next-hop-address: 0.0.0.0, next-hop-interface: eth0}]
interfaces:
  - {name: lo, type: unknown, state: unknown}
  - name: eth0
    profile-name: Wired connection 1
    min-mtu: 68
    ipv4:
      enabled: true
      dhcp: true
      dhcp-client-id: ll
      auto-dns: false
      auto-gateway: false
      auto-routes: true
      auto-route-table-id: 0
      auto-route-metric: 500
      address: [{ip: 192.0.2.77, prefix-length: 24, valid-life-time: 3599sec, preferred-life-time: 3599sec}]
    ipv6:
      enabled: true
      auto-dns: false
      address: [{ip: '2001:db8::7', prefix-length: 64, valid-left: forever}]
";
    assert_reads(
        yaml,
        json!([{
            "name": "eth0", "link": {"type": "ethernet", "mac": "52:54:00:00:00:01"}, "dhcp4": true,
            "automatic4": {"ignore_dns": true, "ignore_gateway": true, "route_metric": 500},
            "addresses": ["2001:db8::7/64"], "routes": [{"destination": "198.51.100.7/32"}],
        }]),
    );
}

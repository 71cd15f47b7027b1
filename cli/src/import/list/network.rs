//! A row's network columns, and the nmstate document that they make.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use muster_assisted_api::static_network::{Port, StaticNetwork};
use serde_json::{Value, json};

use super::cells::{Cells, as_typed};
use super::{Field, values};

/// What the document calls the boot port. A host finds it by its MAC address.
const PORT: &str = "eth0";

#[derive(Default)]
pub(crate) struct Network {
    /// With none, it asks DHCP.
    pub(crate) addresses: Vec<IpNet>,
    gateways: Vec<IpAddr>,
    dns: Vec<IpAddr>,
    vlan: Option<u16>,
}

/// `None` for a row that needs no NMStateConfig.
pub(super) fn read(cells: &mut Cells, mac: &str) -> Option<Network> {
    let before = cells.findings.count();
    let prefix = cells.each(&Field::Netmask, |cell| prefix_length(&cell.trimmed())).pop();
    let has_prefix = cells.has(&Field::Netmask);
    let addresses = cells.each(&Field::Ip, |cell| match as_typed(cell)? {
        text if text.eq_ignore_ascii_case("dhcp") => Ok(Vec::new()),
        // The netmask's own column says what is wrong.
        _ if has_prefix && prefix.is_none() => Ok(Vec::new()),
        text => {
            let tight = text.split('/').map(str::trim).collect::<Vec<_>>().join("/");
            values::items(&tight).map(|item| address(item, prefix)).collect()
        }
    });
    let mut list = |field| {
        cells.each(field, |cell| {
            values::items(&cell.trimmed()).map(ip).collect::<Result<Vec<_>, _>>()
        })
    };
    let network = Network {
        addresses: addresses.concat(),
        gateways: list(&Field::Gateway).concat(),
        dns: list(&Field::Dns).concat(),
        vlan: cells.each(&Field::Vlan, |cell| vlan(&cell.trimmed())).pop().flatten(),
    };
    if cells.findings.count() > before {
        return Some(network);
    }
    if network.addresses.is_empty() {
        if !network.gateways.is_empty() || !network.dns.is_empty() {
            cells
                .notice("the gateway and DNS servers are not used, as a host with no ip asks DHCP");
        }
        return network.vlan.map(|id| Network { vlan: Some(id), ..Network::default() });
    }
    if let Err(why) = network.check_gateways() {
        cells.refuse(&Field::Gateway, why);
    } else if !mac.is_empty() && !is_applicable(&network.for_port(mac)) {
        cells.refuse(&Field::Ip, "is not an address that a host can have; correct it");
    }
    Some(network)
}

/// By the check that an InfraEnv makes, since one network that fails it leaves all hosts without an ISO.
fn is_applicable(network: &StaticNetwork) -> bool {
    let read = |ports| muster_writer::network::Network::from_nmstate(&network.config, &ports);
    network.ports().and_then(read).is_ok_and(|(_, unused)| unused.is_empty())
}

fn ip(text: &str) -> Result<IpAddr, String> {
    let is_usable = |ip: &IpAddr| !ip.is_unspecified() && !ip.is_multicast();
    text.parse().ok().filter(is_usable).ok_or_else(|| {
        "is not an IP address; write it as 192.0.2.7 or 2001:db8::7, without leading zeros".into()
    })
}

fn whole_number<T: std::str::FromStr>(text: &str) -> Option<T> {
    // Programs that keep a column with gaps as floating point save 30 as 30.0.
    let number: f64 = text.trim().replace(',', ".").parse().ok()?;
    // But 1,000 may be a thousand.
    let is_grouped = text.rsplit_once(['.', ',']).is_some_and(|(_, digits)| digits.len() == 3);
    number.to_string().parse().ok().filter(|_| !is_grouped)
}

fn prefix_length(text: &str) -> Result<u8, String> {
    let of_mask = || ipnet::ipv4_mask_to_prefix(text.parse::<Ipv4Addr>().ok()?).ok();
    let length = whole_number(text.trim_start_matches('/')).or_else(of_mask);
    let wrong = "has no usable prefix length; write it as 24 or 255.255.255.0";
    length.filter(|length| (1..=128).contains(length)).ok_or_else(|| wrong.into())
}

fn address(text: &str, column: Option<u8>) -> Result<IpNet, String> {
    let (ip, own) = match text.split_once('/') {
        Some((address, length)) => (ip(address)?, Some(prefix_length(length)?)),
        None => (ip(text)?, None),
    };
    let column = column.filter(|length| ip.is_ipv4() == (*length <= 32));
    if own.zip(column).is_some_and(|(own, column)| own != column) {
        return Err("has another prefix length than the netmask column; make them agree".into());
    }
    let lacking = "has no prefix length; add it, as in 192.0.2.7/24, or add a column netmask";
    let net = IpNet::new(ip, own.or(column).ok_or(lacking)?)
        .map_err(|_| "has a prefix length over 32; correct it")?;
    let is_edge =
        ip.is_ipv4() && net.prefix_len() < 31 && [net.network(), net.broadcast()].contains(&ip);
    if is_edge || ip.is_loopback() {
        return Err("is a network, broadcast or loopback address; give the host's own".into());
    }
    Ok(net)
}

fn vlan(text: &str) -> Result<Option<u16>, String> {
    let text = text.to_lowercase();
    if matches!(text.as_str(), "untagged" | "native") {
        return Ok(None);
    }
    let id = whole_number(text.trim_start_matches("vlan")).filter(|id| (1..=4094).contains(id));
    id.map(Some).ok_or_else(|| "is not a VLAN id; give one from 1 to 4094, or none".into())
}

impl Network {
    fn check_gateways(&self) -> Result<(), &'static str> {
        for (position, gateway) in self.gateways.iter().enumerate() {
            let is_link_local = matches!(gateway, IpAddr::V6(ip) if ip.is_unicast_link_local());
            // A host with a lone address has its gateway outside it.
            let reaches = |net: &IpNet| {
                net.addr().is_ipv4() == gateway.is_ipv4()
                    && (net.contains(gateway)
                        || is_link_local
                        || net.prefix_len() == net.max_prefix_len())
            };
            if self.gateways[..position].iter().any(|other| other.is_ipv4() == gateway.is_ipv4()) {
                return Err("has two gateways of one IP version; keep one");
            } else if self.addresses.iter().any(|net| net.addr() == *gateway) {
                return Err("is the host's own address; give the router's");
            } else if !self.addresses.iter().any(reaches) {
                return Err("is outside the network of the host's ip; correct one of them");
            }
        }
        Ok(())
    }

    /// This network on the port that has the address `mac`. It has no name yet.
    pub(crate) fn for_port(&self, mac: &str) -> StaticNetwork {
        let mut interfaces = vec![json!({"name": PORT, "type": "ethernet", "state": "up"})];
        let name = self.vlan.map_or(PORT.into(), |id| format!("{PORT}.{id}"));
        interfaces.extend(self.vlan.map(|id| {
            json!({"name": name, "type": "vlan", "state": "up", "vlan": {"base-iface": PORT, "id": id}})
        }));
        let addressed = &mut interfaces[usize::from(self.vlan.is_some())];
        for (family, is_ipv4) in [("ipv4", true), ("ipv6", false)] {
            let own = self.addresses.iter().filter(|net| net.addr().is_ipv4() == is_ipv4);
            let own: Vec<Value> = own
                .map(|net| json!({"ip": net.addr(), "prefix-length": net.prefix_len()}))
                .collect();
            addressed[family] = match (self.addresses.is_empty(), own.is_empty()) {
                (true, _) => json!({"enabled": true, "dhcp": true}),
                (false, true) => json!({"enabled": false}),
                (false, false) => json!({"enabled": true, "dhcp": false, "address": own}),
            };
        }
        let mut config = json!({"interfaces": interfaces});
        if !self.gateways.is_empty() {
            let routes = self.gateways.iter().map(|gateway| {
                let all = if gateway.is_ipv4() { "0.0.0.0/0" } else { "::/0" };
                json!({"destination": all, "next-hop-address": gateway, "next-hop-interface": name})
            });
            config["routes"] = json!({"config": routes.collect::<Vec<_>>()});
        }
        if !self.dns.is_empty() {
            config["dns-resolver"] = json!({"config": {"server": self.dns}});
        }
        let port = Port { name: PORT.into(), mac_address: mac.into() };
        StaticNetwork { name: String::new(), interfaces: vec![port], config }
    }
}

//! The ISO's static network for this host: `muster-agent prepare`, and what is reported of it.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Context;
use muster_assisted_api::static_network::{AppliedNetwork, StaticNetwork};
use muster_writer::network::{Network, NetworkError};

use crate::inventory::Survey;
use crate::live::Live;

const NETWORKD_FOLDER: &str = "/run/systemd/network";
pub const PROBLEMS_PATH: &str = "/run/muster/network-problems";

/// It exists for as long as udev has events to work on.
const UDEV_QUEUE: &str = "/run/udev/queue";
const DRIVER_PATIENCE: Duration = Duration::from_secs(50);

/// Sorts after the host's own files and before the image's DHCP, which must not stand in for what fails.
const OTHER_PORTS: (&str, &str) = (
    "50-muster-others.network",
    "[Match]\nType=ether\nKind=!*\n\n[Network]\nLinkLocalAddressing=no\nIPv6AcceptRA=no\nLLDP=yes\n",
);

/// Writes networkd's files for this host. The live image runs it before networkd, so that no other packet comes first.
pub fn prepare(config: &Path) -> anyhow::Result<()> {
    Live::detect().context("this is not the live image, so the network is left as it is")?;
    let networks = crate::config::load(config)?.static_networks;
    if networks.is_empty() {
        return Ok(());
    }
    let macs = await_ports(&networks);
    let Some((chosen, mut problems)) = choose(&networks, &macs) else {
        tracing::warn!(
            "no NMStateConfig in this ISO lists {}, so this host asks DHCP",
            macs.join(" or ")
        );
        return Ok(());
    };
    let write =
        |name: &str, contents: &str| fs::write(Path::new(NETWORKD_FOLDER).join(name), contents);
    write(OTHER_PORTS.0, OTHER_PORTS.1)?;
    match read(chosen).and_then(|network| network.to_networkd()) {
        Ok(files) => files.iter().try_for_each(|file| write(&file.name, &file.contents))?,
        Err(why) => {
            problems.push(format!("the NMStateConfig {} cannot be applied: {why}", chosen.name))
        }
    }
    tracing::info!("the network is that of the NMStateConfig {}", chosen.name);
    if !problems.is_empty() {
        problems.iter().for_each(|problem| tracing::warn!("{problem}"));
        fs::write(PROBLEMS_PATH, problems.join("\n") + "\n")?;
    }
    Ok(())
}

/// The ports' addresses, once one network has all of its ports or every driver has had its turn.
fn await_ports(networks: &[StaticNetwork]) -> Vec<String> {
    let start = Instant::now();
    loop {
        std::thread::sleep(Duration::from_millis(200));
        let has_settled = !Path::new(UDEV_QUEUE).exists() || start.elapsed() > DRIVER_PATIENCE;
        // No bond has changed an address yet.
        let ports = fs::read_dir("/sys/class/net")
            .into_iter()
            .flatten()
            .flatten()
            .filter(|port| port.path().join("device").exists());
        let macs: Vec<String> = ports
            .filter_map(|port| {
                Some(fs::read_to_string(port.path().join("address")).ok()?.trim().into())
            })
            .collect();
        if has_settled || choose(networks, &macs).is_some_and(|(_, problems)| problems.is_empty()) {
            return macs;
        }
    }
}

/// The network for a host with these `macs`, and what is amiss with that choice.
fn choose<'a>(
    networks: &'a [StaticNetwork],
    macs: &[String],
) -> Option<(&'a StaticNetwork, Vec<String>)> {
    let mut matching = networks.iter().filter(|network| network.is_for(macs));
    let chosen = matching.next()?;
    let name = &chosen.name;
    let absent = chosen.interfaces.iter().filter(|port| !port.is_among(macs)).map(|port| {
        format!(
            "no port has the address {}, which is {} in the NMStateConfig {name}; correct it",
            port.mac_address, port.name
        )
    });
    let passed_over = matching.map(|other| {
        format!(
            "the NMStateConfig {} is not applied, as {name} is this host's too; merge them",
            other.name
        )
    });
    Some((chosen, absent.chain(passed_over).collect()))
}

fn read(network: &StaticNetwork) -> Result<Network, NetworkError> {
    Ok(Network::from_nmstate(&network.config, &network.ports()?)?.0)
}

fn choose_for<'a>(
    networks: &'a [StaticNetwork],
    machine: &Survey,
) -> Option<(&'a StaticNetwork, Vec<String>)> {
    let present = machine.inventory.interfaces.iter().map(|nic| &nic.mac_address);
    choose(networks, &present.chain(&machine.identity.mac_addresses).cloned().collect::<Vec<_>>())
}

/// The static network to carry into the installed system, if this host has one.
pub fn carried(
    networks: &[StaticNetwork],
    machine: &Survey,
) -> Option<Result<Network, NetworkError>> {
    choose_for(networks, machine).map(|(chosen, _)| read(chosen))
}

/// Compares the host's static network with what its interfaces really have.
pub fn report(networks: &[StaticNetwork], machine: &Survey) -> Option<AppliedNetwork> {
    let (chosen, mut problems) = choose_for(networks, machine)?;
    let present: Vec<&String> = machine
        .inventory
        .interfaces
        .iter()
        .flat_map(|nic| nic.ipv4_addresses.iter().chain(&nic.ipv6_addresses))
        .collect();
    match read(chosen) {
        Err(why) => problems.push(why.to_string()),
        Ok(network) => {
            for interface in &network.interfaces {
                let absent = interface
                    .addresses
                    .iter()
                    .filter(|address| !present.contains(&&address.to_string()));
                problems.extend(absent.map(|address| {
                    format!("{} does not have {address}; check its link", interface.name)
                }));
            }
        }
    }
    Some(AppliedNetwork { problems, ..chosen.applied() })
}

#[cfg(test)]
mod tests {
    use muster_assisted_api::inventory::{Interface, Inventory};
    use serde_json::json;

    use super::*;

    fn network(name: &str, macs: &[&str]) -> StaticNetwork {
        let ports: Vec<_> = macs
            .iter()
            .zip(1..)
            .map(|(mac, n)| json!({"name": format!("eno{n}"), "macAddress": mac}))
            .collect();
        let ipv4 = json!({"enabled": true, "address": [{"ip": "192.0.2.5", "prefix-length": 24}]});
        let config = json!({"interfaces": [{"name": "eno1", "ipv4": ipv4}]});
        serde_json::from_value(json!({"name": name, "interfaces": ports, "config": config}))
            .unwrap()
    }

    fn machine(address: &str) -> Survey {
        let (name, mac_address) = ("eno1np0".into(), "52:54:00:00:00:0a".into());
        let nic = Interface {
            name,
            mac_address,
            ipv4_addresses: vec![address.into()],
            ..Interface::default()
        };
        Survey {
            inventory: Inventory { interfaces: vec![nic], ..Inventory::default() },
            identity: Default::default(),
        }
    }

    #[test]
    fn a_port_is_found_by_its_mac_whatever_it_is_called() {
        let networks =
            [network("other", &["52:54:00:00:00:01"]), network("mine", &["52:54:00:00:00:0A"])];
        assert_eq!(report(&networks, &machine("192.0.2.5/24")), Some(networks[1].applied()));
        assert_eq!(report(&networks[..1], &machine("192.0.2.5/24")), None);
    }

    #[test]
    fn all_that_was_not_applied_is_reported() {
        let networks = [
            network("mine", &["52:54:00:00:00:0a", "52:54:00:00:00:0b"]),
            network("too", &["52:54:00:00:00:0a"]),
        ];
        let problems = report(&networks, &machine("198.51.100.9/24")).unwrap().problems.join("\n");
        for expected in [
            "no port has the address 52:54:00:00:00:0b",
            "too is not applied",
            "eno1 does not have 192.0.2.5/24",
        ] {
            assert!(problems.contains(expected), "{problems}");
        }
    }
}

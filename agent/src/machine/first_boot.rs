//! What the installed system is given: the service's part, and the network that works here.

use base64::prelude::{BASE64_STANDARD, Engine};
use muster_assisted_api::config::AgentConfig;
use muster_assisted_api::orders::{FirstBootKind, InstallBundle, InstallOrder};
use muster_writer::first_boot::{File, FirstBoot, Kind};
use muster_writer::network::{Interface, Link, Network};

use super::{callback, site_settings};
use crate::inventory::Survey;
use crate::service::{Fault, Route};

pub(super) fn gather(
    order: &InstallOrder,
    bundle: &InstallBundle,
    machine: &Survey,
    config: &AgentConfig,
    service: &Route,
) -> Result<FirstBoot, Fault> {
    let damaged =
        |what: &str| Fault::Final(format!("the service sent {what} that this agent cannot read"));
    let kind = match bundle.first_boot {
        FirstBootKind::CloudInit => Kind::CloudInit,
        FirstBootKind::Ignition => Kind::Ignition,
        FirstBootKind::None => Kind::None,
    };
    let mut data =
        FirstBoot::new(order.install_id.parse().map_err(|_| damaged("an install id"))?, kind);
    data.hostname = Some(bundle.hostname.clone());
    data.ssh_keys.clone_from(&bundle.ssh_authorized_keys);
    data.network = match crate::static_network::carried(&config.static_networks, machine) {
        Some(network) => network.map_err(|why| {
            Fault::Final(format!("the static network cannot be installed: {why}"))
        })?,
        None => working_network(machine),
    };
    data.files = callback::files(service, config, bundle);
    data.units = vec![callback::UNIT.into()];
    data.files.extend(
        bundle.files.iter().map(|file| File::new(&file.path, file.mode, file.contents.expose())),
    );
    data.units.extend_from_slice(&bundle.units);
    site_settings::add(config, &mut data);
    if let Some(encoded) = &bundle.user_data {
        data.user_data =
            BASE64_STANDARD.decode(encoded.expose()).map_err(|_| damaged("user data"))?;
    }
    Ok(data)
}

/// Automatic addressing on each NIC that got an address that way. One that got none would hold up every boot.
fn working_network(machine: &Survey) -> Network {
    let nics = machine.inventory.interfaces.iter().filter(|nic| nic.kind == "physical");
    let addressed: Vec<_> = nics
        .filter(|nic| !nic.ipv4_addresses.is_empty() || !nic.ipv6_addresses.is_empty())
        .collect();
    // A BMC's virtual NIC hands out addresses too, and leads nowhere.
    let is_own = |mac: &String| machine.identity.mac_addresses.contains(mac);
    let has_own = addressed.iter().any(|nic| is_own(&nic.mac_address));
    let carried = addressed
        .into_iter()
        .filter(|nic| !has_own || is_own(&nic.mac_address))
        .filter_map(|nic| {
            let mut interface =
                Interface::new(&nic.name, Link::Ethernet { mac: nic.mac_address.parse().ok()? });
            interface.dhcp4 = !nic.ipv4_addresses.is_empty();
            interface.accept_ra = !nic.ipv6_addresses.is_empty();
            Some(interface)
        });
    Network::new(carried.collect())
}

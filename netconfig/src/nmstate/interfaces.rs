//! nmstate's interfaces, and how they are stacked on each other.

use std::collections::BTreeMap;

use super::fields::{Fields, Result, problem};
use super::ip;
use crate::{Interface, Link, Mac, Network, SpanningTree, bond, is_predictable_name};

type Ports = BTreeMap<String, Mac>;

const STATES: &[&str] = &["up", "down", "absent", "ignore", "unknown"];

/// These say nothing about the link, or what holds anyway.
const DESCRIPTIVE: &[&str] = &[
    "description",
    "driver",
    "lldp",
    "max-mtu",
    "min-mtu",
    "permanent-mac-address",
    "profile-name",
];

/// What an entry says that can be settled only once all have been read. Each comes with its path.
#[derive(Default)]
pub(super) struct References {
    controller: Option<(String, String)>,
    mac: Option<(String, Mac)>,
    mac_from: Option<(String, String)>,
}

pub(super) fn read(
    entries: Vec<Fields>,
    ports: &Ports,
    unused: &mut Vec<String>,
) -> Result<(Vec<Interface>, Vec<References>)> {
    let mut read = Vec::new();
    for entry in entries {
        read.extend(interface(entry, ports, unused)?);
    }
    let (mut interfaces, references): (Vec<_>, Vec<_>) = read.into_iter().unzip();
    for (index, references) in references.iter().enumerate() {
        if let Some((path, controller)) = &references.controller {
            let member = interfaces[index].name.clone();
            join(&mut interfaces, controller, member, path)?;
        }
    }
    add_implied_ports(&mut interfaces, ports);
    for (index, references) in references.iter().enumerate() {
        lead_with_wanted_mac(&mut interfaces, index, references);
    }
    Ok((interfaces, references))
}

fn port(name: &str, mac: Option<Mac>) -> Option<Link> {
    mac.map(|mac| Link::Ethernet { mac })
        .or_else(|| is_predictable_name(name).then_some(Link::Named))
}

/// `None` for an interface that is to stay down or be left alone.
fn interface(
    mut entry: Fields,
    ports: &Ports,
    unused: &mut Vec<String>,
) -> Result<Option<(Interface, References)>> {
    let name: String = entry.required("name")?;
    let is_up = entry.word("state", STATES)?.is_none_or(|state| state == "up");
    // Every system sets up its loopback interface itself.
    if !is_up || name == "lo" {
        unused.extend(is_up.then_some(entry.path));
        return Ok(None);
    }
    let mut references = References {
        controller: reference(&mut entry, "controller")?,
        mac_from: reference(&mut entry, "copy-mac-from")?,
        mac: entry.value("mac-address")?.map(|mac| (entry.path_of("mac-address"), mac)),
    };
    let identifier = entry.value::<String>("identifier")?;
    let link = match entry.value::<String>("type")?.as_deref() {
        None | Some("ethernet" | "802-3-ethernet") => {
            let stated = references.mac.as_ref().map(|(_, mac)| *mac);
            let mac = ports.get(&name).copied().or(stated);
            references.mac.take_if(|_| mac == stated);
            // With another identifier the name is only a label, however it looks.
            let is_findable = mac.is_some() || identifier.is_none_or(|by| by == "name");
            port(&name, mac).filter(|_| is_findable).ok_or_else(|| {
                let why = format!(
                    "has no MAC address to be found by; list {name} in interfaces, or call the port by its \
                     predictable name, such as eno1"
                );
                problem(&entry.path, why)
            })?
        }
        Some("bond") => bond(entry.object("link-aggregation")?, unused)?,
        Some("vlan") => vlan(entry.object("vlan")?, unused)?,
        Some("linux-bridge") => bridge(entry.object("bridge")?, unused)?,
        Some(other) => {
            let why = format!("is {other:?}; use ethernet, bond, vlan or linux-bridge");
            return Err(problem(&entry.path_of("type"), why));
        }
    };
    let mut interface = Interface::new(name, link);
    interface.mtu = entry.value("mtu")?;
    ip::addressing(entry.object("ipv4")?, true, &mut interface, unused)?;
    ip::addressing(entry.object("ipv6")?, false, &mut interface, unused)?;
    entry.skip(DESCRIPTIVE);
    entry.finish(unused);
    Ok(Some((interface, references)))
}

/// The name of another interface. An empty one names none.
fn reference(entry: &mut Fields, key: &str) -> Result<Option<(String, String)>> {
    let name = entry.value::<String>(key)?.filter(|name| !name.is_empty());
    Ok(name.map(|name| (entry.path_of(key), name)))
}

fn bond(mut bond: Fields, unused: &mut Vec<String>) -> Result<Link> {
    let mut members: Vec<String> =
        [bond.values("port")?, bond.values("ports")?, bond.values("slaves")?].concat();
    for mut member in bond.objects("ports-config")? {
        let name = member.required("name")?;
        if !members.contains(&name) {
            members.push(name);
        }
        member.finish(unused);
    }
    let mut given = bond.object("options")?;
    let mut options = BTreeMap::new();
    for name in given.rest.keys().cloned().collect::<Vec<_>>() {
        let value = bond::value_named(&name, given.required(&name)?);
        options.extend(value.map(|value| (name, value)));
    }
    let mode = bond::mode_named(bond.required("mode")?);
    bond.finish(unused);
    Ok(Link::Bond { members, mode, options })
}

fn vlan(mut vlan: Fields, unused: &mut Vec<String>) -> Result<Link> {
    let link = Link::Vlan { parent: vlan.required("base-iface")?, id: vlan.required("id")? };
    if vlan.value::<String>("protocol")?.is_some_and(|protocol| protocol != "802.1q") {
        return Err(problem(&vlan.path_of("protocol"), "must be 802.1q"));
    }
    vlan.finish(unused);
    Ok(link)
}

fn bridge(mut bridge: Fields, unused: &mut Vec<String>) -> Result<Link> {
    let mut ports = Vec::new();
    for key in ["port", "ports", "slaves"] {
        for mut port in bridge.objects(key)? {
            ports.push(port.required("name")?);
            if !port.object("vlan")?.rest.is_empty() {
                let why = "is not supported; give the bridge a VLAN interface as its port instead";
                return Err(problem(&port.path_of("vlan"), why));
            }
            port.finish(unused);
        }
    }
    let mut options = bridge.object("options")?;
    let mut given = options.object("stp")?;
    let stp = SpanningTree {
        forward_delay: given.value("forward-delay")?,
        hello_time: given.value("hello-time")?,
        max_age: given.value("max-age")?,
        priority: given.value("priority")?,
    };
    // nmstate leaves the default to NetworkManager, which turns it on.
    let stp = given.flag("enabled")?.unwrap_or(true).then_some(stp);
    [given, options, bridge].into_iter().for_each(|fields| fields.finish(unused));
    Ok(Link::Bridge { ports, stp })
}

fn members_mut(link: &mut Link) -> Option<&mut Vec<String>> {
    match link {
        Link::Bond { members, .. } | Link::Bridge { ports: members, .. } => Some(members),
        Link::Ethernet { .. } | Link::Named | Link::Vlan { .. } => None,
    }
}

/// Adds `member` to the bond or bridge that it names as its controller.
fn join(interfaces: &mut [Interface], controller: &str, member: String, path: &str) -> Result<()> {
    let found = interfaces.iter_mut().find(|interface| interface.name == controller);
    let members = found.and_then(|found| members_mut(&mut found.link)).ok_or_else(|| {
        problem(path, format!("is {controller:?}, which is not a bond or bridge that is up"))
    })?;
    if !members.contains(&member) {
        members.push(member);
    }
    Ok(())
}

/// nmstate lets a bond, bridge or VLAN name a port that has no entry of its own.
fn add_implied_ports(interfaces: &mut Vec<Interface>, ports: &Ports) {
    let mut implied: BTreeMap<&String, Link> = interfaces
        .iter()
        .flat_map(|interface| interface.link.lower())
        .filter_map(|name| Some((name, port(name, ports.get(name).copied())?)))
        .collect();
    for interface in interfaces.iter() {
        implied.remove(&interface.name);
    }
    let implied: Vec<_> =
        implied.into_iter().map(|(name, link)| Interface::new(name, link)).collect();
    interfaces.extend(implied);

    // It also gives a bond's ports the bond's MTU.
    let bonds = interfaces.iter().filter_map(|bond| match &bond.link {
        Link::Bond { members, .. } => Some((members.clone(), bond.mtu?)),
        _ => None,
    });
    for (members, mtu) in bonds.collect::<Vec<_>>() {
        for port in interfaces.iter_mut().filter(|port| members.contains(&port.name)) {
            port.mtu.get_or_insert(mtu);
        }
    }
}

/// A bond or bridge of ours takes its first member's MAC, so the member whose MAC is asked for goes first.
fn lead_with_wanted_mac(interfaces: &mut [Interface], index: usize, references: &References) {
    let by_mac = references.mac.as_ref().and_then(|(_, mac)| {
        let owner = interfaces.iter().find(|port| port.link == Link::Ethernet { mac: *mac });
        owner.map(|port| port.name.clone())
    });
    let Some(members) = members_mut(&mut interfaces[index].link) else { return };
    for wanted in by_mac.iter().chain(references.mac_from.as_ref().map(|(_, name)| name)) {
        if let Some(position) = members.iter().position(|member| member == wanted) {
            members[..=position].rotate_right(1);
        }
    }
}

/// The paths of the requests for a MAC that the interface will not get. `network` has been checked, so it has no loop.
pub(super) fn unmet_macs(network: &Network, references: Vec<References>) -> Vec<String> {
    let mut unmet = Vec::new();
    for (interface, wanted) in network.interfaces.iter().zip(references) {
        // A bond gives its own MAC to its ports.
        let bond =
            network.controller_of(interface).filter(|it| matches!(it.link, Link::Bond { .. }));
        let source = mac_source(network, bond.unwrap_or(interface));
        let by_mac = wanted.mac.filter(|(_, mac)| source.link != Link::Ethernet { mac: *mac });
        let by_name = wanted.mac_from.filter(|(_, name)| {
            network.find(name).is_none_or(|other| mac_source(network, other).name != source.name)
        });
        unmet.extend(by_mac.map(|(path, _)| path));
        unmet.extend(by_name.map(|(path, _)| path));
    }
    unmet
}

/// The port whose MAC `interface` takes. Unlike [`Network::mac_of`] it does not pass over a port that is only named,
/// as the host fills in that port's MAC.
fn mac_source<'a>(network: &'a Network, interface: &'a Interface) -> &'a Interface {
    let lower = interface.link.lower().first().and_then(|name| network.find(name));
    lower.map_or(interface, |lower| mac_source(network, lower))
}

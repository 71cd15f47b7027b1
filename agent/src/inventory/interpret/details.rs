//! What Muster tells of the machine as a whole beyond Assisted's fields.

use std::collections::BTreeSet;

use muster_assisted_api::inventory::{Firmware, MachineDetails, NumaNode};

use super::pci::{self, PciRole};
use super::{bmc, placeholder, smbios, system};
use crate::inventory::facts::{Capture, Node, Reading};

pub fn machine(capture: &Capture, smbios: &smbios::Table) -> MachineDetails {
    let dmi = |name| placeholder::real(system::dmi(capture, name)).to_owned();
    let mut numa_nodes: Vec<_> = capture.nodes("node").filter_map(numa_node).collect();
    numa_nodes.sort_by_key(|node| node.id);
    MachineDetails {
        firmware: Firmware {
            bios_vendor: dmi("bios_vendor"),
            bios_version: dmi("bios_version"),
            bios_date: dmi("bios_date"),
            bmc_version: bmc::firmware_version(capture).unwrap_or_default(),
        },
        dimms: smbios.dimms(),
        memory_slots: smbios.memory_slots().count().try_into().unwrap_or(u32::MAX),
        numa_nodes,
        missing_firmware: missing_firmware(capture),
        nics_without_driver: PciRole::Network
            .functions(capture)
            .filter(|nic| lacks_driver(*nic))
            .map(pci::label)
            .collect(),
        unreadable: unreadable(capture),
    }
}

fn lacks_driver(nic: Node) -> bool {
    // Virtual functions are left unbound on purpose. virtio-pci takes a device whether or not virtio_net is there.
    match nic.text("driver") {
        "" => !nic.attributes().has("physfn"),
        "virtio-pci" => nic.descendants().next().is_none(),
        _ => false,
    }
}

fn numa_node(node: Node) -> Option<NumaNode> {
    let total = node
        .text("meminfo")
        .split_once("MemTotal:")
        .and_then(|(_, rest)| rest.split_whitespace().next());
    Some(NumaNode {
        id: node.name().strip_prefix("node")?.parse().ok()?,
        cpus: node.text("cpulist").into(),
        memory_bytes: total
            .and_then(|kibibytes| kibibytes.parse::<u64>().ok())
            .unwrap_or_default()
            .saturating_mul(1024),
    })
}

fn missing_firmware(capture: &Capture) -> Vec<String> {
    // Error 2 is "no such file". Debian's "firmware: failed to load" is no proof: it is also logged for a file that is
    // then found compressed, as all of the live image's are.
    let messages = capture.firmware_messages.value().into_iter().flatten();
    let files = messages.filter_map(|message| {
        message.split_once("Direct firmware load for ")?.1.strip_suffix(" failed with error -2")
    });
    files.collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect()
}

/// Disks tell of their own troubles.
fn unreadable(capture: &Capture) -> Vec<String> {
    let sources = [
        ("the network", capture.network.failure()),
        ("LLDP neighbours", capture.neighbors.failure()),
        ("the BMC", capture.bmc.as_ref().and_then(Reading::failure)),
        ("the kernel's log", capture.firmware_messages.failure()),
    ];
    let sources = sources.into_iter().filter_map(|(subject, cause)| Some((subject, cause?)));
    let groups = capture.failures.iter().map(|(subject, cause)| (subject.as_str(), cause.as_str()));
    let whole = sources
        .chain(groups)
        .chain(capture.files.failures())
        .map(|(subject, cause)| format!("{subject}: {cause}"));
    let devices =
        capture.devices.iter().filter(|(_, device)| device.subsystem != "block").flat_map(
            |(path, device)| {
                let attributes = device
                    .attributes
                    .failures()
                    .map(move |(name, cause)| format!("{path}/{name}: {cause}"));
                attributes.chain(device.hung.then(|| format!("{path}: it did not answer")))
            },
        );
    whole.chain(devices).collect()
}

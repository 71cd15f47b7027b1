//! Comparing a host's hardware with what its class expects.

use muster_assisted_api::hardware::Hardware;
use muster_assisted_api::resources::ExpectedHardware;
use muster_assisted_api::{quantity, text};

use crate::{Outcome, Validation};

/// What one AgentClassification expects of a host that is, or may be, of its class.
#[derive(Clone, Debug)]
pub struct Expectation {
    /// The AgentClassification.
    pub class: String,
    /// `None` until its query has run on this host.
    pub hardware: Option<ExpectedHardware>,
}

/// The parts of a machine, in words that are the same for every machine of its kind.
pub fn hardware_of(hardware: &Hardware) -> ExpectedHardware {
    let list = |parts: Vec<String>| {
        let mut parts = Vec::from_iter(parts.iter().map(|part| text::plain(part.trim())));
        parts.sort();
        Some(parts)
    };
    let gibibytes = |bytes: u64| format!("{:.0} GiB", bytes as f64 / f64::from(1 << 30));
    let dimms = hardware.details.dimms.iter();
    let mut memory = Vec::from_iter(
        dimms.map(|dimm| format!("{} in {}", gibibytes(dimm.size_bytes), dimm.slot)),
    );
    if memory.is_empty() {
        memory.push(gibibytes(hardware.memory.physical_bytes.unsigned_abs()));
    }
    let disks = hardware.disks.iter().filter(|disk| {
        !disk.is_shared()
            && disk.drive_type != "ODD"
            && disk.details.transport != "usb"
            && disk.size_bytes > 0
    });
    let ports = hardware.interfaces.iter().filter(|port| {
        !port.vendor.is_empty() && !port.details.bmc_link && !port.details.virtual_function
    });
    let wired = ports.clone().filter(|port| !port.details.neighbors.is_empty());
    ExpectedHardware {
        cpus: list(vec![format!("{} of {}", hardware.cpu.count, hardware.cpu.model_name)]),
        memory: list(memory),
        disks: list(
            disks
                .map(|disk| format!("{} {}", quantity::decimal(disk.size_bytes), disk.drive_type))
                .collect(),
        ),
        nics: list(ports.map(|port| format!("{}:{}", port.vendor, port.product)).collect()),
        gpus: list(
            hardware
                .gpus
                .iter()
                .map(|gpu| format!("{}:{}", gpu.vendor_id, gpu.device_id))
                .collect(),
        ),
        switch_ports: list(wired.map(|port| port.name.clone()).collect()),
    }
}

/// The items of `all` that `other` lacks, counting those that come several times.
fn surplus<'a>(all: &'a [String], other: &[String]) -> Vec<&'a str> {
    let mut left = Vec::from_iter(all.iter().map(|item| item.trim()));
    for item in other {
        left.iter().position(|it| *it == item.trim()).map(|at| left.remove(at));
    }
    left
}

fn differences(expected: &ExpectedHardware, found: &ExpectedHardware) -> Vec<String> {
    let kinds = [
        ("CPUs", &expected.cpus, &found.cpus),
        ("memory", &expected.memory, &found.memory),
        ("disks", &expected.disks, &found.disks),
        ("NICs", &expected.nics, &found.nics),
        ("GPUs", &expected.gpus, &found.gpus),
        ("links to a switch", &expected.switch_ports, &found.switch_ports),
    ];
    let mut all = Vec::new();
    for (kind, expected, found) in kinds {
        let Some((expected, found)) = expected.as_ref().zip(found.as_ref()) else { continue };
        for (word, items) in
            [("missing", surplus(expected, found)), ("unexpected", surplus(found, expected))]
        {
            all.extend((!items.is_empty()).then(|| format!("{word} {kind}: {}", items.join(", "))));
        }
    }
    all
}

pub(super) fn validate(hardware: &Hardware, expectations: &[Expectation]) -> Option<Validation> {
    let found = expectations.first().map(|_| hardware_of(hardware))?;
    let objection = |Expectation { class, hardware }: &Expectation| {
        let Some(expected) = hardware else {
            return Some((
                Outcome::Pending,
                format!("the query of the AgentClassification {class} has yet to run"),
            ));
        };
        let all = Some(differences(expected, &found)).filter(|all| !all.is_empty())?.join(", and ");
        let message = format!(
            "the host differs from its class {class}, with {all}; mend it and boot it again, or change that AgentClassification"
        );
        Some((Outcome::Failure, text::plain(&message)))
    };
    let passed = (Outcome::Success, "The host has the hardware that its class expects".into());
    let (status, message) = expectations.iter().find_map(objection).unwrap_or(passed);
    Some(Validation { id: "hardware-as-expected".into(), status, message })
}

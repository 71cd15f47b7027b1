//! Whether the system in an image can run on a host. The live image runs there, which proves nothing about another.

use muster_assisted_api::hardware::{Disk, Hardware, Interface};
use muster_assisted_api::orders::FirstBootKind;
use muster_assisted_api::record::{FirstBootTool, ImageCheck, SystemFacts};

use crate::{Outcome, Profile, Request, Validation};

pub(crate) const OVERRIDDEN: &str = "a check is overridden, although";

enum Finding {
    Good(&'static str),
    /// What is not known, which holds nothing back.
    Unknown(&'static str),
    /// The cause, and what would mend it.
    Bad(String),
}

pub(super) fn validate(
    system: &SystemFacts,
    profile: &Profile,
    request: &Request,
    hardware: &Hardware,
    disks: &[&Disk],
) -> Vec<Validation> {
    let drivers = disks.iter().map(|disk| disk_driver(system, disk));
    let findings = [
        ("image-architecture", ImageCheck::Architecture, Some(architecture(system, hardware))),
        ("image-first-boot", ImageCheck::FirstBoot, Some(first_boot(system, profile.first_boot))),
        (
            "image-disk-driver",
            ImageCheck::Drivers,
            drivers.min_by_key(|it| !matches!(it, Finding::Bad(_))),
        ),
        ("image-nic-drivers", ImageCheck::Drivers, Some(nic_drivers(system, hardware))),
    ];
    let judge = |(id, check, finding): (&str, ImageCheck, Option<Finding>)| {
        let is_allowed = profile.skipped_checks.contains(&check)
            || check == ImageCheck::Drivers && request.allow_missing_drivers;
        let (status, message) = match finding? {
            Finding::Good(text) => (Outcome::Success, text.into()),
            Finding::Unknown(what) => (Outcome::Success, format!("It is unknown {what}")),
            Finding::Bad(why) if is_allowed => (
                Outcome::Success,
                format!("{OVERRIDDEN} {}", why.split("; ").next().unwrap_or_default()),
            ),
            Finding::Bad(why) => (Outcome::Failure, format!("{why}, or {}", to_override(check))),
        };
        Some(Validation { id: id.into(), status, message })
    };
    findings.into_iter().filter_map(judge).collect()
}

/// Why no host can install `profile`, if its image cannot consume its `firstBoot`.
pub fn first_boot_objection(profile: &Profile) -> Option<String> {
    match first_boot(&profile.image.as_ref().ok()?.system, profile.first_boot) {
        Finding::Bad(why) if !profile.skipped_checks.contains(&ImageCheck::FirstBoot) => {
            Some(format!("{why}, or {}", to_override(ImageCheck::FirstBoot)))
        }
        _ => None,
    }
}

pub(super) fn to_override(check: ImageCheck) -> &'static str {
    match check {
        ImageCheck::Architecture => "add architecture to the profile's spec.skipChecks",
        ImageCheck::FirstBoot => "add first-boot to the profile's spec.skipChecks",
        ImageCheck::Mirror => "add mirror to the profile's spec.skipChecks",
        ImageCheck::Drivers => "set spec.allowMissingDrivers",
    }
}

fn architecture(system: &SystemFacts, hardware: &Hardware) -> Finding {
    let host = hardware.cpu.architecture.as_str();
    match system.architecture.as_deref().filter(|_| !host.is_empty()) {
        None => Finding::Unknown("which processors the image is for"),
        Some(image) if image == host || (image, host) == ("i686", "x86_64") => {
            Finding::Good("The image is built for the host's processors")
        }
        Some(image) => Finding::Bad(format!(
            "the image is built for {image} and the host is {host}, so it could not boot; name one for {host} in the profile's spec.image or spec.arm64Image"
        )),
    }
}

fn first_boot(system: &SystemFacts, kind: FirstBootKind) -> Finding {
    let (name, tool, other) = match kind {
        FirstBootKind::CloudInit => {
            ("cloud-init", system.cloud_init, ("ignition", system.ignition))
        }
        FirstBootKind::Ignition => ("Ignition", system.ignition, ("cloud-init", system.cloud_init)),
        FirstBootKind::None => return Finding::Good("The profile gives no first-boot data"),
    };
    let cause = match (tool, kind) {
        (None, _) => return Finding::Unknown("whether the image reads the first-boot data"),
        (Some(FirstBootTool::Present), _) => {
            return Finding::Good("The image reads the first-boot data");
        }
        (Some(FirstBootTool::Absent), _) => format!("the image has no {name}"),
        (Some(FirstBootTool::Disabled), _) => format!("{name} is switched off in the image"),
        (Some(FirstBootTool::LooksElsewhere), FirstBootKind::CloudInit) => {
            "the image's cloud-init has no NoCloud in its datasource_list".into()
        }
        (Some(FirstBootTool::LooksElsewhere), _) => {
            "the image's Ignition is not set up to read a config from a boot or OEM partition"
                .into()
        }
    };
    let remedy = match other {
        (other, Some(FirstBootTool::Present)) => {
            format!("change the profile's firstBoot to {other}")
        }
        _ => "use the system's generic or bare-metal image".into(),
    };
    Finding::Bad(format!("{cause}, so the host would get no name, key or network; {remedy}"))
}

fn lists(drivers: &str, module: &str) -> bool {
    drivers.split(' ').any(|driver| driver == module)
}

/// What the image lacks of `module`, if that is known.
fn lack(system: &SystemFacts, module: &str) -> Option<String> {
    if system.drivers.as_deref().is_some_and(|drivers| !lists(drivers, module)) {
        return Some(format!("the image has no driver {module}"));
    }
    let needs_firmware = system.drivers_without_firmware.iter().any(|driver| driver == module);
    needs_firmware.then(|| format!("the image has no firmware for the driver {module}"))
}

fn disk_driver(system: &SystemFacts, disk: &Disk) -> Finding {
    let (modules, early) = (&disk.details.modules, system.boot_drivers.as_deref());
    let late = || {
        let module = modules.iter().find(|module| early.is_some_and(|it| !lists(it, module)))?;
        Some(format!("the image's initramfs has no driver {module}"))
    };
    match modules.iter().find_map(|module| lack(system, module)).or_else(late) {
        Some(cause) => Finding::Bad(format!(
            "{cause}, so it would not find its root on {}; use an image that has it",
            disk.describe()
        )),
        None if modules.is_empty() => Finding::Unknown("which driver the disk needs"),
        None if early.is_none() => Finding::Unknown("whether the image can boot from the disk"),
        None => Finding::Good("The image has the disk's driver"),
    }
}

fn nic_drivers(system: &SystemFacts, hardware: &Hardware) -> Finding {
    if system.drivers.is_none() {
        return Finding::Unknown("whether the image has the NICs' drivers");
    }
    let is_active = |nic: &Interface| {
        !(nic.ip_v4_addresses.is_empty()
            && nic.ip_v6_addresses.is_empty()
            && nic.details.member_of.is_empty())
    };
    // A VLAN has the MAC of the port that carries it.
    let is_in_use = |nic: &&Interface| {
        let mut same = hardware.interfaces.iter().filter(|it| it.mac_address == nic.mac_address);
        !nic.details.bmc_link && same.any(is_active)
    };
    let lacking = hardware.interfaces.iter().filter(is_in_use).find_map(|nic| {
        // The first release's agent tells only the driver, whose module has the same name on all but Xen.
        let driver = &nic.details.driver;
        let fallback = (nic.details.modules.is_empty() && !["", "vif"].contains(&driver.as_str()))
            .then(|| driver.replace('-', "_"));
        let cause = nic.details.modules.iter().chain(&fallback).find_map(|it| lack(system, it))?;
        Some(format!(
            "{cause}, so the NIC {} ({}) would not work; use an image that has it",
            nic.name, nic.mac_address
        ))
    });
    lacking
        .map_or(Finding::Good("The image has a driver for each NIC that is in use"), Finding::Bad)
}

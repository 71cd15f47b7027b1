//! Checks of a host against what it is asked to become, under upstream's ids where upstream has one.

use super::phase::is_connected;
use super::{expectation, mirror, system};
use crate::{Context, Host, ImageFacts, Minimum, Outcome, Profile, Rejection, Request, Validation};
use muster_assisted_api::hardware::{Disk, Hardware};
use muster_assisted_api::inventory::Signature;
use muster_assisted_api::orders::FirstBootKind;
use muster_assisted_api::{hostname, quantity, rest};

/// Firmware keeps some RAM for itself, so a host is allowed to fall short by this much.
const MEMORY_SLACK: u64 = 100 << 20;

pub(crate) const NOT_CONNECTED: &str =
    "the host is not connected; boot it from the discovery image, and look at its console";

fn validation(id: &str, result: Result<&str, Rejection>) -> Validation {
    let status = if result.is_ok() { Outcome::Success } else { Outcome::Failure };
    Validation { id: id.into(), status, message: result.map_or_else(|why| why.0, str::to_owned) }
}

/// The heading that upstream files `check` under.
pub(super) fn category(check: &Validation) -> &'static str {
    if matches!(check.id.as_str(), "connected" | "static-network-current") {
        "network"
    } else {
        "hardware"
    }
}

/// What a host is checked against, as far as that is known yet.
pub(super) struct Target<'a> {
    pub(super) hostname: &'a str,
    pub(super) minimum: Minimum,
    pub(super) profile: Option<&'a Profile>,
    pub(super) disk: Option<&'a Disk>,
    pub(super) mirror: Option<&'a Disk>,
}

fn require(holds: bool, passed: &str, failed: impl FnOnce() -> String) -> Result<&str, Rejection> {
    if holds { Ok(passed) } else { Err(Rejection(failed())) }
}

pub(super) fn validate(
    host: &Host,
    request: &Request,
    context: &Context,
    target: &Target<'_>,
) -> Vec<Validation> {
    let silent = || NOT_CONNECTED.into();
    let mut checks = vec![validation(
        "connected",
        require(is_connected(&host.record, context), "The host is connected", silent),
    )];
    let Some(hardware) = host.hardware.as_ref().filter(|_| host.record.inventory_is_current) else {
        let message = "the host has not reported its hardware since it booted".into();
        checks.push(Validation { id: "has-inventory".into(), status: Outcome::Pending, message });
        return checks;
    };
    let mut check = |id, result| checks.push(validation(id, result));
    check("has-inventory", Ok("The host has reported its hardware"));

    let knows = |step| host.record.enrolment.as_ref().is_some_and(|it| it.knows(step));
    let foreign = || {
        "this agent is not Muster's: it can report hardware, and cannot write Muster's images. Boot the host from \
        the InfraEnv's ISO, and delete this Agent".into()
    };
    let needs = [
        (
            target.profile.is_some_and(|profile| profile.has_kernel_arguments),
            rest::step::IMAGE_FILES,
            "set the profile's kernel arguments",
        ),
        (
            host.record.binding.as_ref().is_some_and(|binding| binding.takes_programs),
            rest::step::KEPT_ROUTE,
            "let it take its cluster's programs",
        ),
        (
            target.profile.is_some_and(|profile| profile.has_resident),
            rest::step::KEPT_ROUTE,
            "give it a resident",
        ),
        (target.mirror.is_some(), rest::step::MIRROR, "write a mirror"),
    ];
    let lack = needs.into_iter().find(|(is_needed, step, _)| *is_needed && !knows(step));
    let outdated = lack.map(|(.., job)| {
        Rejection(format!(
            "the host booted an ISO that is too old to {job}; boot it from a new download"
        ))
    });
    check(
        "compatible-agent",
        require(knows(rest::step::INSTALL), "The agent can install", foreign)
            .and_then(|passed| outdated.map_or(Ok(passed), Err)),
    );

    let has_disk = hardware.disks.iter().any(Disk::is_nameable);
    let diskless =
        || "the host has no eligible disk; status.inventory.disks gives the reasons".into();
    check("has-min-valid-disks", require(has_disk, "The host has an eligible disk", diskless));

    check(
        "hostname-valid",
        hostname::check(target.hostname)
            .map(|()| "The hostname is valid")
            .map_err(|why| why.to_string().into()),
    );
    let taken = |rival| {
        format!(
            "the hostname {} is also that of {rival}; set spec.hostname to another",
            target.hostname
        )
    };
    check(
        "hostname-unique",
        context
            .hostname_rival
            .as_ref()
            .map(taken)
            .map(Rejection)
            .map_or(Ok("The hostname is unique"), Err),
    );

    if let Some(wanted) = &context.static_network {
        let is_taken =
            hardware.static_network.as_ref().is_some_and(|taken| taken.digest == wanted.digest);
        let stale = || {
            format!(
                "the host booted an ISO without the present NMStateConfig {}; boot it from a new download",
                wanted.name
            )
        };
        check("static-network-current", require(is_taken, "The host has its NMStateConfig", stale));
    }

    let (cpus, least) = (hardware.cpu.count, target.minimum.cpus);
    let few = || format!("the host has {cpus} CPUs, and its role needs {least}");
    check("has-cpu-cores-for-role", require(cpus >= least, "The host has enough CPUs", few));

    let (memory, least) =
        (u64::try_from(hardware.memory.physical_bytes).unwrap_or(0), target.minimum.memory_bytes);
    let little =
        || format!("the host has {} MiB of RAM, and its role needs {}", memory >> 20, least >> 20);
    check(
        "has-memory-for-role",
        require(memory + MEMORY_SLACK >= least, "The host has enough RAM", little),
    );

    let disks = Vec::from_iter(target.disk.into_iter().chain(target.mirror));
    if let Some(Profile { image: Ok(image), first_boot, .. }) =
        target.profile.filter(|_| !disks.is_empty())
    {
        let needed = image.min_disk_bytes + target.mirror.map_or(0, |_| mirror::RESERVED_BYTES);
        let needed = needed.max(target.minimum.disk_bytes);
        check(
            "image-suits-host",
            disks
                .iter()
                .try_for_each(|disk| suits(image, disk, hardware, needed))
                .map(|()| "The image suits the host"),
        );
        let clash =
            clash(image, *first_boot, &disks, hardware).filter(|_| !request.allow_label_clash);
        check(
            "no-label-clash",
            clash
                .map(Rejection)
                .map_or(Ok("No other disk can be mistaken for the new system"), Err),
        );
    }
    if let Some(profile @ Profile { image: Ok(image), .. }) = target.profile {
        checks.extend(system::validate(&image.system, profile, request, hardware, &disks));
    }
    checks.extend(expectation::validate(hardware, &context.expectations));
    checks
}

fn suits(
    image: &ImageFacts,
    disk: &Disk,
    hardware: &Hardware,
    needed: u64,
) -> Result<(), Rejection> {
    if disk.size_bytes < needed {
        return Err(Rejection(format!(
            "{} is smaller than the {} needed; choose another",
            disk.describe(),
            quantity::decimal(needed)
        )));
    }
    if disk.logical_sector_size != 0 && disk.logical_sector_size != image.sector_size {
        return Err(Rejection(format!(
            "{} has {}-byte sectors, and the image was made for {}; use the image's variant for that sector size",
            disk.describe(),
            disk.logical_sector_size,
            image.sector_size
        )));
    }
    let mode = &hardware.boot.current_boot_mode;
    if !mode.is_empty() && !image.boot_modes.is_empty() && !image.boot_modes.contains(mode) {
        let modes = image.boot_modes.join(" or ");
        return Err(Rejection(format!(
            "the host booted by {mode}, and the image boots only by {modes}; change its boot mode"
        )));
    }
    Ok(())
}

/// An installed system finds its filesystems and its seed by label or UUID, on whichever disk answers first.
fn clash(
    image: &ImageFacts,
    first_boot: FirstBootKind,
    chosen: &[&Disk],
    hardware: &Hardware,
) -> Option<String> {
    let shared =
        |old: &Signature| old.clash(&image.signatures, first_boot == FirstBootKind::CloudInit);
    let others = hardware.disks.iter().filter(|disk| !chosen.contains(disk));
    others.into_iter().find_map(|disk| {
        let name = disk.contents.as_ref()?.signatures.iter().find_map(shared)?;
        Some(format!(
            "{} holds a filesystem with the {name}, which the new system could take for its own; name that disk in \
             spec.erase.disks, remove it, or set spec.allowLabelClash",
            disk.describe()
        ))
    })
}

//! Hosts and their troubles, in the command line's terms.

use muster_assisted_api::{quantity, text};
use muster_lifecycle::operator::{DiskView, HostSummary};
use muster_lifecycle::{Contact, ContactState};

/// The service words each way out as a field of the Agent. Here it is a command or a flag.
const TERMS: [(&str, &str); 17] = [
    ("set spec.approved to false and then to true by hand", "approve it again"),
    ("to call that off, set spec.approved to false", "`muster host withdraw` calls that off"),
    ("to use it again, remove spec.retire", "to use it again, approve or reinstall it"),
    ("named in spec.erase.disks", "named to `muster host retire`"),
    ("set spec.approved to false and then to true", "approve it again"),
    ("set spec.approved to true", "approve it"),
    ("set spec.replaceInstallID to that id", "reinstall it"),
    ("set spec.role", "approve it with --role"),
    ("set spec.installProfileRef", "approve it with --profile"),
    ("set spec.allowLabelClash", "approve it with --allow-label-clash"),
    ("set spec.allowMissingDrivers", "approve it with --allow-missing-drivers"),
    ("name that disk in spec.erase.disks", "erase that disk with `muster host retire`"),
    ("spec.erase.disks", "--disk"),
    ("spec.installation_disk_id", "--disk"),
    ("spec.hostname", "--hostname"),
    ("spec.mirrorDisk ", "--mirror-disk "),
    ("status.inventory.disks", "`muster host describe`"),
];

pub(super) fn sentence(message: &str) -> String {
    let message = match message.split_once("set spec.installGeneration") {
        Some((cause, _)) => format!("{cause}use `muster host retry` or `muster host reinstall`"),
        None => message.into(),
    };
    text::plain(&TERMS.iter().fold(message, |text, (theirs, ours)| text.replace(theirs, ours)))
}

/// What a host waits for, without the ways out.
pub(super) fn causes(host: &HostSummary) -> String {
    let cause = |wait: &String| {
        let first =
            wait.split(';').next().unwrap_or_default().split(". ").next().unwrap_or_default();
        first.trim_start_matches("the host is ").trim_start_matches("the host has ").to_owned()
    };
    let causes = Vec::from_iter(host.waits.iter().map(cause));
    let unassigned = ["no role", "no InstallProfile is named"];
    if causes.iter().any(|it| it == unassigned[1]) {
        let others = causes.iter().map(String::as_str).filter(|it| !unassigned.contains(it));
        return match Vec::from_iter(others)[..] {
            [] => "a pool to take it, or a profile".into(),
            ref others => others.join(", "),
        };
    }
    causes.join(", ")
}

pub(super) fn state(host: &HostSummary) -> String {
    match host.percent {
        Some(percent) => format!("{} {percent}%", host.standing),
        None => host.standing.to_string(),
    }
}

pub(super) fn image(host: &HostSummary) -> Option<String> {
    let image = host.image.as_ref()?;
    Some(
        image.profile.clone() + if image.is_up_to_date == Some(false) { " (outdated)" } else { "" },
    )
}

/// When a host that is not in the live image reported its disks.
pub(super) fn dated(host: &HostSummary) -> Option<String> {
    let time = host.inventory_time.filter(|_| !host.is_connected)?;
    Some(format!("{time}, when it last reported its disks; they may have changed since"))
}

pub(super) fn contact(host: &HostSummary) -> String {
    host.contact.as_ref().map_or(String::new(), |Contact { state, time }| match state {
        ContactState::Connected => format!("the discovery image is connected, since {time}"),
        ContactState::Silent => format!("the discovery image has been silent since {time}"),
        ContactState::Left => format!("the discovery image left for the disk at {time}"),
        ContactState::InstalledSystem => format!("the installed system called back at {time}"),
        ContactState::Node => format!("its Node was Ready at {time}"),
    })
}

pub(super) fn short_id(host: &HostSummary) -> String {
    host.id.chars().take(8).collect()
}

/// Enough to find the machine in the rack.
pub(super) fn name(host: &HostSummary) -> String {
    text::plain(&match host.serial.as_str() {
        "" => format!("{} (id {})", host.hostname, short_id(host)),
        serial => format!("{} (serial {serial})", host.hostname),
    })
}

pub(super) fn disk(disk: &DiskView) -> String {
    let (key, value) =
        if disk.serial.is_empty() { ("id", &disk.id) } else { ("serial", &disk.serial) };
    let size = quantity::decimal(disk.size_bytes);
    let kind = [size.as_str(), &disk.drive_type, &disk.model].join(" ");
    format!("{}: {}, {key} {value}", disk.name, kind.trim())
}

/// Puts `w2` before `w10`.
pub(super) fn sort_key(hostname: &str) -> (String, usize, String) {
    let stem = hostname.trim_end_matches(|c: char| c.is_ascii_digit());
    (stem.into(), hostname.len(), hostname.into())
}

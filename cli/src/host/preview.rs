//! What a decision would do, for the one who must agree to it.

use muster_lifecycle::operator::{DiskView, Power, Proposal};

use super::words;
use crate::output::count;
use crate::table::{self, indented};

pub(super) fn text(proposal: &Proposal) -> String {
    let mut rows = Vec::new();
    let mut add = |verb: &str, what: String| rows.push([verb.to_owned(), what]);
    let Proposal { erases, erases_later, may_erase, keeps, host, .. } = proposal;
    for (verb, disks) in [
        ("ERASES", erases),
        ("THEN ERASES", erases_later),
        ("MAY ERASE", may_erase),
        ("keeps", keeps),
    ] {
        for disk in disks.iter().filter(|disk| disk.drive_type != "ODD") {
            add(verb, words::disk(disk));
            match &disk.loses {
                None => add("", format!("which holds {}", disk.holds)),
                Some(rest) => add("", format!("but for what is kept, and so loses {rest}")),
            }
            disk.kept_partitions.iter().for_each(|it| add("keeps", format!("its {}", it.words)));
            for partition in &disk.no_longer_kept {
                add("ALSO ERASES", format!("its {}, which was to be kept", partition.words));
            }
        }
    }
    if let Some(maintenance) = &host.maintenance {
        add("IN MAINTENANCE", format!("since {}: {}", maintenance.since, maintenance.reason));
    }
    if let Some(time) = words::dated(host) {
        add("as of", time);
    }
    if let Some((profile, hostname)) = proposal.profile.as_ref().zip(proposal.hostname.as_ref()) {
        let role = proposal.role.as_deref().unwrap_or_default();
        add("installs", format!("{profile}, as the {role} {hostname}"));
    }
    match proposal.power {
        Some(Power::OffWhenErased) => add("switches", "the machine off afterwards".into()),
        Some(_) => add("RESTARTS", "the machine into the ISO, after asking it to shut down".into()),
        None => {}
    }
    proposal.notes.iter().for_each(|note| add("note", words::sentence(note)));
    proposal.waits.iter().for_each(|wait| add("waits", words::sentence(wait)));
    format!("{}\n{}", words::name(&proposal.host), indented(&table::headless(rows)))
}

/// In a long preview, the last line is the one that is read.
pub(super) fn total(proposals: &[Proposal]) -> String {
    let disks: Vec<&DiskView> =
        proposals.iter().flat_map(|it| it.erases.iter().chain(&it.erases_later)).collect();
    let used = disks.iter().filter(|disk| !disk.is_blank).count();
    let restarts = proposals.iter().filter(|it| it.power == Some(Power::RestartIntoIso)).count();
    let mut line =
        format!("{}: {} to erase", count(proposals.len(), "host"), count(disks.len(), "disk"));
    if !disks.is_empty() {
        line += &if used == 0 { ", all blank".into() } else { format!(", {used} NOT BLANK") };
    }
    let kept: usize = disks.iter().map(|disk| disk.kept_partitions.len()).sum();
    if kept > 0 {
        line += &format!("; {} to keep", count(kept, "partition"));
    }
    let lost: usize = disks.iter().map(|disk| disk.no_longer_kept.len()).sum();
    if lost > 0 {
        line += &format!("; {} NO LONGER KEPT", count(lost, "partition"));
    }
    let spares = proposals.iter().filter(|it| !it.may_erase.is_empty()).count();
    if spares > 0 {
        let later =
            format!("up to {} to erase when a pool takes them", count(spares, "blank disk"));
        line = match disks.len() {
            0 => format!("{}: {later}", count(proposals.len(), "host")),
            _ => format!("{line}; {later}"),
        };
    }
    if restarts > 0 {
        line += &format!("; {} to restart", count(restarts, "machine"));
    }
    line + ".\n"
}

//! What an install is given for its resident, and how much of a resident's report is kept.

use muster_assisted_api::config::Secret;
use muster_assisted_api::orders::BundleFile;
use muster_assisted_api::resident::{SystemReport, UNIT};
use muster_assisted_api::text;

/// The largest enclosures hold about a hundred disks.
pub(crate) const MAX_PARTS: usize = 256;
const MAX_FAULTS: usize = 8;
const LONGEST_NAME: usize = 200;

/// Its unit, and the script that takes it from the service. `is_hosted` has it carry the API server's connections.
pub fn files(is_hosted: bool) -> Vec<BundleFile> {
    let file = |path: &str, contents| BundleFile {
        path: path.into(),
        mode: 0o644,
        contents: Secret::new(contents),
    };
    let mut files = vec![
        file(&format!("/etc/systemd/system/{UNIT}"), include_str!("resident/unit.service")),
        file("/etc/muster/resident/fetch", include_str!("resident/fetch")),
    ];
    files.extend(is_hosted.then(|| file("/etc/muster/resident/tunnel", "\n")));
    files
}

/// `report`, cut to what a record may hold.
pub fn bounded(mut report: SystemReport) -> SystemReport {
    let name =
        |text: &mut String| *text = text::plain(&text[..text.floor_char_boundary(LONGEST_NAME)]);
    report.disks.truncate(MAX_PARTS);
    report.links.truncate(MAX_PARTS);
    report.arrays.truncate(MAX_PARTS);
    report.arrays.iter_mut().for_each(|array| name(&mut array.name));
    for disk in &mut report.disks {
        disk.faults.truncate(MAX_FAULTS);
        disk.faults.iter_mut().chain([&mut disk.id]).for_each(name);
    }
    report.links.iter_mut().chain([&mut report.boot_id, &mut report.kernel]).for_each(name);
    report
        .cannot_return
        .iter_mut()
        .chain(&mut report.failure)
        .for_each(|why| *why = text::plain(why));
    report
}

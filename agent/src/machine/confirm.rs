//! Opening the chosen disk, and no other.

use std::path::Path;

use muster_assisted_api::inventory::Disk;
use muster_assisted_api::orders::{Found, Warrant};
use muster_assisted_api::pin::DiskIdentity;
use muster_writer::contents::{self, Contents};
use muster_writer::disk::ReadDisk;
use muster_writer::{ConfirmedDisk, DeviceNumber};

use crate::inventory;
use crate::service::Fault;

/// Opens the disk that `warrant` covers, and gives what it holds.
///
/// It also opens that disk if it holds the install `own` already; the caller must then leave it as it is.
pub(super) fn open(
    warrant: &Warrant,
    own: Option<&str>,
    disks: &[Disk],
) -> Result<(ConfirmedDisk, Contents), Fault> {
    let refuse = |why: String| Fault::Final(format!("nothing was written: {why}"));
    let pinned = &warrant.disk;
    let disk = pinned
        .identity
        .find(disks)
        .ok_or_else(|| refuse(format!("the disk {} is not there", pinned.id)))?;
    let eligibility = &disk.installation_eligibility;
    if !eligibility.eligible {
        return Err(refuse(format!(
            "{} is not eligible: {}",
            disk.path,
            eligibility.not_eligible_reasons.join("; ")
        )));
    }
    let mut held = None;
    let opened = ConfirmedDisk::open(Path::new(&disk.path), |device, number| {
        let (found, contents) = examine(device, number, own)?;
        let is_own = own.is_some()
            && found.contents.install_id.as_deref() == own
            && pinned.identity.matches(&found.identity);
        held = Some(contents);
        if is_own { Ok(()) } else { warrant.covers(&found).map_err(|refusal| refusal.to_string()) }
    });
    let opened = opened.map_err(|error| refuse(error.to_string()))?;
    Ok((opened, held.ok_or_else(|| refuse("the disk was not examined".into()))?))
}

/// Asks the open device itself which it is: its name may have gone to another since the survey.
fn examine(
    device: &dyn ReadDisk,
    number: Option<DeviceNumber>,
    own: Option<&str>,
) -> Result<(Found, Contents), String> {
    let number = number.map(|number| rustix::fs::makedev(number.major, number.minor));
    let described = number.and_then(inventory::describe_disk).ok_or("it is not a whole disk")?;
    let unreadable = |error| format!("it cannot be read: {error}");
    let mut contents = contents::probe(device).map_err(unreadable)?;

    // The first sector is written last. Without it, our own mark or a bare table is a write that a power cut ended.
    let mut first_sector = vec![0; device.sector_size() as usize];
    device.read_at(&mut first_sector, 0).map_err(unreadable)?;
    if first_sector.iter().all(|byte| *byte == 0)
        && own.is_some()
        && contents.install_id.as_deref() == own
    {
        (contents.install_id, contents.head_is_blank) = (None, true);
    }
    let identity = DiskIdentity { size_bytes: device.size(), ..DiskIdentity::from(&described) };
    Ok((
        Found {
            identity,
            contents: inventory::wire_contents(&contents),
            head_is_blank: contents.head_is_blank,
        },
        contents,
    ))
}

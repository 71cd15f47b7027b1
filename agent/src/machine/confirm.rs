//! Opening the chosen disk, and no other.

use std::path::Path;

use anyhow::{Context, anyhow, bail};
use muster_assisted_api::inventory::Disk;
use muster_assisted_api::orders::{Found, Warrant};
use muster_assisted_api::pin::DiskIdentity;
use muster_writer::contents::{self, Contents};
use muster_writer::disk::ReadDisk;
use muster_writer::{ConfirmedDisk, DeviceNumber};

use crate::inventory;

/// An open disk, its entry in the inventory, and what it held when it was opened.
pub struct Opened {
    pub disk: ConfirmedDisk,
    pub chosen: Disk,
    pub held_before: Contents,
}

/// Opens the disk that `warrant` covers.
///
/// It also opens that disk if it holds the install `own` already; the caller must then leave it as it is, unless the
/// other disk of its mirror is unfinished.
pub fn open(warrant: &Warrant, own: Option<&str>, disks: &[Disk]) -> anyhow::Result<Opened> {
    let pinned = &warrant.disk;
    let disk = pinned
        .identity
        .find(disks)
        .with_context(|| format!("the disk {} is not there", pinned.id))?;
    let eligibility = &disk.installation_eligibility;
    if !eligibility.eligible && !disk.details.may_be_named {
        bail!("{} is not eligible: {}", disk.path, eligibility.not_eligible_reasons.join("; "));
    }
    let mut held = None;
    let opened = ConfirmedDisk::open(Path::new(&disk.path), |device, number| {
        let (found, contents) = examine(device, number).map_err(|error| error.to_string())?;
        let is_own = own.is_some()
            && found.contents.install_id.as_deref() == own
            && pinned.identity.matches(&found.identity);
        held = Some(contents);
        if is_own { Ok(()) } else { warrant.covers(&found).map_err(|refusal| refusal.to_string()) }
    });
    Ok(Opened {
        disk: opened?,
        chosen: disk.clone(),
        held_before: held.context("the disk was not examined")?,
    })
}

/// Asks the open device itself which it is: its name may have gone to another since the survey.
fn examine(
    device: &dyn ReadDisk,
    number: Option<DeviceNumber>,
) -> anyhow::Result<(Found, Contents)> {
    let number = number.map(|number| rustix::fs::makedev(number.major, number.minor));
    let described = number.and_then(inventory::describe_disk).context("it is not a whole disk")?;
    let unreadable = |error| anyhow!("it cannot be read: {error}");
    let contents = contents::probe(device).map_err(unreadable)?;

    let mut first_sector = vec![0; device.sector_size() as usize];
    device.read_at(&mut first_sector, 0).map_err(unreadable)?;
    let head_is_blank = is_unfinished(&first_sector, &contents);
    let identity = DiskIdentity { size_bytes: device.size(), ..DiskIdentity::from(&described) };
    Ok((Found { identity, contents: inventory::wire_contents(&contents), head_is_blank }, contents))
}

/// The first sector is written last, so a power cut can leave the rest of the first MiB without it. Several
/// filesystems leave that sector empty too, and those are somebody's.
fn is_unfinished(first_sector: &[u8], contents: &Contents) -> bool {
    let is_bare = contents.signatures.iter().all(|signature| signature.kind == "gpt");
    contents.head_is_blank || (is_bare && first_sector.iter().all(|byte| *byte == 0))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;
    use std::process::Command;

    use muster_writer::contents::{DiskReader, probe};

    #[test]
    fn a_table_without_its_first_sector_is_unfinished_and_a_filesystem_is_not() {
        for (maker, argument, expected) in
            [("sgdisk", "--new=1:0:0", true), ("mkfs.ext4", "-q", false)]
        {
            let file = tempfile::NamedTempFile::new().unwrap();
            file.as_file().set_len(16 << 20).unwrap();
            assert!(
                Command::new(maker)
                    .arg(argument)
                    .arg(file.path())
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
            file.as_file().write_all_at(&[0; 512], 0).unwrap();
            let contents = probe(&DiskReader::open(file.path()).unwrap()).unwrap();
            assert_eq!(super::is_unfinished(&[0; 512], &contents), expected, "{maker}");
        }
    }
}

//! `spec.protectedDisks`, and the fields that ask to keep part of a disk. They count at any moment, also after a write
//! has been ordered, and taking one away gives no leave to write.

use muster_assisted_api::hardware::{Disk, Hardware};
use muster_assisted_api::pin::PinnedDisk;
use muster_assisted_api::text;

use super::{erasure, install};
use crate::{Context, Host, Notice, Rejection, Request};

/// Refuses a disk that the request protects.
pub(super) fn check_disk(disk: &Disk, protected: &[String]) -> Result<(), Rejection> {
    if protected.iter().any(|name| disk.has_name(name)) {
        return Err(format!(
            "{} is in spec.protectedDisks; choose another disk, or take it out",
            disk.describe()
        )
        .into());
    }
    Ok(())
}

/// Refuses a name that matches no disk. It may be misspelt, and then any disk may be the one that is meant.
pub(super) fn check_names(hardware: &Hardware, protected: &[String]) -> Result<(), Rejection> {
    let is_unknown = |name: &&String| !hardware.disks.iter().any(|disk| disk.has_name(name));
    protected.iter().find(is_unknown).map_or(Ok(()), |name| {
        Err(Rejection(format!(
            "{:?} in spec.protectedDisks matches no disk, so no disk is written; correct it from \
             status.inventory.disks, or take it out",
            text::plain(name)
        )))
    })
}

fn check_pin(pin: &PinnedDisk, hardware: &Hardware, protected: &[String]) -> Result<(), Rejection> {
    check_names(hardware, protected)?;
    pin.identity.find(&hardware.disks).map_or(Ok(()), |disk| check_disk(disk, protected))
}

/// Whether the pinned disk holds something that the request asks to keep. No approval covers that, so whoever takes
/// the field away, as an old manifest does, has approved nothing.
pub(super) fn keeps(
    pin: &PinnedDisk,
    hardware: &Hardware,
    request: &Request,
    context: &Context,
) -> bool {
    let is_guarded = request.holds.iter().chain(&context.holds).any(|hold| hold.guards_data())
        || check_pin(pin, hardware, &request.protected_disks).is_err();
    is_guarded && !pin.identity.find(&hardware.disks).is_some_and(Disk::is_blank)
}

/// Stops the install or the erasure of a disk that has been protected since it was ordered.
pub(super) fn stop_writes(host: &mut Host, request: &Request, context: &Context) -> Option<Notice> {
    let (hardware, record) = (host.hardware.as_ref()?, &mut host.record);
    let objection = |pin| check_pin(pin, hardware, &request.protected_disks).err();
    let pending =
        record.erasure().into_iter().flat_map(|it| &it.disks).filter(|it| it.is_pending());
    let to_erasure = pending.map(|it| &it.disk).find_map(objection);
    let to_install =
        record.running_install().and_then(|install| install.disks().find_map(objection));
    if let Some(Rejection(why)) = to_erasure {
        erasure::abandon(record, &why);
        return Some(Notice::warning(
            "EraseFailed",
            format!("The erasure is stopped, because {why}"),
        ));
    }
    install::cancel(record, &to_install?.0, context.now)
}

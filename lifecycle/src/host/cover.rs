//! Whether a request covers what a disk holds. Every install and every erasure passes here.

use muster_assisted_api::hardware::Disk;
use muster_assisted_api::pin::PinnedDisk;

use super::approval::APPROVE_AGAIN;
use super::choice;
use crate::Rejection;
use crate::managers::Editor;
use crate::{Authorisation, Basis, Context, DiskAction, Record, Request, Requester};

/// The leave that an edit by `editor` gives, before any disk is known.
pub(super) fn grant(editor: Option<&Editor>, context: &Context) -> Authorisation {
    let is_deliberate = editor.is_some_and(|editor| editor.is_deliberate);
    Authorisation {
        requester: context.requester(editor),
        time: context.now,
        basis: if is_deliberate { Basis::Seen } else { Basis::Unseen },
        ..Authorisation::default()
    }
}

/// Whether `basis` is enough for `disk`, whose fingerprint is not named.
pub(super) fn suffices(basis: Basis, disk: &Disk, context: &Context) -> bool {
    disk.is_blank()
        || match basis {
            Basis::PoolPolicy => true,
            Basis::Seen | Basis::Consent | Basis::Unrecorded => !context.requires_fingerprint,
            Basis::Unseen | Basis::Fingerprint => false,
        }
}

/// The leave to install on a disk and its mirror, if `given` and `request` together cover what each holds.
pub(super) fn install(
    given: Authorisation,
    disks: &[(&Disk, PinnedDisk)],
    is_debris: impl Fn(&Disk) -> bool,
    request: &Request,
    context: &Context,
) -> Result<Authorisation, Rejection> {
    let pins = disks.iter().map(|(_, pin)| pin.clone()).collect();
    let given = Authorisation { action: DiskAction::Install, disks: pins, ..given };
    let fields = [
        ("spec.diskFingerprint", &request.fingerprint),
        ("spec.mirrorDiskFingerprint", &request.mirror_fingerprint),
    ];
    let (mut is_any_named, mut needs_basis) = (false, false);
    for ((disk, _), (field, named)) in
        disks.iter().zip(fields).filter(|((disk, _), _)| !is_debris(disk))
    {
        let (name, fingerprint) = (disk.describe(), choice::fingerprint(disk).unwrap_or_default());
        let way_out = format!("set {field} to {fingerprint}");
        match named.as_deref().filter(|_| given.basis != Basis::PoolPolicy) {
            Some(named) if named == fingerprint => is_any_named = true,
            Some(_) => {
                return Err(Rejection(format!(
                    "{name} does not have the fingerprint that is named; look at status.inventory.disks, then {way_out}"
                )));
            }
            None if suffices(given.basis, disk, context) => needs_basis |= !disk.is_blank(),
            None if context.requires_fingerprint => {
                return Err(Rejection(format!(
                    "{name} is not blank, and the InfraEnv has requireDiskFingerprint; look at status.inventory.disks, then {way_out}"
                )));
            }
            None => {
                return Err(Rejection(format!(
                    "{name} is not blank, and the approval was given before it was seen, as one from a manifest or a pairing \
                 always is; look at status.inventory.disks, then {APPROVE_AGAIN} by hand, or {way_out}"
                )));
            }
        }
    }
    if is_any_named && !needs_basis {
        let requester = context.requester(request.editors.fingerprint.as_ref());
        return Ok(Authorisation { basis: Basis::Fingerprint, requester, ..given });
    }
    Ok(given)
}

/// The leave for the next install on the pinned `disks`: the approval's while that is unspent, and otherwise that of
/// whoever asks for another install.
pub(super) fn next_install(
    record: &Record,
    disks: &[(&Disk, PinnedDisk)],
    request: &Request,
    context: &Context,
) -> Result<Authorisation, Rejection> {
    let mark = disks.iter().find_map(|(disk, _)| disk.install_id());
    let unspent = record.approval.as_ref().and_then(|approval| approval.authorisation.clone());
    let pool = record.binding.as_ref().filter(|binding| match mark {
        Some(_) => binding.replaces.as_deref() == mark,
        None => {
            disks.iter().all(|(disk, _)| disk.is_blank())
                && binding.generation == request.generation
        }
    });
    let given = match (unspent, pool) {
        (Some(given), _) if mark.is_none() || given.basis != Basis::Unseen => given,
        (_, Some(binding)) => Authorisation {
            basis: Basis::PoolPolicy,
            requester: Requester {
                user: None,
                field_manager: format!("the NodePool {}/{}", binding.namespace, binding.pool),
            },
            ..grant(None, context)
        },
        (_, None) => {
            let editors = &request.editors;
            let asked = [
                mark.and(editors.replace_install_id.as_ref()),
                record.install().and(editors.generation.as_ref()),
            ];
            match asked.into_iter().flatten().max_by_key(|editor| editor.is_deliberate) {
                Some(editor) => grant(Some(editor), context),
                // The release that stored no authorisations kept no field managers either.
                None => Authorisation { basis: Basis::Unrecorded, ..grant(None, context) },
            }
        }
    };
    install(given, disks, |disk| is_debris(record, disk), request, context)
}

/// Whether `disk` holds only what a failed install of ours left, which is nobody's data, and what that kept.
pub(super) fn is_debris(record: &Record, disk: &Disk) -> bool {
    let failed = record
        .install()
        .filter(|last| last.begun && !last.is_written() && last.pin_of(&disk.into()).is_some());
    failed.zip(disk.contents.as_ref()).is_some_and(|(failed, it)| {
        // A mirror's superblock has the install's id.
        (it.signatures.iter().all(|found| found.uuid == failed.id) && it.install_id.is_none())
            || it.has_only(&failed.keep.partitions)
    })
}

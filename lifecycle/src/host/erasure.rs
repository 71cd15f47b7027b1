//! Retiring a host, and erasing the disks that an operator names.

use jiff::Timestamp;

use super::choice::{self, Selector};
use super::{cover, mirror, phase, protection};
use crate::{
    Authorisation, Basis, Context, DiskAction, DiskErasure, EraseRequest, Erasure, Host, Notice,
    Record, Rejection, Request, Retirement,
};
use muster_assisted_api::orders::{EraseOrder, Receipt, Warrant};
use muster_assisted_api::{rest, text};

/// How many receipts of earlier requests are kept.
const KEPT_RECEIPTS: usize = 256;

/// The next disk that the host is to erase, with its step's id.
pub fn erase_order(record: &Record, request: &Request) -> Option<(String, EraseOrder)> {
    let erasure = record.erasure().filter(|erasure| erasure.request == request.erase)?;
    let (next, replaces) = (erasure.pending()?, erasure.request.as_ref()?.install_ids.clone());
    let begun = next.percent.is_some();
    let warrant = Warrant { disk: next.disk.clone(), replaces, begun, ..Warrant::default() };
    Some((next.step_id.clone(), EraseOrder { warrant }))
}

/// Notes who asks for the host's retirement, or that nobody does any more.
pub(super) fn reconcile_retirement(
    record: &mut Record,
    request: &Request,
    context: &Context,
) -> Option<Notice> {
    if request.retire == record.retirement.is_some() {
        return None;
    }
    if record.retirement.take().is_some() {
        return Some(Notice::normal(
            "RetirementWithdrawn",
            "The host is not to be retired any more",
        ));
    }
    let requester = context.requester(request.editors.retire.as_ref());
    let notice = Notice::normal(
        "RetirementRequested",
        format!("Its retirement is asked for by {requester}"),
    );
    record.retirement = Some(Retirement { requester, time: context.now, is_done: false });
    Some(notice)
}

/// Pins the disks of a new request. A request is judged once: one that is refused does not spring to life later.
pub(super) fn reconcile(host: &mut Host, request: &Request, context: &Context) -> Option<Notice> {
    if host.record.erasure().and_then(|erasure| erasure.request.as_ref()) == request.erase.as_ref()
    {
        return None;
    }
    abandon(&mut host.record, "the request was changed");
    let judged = request.erase.as_ref().map(|asked| authorise(host, asked, request, context));
    if let (Some(Ok(_)), Some(retirement)) = (&judged, &mut host.record.retirement) {
        retirement.is_done = false;
    }
    host.record.life.edit(|_, erasure| {
        let erasure = erasure.get_or_insert_default();
        (erasure.request, erasure.refused) = (request.erase.clone(), None);
        Some(match judged? {
            Ok(authorisation) => accept(erasure, authorisation),
            Err(why) => Notice::warning(
                "EraseRefused",
                format!("No disk is erased: {}", erasure.refused.insert(why.0)),
            ),
        })
    })
}

fn accept(erasure: &mut Erasure, authorisation: Authorisation) -> Notice {
    erasure.sequence += 1;
    erasure.disks.retain(|disk| disk.receipt.is_some());
    erasure.disks.drain(..erasure.disks.len().saturating_sub(KEPT_RECEIPTS));
    erasure.disks.extend(authorisation.disks.iter().enumerate().map(|(index, disk)| DiskErasure {
        step_id: format!("{}-{}-{index}", rest::step::ERASE, erasure.sequence),
        disk: disk.clone(),
        ..DiskErasure::default()
    }));
    let ids: Vec<_> = authorisation.disks.iter().map(|disk| disk.id.as_str()).collect();
    let message =
        format!("These disks are to be erased: {}. That was {authorisation}", ids.join(", "));
    erasure.authorisation = Some(authorisation);
    Notice::normal("EraseRequested", message)
}

fn authorise(
    host: &Host,
    asked: &EraseRequest,
    request: &Request,
    context: &Context,
) -> Result<Authorisation, Rejection> {
    const ASK_AGAIN: &str = "remove spec.erase and set it again";
    if asked.agent_uid != context.agent_uid {
        return Err(Rejection(format!(
            "to confirm that this machine is meant, set spec.erase.agentUID to {}",
            context.agent_uid
        )));
    }
    let unseen = || {
        format!(
            "the host is not in the live image; set spec.retire and restart it, or boot it from the ISO; then look at its disks, {ASK_AGAIN}"
        )
    };
    let hardware = host
        .hardware
        .as_ref()
        .filter(|_| phase::is_connected(&host.record, context) && host.record.inventory_is_current)
        .ok_or_else(unseen)?;
    if host.record.running_install().is_some() {
        return Err(Rejection(format!("an install is under way; when it has ended, {ASK_AGAIN}")));
    }
    if asked.disks.is_empty() {
        return Err("spec.erase.disks names no disk".into());
    }
    protection::check_names(hardware, &request.protected_disks)?;
    let mut given = Authorisation {
        action: DiskAction::Erase,
        ..cover::grant(request.editors.erase.as_ref(), context)
    };
    let (mut is_by_fingerprint, mut erased) = (false, Vec::new());
    for name in &asked.disks {
        let disk = Selector::Named(name).select(hardware, "spec.erase.disks")?;
        if let Some(id) =
            disk.install_id().filter(|id| !asked.install_ids.iter().any(|named| named == id))
        {
            return Err(Rejection(format!(
                "{} holds the install {id}; add that id to spec.erase.installIDs",
                disk.describe()
            )));
        }
        protection::check_disk(disk, &request.protected_disks)?;
        let pin = choice::pin(disk, hardware)?;
        // Whoever names fingerprints means those contents and no others.
        let is_covered = match asked.fingerprints.as_slice() {
            [] => cover::suffices(given.basis, disk, context),
            named => disk.is_blank() || named.contains(&pin.fingerprint),
        };
        if !is_covered {
            return Err(Rejection(format!(
                "{} is not blank, and a request that comes from a manifest, names fingerprints or is made under \
                 requireDiskFingerprint must name its fingerprint; add {} to spec.erase.fingerprints",
                disk.describe(),
                pin.fingerprint
            )));
        }
        is_by_fingerprint |= asked.fingerprints.contains(&pin.fingerprint);
        erased.push(disk);
        if !given.disks.contains(&pin) {
            given.disks.push(pin);
        }
    }
    mirror::check_retirement(&erased, hardware, request)?;
    Ok(Authorisation {
        basis: if is_by_fingerprint { Basis::Fingerprint } else { given.basis },
        ..given
    })
}

pub(super) fn abandon(record: &mut Record, why: &str) {
    record.life.edit(|_, erasure| {
        let disks = erasure.iter_mut().flat_map(|erasure| &mut erasure.disks);
        for disk in disks.filter(|disk| disk.is_pending()) {
            disk.error = Some(format!("stopped, because {why}"));
        }
    });
}

pub(super) fn progress(record: &mut Record, step_id: &str, percent: u8) -> Result<(), Rejection> {
    edit(record, step_id, |disk| {
        if !disk.is_pending() {
            return Err(Rejection("the disk is not to be erased any more".into()));
        }
        disk.percent = Some(percent.min(100));
        Ok(())
    })?
}

pub(super) fn finish(
    record: &mut Record,
    step_id: &str,
    outcome: Result<Receipt, String>,
    now: Timestamp,
) -> Result<Option<Notice>, Rejection> {
    edit(record, step_id, |disk| end(disk, outcome, now))
}

fn end(disk: &mut DiskErasure, outcome: Result<Receipt, String>, now: Timestamp) -> Option<Notice> {
    if disk.end_time.is_some() {
        return None;
    }
    disk.end_time = Some(now);
    let id = &disk.disk.id;
    Some(match outcome {
        Ok(Receipt { method, erased_bytes, verification }) => {
            let (method, verification) = (text::plain(&method), text::plain(&verification));
            let notice = Notice::normal("DiskErased", format!("{id} was erased: {method}"));
            (disk.receipt, disk.error) =
                (Some(Receipt { method, erased_bytes, verification }), None);
            disk.percent = Some(100);
            notice
        }
        Err(why) => {
            let why = disk.error.get_or_insert(text::plain(&why));
            Notice::warning("EraseFailed", format!("{id} was not erased: {why}"))
        }
    })
}

/// Edits the erasing of one disk. A system on that disk is gone from the first write on.
fn edit<T>(
    record: &mut Record,
    step_id: &str,
    change: impl FnOnce(&mut DiskErasure) -> T,
) -> Result<T, Rejection> {
    record.life.edit(|install, erasure| {
        let mut disks = erasure.iter_mut().flat_map(|erasure| &mut erasure.disks);
        let disk = disks.find(|disk| disk.step_id == step_id);
        let disk = disk.ok_or(Rejection("the host has no such disk to erase".into()))?;
        let was_untouched = disk.percent.is_none();
        let outcome = change(disk);
        if let Some(install) =
            install.as_mut().filter(|it| it.disks().any(|pin| pin.identity == disk.disk.identity))
        {
            install.is_overwritten |= was_untouched && disk.percent.is_some();
        }
        Ok(outcome)
    })
}

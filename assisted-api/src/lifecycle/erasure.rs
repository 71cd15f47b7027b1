//! Erasing the disks that an operator names.

use jiff::Timestamp;

use super::choice::{self, Selector};
use super::{
    Context, DiskErasure, EraseRequest, Erasure, Host, Notice, Record, Rejection, Request,
};
use crate::orders::{EraseOrder, Receipt, Warrant};
use crate::pin::PinnedDisk;
use crate::{rest, text};

/// How many receipts of earlier requests are kept.
const KEPT_RECEIPTS: usize = 256;

/// The next disk that the host is to erase, with its step's id.
pub fn erase_order(record: &Record, request: &Request) -> Option<(String, EraseOrder)> {
    let erasure = record.erasure.as_ref().filter(|erasure| erasure.request == request.erase)?;
    let next = erasure.disks.iter().find(|disk| disk.is_pending())?;
    let replaces = erasure.request.as_ref()?.install_ids.clone();
    let warrant = Warrant { disk: next.disk.clone(), replaces, begun: next.percent.is_some() };
    Some((next.step_id.clone(), EraseOrder { warrant }))
}

/// Pins the disks of a new request. A request is judged once: one that is refused does not spring to life later.
pub(super) fn settle(host: &mut Host, request: &Request, context: &Context) -> Option<Notice> {
    if host.record.erasure.as_ref().and_then(|erasure| erasure.request.as_ref())
        == request.erase.as_ref()
    {
        return None;
    }
    abandon(&mut host.record, "the request was changed");
    let Some(asked) = &request.erase else {
        let erasure = host.record.erasure.as_mut()?;
        (erasure.request, erasure.refused) = (None, None);
        return None;
    };
    let pinned = pin_all(host, asked, context);
    let erasure = host.record.erasure.get_or_insert_with(Erasure::default);
    erasure.request = Some(asked.clone());
    erasure.sequence += 1;
    erasure.disks.retain(|disk| disk.receipt.is_some());
    erasure.disks.drain(..erasure.disks.len().saturating_sub(KEPT_RECEIPTS));
    erasure.refused = pinned.as_ref().err().cloned();
    Some(match pinned {
        Err(why) => Notice::warning("EraseRefused", format!("No disk is erased: {why}")),
        Ok(disks) => {
            let ids = disks.iter().map(|disk| disk.id.as_str()).collect::<Vec<_>>().join(", ");
            erasure.disks.extend(disks.into_iter().enumerate().map(|(index, disk)| DiskErasure {
                step_id: format!("{}-{}-{index}", rest::step::ERASE, erasure.sequence),
                disk,
                ..DiskErasure::default()
            }));
            Notice::normal("EraseRequested", format!("These disks are to be erased: {ids}"))
        }
    })
}

fn pin_all(
    host: &Host,
    asked: &EraseRequest,
    context: &Context,
) -> Result<Vec<PinnedDisk>, String> {
    const ASK_AGAIN: &str = "remove spec.erase and set it again";
    if asked.agent_uid != context.agent_uid {
        return Err(format!(
            "to confirm that this machine is meant, set spec.erase.agentUID to {}",
            context.agent_uid
        ));
    }
    let unseen = || {
        format!(
            "the host is not in the live image; boot it from the ISO, look at its disks, {ASK_AGAIN}"
        )
    };
    let hardware = host
        .hardware
        .as_ref()
        .filter(|_| context.connected && host.record.inventory_is_current)
        .ok_or_else(unseen)?;
    if host.record.running_install().is_some() {
        return Err(format!("an install is under way; when it has ended, {ASK_AGAIN}"));
    }
    if asked.disks.is_empty() {
        return Err("spec.erase.disks names no disk".into());
    }
    let mut pinned = Vec::new();
    for name in &asked.disks {
        let disk = Selector::Named(name).select(hardware, "spec.erase.disks")?;
        if let Some(id) =
            disk.install_id().filter(|id| !asked.install_ids.iter().any(|named| named == id))
        {
            return Err(format!(
                "{} holds the install {id}; add that id to spec.erase.installIDs",
                disk.describe()
            ));
        }
        let pin = choice::pin(disk, hardware)?;
        if !pinned.contains(&pin) {
            pinned.push(pin);
        }
    }
    Ok(pinned)
}

pub(super) fn abandon(record: &mut Record, why: &str) {
    for disk in record
        .erasure
        .iter_mut()
        .flat_map(|erasure| &mut erasure.disks)
        .filter(|disk| disk.is_pending())
    {
        disk.error = Some(format!("stopped, because {why}"));
    }
}

pub(super) fn progress(record: &mut Record, step_id: &str, percent: u8) -> Result<(), Rejection> {
    let disk = find(record, step_id)?;
    if !disk.is_pending() {
        return Err(Rejection("the disk is not to be erased any more".into()));
    }
    disk.percent = Some(percent.min(100));
    Ok(())
}

pub(super) fn finish(
    record: &mut Record,
    step_id: &str,
    outcome: Result<Receipt, String>,
    now: Timestamp,
) -> Result<Option<Notice>, Rejection> {
    let disk = find(record, step_id)?;
    if disk.end_time.is_some() {
        return Ok(None);
    }
    disk.end_time = Some(now);
    let id = &disk.disk.id;
    Ok(Some(match outcome {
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
    }))
}

fn find<'a>(record: &'a mut Record, step_id: &str) -> Result<&'a mut DiskErasure, Rejection> {
    let mut disks = record.erasure.iter_mut().flat_map(|erasure| &mut erasure.disks);
    disks
        .find(|disk| disk.step_id == step_id)
        .ok_or(Rejection("the host has no such disk to erase".into()))
}

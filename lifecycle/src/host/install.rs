//! One install, from its start to the installed system's call.

use jiff::Timestamp;

use super::{keeping, mirror};
use crate::{Context, Host, Install, Notice, Record, Rejection, Request, assess};
use muster_assisted_api::orders::{FirstBootKind, InstallOrder, Warrant};
use muster_assisted_api::rest::Stage;
use muster_assisted_api::{pin, text};

/// The install that the host is to carry out now.
pub fn install_order(record: &Record, request: &Request) -> Option<InstallOrder> {
    let install = record.running_install().filter(|_| request.approved)?;
    if (!install.keep.is_empty() && !keeping::agent_can_keep(record))
        || (install.mirror.is_some() && !mirror::agent_can_mirror(record))
    {
        return None;
    }
    let mut warrants = install.authorisation.disks.iter().map(|disk| Warrant {
        disk: disk.clone(),
        replaces: install.replaces.iter().cloned().collect(),
        begun: install.begun,
        keep: install.keep.clone(),
    });
    Some(InstallOrder {
        install_id: install.id.clone(),
        warrant: warrants.next()?,
        mirror: warrants.next(),
    })
}

pub(super) fn start(
    host: &mut Host,
    request: &Request,
    context: &Context,
    id: String,
    callback_hash: String,
) -> Result<Notice, Rejection> {
    let ready = assess(host, request, context)
        .ready
        .ok_or(Rejection("the host is not ready to be installed".into()))?;
    let kept = ready.keep.partitions.iter().map(|it| format!(", keeping {}", it.describe()));
    let message = format!(
        "Install {id} writes the InstallProfile {} to {}{}, {}",
        ready.profile,
        pin::ids(ready.disks()),
        kept.collect::<String>(),
        ready.authorisation
    );
    let now = context.now;
    (host.record.released, host.record.resident, host.record.is_restored) = (None, None, false);
    let started =
        Install { id, callback_hash, stage_start_time: now, stage_update_time: now, ..ready };
    host.record.life.edit(|install, _| *install = Some(started.into()));
    Ok(Notice::normal("InstallStarted", message))
}

pub(super) fn progress(
    record: &mut Record,
    id: &str,
    stage: Stage,
    info: &str,
    percent: u8,
    now: Timestamp,
) -> Result<Option<Notice>, Rejection> {
    edit(record, |install| {
        let install = install.filter(|install| install.id == id);
        advance(
            install.ok_or(Rejection("the host has no such install".into()))?,
            stage,
            info,
            percent,
            now,
        )
    })
}

/// Edits the latest install. Its first write spends the approval's authorisation.
fn edit<T>(record: &mut Record, change: impl FnOnce(Option<&mut Install>) -> T) -> T {
    let was_running = record.running_install().is_some();
    let outcome = record.life.edit(|install, _| change(install.as_deref_mut()));
    let has_written = record.install().is_some_and(|install| install.begun || install.is_written());
    if let Some(approval) = record.approval.as_mut().filter(|_| was_running && has_written) {
        approval.authorisation = None;
    }
    outcome
}

fn advance(
    install: &mut Install,
    stage: Stage,
    info: &str,
    percent: u8,
    now: Timestamp,
) -> Result<Option<Notice>, Rejection> {
    // Reports are repeated until one is acknowledged.
    if (stage == Stage::Rebooting && install.is_written())
        || (stage == Stage::Failed && install.stage == stage)
    {
        return Ok(None);
    }
    if !install.stage.may_write() {
        return Err(Rejection(format!(
            "the install is over, at the stage {}: {}",
            install.stage.name(),
            install.info
        )));
    }
    let info = text::plain(info);
    match stage {
        Stage::Starting if !install.begun => enter(install, stage, info, 0, now),
        Stage::Starting | Stage::Writing => {
            install.begun = true;
            enter(
                install,
                Stage::Writing,
                info,
                5 + (u16::from(percent.min(100)) * 4 / 5) as u8,
                now,
            );
        }
        Stage::Rebooting if install.first_boot == FirstBootKind::None => {
            let info =
                "The disk is written and verified. With firstBoot: none, the boot is unconfirmed";
            enter(install, Stage::Done, info.into(), 100, now);
            return Ok(Some(Notice::normal("Installed", info)));
        }
        Stage::Rebooting => {
            enter(install, stage, info, 90, now);
            return Ok(Some(Notice::normal(
                "DiskWritten",
                format!(
                    "{} {} written and verified",
                    pin::ids(install.disks()),
                    if install.mirror.is_some() { "are" } else { "is" }
                ),
            )));
        }
        Stage::Failed => return Ok(Some(fail(install, info, now))),
        Stage::Done => return Err(Rejection("only the installed system can report Done".into())),
    }
    Ok(None)
}

/// Accepted at any stage: the host may have lost power between the write and its report.
pub(super) fn call_back(
    record: &mut Record,
    token_hash: &str,
    now: Timestamp,
) -> Result<Option<Notice>, Rejection> {
    edit(record, |install| {
        let install = install.filter(|it| it.callback_hash == token_hash && !it.is_overwritten);
        let stale = || Rejection("the token is not that of the host's latest install".into());
        Ok(hear_system(install.ok_or_else(stale)?, now))
    })
}

fn hear_system(install: &mut Install, now: Timestamp) -> Option<Notice> {
    install.returned_to_iso = false;
    if install.cluster_id.is_none() {
        return finish(install, "The installed system has called back", now);
    }
    if install.stage == Stage::Done || std::mem::replace(&mut install.has_booted, true) {
        return None;
    }
    let info = "The installed system has called back, and its Node is not Ready yet";
    install.begun = true;
    enter(install, Stage::Rebooting, info.into(), 95, now);
    Some(Notice::normal("Booted", info))
}

/// The host tries again by itself, so only the first failure is news.
pub(super) fn fail_join(record: &mut Record, output: &str) -> Option<Notice> {
    const LINES: usize = 4;
    const LONGEST_LINE: usize = 220;
    let lines = output.lines().map(str::trim).filter(|line| !line.is_empty());
    let lines = Vec::from_iter(lines.map(|line| &line[..line.floor_char_boundary(LONGEST_LINE)]));
    let why =
        muster_assisted_api::text::plain(&lines[lines.len().saturating_sub(LINES)..].join(" / "));
    edit(record, |install| {
        let install = install.filter(|install| install.stage == Stage::Rebooting)?;
        let notice =
            Notice::warning("JoinFailed", format!("The host could not join its cluster: {why}"));
        install.join_failure.replace(why).is_none().then_some(notice)
    })
}

/// Ends the wait for a Node once the host's pool has let it go.
pub(super) fn end_unjoined(record: &mut Record, now: Timestamp) -> Option<Notice> {
    let is_joining =
        record.install().is_some_and(|it| it.has_booted && it.stage == Stage::Rebooting);
    if !is_joining || record.binding.is_some() || record.released.is_none() {
        return None;
    }
    edit(record, |install| {
        finish(
            install?,
            "The installed system has called back, and left its pool before it joined",
            now,
        )
    })
}

/// Ends the running install, if there is one.
pub(super) fn cancel(record: &mut Record, why: &str, now: Timestamp) -> Option<Notice> {
    record.running_install()?;
    edit(record, |install| Some(fail(install?, format!("stopped, because {why}"), now)))
}

fn enter(install: &mut Install, stage: Stage, info: String, percent: u8, now: Timestamp) {
    if install.stage != stage {
        install.stage_start_time = now;
    }
    if (install.stage, &install.info, install.percent) != (stage, &info, percent) {
        (install.stage, install.info, install.percent, install.stage_update_time) =
            (stage, info, percent, now);
    }
}

pub(super) fn finish(install: &mut Install, info: &str, now: Timestamp) -> Option<Notice> {
    let is_news = install.stage != Stage::Done;
    install.join_failure = None;
    enter(install, Stage::Done, info.into(), 100, now);
    is_news.then(|| Notice::normal("Installed", info))
}

fn fail(install: &mut Install, why: String, now: Timestamp) -> Notice {
    let notice = Notice::warning("InstallFailed", format!("Install {} failed: {why}", install.id));
    enter(install, Stage::Failed, why, install.percent, now);
    notice
}

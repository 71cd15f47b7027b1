//! One install, from its start to the installed system's call.

use jiff::Timestamp;

use super::{Context, Host, Install, Notice, Record, Rejection, Request, assess};
use crate::orders::{FirstBootKind, InstallOrder, Warrant};
use crate::rest::Stage;
use crate::text;

/// The install that the host is to carry out now.
pub fn install_order(record: &Record, request: &Request) -> Option<InstallOrder> {
    let install = record.running_install().filter(|_| request.approved)?;
    let replaces = install.replaces.iter().cloned().collect();
    let warrant = Warrant { disk: install.disk.clone(), replaces, begun: install.begun };
    Some(InstallOrder { install_id: install.id.clone(), warrant })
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
    let message =
        format!("Install {id} writes the InstallProfile {} to {}", ready.profile, ready.disk.id);
    let now = context.now;
    host.record.released = None;
    host.record.install =
        Some(Install { id, callback_hash, stage_start_time: now, stage_update_time: now, ..ready });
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
    let unknown = || Rejection("the host has no such install".into());
    let install = record.install.as_mut().filter(|install| install.id == id).ok_or_else(unknown)?;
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
        Stage::Starting if !install.begun => install.enter(stage, info, 0, now),
        Stage::Starting | Stage::Writing => {
            install.begun = true;
            install.enter(
                Stage::Writing,
                info,
                5 + (u16::from(percent.min(100)) * 4 / 5) as u8,
                now,
            );
        }
        Stage::Rebooting if install.first_boot == FirstBootKind::None => {
            let info =
                "The disk is written and verified. With firstBoot: none, the boot is unconfirmed";
            install.enter(Stage::Done, info.into(), 100, now);
            return Ok(Some(Notice::normal("Installed", info)));
        }
        Stage::Rebooting => {
            install.enter(stage, info, 90, now);
            return Ok(Some(Notice::normal(
                "DiskWritten",
                format!("{} is written and verified", install.disk.id),
            )));
        }
        Stage::Failed => return Ok(Some(install.fail(info, now))),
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
    let install = record.install.as_mut().filter(|install| install.callback_hash == token_hash);
    let install =
        install.ok_or(Rejection("the token is not that of the host's latest install".into()))?;
    install.returned_to_iso = false;
    if install.cluster_id.is_none() {
        return Ok(install.finish("The installed system is running", now));
    }
    if install.stage == Stage::Done || std::mem::replace(&mut install.has_booted, true) {
        return Ok(None);
    }
    let info = "The installed system is running, and its Node is not Ready yet";
    install.begun = true;
    install.enter(Stage::Rebooting, info.into(), 95, now);
    Ok(Some(Notice::normal("Booted", info)))
}

/// Ends the running install, if there is one.
pub(super) fn cancel(record: &mut Record, why: &str, now: Timestamp) -> Option<Notice> {
    let install = record.install.as_mut().filter(|install| install.stage.may_write())?;
    Some(install.fail(format!("stopped, because {why}"), now))
}

impl Install {
    fn enter(&mut self, stage: Stage, info: String, percent: u8, now: Timestamp) {
        if self.stage != stage {
            self.stage_start_time = now;
        }
        if (self.stage, &self.info, self.percent) != (stage, &info, percent) {
            (self.stage, self.info, self.percent, self.stage_update_time) =
                (stage, info, percent, now);
        }
    }

    pub(super) fn finish(&mut self, info: &str, now: Timestamp) -> Option<Notice> {
        let is_news = self.stage != Stage::Done;
        self.enter(Stage::Done, info.into(), 100, now);
        is_news.then(|| Notice::normal("Installed", info))
    }

    fn fail(&mut self, why: String, now: Timestamp) -> Notice {
        let notice = Notice::warning("InstallFailed", format!("Install {} failed: {why}", self.id));
        self.enter(Stage::Failed, why, self.percent, now);
        notice
    }
}

//! Telling the service how far a job on a disk has come.

use std::time::Duration;

use muster_writer::{Job, Phase};

use crate::session::{Attempt, Reporter};

const PROGRESS_REPORT: Duration = Duration::from_secs(1);

/// Reports `progress` while `work` runs, and calls `stop` if the service says that it must not go on.
pub(super) async fn supervise<T>(
    work: impl Future<Output = Attempt<T>>,
    reporter: &Reporter,
    progress: impl Fn() -> Option<(String, u8)>,
    stop: impl Fn(),
) -> Attempt<T> {
    let report = async {
        let mut shown = None;
        loop {
            tokio::time::sleep(PROGRESS_REPORT).await;
            let Some((info, percent)) = progress() else { continue };
            if shown.replace(percent / 10) != Some(percent / 10) {
                tracing::info!("{info}");
            }
            if let Err(fault) = reporter.progress(&info, percent).await {
                return fault;
            }
        }
    };
    let mut work = std::pin::pin!(work);
    tokio::select! {
        outcome = &mut work => outcome,
        fault = report => {
            stop();
            work.await.map_err(|_| fault)
        }
    }
}

pub(super) fn percent(done: u64, total: u64) -> u8 {
    (u128::from(done) * 100).checked_div(total.into()).map_or(0, |percent| percent.min(100) as u8)
}

/// How far the whole write has come, in words and in percent, once it has begun.
pub fn write_progress(job: &Job) -> Option<(String, u8)> {
    let progress = job.progress();
    let part = percent(progress.done, progress.total.unwrap_or(0));
    let whole = match progress.phase {
        Phase::Clearing => 0,
        Phase::Writing => (u16::from(part) * 7 / 10) as u8,
        Phase::ReadingBack => 70 + (u16::from(part) * 3 / 10) as u8,
        Phase::Sealing => 100,
        _ => return None,
    };
    Some((format!("{whole}% ({})", progress.phase), whole))
}

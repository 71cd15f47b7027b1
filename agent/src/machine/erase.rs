//! Erasing one disk for retirement.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use muster_assisted_api::inventory::Disk;
use muster_assisted_api::orders::{Receipt, Warrant};
use muster_writer::erase::{self, Method, Stage};

use super::progress::{percent, supervise};
use super::{confirm, next_boot};
use crate::blocking::blocking;
use crate::live::Live;
use crate::service::Fault;
use crate::session::{Attempt, Reporter};

pub(super) async fn run(
    warrant: Warrant,
    disks: Vec<Disk>,
    live: Option<Live>,
    reporter: &Reporter,
) -> Attempt<Receipt> {
    let (identity, seen) = (warrant.disk.identity.clone(), disks.clone());
    let (disk, held) = blocking(move || confirm::open(&warrant, None, &seen)).await?;
    reporter.begin().await?;
    let done = Arc::new(AtomicU8::new(0));
    let shown = Arc::clone(&done);
    let work = move || {
        let receipt = erase::erase(&disk, |progress| {
            let half = percent(progress.done_bytes, progress.total_bytes) / 2;
            done.store(
                if progress.stage == Stage::Verify { 50 + half } else { half },
                Ordering::Relaxed,
            );
        });
        let receipt = receipt.map_err(|error| Fault::Final(error.to_string()))?;
        if let Some(erased) = identity.find(&disks) {
            next_boot::forget_disk(live, erased, &held, &disks);
        }
        let because = receipt.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
        let verification = "every byte was read back as zero".into();
        let method = match receipt.method {
            Method::NvmeFormat => "NVMe format with user data erase".into(),
            Method::SecureDiscard => "secure discard".into(),
            Method::Overwrite => format!("overwritten with zeros{because}"),
            other => format!("{other:?}"),
        };
        Ok(Receipt { method, erased_bytes: receipt.verified_bytes, verification })
    };
    let progress = || {
        Some(shown.load(Ordering::Relaxed))
            .map(|percent| (format!("{percent}% (erasing)"), percent))
    };
    // Stopping half way would save nothing, and leave data with no receipt.
    supervise(blocking(work), reporter, progress, || {}).await
}

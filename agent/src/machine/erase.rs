//! Erasing one disk for retirement.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use muster_assisted_api::inventory::Disk;
use muster_assisted_api::orders::{Receipt, Warrant};
use muster_writer::erase::{self, Method, Stage};

use super::confirm::{self, Opened};
use super::next_boot;
use crate::blocking::blocking;
use crate::install::{Overseer, Watched, percent, supervise};
use crate::live::Live;
use crate::service::{Attempt, Fault};

/// The percentage that is done.
#[derive(Default)]
struct Erasure(AtomicU8);

impl Watched for Erasure {
    fn status(&self) -> Option<(String, u8)> {
        let percent = self.0.load(Ordering::Relaxed);
        Some((format!("{percent}% (erasing)"), percent))
    }

    /// Stopping half way would save nothing, and leave data with no receipt.
    fn stop(&self) {}
}

pub(super) async fn run(
    warrant: Warrant,
    disks: Vec<Disk>,
    live: Option<Live>,
    overseer: &impl Overseer,
) -> Attempt<Receipt> {
    let seen = disks.clone();
    let untouched = if warrant.begun { "" } else { "nothing was written: " };
    let opened = blocking(move || confirm::open(&warrant, None, &seen)).await;
    let Opened { disk, chosen, held_before } =
        opened.map_err(|why| Fault::Final(format!("{untouched}{why}")))?;
    overseer.begin().await?;
    let done = Arc::new(Erasure::default());
    let shown = Arc::clone(&done);
    let work = move || {
        let receipt = erase::erase(&disk, |progress| {
            let half = percent(progress.done_bytes, progress.total_bytes) / 2;
            done.0.store(
                if progress.stage == Stage::Verify { 50 + half } else { half },
                Ordering::Relaxed,
            );
        });
        let receipt = receipt.map_err(|error| Fault::Final(error.to_string()))?;
        next_boot::forget_disk(live, &chosen, &held_before, &disks);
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
    supervise(blocking(work), &*shown, overseer).await
}

#[cfg(test)]
mod tests {
    use super::{Attempt, Overseer, Warrant};

    struct Unasked;

    impl Overseer for Unasked {
        async fn begin(&self) -> Attempt<()> {
            unreachable!()
        }

        async fn progress(&self, _: &str, _: u8) -> Attempt<()> {
            unreachable!()
        }
    }

    #[tokio::test]
    async fn only_an_erasure_that_has_not_begun_says_that_nothing_was_written() {
        for (begun, expected) in [
            (false, "nothing was written: the disk gone is not there"),
            (true, "the disk gone is not there"),
        ] {
            let mut warrant = Warrant { begun, ..Warrant::default() };
            warrant.disk.id = "gone".into();
            let fault = super::run(warrant, Vec::new(), None, &Unasked).await.unwrap_err();
            assert_eq!(fault.to_string(), expected);
        }
    }
}

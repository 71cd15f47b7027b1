//! The disk of an imaginary host: what it holds, and the time that it takes to write.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Context;
use muster_assisted_api::inventory::DiskContents;
use tokio::sync::Notify;

use crate::install::{Watched, percent};
use crate::locked::locked;
use crate::service::{Attempt, Fault};

pub(super) struct ImaginaryDisk {
    contents: Mutex<DiskContents>,
    /// Where the contents outlast the process.
    file: Option<PathBuf>,
    write_seconds: u16,
}

/// One write of an imaginary disk.
#[derive(Default)]
pub(super) struct Writing {
    /// `None` during the checks, since a report of progress asks for leave to write.
    percent: Mutex<Option<u8>>,
    stop: Notify,
    pub(super) download: muster_writer::Job,
}

impl Watched for Writing {
    fn status(&self) -> Option<(String, u8)> {
        let percent = *locked(&self.percent);
        self.download.status().or(percent.map(|percent| (format!("{percent}%"), percent)))
    }

    fn stop(&self) {
        self.stop.notify_one();
        self.download.cancel();
    }
}

impl ImaginaryDisk {
    pub(super) fn new(file: Option<PathBuf>, write_seconds: u16) -> anyhow::Result<Self> {
        let contents = Mutex::new(file.as_deref().map_or(Ok(blank()), stored)?);
        Ok(Self { contents, file, write_seconds })
    }

    pub(super) fn contents(&self) -> DiskContents {
        locked(&self.contents).clone()
    }

    /// Leaves the disk blank from the first moment, or with only what is `kept`, as a real one looks until it is sealed.
    pub(super) async fn overwrite(&self, kept: Option<DiskContents>, job: &Writing) -> Attempt<()> {
        self.hold(kept.unwrap_or_else(blank))?;
        for second in 0..self.write_seconds {
            *locked(&job.percent) = Some(percent(second.into(), self.write_seconds.into()));
            if tokio::time::timeout(Duration::from_secs(1), job.stop.notified()).await.is_ok() {
                return Err(Fault::Final("the imaginary disk is partly written".into()));
            }
        }
        Ok(())
    }

    pub(super) fn hold(&self, contents: DiskContents) -> Attempt<()> {
        if let Some(file) = &self.file {
            let written = std::fs::write(file, serde_json::json!(contents).to_string());
            written.map_err(|error| {
                Fault::Final(format!("cannot write {}: {error}", file.display()))
            })?;
        }
        *locked(&self.contents) = contents;
        Ok(())
    }
}

fn blank() -> DiskContents {
    DiskContents { blank: true, fingerprint: "blank".into(), ..DiskContents::default() }
}

fn stored(file: &Path) -> anyhow::Result<DiskContents> {
    let read = || {
        file.parent().map(std::fs::create_dir_all).transpose()?;
        anyhow::Ok(if file.exists() {
            serde_json::from_slice(&std::fs::read(file)?)?
        } else {
            blank()
        })
    };
    read().with_context(|| format!("cannot read {}; name another folder", file.display()))
}

#[cfg(test)]
mod tests {
    use super::{ImaginaryDisk, Watched, Writing};

    #[tokio::test]
    async fn there_is_no_progress_before_the_first_write() {
        let (disk, job) = (ImaginaryDisk::new(None, 1).unwrap(), Writing::default());
        assert_eq!(job.status(), None);
        disk.overwrite(None, &job).await.unwrap();
        assert_eq!(job.status(), Some(("0%".into(), 0)));
    }
}

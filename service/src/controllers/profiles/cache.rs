//! The repacked images that hosts install from. All of it can be fetched again.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, ensure};
use muster_assisted_api::quantity;
use muster_lifecycle::ImageFacts;
use muster_lifecycle::kernel_arguments::BootFile;
use muster_writer::{Job, Repacked};

use super::origin::Origin;
use super::sources::{Sources, blocking};
use super::turns::Turns;
use crate::platform::k8s::lock;

/// Whoever needs an image asks for it at least this often.
pub(super) const RENEWAL: Duration = Duration::from_secs(10);

/// An image that nobody has asked for in this long may be evicted, and its fetch is stopped.
const UNWANTED: Duration = Duration::from_secs(30);

/// The first and the longest pause after a fetch that failed before any byte came. It doubles in between.
const CHEAP_RETRY: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(30));

/// The same after a download that turned out wrong, which costs the mirror a whole image each time.
const COSTLY_RETRY: (Duration, Duration) = (Duration::from_secs(60), Duration::from_secs(3600));

const EXTENSION: &str = "repacked";

/// An image that is ready to be served. It stays readable even if it is evicted.
pub(crate) struct CachedImage {
    pub(crate) file: File,
    pub(crate) size: u64,
    pub(crate) served_checksum: String,
    pub(crate) facts: ImageFacts,
    pub(crate) boot_files: Vec<BootFile>,
}

/// How far the cache has come with an image.
pub(crate) enum Fetch {
    Ready(Arc<CachedImage>),
    /// With its percentage, in steps of ten so that watchers are not flooded. It has none before its turn.
    Running(Option<u64>),
    Failed(String),
}

struct Entry {
    checksum: String,
    last_wanted: Instant,
    job: Option<Job>,
    /// Whether the job waits for its turn.
    is_queued: bool,
    image: Option<Arc<CachedImage>>,
    /// Why the last fetch failed, when, and the pause before the next.
    failure: Option<(String, Instant, Duration)>,
}

pub(crate) struct ImageCache {
    folder: PathBuf,
    limit: u64,
    pub(super) sources: Sources,
    turns: Turns,
    entries: Mutex<HashMap<PathBuf, Entry>>,
    /// Held while a file from before a restart is read, so that many profiles of one image read it once.
    opening: tokio::sync::Mutex<()>,
}

impl ImageCache {
    pub(crate) fn open(
        folder: PathBuf,
        limit: u64,
        extra_ca: Option<&Path>,
        store: kube::Client,
    ) -> anyhow::Result<Arc<Self>> {
        let unusable = || format!("cannot use {} for images", folder.display());
        fs::create_dir_all(&folder).with_context(unusable)?;
        for entry in fs::read_dir(&folder).with_context(unusable)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(".repack-") {
                fs::remove_file(entry.path()).with_context(unusable)?;
            }
        }
        let extra_ca = extra_ca
            .map(|path| fs::read(path).with_context(|| format!("cannot read {}", path.display())));
        let sources = Sources::new(store, extra_ca.transpose()?.as_deref())?;
        let cache = Arc::new(Self {
            folder,
            limit,
            sources,
            turns: Turns::new(),
            entries: Mutex::default(),
            opening: tokio::sync::Mutex::default(),
        });
        tokio::spawn(Self::forget_unwanted(Arc::downgrade(&cache)));
        Ok(cache)
    }

    /// Asks for an image, which starts its fetch if need be.
    pub(crate) async fn want(self: &Arc<Self>, origin: &Origin, checksum: &str) -> Fetch {
        let path = self.folder.join(origin.cache_key(checksum)).with_extension(EXTENSION);
        let is_unknown = || !lock(&self.entries).contains_key(&path) && path.exists();
        let _opening = if is_unknown() { Some(self.opening.lock().await) } else { None };
        let unknown = is_unknown().then(|| path.clone());
        let on_disk = match unknown {
            Some(path) => blocking(move || open(&path)).await.ok().map(Arc::new),
            None => None,
        };
        let mut entries = lock(&self.entries);
        let new = || Entry {
            checksum: checksum.into(),
            last_wanted: Instant::now(),
            job: None,
            is_queued: false,
            image: on_disk,
            failure: None,
        };
        let entry = entries.entry(path.clone()).or_insert_with(new);
        entry.last_wanted = Instant::now();
        if let Some(image) = &entry.image {
            return Fetch::Ready(Arc::clone(image));
        }
        if entry.job.is_none()
            && entry.failure.as_ref().is_none_or(|(_, time, pause)| time.elapsed() >= *pause)
        {
            entry.is_queued = true;
            let job = entry.job.insert(Job::new()).clone();
            tokio::spawn(Arc::clone(self).fetch(path, origin.clone(), checksum.into(), job));
        }
        let progress = entry.job.as_ref().map(Job::progress).unwrap_or_default();
        match &entry.failure {
            Some((why, ..)) if progress.done == 0 => Fetch::Failed(why.clone()),
            _ if entry.is_queued => Fetch::Running(None),
            _ => Fetch::Running(Some(
                progress
                    .done
                    .saturating_mul(10)
                    .checked_div(progress.total.unwrap_or(0))
                    .unwrap_or(0)
                    * 10,
            )),
        }
    }

    /// Keeps an image that an install has frozen, although its profile may have moved on.
    pub(crate) fn keep(&self, checksum: &str) {
        for entry in lock(&self.entries).values_mut().filter(|entry| entry.checksum == checksum) {
            entry.last_wanted = Instant::now();
        }
    }

    async fn fetch(self: Arc<Self>, path: PathBuf, origin: Origin, checksum: String, job: Job) {
        let download = async {
            if let Some(entry) = lock(&self.entries).get_mut(&path) {
                entry.is_queued = false;
            }
            self.sources
                .download(origin, checksum.parse()?, &path, self.limit, job.clone())
                .await?;
            let (cache, path) = (Arc::clone(&self), path.clone());
            blocking(move || {
                let image = cache.make_room().and_then(|()| open(&path));
                image.inspect_err(|_| drop(fs::remove_file(&path)))
            })
            .await
        };
        let outcome = self.turns.run(&job, download).await;
        let mut entries = lock(&self.entries);
        let Some(entry) = entries.get_mut(&path) else { return };
        let has_downloaded = entry
            .job
            .take()
            .is_some_and(|job| job.progress().phase > muster_writer::Phase::Opening);
        match outcome {
            Ok(image) => entry.image = Some(Arc::new(image)),
            Err(error) => {
                let (first, longest) = if has_downloaded { COSTLY_RETRY } else { CHEAP_RETRY };
                let pause = entry
                    .failure
                    .as_ref()
                    .map_or(first, |(.., pause)| (*pause * 2).clamp(first, longest));
                entry.failure = Some((format!("{error:#}"), Instant::now(), pause));
            }
        }
    }

    /// Evicts the unwanted images that were used longest ago, until the rest are within the limit.
    fn make_room(&self) -> anyhow::Result<()> {
        let entries = lock(&self.entries);
        let mut files = Vec::new();
        for file in fs::read_dir(&self.folder)?
            .flatten()
            .filter(|file| file.path().extension() == Some(EXTENSION.as_ref()))
        {
            let metadata = file.metadata()?;
            files.push((metadata.modified()?, metadata.len(), file.path()));
        }
        files.sort();
        let (wanted, unwanted): (Vec<_>, Vec<_>) =
            files.iter().partition(|(.., path)| entries.contains_key(path));
        let needed: u64 = wanted.iter().map(|(_, size, _)| size).sum();
        ensure!(
            needed <= self.limit,
            "the images in use need {}, and the cache may hold {}; delete a profile or raise --image-cache-size",
            quantity::decimal(needed),
            quantity::decimal(self.limit)
        );
        let mut total = needed + unwanted.iter().map(|(_, size, _)| size).sum::<u64>();
        for (_, size, path) in unwanted {
            if total > self.limit {
                fs::remove_file(path)?;
                total -= size;
            }
        }
        Ok(())
    }

    async fn forget_unwanted(cache: Weak<Self>) {
        loop {
            tokio::time::sleep(RENEWAL).await;
            let Some(cache) = cache.upgrade() else { return };
            lock(&cache.entries).retain(|_, entry| {
                let is_wanted = entry.last_wanted.elapsed() < UNWANTED;
                // A running fetch keeps its entry until it has stopped, so that no second one starts beside it.
                entry.job.iter().filter(|_| !is_wanted).for_each(Job::cancel);
                is_wanted || entry.job.is_some()
            });
        }
    }
}

fn open(path: &Path) -> anyhow::Result<CachedImage> {
    let repacked = Repacked::read(path)?;
    let file = File::open(path)?;
    file.set_modified(SystemTime::now())?;
    let (facts, boot_files) = super::facts::read(&repacked, path)?;
    Ok(CachedImage {
        file,
        size: repacked.file_size,
        served_checksum: repacked.checksum.to_string(),
        facts,
        boot_files,
    })
}

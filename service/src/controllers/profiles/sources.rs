//! Reaching web servers and registries: what a profile's URL means now, and the download of it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use kube::{Client, ResourceExt};
use muster_assisted_api::Architecture;
use muster_assisted_api::resources::InstallProfile;
use muster_writer::{Cause, Checksum, Fetcher, ImageRequest, Job, Location, Packaging};
use tokio::sync::oneshot;

use super::origin::Origin;
use super::registry::{Login, Repository};
use crate::platform::k8s::lock;

/// How long a silent or failing server is waited for before the profile says so.
const PATIENCE: Duration = Duration::from_secs(10);

/// How long a sums file, or a registry's manifests, may take in all. An edit of its profile waits for them.
const RESOLVE_PATIENCE: Duration = Duration::from_secs(20);

/// How long a registry's answer about a profile that is not ready stands. Registries ration pulls, and lock out a login
/// that keeps failing.
const REGISTRY_PAUSE: Duration = Duration::from_secs(30);

struct Answer {
    time: Instant,
    login: Login,
    digest: Result<String, String>,
}

pub(super) struct Sources {
    /// For pull secrets.
    store: Client,
    fetcher: Fetcher,
    registry_client: reqwest::Client,
    answers: Mutex<HashMap<Edition, Answer>>,
}

/// A profile's UID and generation, and which of its images.
type Edition = (Option<String>, Option<i64>, Architecture);

impl Sources {
    pub(super) fn new(store: Client, extra_ca: Option<&[u8]>) -> anyhow::Result<Self> {
        Ok(Self {
            store,
            fetcher: Fetcher::standard(extra_ca)?.with_patience(PATIENCE),
            registry_client: Fetcher::client_without_redirects(extra_ca)?,
            answers: Mutex::default(),
        })
    }

    /// What the profile's image is known by: its checksum, the one that its sums file lists, or its manifest's digest.
    pub(super) async fn resolve(
        &self,
        profile: &InstallProfile,
        listed: Architecture,
    ) -> anyhow::Result<String> {
        let (origin, fetcher) = (Origin::of(profile, listed), self.fetcher.clone());
        let given = profile.spec.image_for(listed).1.checksum.trim().to_owned();
        let Some((reference, login)) = origin.registry(&self.store).await? else {
            let location = Location::remote(origin.url.expose())?;
            let late = ("the sums file", "check its server, or give the checksum itself");
            return in_time(late, move |job| {
                Ok(Checksum::resolve_loosely(&given, &location, &fetcher, job)?)
            })
            .await;
        };

        let key = (profile.uid(), profile.metadata.generation, listed);
        let recent = {
            let mut answers = lock(&self.answers);
            answers.retain(|_, answer| answer.time.elapsed() < REGISTRY_PAUSE);
            answers.get(&key).filter(|it| it.login == login).map(|answer| answer.digest.clone())
        };
        if let Some(digest) = recent {
            return digest.map_err(|why| anyhow!(why));
        }
        let repository = Repository::new(reference, login.clone(), &self.registry_client, &fetcher);
        let digest = in_time(("the image's manifest", "check its registry"), move |job| {
            let given = |title: &str| {
                // A sums file is searched for the path of a URL. This one is never fetched.
                let file = Location::remote(&format!("https://registry.invalid/{title}"))?;
                let checksum = (!given.is_empty())
                    .then(|| Checksum::resolve_loosely(&given, &file, &fetcher, job));
                Ok(checksum.transpose()?)
            };
            repository.resolve(listed, origin.member(), given, job)
        })
        .await;
        let kept = digest.as_ref().cloned().map_err(|why| format!("{why:#}"));
        lock(&self.answers).insert(key, Answer { time: Instant::now(), login, digest: kept });
        digest
    }

    /// Fetches the image that is known by `checksum`, and leaves it repacked at `path`. Blocks no thread of the runtime.
    pub(super) async fn download(
        &self,
        origin: Origin,
        checksum: Checksum,
        path: &Path,
        space_limit: u64,
        job: Job,
    ) -> anyhow::Result<()> {
        let (path, fetcher) = (path.to_owned(), self.fetcher.clone());
        let repository = origin.registry(&self.store).await?.map(|(reference, login)| {
            Repository::new(reference, login, &self.registry_client, &fetcher)
        });
        blocking(move || {
            let (mut request, packaging) = match &repository {
                Some(repository) => repository.layers(&checksum, origin.member(), &job)?,
                None => {
                    let mut packaging = Packaging::default();
                    packaging.member = origin.member().map(Into::into);
                    (ImageRequest::new(Location::remote(origin.url.expose())?, checksum), packaging)
                }
            };
            request.scratch = path.parent().map(Into::into);
            request.space_limit = space_limit;
            let fetcher = repository.as_ref().map_or(&fetcher, |repository| &repository.fetcher);
            let repacked = muster_writer::repack_packaged(&request, &packaging, &path, fetcher, &job);
            repacked.map(drop).map_err(|error| match error.cause() {
                Cause::ChecksumMismatch { expected, .. } if repository.is_some() => anyhow!(
                    "the registry's layer {expected} does not match its digest; delete it there, and push the image again"
                ),
                _ => error.into(),
            })
        })
        .await
    }
}

async fn in_time(
    (what, way_out): (&str, &str),
    read: impl FnOnce(&Job) -> anyhow::Result<Checksum> + Send + 'static,
) -> anyhow::Result<String> {
    let job = Job::new();
    let its_job = job.clone();
    let outcome = tokio::time::timeout(RESOLVE_PATIENCE, blocking(move || read(&its_job))).await;
    job.cancel();
    let late =
        || format!("{what} did not arrive within {} s; {way_out}", RESOLVE_PATIENCE.as_secs());
    Ok(outcome.ok().with_context(late)??.to_string())
}

/// On a thread of its own. The runtime's are limited, and the store needs them while these wait for a server.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    let (reply, outcome) = oneshot::channel();
    std::thread::Builder::new().name("image".into()).spawn(move || drop(reply.send(work())))?;
    outcome.await.context("the work on the image broke off")?
}

//! The KubernetesRelease controller: has each release's programs fetched and checked before a cluster needs them.

mod cache;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
pub(crate) use cache::ProgramCache;
use kube::runtime::controller::Action;
use kube::{Api, ResourceExt};
use muster_assisted_api::Architecture;
use muster_assisted_api::resident;
use muster_assisted_api::resources::{KubernetesRelease, ReleaseFile};
use muster_lifecycle::clusters::release::{self, Outcome, Version};
use muster_writer::Job;

use crate::platform::controller::Builder;
use crate::platform::sandbox::{self, Sandbox};
use crate::platform::{Platform, k8s};

/// After a failure, which may have cost a server a whole download.
const RETRY: Duration = Duration::from_secs(60);
const RESYNC: Duration = Duration::from_secs(60);
const SWEEP: Duration = Duration::from_secs(3600);
const VERSION_PATIENCE: Duration = Duration::from_secs(60);

struct Releases {
    platform: Arc<Platform>,
    cache: Arc<ProgramCache>,
}

pub(crate) fn start(platform: &Arc<Platform>, cache: &Arc<ProgramCache>) {
    let this = Arc::new(Releases { platform: Arc::clone(platform), cache: Arc::clone(cache) });
    tokio::spawn(Arc::clone(&this).sweep());
    Builder::of(&platform.releases, &platform.replicas).run(0, this, Releases::reconcile);
}

/// The resident, which is installed beside the service's own program.
pub(crate) fn resident(architecture: Architecture) -> Option<PathBuf> {
    let suffix = if architecture == Architecture::NATIVE {
        String::new()
    } else {
        format!("-{architecture}")
    };
    Some(std::env::current_exe().ok()?.with_file_name(format!("{}{suffix}", resident::PROGRAM)))
        .filter(|path| path.exists())
}

impl Releases {
    /// Every replica keeps the files, and the leader says so.
    async fn reconcile(self: Arc<Self>, object: Arc<KubernetesRelease>) -> kube::Result<Action> {
        if let Err(why) = release::check(&object.spec) {
            return self
                .report(&object, Err(("InvalidSpec", why.0)))
                .await
                .map(|()| Action::await_change());
        }
        let (downloads, mut files) = (&object.spec.programs, Vec::new());
        let status = object
            .status
            .as_ref()
            .filter(|it| it.observed_generation == object.metadata.generation);
        let has_failed =
            status.is_some_and(|it| it.conditions.iter().any(|it| it.reason == "Unavailable"));
        for (download, number) in downloads.iter().zip(1..) {
            if self.cache.known(download).is_none() {
                let name = &download.name;
                // A change of the status calls for another round at once, so a failure stands until it is over.
                if !has_failed {
                    let message = format!(
                        "{name} is being fetched and checked ({number} of {})",
                        downloads.len()
                    );
                    self.report(&object, Err(("Fetching", message))).await?;
                }
                let (cache, download, job) =
                    (Arc::clone(&self.cache), download.clone(), Job::new());
                let its_job = job.clone();
                let fetch = tokio::task::spawn_blocking(move || cache.fetch(&download, &its_job));
                let outcome = tokio::select! {
                    outcome = fetch => outcome.context("the work broke off").flatten(),
                    () = self.edited(&object) => {
                        job.cancel();
                        return Ok(Action::await_change());
                    }
                };
                if let Err(why) = outcome {
                    self.report(
                        &object,
                        Err(("Unavailable", format!("cannot fetch {name}: {why:#}"))),
                    )
                    .await?;
                    let _ = tokio::time::timeout(RETRY, self.edited(&object)).await;
                    return Ok(Action::requeue(Duration::ZERO));
                }
            }
            files.extend(self.cache.known(download).into_iter().flatten());
        }
        let settled = status.filter(|it| it.files == files).and_then(|it| it.version.clone());
        let stated: Option<Version> = object.spec.version.as_ref().and_then(|it| it.parse().ok());
        let settled = settled.filter(|it| stated.is_none() || it.parse().ok() == stated);
        let outcome = match self.version(settled, &files).await {
            // A wrong one would let a control plane skip a version.
            Ok(Some(found)) if stated.is_some_and(|stated| stated != found) => Err((
                "InvalidSpec",
                format!("its kube-apiserver is {found}, and not the version that it states"),
            )),
            Ok(found) => Ok((files, found.or(stated))),
            Err(_) if stated.is_some() => Ok((files, stated)),
            Err(why) => {
                Err(("Unusable", format!("its kube-apiserver does not tell its version: {why:#}")))
            }
        };
        self.report(&object, outcome).await.map(|()| Action::requeue(RESYNC))
    }

    /// Completes once `object` has been edited or deleted.
    async fn edited(&self, object: &KubernetesRelease) {
        let mark = |it: &KubernetesRelease| (it.uid(), it.metadata.generation);
        while self
            .platform
            .releases
            .get("", &object.name_any())
            .is_some_and(|now| mark(&now) == mark(object))
        {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    async fn version(
        &self,
        known: Option<String>,
        files: &[ReleaseFile],
    ) -> anyhow::Result<Option<Version>> {
        let server = files
            .iter()
            .find(|it| it.name == "kube-apiserver" && it.architecture == std::env::consts::ARCH);
        let text = match (known, server) {
            (Some(known), _) => known,
            (None, None) => return Ok(None),
            (None, Some(ReleaseFile { sha256, .. })) => {
                let (folder, readable) = (self.cache.folder.clone(), vec![sha256.clone()]);
                let sandbox = Sandbox {
                    folder,
                    user: sandbox::spare_user(0),
                    readable,
                    writable: Vec::new(),
                };
                sandbox.run(&format!("./{sha256}"), &["--version".into()], VERSION_PATIENCE).await?
            }
        };
        Ok(Some(text.split_whitespace().next_back().unwrap_or_default().parse()?))
    }

    async fn report(&self, object: &KubernetesRelease, outcome: Outcome) -> kube::Result<()> {
        if !self.platform.replicas.is_leader() {
            return Ok(());
        }
        // One round may report several times. The status says which generation it is about.
        let api = Api::<KubernetesRelease>::all(self.platform.client.clone());
        let stored = api.get(&object.name_any()).await?;
        if stored.uid() == object.uid() {
            let status = release::status(object, outcome, k8s::now());
            k8s::store_status(&self.platform.client, &stored, &status).await?;
        }
        Ok(())
    }

    async fn sweep(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP).await;
            let mut wanted = HashSet::new();
            for download in self.platform.releases.all().iter().flat_map(|it| &it.spec.programs) {
                wanted.insert(ProgramCache::index_name(download));
                wanted.extend(
                    self.cache.known(download).into_iter().flatten().map(|file| file.sha256),
                );
            }
            if let Err(error) = self.cache.sweep(&wanted) {
                tracing::warn!("cannot delete unused programs: {error}");
            }
        }
    }
}

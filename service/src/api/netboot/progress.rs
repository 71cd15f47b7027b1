//! How far each machine has come: kept in memory, and stored where `muster status` and the BareMetalHost show it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::Duration;

use jiff::SignedDuration;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use muster_assisted_api::netboot::{NetworkBoot, REPORT_ANNOTATION, Report, Step};
use muster_assisted_api::resources::BareMetalHost;
use muster_lifecycle::bare_metal::mac_key;
use serde_json::json;
use tokio::sync::Notify;

use crate::platform::Platform;
use crate::platform::k8s::{self, lock};

/// Anyone on the network can make up addresses, so only the newest are kept, and fewer still are reported.
const KEPT: usize = 4096;
const REPORTED: usize = 100;

/// The least time between two writes, and between two records of a machine that repeats itself.
const PAUSE: Duration = Duration::from_secs(1);
const REPEAT: SignedDuration = SignedDuration::from_secs(60);

#[derive(Default)]
pub(super) struct Progress {
    machines: Mutex<BTreeMap<String, NetworkBoot>>,
    unstored: Mutex<BTreeSet<String>>,
    news: Notify,
}

impl Progress {
    pub(super) fn note(&self, mac: &str, step: Step, reason: String) {
        let (seen, mut machines) =
            (NetworkBoot { step, time: k8s::now(), reason }, lock(&self.machines));
        let is_known = |old: &NetworkBoot| {
            (old.step, &old.reason) == (step, &seen.reason)
                && seen.time.duration_since(old.time) < REPEAT
        };
        if machines.get(mac).is_some_and(is_known) {
            return;
        }
        machines.insert(mac.into(), seen);
        let mut unstored = lock(&self.unstored);
        unstored.insert(mac.into());
        if machines.len() > KEPT {
            let older = newest_first(&machines).split_off(KEPT / 2).into_iter().map(|(mac, _)| mac);
            older.for_each(|mac| _ = (machines.remove(&mac), unstored.remove(&mac)));
        }
        self.news.notify_one();
    }

    /// Stores the news for as long as the service runs.
    pub(super) async fn store(&self, platform: &Platform, interfaces: Vec<String>) {
        loop {
            let macs = std::mem::take(&mut *lock(&self.unstored));
            for mac in macs {
                let Some(seen) = lock(&self.machines).get(&mac).cloned() else { continue };
                for host in platform.bare_metal_hosts.by_key("", &mac_key(&mac)) {
                    // A merge would keep an earlier reason.
                    let seen = json!({"step": seen.step, "time": seen.time, "reason": Some(&seen.reason).filter(|it| !it.is_empty())});
                    let (api, patch) = (
                        k8s::namespaced_api::<BareMetalHost>(&platform.client, &*host),
                        json!({"status": {"networkBoot": seen}}),
                    );
                    if let Err(error) = api
                        .patch_status(
                            &host.name_any(),
                            &PatchParams::default(),
                            &Patch::Merge(patch),
                        )
                        .await
                    {
                        tracing::warn!(
                            "cannot record the network boot of {}: {error}",
                            host.name_any()
                        );
                    }
                }
            }
            let machines = newest_first(&lock(&self.machines)).into_iter().take(REPORTED).collect();
            let report = json!(Report { interfaces: interfaces.clone(), machines }).to_string();
            match platform.replicas.annotate(REPORT_ANNOTATION, Some(report)).await {
                Ok(()) => self.news.notified().await,
                Err(error) => tracing::warn!("cannot record the network boots: {error}"),
            }
            tokio::time::sleep(PAUSE).await;
        }
    }
}

/// Those that were answered come before the others.
fn newest_first(machines: &BTreeMap<String, NetworkBoot>) -> Vec<(String, NetworkBoot)> {
    let mut all = Vec::from_iter(machines.clone());
    all.sort_by_key(|(_, seen)| (seen.step == Step::Ignored, std::cmp::Reverse(seen.time)));
    all
}

//! The replicas of one service: which are alive, and which leads. Each has a Lease, and the leader a second one.

mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{
    DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions,
};
use kube::{Api, Client, ResourceExt};
use tokio::task::JoinHandle;

use self::view::View;
use crate::platform::handlers::Handlers;
use crate::platform::k8s::{has_code, lock};
use crate::platform::site;

pub(crate) const LEADER: &str = "muster-leader";
/// On each Lease: the address that its holder gives to hosts.
pub(crate) const URL_ANNOTATION: &str = "muster.internal/url";
pub(crate) const LABEL: &str = "muster.internal/lease";

const ROUND: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(7);

pub(crate) struct Replicas {
    /// This replica's name, which is also its Lease's.
    pub(crate) me: String,
    url: String,
    leases: Api<Lease>,
    /// `None` for a service that can have no peer.
    view: Option<Mutex<View>>,
    rounds: Mutex<Option<JoinHandle<()>>>,
    /// Called when this replica gains or loses the lead, and when another comes or goes.
    pub(crate) changes: Handlers<()>,
}

impl Replicas {
    fn new(client: &Client, me: String, url: &str, view: Option<Mutex<View>>) -> Arc<Self> {
        let leases = Api::namespaced(client.clone(), site::NAMESPACE);
        Arc::new(Self {
            me,
            url: url.into(),
            leases,
            view,
            rounds: Mutex::default(),
            changes: Handlers::default(),
        })
    }

    /// For a store that one process has locked. Its Lease is never renewed, so that an idle service writes nothing.
    pub(crate) async fn alone(client: &Client, url: &str) -> anyhow::Result<Arc<Self>> {
        let this = Self::new(client, "embedded".into(), url, None);
        this.renew(LEADER).await.context("cannot record the service's address")?;
        Ok(this)
    }

    /// Returns once this replica has a Lease, and knows whether it leads.
    pub(crate) async fn join(client: &Client, url: &str) -> anyhow::Result<Arc<Self>> {
        // New at each start: a restarted replica holds none of its former polls.
        let me = format!("muster-{:08x}", uuid::Uuid::new_v4().as_fields().0);
        let this = Self::new(client, me, url, Some(Mutex::default()));
        this.round()
            .await
            .context("cannot take a Lease; run `muster manifest | kubectl apply -f -`")?;
        *lock(&this.rounds) = Some(tokio::spawn(Arc::clone(&this).keep_up()));
        Ok(this)
    }

    fn viewed<T>(&self, look: impl FnOnce(&mut View) -> T) -> Option<T> {
        self.view.as_ref().map(|view| look(&mut lock(view)))
    }

    /// Whether nothing but this process changes what the service stores.
    pub(crate) fn is_alone(&self) -> bool {
        self.view.is_none()
    }

    pub(crate) fn is_leader(&self) -> bool {
        self.viewed(|view| view.leads(Instant::now())).unwrap_or(true)
    }

    /// Gives up `work` as soon as this replica does not lead, since the next leader is then about to begin.
    pub(crate) async fn while_leading<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        while self.is_leader() {
            if let Ok(outcome) = tokio::time::timeout(ROUND / 4, &mut work).await {
                return Some(outcome);
            }
        }
        None
    }

    /// Whether a host whose poll `replica` last held is this replica's to look after.
    pub(crate) fn speaks_for(&self, replica: &str) -> bool {
        replica == self.me
            || (self.is_leader() && self.viewed(|view| view.is_held(replica)) != Some(true))
    }

    /// For how long the other replicas could have been heard without a break.
    pub(crate) fn in_touch_for(&self) -> Duration {
        self.viewed(|view| view.steady_since.map(|since| since.elapsed()).unwrap_or_default())
            .unwrap_or(Duration::MAX)
    }

    /// Gives up its Leases, so that another replica takes over at once.
    pub(crate) async fn leave(&self) {
        let Some(rounds) = lock(&self.rounds).take() else { return };
        rounds.abort();
        let _ = rounds.await;
        self.viewed(|view| view.lead(None));
        self.changes.call(&());
        let release = async {
            for lease in self.list().await?.iter().filter(|lease| holder(lease) == Some(&self.me)) {
                self.delete(lease).await?;
            }
            kube::Result::<()>::Ok(())
        };
        let _ = tokio::time::timeout(ROUND, release).await;
    }

    async fn keep_up(self: Arc<Self>) {
        let standing = || {
            self.viewed(|view| {
                (view.leads(Instant::now()), view.held().cloned().collect::<BTreeSet<_>>())
            })
        };
        let mut announced = None;
        loop {
            let now = standing();
            if now != announced {
                let leads =
                    |standing: &Option<(bool, _)>| standing.as_ref().map(|(leads, _)| *leads);
                if leads(&now) != leads(&announced) {
                    tracing::info!(
                        "{} {}",
                        self.me,
                        if leads(&now) == Some(true) { "leads" } else { "follows" }
                    );
                }
                announced = now;
                self.changes.call(&());
            }
            tokio::time::sleep(ROUND).await;
            let outcome =
                async { anyhow::Ok(tokio::time::timeout(PATIENCE, self.round()).await??) };
            if let Err(error) = outcome.await {
                if !self.in_touch_for().is_zero() {
                    tracing::warn!("cannot renew this replica's Lease, and go on trying: {error}");
                }
                self.viewed(View::miss);
            }
        }
    }

    async fn round(&self) -> kube::Result<()> {
        let began = Instant::now();
        self.renew(&self.me).await?;
        let leases = self.list().await?;
        let versions = leases
            .iter()
            .map(|lease| (lease.name_any(), lease.resource_version().unwrap_or_default()));
        self.viewed(|view| view.see(versions, Instant::now()));
        let has_lapsed =
            |lease: &Lease| self.viewed(|view| view.is_held(&lease.name_any())) == Some(false);

        let mut ours = self.lease(LEADER);
        let taken = match leases.iter().find(|lease| lease.name_any() == LEADER) {
            None => Some(self.leases.create(&PostParams::default(), &ours).await),
            Some(lease) if holder(lease) == Some(&self.me) || has_lapsed(lease) => {
                ours.metadata.resource_version = lease.resource_version();
                Some(self.leases.replace(LEADER, &PostParams::default(), &ours).await)
            }
            Some(_) => None,
        };
        let leads = match taken {
            Some(Err(error)) if has_code(&error, 409) => false,
            other => other.transpose()?.is_some(),
        };
        self.viewed(|view| view.lead(leads.then_some(began)));
        for dead in
            leases.iter().filter(|lease| leads && lease.name_any() != LEADER && has_lapsed(lease))
        {
            // It may have come back, or another may have been quicker.
            let _ = self.delete(dead).await;
        }
        Ok(())
    }

    fn lease(&self, name: &str) -> Lease {
        let is_renewed = !self.is_alone();
        Lease {
            metadata: ObjectMeta {
                name: Some(name.into()),
                labels: Some(BTreeMap::from([(LABEL.into(), String::new())])),
                annotations: Some(BTreeMap::from([(URL_ANNOTATION.into(), self.url.clone())])),
                ..ObjectMeta::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: Some(self.me.clone()),
                lease_duration_seconds: is_renewed.then_some(view::DURATION.as_secs() as i32),
                renew_time: is_renewed.then(|| MicroTime(Timestamp::now())),
                ..LeaseSpec::default()
            }),
        }
    }

    /// Sets or removes an annotation of this replica's Lease, which `muster status` reads.
    pub(crate) async fn annotate(&self, key: &str, value: Option<String>) -> kube::Result<()> {
        let (name, patch) = (
            if self.is_alone() { LEADER } else { &self.me },
            serde_json::json!({"metadata": {"annotations": {key: value}}}),
        );
        self.leases.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
    }

    async fn renew(&self, name: &str) -> kube::Result<Lease> {
        let lease = self.lease(name);
        match self.leases.patch(name, &PatchParams::default(), &Patch::Merge(&lease)).await {
            Err(error) if has_code(&error, 404) => {
                self.leases.create(&PostParams::default(), &lease).await
            }
            other => other,
        }
    }

    async fn list(&self) -> kube::Result<Vec<Lease>> {
        Ok(self.leases.list(&ListParams::default().labels(LABEL)).await?.items)
    }

    async fn delete(&self, lease: &Lease) -> kube::Result<()> {
        let unchanged =
            Preconditions { uid: lease.uid(), resource_version: lease.resource_version() };
        self.leases
            .delete(&lease.name_any(), &DeleteParams::default().preconditions(unchanged))
            .await
            .map(drop)
    }
}

pub(crate) fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref()
}

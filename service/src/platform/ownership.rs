//! Whose each of Muster's kinds is on a cluster. Assisted and Metal3 have some of the same.

use anyhow::{Context, anyhow, bail};
use futures::StreamExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ApiResource;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client, CustomResourceExt, ResourceExt};
use muster_assisted_api::resources::{
    self, Agent, AuditRecord, InfraEnv, InstallProfile, KubernetesRelease,
};

use super::k8s::{self, Raw};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Owner {
    Muster,
    Another,
    Nobody,
}

impl Owner {
    fn of(definition: Option<&CustomResourceDefinition>) -> Self {
        match definition.map(resources::is_musters) {
            Some(true) => Self::Muster,
            Some(false) => Self::Another,
            None => Self::Nobody,
        }
    }
}

/// The owner of each definition, by name.
pub(crate) struct Ownership(Vec<(String, Owner)>);

/// Whether Muster can do nothing without this definition.
pub(crate) fn is_essential(name: &str) -> bool {
    [Agent::crd_name(), InfraEnv::crd_name(), InstallProfile::crd_name()].contains(&name)
}

impl Ownership {
    pub(crate) async fn read(client: &Client) -> anyhow::Result<Self> {
        let (api, mut owners) = (Api::all(client.clone()), Vec::new());
        for name in resources::definitions().iter().map(ResourceExt::name_any) {
            let is_new = [KubernetesRelease::crd_name(), AuditRecord::crd_name()].contains(&&*name);
            let found = match api.get_opt(&name).await {
                // The rights of an older manifest do not name a kind that is new.
                Err(error) if k8s::has_code(&error, 403) && is_new => None,
                found => found.with_context(|| format!("cannot read the CRD {name}"))?,
            };
            owners.push((name, Owner::of(found.as_ref())));
        }
        Ok(Self(owners))
    }

    pub(crate) fn named(&self, wanted: impl Fn(Owner) -> bool) -> Vec<String> {
        self.0.iter().filter(|(_, owner)| wanted(*owner)).map(|(name, _)| name.clone()).collect()
    }

    /// Fails if Muster cannot run here, and otherwise says which kinds it does without.
    pub(crate) fn check(&self) -> anyhow::Result<Vec<String>> {
        let mut remarks = Vec::new();
        for (name, owner) in &self.0 {
            match (owner, is_essential(name)) {
                (Owner::Muster, _) => {}
                (Owner::Another, true) => bail!(
                    "the CRD {name} belongs to another operator, whose objects Muster leaves alone; use another cluster, or the embedded store"
                ),
                (Owner::Nobody, true) => bail!(
                    "the CRD {name} does not exist; run `muster manifest | kubectl apply -f -`"
                ),
                (Owner::Another, false) => {
                    remarks.push(format!(
                        "the CRD {name} belongs to another operator, so its objects are left alone"
                    ));
                }
                (Owner::Nobody, false) => remarks.push(format!("the CRD {name} does not exist")),
            }
        }
        Ok(remarks)
    }

    /// Completes when a definition becomes Muster's, or stops being so. The service must then start afresh.
    pub(crate) async fn changed(&self, client: &Client) -> anyhow::Error {
        let resource = ApiResource::erase::<CustomResourceDefinition>(&());
        let watches = self.0.iter().map(|(name, before)| {
            let config = Config::default().fields(&format!("metadata.name={name}"));
            let has_changed = move |event: Event<Raw>| {
                let now = match event {
                    Event::Apply(raw) | Event::InitApply(raw) => Owner::of(raw.read().as_ref()),
                    Event::Delete(_) => Owner::Nobody,
                    Event::Init | Event::InitDone => *before,
                };
                std::future::ready(
                    ((now == Owner::Muster) != (*before == Owner::Muster)).then_some(name),
                )
            };
            k8s::watch(client, &resource, "", config).filter_map(has_changed)
        });
        let name = futures::stream::select_all(watches).next().await;
        anyhow!(
            "the CRD {} has changed hands; start the service again",
            name.map_or("", String::as_str)
        )
    }
}

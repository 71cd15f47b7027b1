//! Making a backup.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::Context;
use kube::api::{ApiResource, DynamicObject, ListParams, TypeMeta, VersionMatch};
use kube::{Api, Client, ResourceExt};
use muster_assisted_api::resources::HostedCluster;

use super::file::Writer;
use super::snapshots;
use crate::controllers::hosts::frozen;
use crate::platform::access::tokens;
use crate::platform::k8s;
use crate::platform::ownership::{Owner, Ownership};
use crate::platform::site;

/// Where a spec can name a Secret of its namespace.
const SECRET_REFERENCES: [&str; 8] = [
    "/spec/userDataRef/name",
    "/spec/pullSecretRef/name",
    "/spec/image/pullSecretRef/name",
    "/spec/arm64Image/pullSecretRef/name",
    "/spec/kubeconfigRef/name",
    "/spec/joinTokenRef/name",
    "/spec/bmc/credentialsName",
    "/spec/bmc/caRef/name",
];

/// What a backup holds.
#[derive(Debug, Default)]
pub struct Saved {
    /// How many objects.
    pub objects: usize,
    /// How many hosted control planes' data.
    pub control_planes: usize,
    /// Those whose data it lacks, each with the cause.
    pub missed: Vec<String>,
}

/// Writes the site as it was at one moment, and then the data of each hosted control plane.
pub async fn save(client: &Client, output: impl Write) -> anyhow::Result<usize> {
    let saved = save_with_report(client, output).await?;
    saved.check_whole().map(|()| saved.objects)
}

impl Saved {
    /// Names the control planes whose data the backup lacks.
    pub fn check_whole(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.missed.is_empty(),
            "the backup can be restored, but lacks the data of these control planes: {}",
            self.missed.join(", ")
        );
        Ok(())
    }
}

/// Like `save`, for a caller that keeps a backup which lacks a control plane's data.
pub async fn save_with_report(client: &Client, output: impl Write) -> anyhow::Result<Saved> {
    let ownership = Ownership::read(client).await?;
    ownership.check()?;
    // The embedded store holds nothing but the site. On a cluster, most Secrets and namespaces are others'.
    let takes_all = site::is_embedded(client).await?;
    let moment = site::secrets(client)
        .list_metadata(&ListParams::default().limit(1))
        .await?
        .metadata
        .resource_version;
    let writer = Writer::begin(output, k8s::now())?;
    let mut backup = Backup { client, moment: moment.unwrap_or_default(), writer, count: 0 };

    let (mut namespaces, mut secrets) = (BTreeSet::new(), BTreeSet::new());
    let mut clusters = Vec::<HostedCluster>::new();
    let ours = ownership.named(|owner| owner == Owner::Muster);
    for kind in super::kinds().iter().filter(|kind| ours.contains(&kind.definition)) {
        let note = |object: &DynamicObject| {
            let namespace = object.namespace().unwrap_or_default();
            let named = SECRET_REFERENCES
                .iter()
                .filter_map(|pointer| object.data.pointer(pointer)?.as_str());
            secrets.extend(named.map(|name| (namespace.clone(), name.to_owned())));
            namespaces.insert(namespace);
            clusters.extend(
                (kind.resource.kind == "HostedCluster")
                    .then(|| object.clone().try_parse().ok())
                    .flatten(),
            );
            true
        };
        backup.add(&kind.resource, note).await?;
    }
    let is_wanted = |secret: &DynamicObject| match k8s::secret_purpose(secret) {
        // A restore stops every install.
        Some(frozen::PURPOSE) => false,
        Some(tokens::SESSION) => false,
        Some(tokens::PURPOSE) => tokens::name_of(&secret.name_any()).is_some(),
        Some(_) => true,
        None => takes_all || secrets.contains(&k8s::address(secret)),
    };
    backup.add(&super::secrets(), is_wanted).await?;
    backup
        .add(&super::namespaces(), |namespace| {
            takes_all || namespaces.contains(&namespace.name_any())
        })
        .await?;
    let mut saved = Saved { objects: backup.count, ..Saved::default() };
    // One control plane that is down must not cost the site its backup.
    for cluster in
        clusters.iter().filter(|it| it.control_plane().is_some_and(|it| !it.version.is_empty()))
    {
        match snapshots::take(client, cluster).await {
            Ok(packed) => {
                snapshots::add(&mut backup.writer, cluster, &packed)?;
                saved.control_planes += 1;
            }
            Err(why) => saved.missed.push(format!("{} ({why:#})", cluster.name_any())),
        }
    }
    backup.writer.finish()?;
    Ok(saved)
}

struct Backup<'a, W> {
    client: &'a Client,
    moment: String,
    writer: Writer<W>,
    count: usize,
}

impl<W: Write> Backup<'_, W> {
    async fn add(
        &mut self,
        resource: &ApiResource,
        mut is_wanted: impl FnMut(&DynamicObject) -> bool,
    ) -> anyhow::Result<()> {
        let api = Api::<DynamicObject>::all_with(self.client.clone(), resource);
        let mut page = ListParams::default().at(&self.moment).matching(VersionMatch::Exact);
        loop {
            let list = api
                .list(&page.limit(500))
                .await
                .with_context(|| format!("cannot list the {}", resource.plural))?;
            for mut object in list.items {
                if object.metadata.deletion_timestamp.is_none()
                    && !k8s::is_restoring(&object)
                    && is_wanted(&object)
                {
                    object.types = Some(TypeMeta {
                        api_version: resource.api_version.clone(),
                        kind: resource.kind.clone(),
                    });
                    object.metadata.managed_fields = None;
                    self.writer.add(&object)?;
                    self.count += 1;
                }
            }
            match list.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => page = ListParams::default().continue_token(&token),
                None => return Ok(()),
            }
        }
    }
}

//! Bringing a backup into a running site. Whatever exists there is newer, and is kept.

use std::collections::HashMap;
use std::io::BufRead;
use std::sync::Mutex;

use anyhow::{Context, bail, ensure};
use futures::{TryStreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{
    ApiResource, DynamicObject, ListParams, ObjectMeta, Patch, PatchParams, PostParams,
};
use kube::{Api, Client, Resource, ResourceExt};
use muster_assisted_api::bare_metal::{ERASE_ONCE, REBOOT};
use muster_assisted_api::resources::{Agent, InfraEnv, Presence};
use muster_lifecycle as lifecycle;
use serde_json::{Value, json};

use super::file::Contents;
use crate::platform::access::tokens;
use crate::platform::k8s::{self, RESTORING, lock};
use crate::platform::ownership::{Owner, Ownership};
use crate::platform::site::{self, pki};

const PARALLEL: usize = 16;

/// What a restore did.
#[derive(Debug, Default)]
pub struct Restored {
    /// Objects that were made.
    pub made: usize,
    /// Objects that existed, and were left as they are.
    pub kept: usize,
    /// Hosts whose approval must be given again.
    pub suspended: usize,
    /// The hosted control planes that start from their snapshots, as `NAMESPACE/NAME`.
    pub control_planes: Vec<String>,
    /// Those whose snapshots were not used, as the cluster of that name has data or is another.
    pub unused_snapshots: Vec<String>,
    /// The operators' tokens that came back.
    pub tokens: Vec<String>,
    /// Whether the site now has the backup's CA in place of another.
    pub has_new_ca: bool,
}

/// Checks the whole backup, and then makes those of its objects that are missing. One that was cut off can be repeated.
pub async fn restore(
    client: &Client,
    input: impl BufRead,
    may_replace_ca: bool,
) -> anyhow::Result<Restored> {
    let contents = Contents::read(input).context("cannot use the backup")?;
    let kinds = super::kinds();
    check_kinds(client, &contents, &kinds).await?;
    let authority = other_authority(client, &contents, may_replace_ca).await?;

    // In the site that the backup was made of, a token that is missing was revoked.
    let takes_tokens = authority.is_some() && site::is_embedded(client).await?;

    // No controller sees an object until it has its status and its Secrets.
    let job =
        Job { client, contents: &contents, uids: Mutex::default(), restored: Mutex::default() };
    job.each(&super::namespaces(), async |object| {
        job.make(&super::namespaces(), object, false).await
    })
    .await?;
    for kind in &kinds {
        job.each(&kind.resource, async |object| job.make(&kind.resource, object, true).await)
            .await?;
    }
    job.each(&super::secrets(), async |secret| job.make_secret(secret, takes_tokens).await).await?;
    let (control_planes, unused_snapshots) = super::snapshots::restore(client, &contents).await?;
    for kind in &kinds {
        job.each(&kind.resource, async |object| job.reveal(&kind.resource, object).await).await?;
    }
    let mut restored =
        Restored { control_planes, unused_snapshots, ..std::mem::take(&mut *lock(&job.restored)) };

    // Last: the embedded store's own certificate changes with it, and hosts come as soon as they can trust the site.
    if let Some(authority) = authority {
        let secrets = site::secrets(client);
        k8s::ensure_secret(&secrets, pki::SECRET_NAME, || Ok(authority.clone())).await?;
        secrets
            .patch(
                pki::SECRET_NAME,
                &PatchParams::default(),
                &Patch::Merge(json!({"data": authority.data})),
            )
            .await?;
        restored.has_new_ca = true;
        restored.made += 1;
    } else if contents.objects("Secret").flatten().any(|secret| is_authority(&secret)) {
        restored.kept += 1;
    }
    Ok(restored)
}

async fn check_kinds(
    client: &Client,
    contents: &Contents,
    kinds: &[super::Kind],
) -> anyhow::Result<()> {
    let ownership = Ownership::read(client).await?;
    ownership.check()?;
    let ours = ownership.named(|owner| owner == Owner::Muster);
    for found in contents
        .kinds()
        .filter(|found| found.api_version != "v1" && found.kind != super::snapshots::KIND)
    {
        match kinds.iter().find(|kind| {
            kind.resource.kind == found.kind && kind.resource.api_version == found.api_version
        }) {
            None => {
                bail!("the backup holds a {}, which only a newer Muster can restore", found.kind)
            }
            Some(kind) => ensure!(
                ours.contains(&kind.definition),
                "the backup holds a {}, and here the CRD {} is absent or another operator's",
                found.kind,
                kind.definition
            ),
        }
    }
    Ok(())
}

fn is_authority(secret: &DynamicObject) -> bool {
    k8s::address(secret) == (site::NAMESPACE.into(), pki::SECRET_NAME.into())
}

/// The backup's CA, if the site has another or none.
async fn other_authority(
    client: &Client,
    contents: &Contents,
    may_replace: bool,
) -> anyhow::Result<Option<Secret>> {
    let Some(saved) = contents.objects("Secret").flatten().find(is_authority) else {
        return Ok(None);
    };
    let mut saved: Secret = saved.try_parse().ok().context("the backup's CA is damaged")?;
    pki::Authority::read(&saved)?;
    saved.metadata = fresh(&saved.metadata);
    let present = site::secrets(client).get_opt(pki::SECRET_NAME).await?;
    if present.is_some_and(|present| present.data == saved.data) {
        return Ok(None);
    }
    let saved_ones: Vec<_> =
        contents.objects("InfraEnv").flatten().map(|object| k8s::address(&object)).collect();
    let infra_envs = Api::<InfraEnv>::all(client.clone()).list(&ListParams::default()).await?;
    // One that an earlier try at this restore made says so in an annotation.
    let is_own = |object: &&InfraEnv| {
        !saved_ones.contains(&k8s::address(*object)) || !object.annotations().contains_key(RESTORED)
    };
    if let Some((namespace, name)) =
        infra_envs.iter().find(is_own).filter(|_| !may_replace).map(k8s::address)
    {
        bail!(
            "the backup is of a site with another CA, and the ISOs and hosts of the InfraEnv {namespace}/{name} trust only this one; \
             restore into an empty site, or give --replace-ca to cut them off"
        );
    }
    Ok(Some(saved))
}

/// Marks an InfraEnv that came from a backup.
const RESTORED: &str = "muster.internal/restored";

/// What of an object's metadata is the user's, without consents that may have been used since.
pub(super) fn fresh(saved: &ObjectMeta) -> ObjectMeta {
    let ObjectMeta { name, namespace, labels, mut annotations, finalizers, .. } = saved.clone();
    annotations.iter_mut().for_each(|all| all.retain(|key, _| key != REBOOT && key != ERASE_ONCE));
    ObjectMeta { name, namespace, labels, annotations, finalizers, ..ObjectMeta::default() }
}

struct Job<'a> {
    client: &'a Client,
    contents: &'a Contents,
    /// The new uid of each object that is being restored, by its old one.
    uids: Mutex<HashMap<String, String>>,
    restored: Mutex<Restored>,
}

impl Job<'_> {
    async fn each(
        &self,
        resource: &ApiResource,
        work: impl AsyncFn(DynamicObject) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let one = async |object: DynamicObject| {
            let (namespace, name) = k8s::address(&object);
            let failed = || {
                format!(
                    "cannot restore the {} {namespace}/{name}; run the restore again once that is mended",
                    resource.kind
                )
            };
            work(object).await.with_context(failed)
        };
        stream::iter(self.contents.objects(&resource.kind))
            .try_for_each_concurrent(PARALLEL, one)
            .await
    }

    fn api(&self, resource: &ApiResource, object: &DynamicObject) -> Api<DynamicObject> {
        match object.namespace() {
            Some(namespace) => Api::namespaced_with(self.client.clone(), &namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        }
    }

    /// Those of its owners that are being restored too.
    fn owners(&self, saved: &DynamicObject) -> Vec<OwnerReference> {
        let renamed = |owner: &OwnerReference| {
            Some(OwnerReference { uid: lock(&self.uids).get(&owner.uid)?.clone(), ..owner.clone() })
        };
        saved.owner_references().iter().filter_map(renamed).collect()
    }

    async fn make(
        &self,
        resource: &ApiResource,
        saved: DynamicObject,
        is_hidden: bool,
    ) -> anyhow::Result<()> {
        let (api, old_uid) = (self.api(resource, &saved), saved.uid().unwrap_or_default());
        let metadata =
            ObjectMeta { owner_references: Some(self.owners(&saved)), ..fresh(&saved.metadata) };
        let mut object = DynamicObject { metadata, ..saved };
        object.data.as_object_mut().map(|fields| fields.remove("status"));
        if let Some(spec) = object
            .data
            .get_mut("spec")
            .and_then(Value::as_object_mut)
            .filter(|_| resource.kind == "Agent")
        {
            spec.remove("recall");
        }
        object.annotations_mut().extend(is_hidden.then(|| (RESTORING.into(), String::new())));
        object.annotations_mut().extend(
            (resource.kind == "InfraEnv").then(|| (RESTORED.into(), k8s::now().to_string())),
        );
        let made = match api.create(&PostParams::default(), &object).await {
            Err(error) if k8s::has_code(&error, 409) => {
                Some(api.get(&object.name_any()).await?).filter(k8s::is_restoring)
            }
            created => Some(created?),
        };
        match made {
            Some(made) => {
                lock(&self.uids).insert(old_uid, made.uid().unwrap_or_default());
                lock(&self.restored).made += 1;
            }
            None => lock(&self.restored).kept += 1,
        }
        Ok(())
    }

    async fn make_secret(&self, saved: DynamicObject, takes_tokens: bool) -> anyhow::Result<()> {
        // The CA comes last.
        if is_authority(&saved) {
            return Ok(());
        }
        // Under an owner that was kept, a Secret of Muster's that is missing was revoked.
        let is_orphan = k8s::secret_purpose(&saved).is_some()
            && self.owners(&saved).len() < saved.owner_references().len();
        let is_token = k8s::secret_purpose(&saved) == Some(tokens::PURPOSE);
        if is_orphan || (is_token && !takes_tokens) {
            let present = self.api(&super::secrets(), &saved).get_opt(&saved.name_any()).await?;
            lock(&self.restored).kept += usize::from(present.is_some());
            return Ok(());
        }
        let (name, uid) = (saved.name_any(), saved.uid().unwrap_or_default());
        self.make(&super::secrets(), saved, false).await?;
        let is_back = is_token && lock(&self.uids).contains_key(&uid);
        let token = tokens::name_of(&name).filter(|_| is_back);
        lock(&self.restored).tokens.extend(token.map(String::from));
        Ok(())
    }

    /// Gives an object its status, and lets the controllers see it.
    async fn reveal(&self, resource: &ApiResource, saved: DynamicObject) -> anyhow::Result<()> {
        let Some(uid) = lock(&self.uids).get(&saved.uid().unwrap_or_default()).cloned() else {
            return Ok(());
        };
        let (api, name) = (self.api(resource, &saved), saved.name_any());
        let (mut status, mut notices) = (saved.data["status"].clone(), Vec::new());
        if resource.kind == "Agent" {
            let agent: Agent = saved.clone().try_parse()?;
            let request = lifecycle::Request::of(&agent);
            let mut distrusted = agent.status.unwrap_or_default();
            notices = lifecycle::restore(&mut distrusted.record, &request, k8s::now());
            distrusted.notices.clear();
            distrusted.presence = Presence::default();
            status = json!(distrusted);
        }
        if resource.kind == "NodePool"
            && let Some(stopped) = lifecycle::pools::restore(&saved.clone().try_parse()?)
        {
            status = json!(stopped);
        }
        if let Value::Object(fields) = &mut status {
            // Generations start again at 1. A profile that was up to date must keep the checksum that it settled on.
            if fields.remove("observedGeneration") == saved.metadata.generation.map(Value::from) {
                fields.insert("observedGeneration".into(), 1.into());
            }
            let patch = json!({"metadata": {"uid": uid}, "status": status});
            api.patch_status(&name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        }
        let patch = json!({"metadata": {"uid": uid, "annotations": {RESTORING: null}}});
        let revealed = api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        lock(&self.restored).suspended += usize::from(!notices.is_empty());
        for notice in notices {
            let event = k8s::event(revealed.object_ref(resource), k8s::stamp(&notice));
            k8s::namespaced_api(self.client, &revealed)
                .create(&PostParams::default(), &event)
                .await?;
        }
        Ok(())
    }
}

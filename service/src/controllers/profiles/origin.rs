//! Where a profile's image comes from.

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Secret as SecretObject;
use kube::{Api, Client, ResourceExt};
use muster_assisted_api::Architecture;
use muster_assisted_api::config::Secret;
use muster_assisted_api::resources::{ImageSource, InstallProfile, LocalReference};

use super::registry::{Login, Reference};
use crate::platform::k8s;

/// Those of the types `kubernetes.io/dockerconfigjson` and `kubernetes.io/dockercfg`.
const PULL_SECRET_KEYS: [&str; 2] = [".dockerconfigjson", ".dockercfg"];

#[derive(Clone)]
pub(crate) struct Origin {
    /// It may hold a login.
    pub(crate) url: Secret,
    pub(crate) namespace: String,
    /// The name of a Secret in that namespace.
    pub(crate) pull_secret: Option<String>,
}

impl Origin {
    pub(crate) fn of(profile: &InstallProfile, architecture: Architecture) -> Self {
        let (_, image) = profile.spec.image_for(architecture);
        Self {
            url: Secret::new(image.url.trim()),
            namespace: profile.namespace().unwrap_or_default(),
            pull_secret: LocalReference::name_in(&image.pull_secret_ref).map(Into::into),
        }
    }

    /// The name of its copy in the cache. Knowing a checksum must not open someone else's private image, so the name
    /// covers what does open it: the URL, and the namespace if a pull secret is used.
    pub(super) fn cache_key(&self, checksum: &str) -> String {
        let image = Secret::new(format!("{checksum} {}", self.url.expose())).hash();
        // Outside the first hash, where no text that a status gives for a checksum can spell it.
        let owner = self.pull_secret.as_ref().map(|_| Secret::new(&self.namespace).hash());
        image + &owner.unwrap_or_default()
    }

    /// What follows the `#`: the disk's name, where there are several.
    pub(super) fn member(&self) -> Option<&str> {
        self.url.expose().split_once('#').map(|(_, member)| member).filter(|it| !it.is_empty())
    }

    /// For an image in a registry, its reference and the login as the pull secret holds it now.
    pub(super) async fn registry(
        &self,
        client: &Client,
    ) -> anyhow::Result<Option<(Reference, Login)>> {
        let Some(reference) = Reference::in_url(self.url.expose())? else { return Ok(None) };
        let Some(name) = &self.pull_secret else { return Ok(Some((reference, Login::Anonymous))) };
        let secrets = Api::<SecretObject>::namespaced(client.clone(), &self.namespace);
        let secret = secrets.get_opt(name).await?.with_context(|| {
            format!(
                "the Secret {name} of spec.image.pullSecretRef does not exist; make it with `kubectl create secret \
                 docker-registry`"
            )
        })?;
        let config = k8s::pick_entry(&mut secret.data.unwrap_or_default(), &PULL_SECRET_KEYS);
        let login = Login::find(name, &config.unwrap_or_default().0, &reference)?;
        Ok(Some((reference, login)))
    }
}

/// Refuses what no server could put right.
pub(super) fn check(image: &ImageSource) -> anyhow::Result<()> {
    if Reference::in_url(image.url.trim())?.is_none() {
        ensure!(
            !image.checksum.trim().is_empty(),
            "spec.image.checksum is missing, and only an oci:// image does without; give sha256:HEX, sha512:HEX or \
             the URL of a sums file"
        );
        ensure!(
            LocalReference::name_in(&image.pull_secret_ref).is_none(),
            "spec.image.pullSecretRef is only for an oci:// image; remove it, and put a web server's login in the URL"
        );
    }
    Ok(())
}

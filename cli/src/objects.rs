//! Creating and deleting the objects that a command describes.

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DeleteParams, DynamicObject, PostParams};
use kube::{Api, Resource, ResourceExt};
use muster_assisted_api::resources::{KubernetesRelease, labels};
use muster_assisted_api::text;
use serde_json::{Value, json};

use crate::connection::{Kind, Site};
use crate::output::{print, print_secret};

/// Objects that are made together.
#[derive(Default)]
pub(crate) struct Objects(Vec<(ApiResource, DynamicObject)>);

impl Objects {
    /// `data` is all but the metadata.
    pub(crate) fn add<K: Resource<DynamicType = ()>>(&mut self, name: &str, data: Value) {
        let resource = ApiResource::erase::<K>(&());
        self.0.push((resource.clone(), DynamicObject::new(name, &resource).data(data)));
    }

    pub(crate) fn print(&self) -> anyhow::Result<()> {
        let documents = self.0.iter().map(|(_, object)| muster_service::yaml(object));
        let yaml = documents.collect::<Result<Vec<_>, _>>()?.join("---\n");
        let has_secret = self.0.iter().any(|(resource, _)| resource.kind == "Secret");
        if has_secret { print_secret(&yaml) } else { print(&yaml) }
    }

    /// Makes them all, and their namespace if need be. With `replaces`, one that exists is overwritten.
    pub(crate) async fn create(&self, site: &Site, replaces: bool) -> anyhow::Result<()> {
        let is_namespaced = |resource: &ApiResource| resource.kind != KubernetesRelease::kind(&());
        if self.0.iter().any(|(resource, _)| is_namespaced(resource)) {
            create_namespace(site, &site.namespace).await?;
        }
        // First as a dry run, so that a name that is taken leaves nothing half made.
        for dry_run in [true, false] {
            for (resource, object) in &self.0 {
                let api = if is_namespaced(resource) {
                    Api::namespaced_with(site.client.clone(), &site.namespace, resource)
                } else {
                    Api::all_with(site.client.clone(), resource)
                };
                let (name, kind) = (object.name_any(), &resource.kind);
                let options = PostParams { dry_run, ..PostParams::default() };
                let (stored, verb) = match api.get_opt(&name).await? {
                    None => (api.create(&options, object).await, "created"),
                    Some(old) if replaces => {
                        let new = DynamicObject { data: object.data.clone(), ..old };
                        (api.replace(&name, &options, &new).await, "replaced")
                    }
                    Some(_) => bail!("the {kind} {name} exists; choose another name"),
                };
                stored.with_context(|| format!("cannot store the {kind} {name}"))?;
                if !dry_run {
                    print(&format!("{}/{name} {verb}\n", kind.to_lowercase()))?;
                }
            }
        }
        Ok(())
    }
}

pub(crate) async fn create_namespace(site: &Site, name: &str) -> anyhow::Result<()> {
    let api = Api::<Namespace>::all(site.client.clone());
    // One who may not look at namespaces may still work in this one.
    if let Ok(None) = api.get_opt(name).await {
        let namespace = serde_json::from_value(json!({"metadata": {"name": name}}))?;
        api.create(&PostParams::default(), &namespace).await?;
        print(&format!("namespace/{name} created\n"))?;
    }
    Ok(())
}

pub(crate) async fn delete<K: Kind>(site: &Site, name: &str) -> anyhow::Result<()> {
    site.api::<K>().delete(name, &DeleteParams::default()).await?;
    print(&format!("{}/{name} deleted\n", K::kind(&()).to_lowercase()))
}

/// Reads an object's name.
pub(crate) fn name(text: &str) -> anyhow::Result<String> {
    text::is_name(text)
        .then(|| text.into())
        .context("give up to 63 lower-case letters, digits and inner '-'")
}

/// Reads `KEY=VALUE`.
pub(crate) fn label(text: &str) -> anyhow::Result<(String, String)> {
    let (key, value) = text.split_once('=').context("give KEY=VALUE")?;
    labels::check(key, value)?;
    Ok((key.into(), value.into()))
}

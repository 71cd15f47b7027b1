//! The kubeconfigs that Muster writes.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::Kubeconfig;
use muster_assisted_api::config::Secret;
use serde_json::{Value, json};

use super::data_dir::DataDir;

const FILE: &str = "kubeconfig";

/// A kubeconfig for the bearer of `token`. `ca` is PEM.
pub fn kubeconfig(
    server: &str,
    ca: &str,
    token: &Secret,
    namespace: &str,
) -> anyhow::Result<String> {
    let user =
        format!("muster-{}", token.expose().split_once('.').map_or("user", |(name, _)| name));
    let cluster =
        json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(ca)});
    render("muster", cluster, (&user, json!({"token": token})), namespace)
}

/// A kubeconfig with one context, which has the cluster's name.
pub(crate) fn render(
    name: &str,
    cluster: Value,
    (user, login): (&str, Value),
    namespace: &str,
) -> anyhow::Result<String> {
    crate::yaml(&json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": user, "user": login}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": user, "namespace": namespace}}],
        "current-context": name,
    }))
}

/// Writes the administrator's, keeping the default namespace that its user may have set.
pub(crate) fn write(
    folder: &DataDir,
    server: &str,
    ca: &str,
    token: &Secret,
) -> anyhow::Result<PathBuf> {
    let chosen_namespace = Kubeconfig::read_from(folder.path(FILE)).ok().and_then(|old| {
        old.contexts
            .into_iter()
            .find(|named| Some(&named.name) == old.current_context.as_ref())?
            .context?
            .namespace
    });
    folder.write(
        FILE,
        &kubeconfig(server, ca, token, chosen_namespace.as_deref().unwrap_or("default"))?,
    )
}

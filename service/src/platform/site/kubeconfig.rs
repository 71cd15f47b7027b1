//! The kubeconfigs that Muster writes, and the one that it is given.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{Config, Kubeconfig, KubeconfigError};
use muster_assisted_api::config::{SITE_NAME, Secret};
use serde_json::{Value, json};

use super::data_dir::DataDir;
use super::pki::pem;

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
    render("muster", own_cluster(server, ca), (&user, json!({"token": token})), namespace)
}

/// Every certificate has the fixed name, so the service may be dialled by any name or address.
pub(crate) fn own_cluster(server: &str, ca: &str) -> Value {
    json!({
        "server": server,
        "tls-server-name": SITE_NAME,
        "certificate-authority-data": BASE64_STANDARD.encode(ca),
    })
}

/// The `cluster` of a kubeconfig that leads where `config` does.
pub(crate) fn cluster_of(config: &Config) -> Value {
    let roots =
        config.root_cert.as_ref().map(|all| String::from_iter(all.iter().map(|der| pem(der))));
    json!({
        "server": config.cluster_url.to_string(),
        "tls-server-name": config.tls_server_name,
        "insecure-skip-tls-verify": config.accept_invalid_certs,
        "certificate-authority": config.root_cert_file,
        "certificate-authority-data": roots.map(|pem| BASE64_STANDARD.encode(pem)),
    })
}

/// A kubeconfig with one context, which has the cluster's name.
pub(crate) fn render(
    name: &str,
    cluster: Value,
    (user, login): (&str, Value),
    namespace: &str,
) -> anyhow::Result<String> {
    crate::platform::k8s::yaml(&json!({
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

/// The kubeconfig at `path`, or else the one that kubectl would take.
///
/// The parser's own message would quote the lines around a mistake, and so a token or a key.
pub fn read_kubeconfig(path: Option<&Path>) -> anyhow::Result<Kubeconfig> {
    path.map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(|error| match error {
        KubeconfigError::Parse(error) => {
            let line = error.location().map(|at| format!(" at line {}", at.line()));
            anyhow!("it is not a valid kubeconfig{}", line.unwrap_or_default())
        }
        other => other.into(),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mistake_is_located_and_not_quoted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "users:\n- name: a\n  user: s3cret\n").unwrap();
        let error = super::read_kubeconfig(Some(file.path())).unwrap_err();
        assert_eq!(format!("{error:#}"), "it is not a valid kubeconfig at line 3");
    }
}

//! The operator's access to the embedded store.

use std::path::PathBuf;

use anyhow::Context;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Api;
use kube::config::Kubeconfig;
use muster_assisted_api::config::Secret;
use serde_json::json;

use super::data_dir::DataDir;
use crate::cluster;

const SECRET_NAME: &str = "muster-admin-token";
const KUBECONFIG: &str = "kubeconfig";

/// The administrator's token, made at the first start.
pub(crate) async fn admin_token(
    secrets: &Api<k8s_openapi::api::core::v1::Secret>,
) -> anyhow::Result<Secret> {
    let make = || {
        Ok(cluster::new_secret(
            SECRET_NAME.into(),
            "operator",
            &[("token", Secret::generate().expose())],
        ))
    };
    let secret = cluster::ensure_secret(secrets, SECRET_NAME, make)
        .await
        .context("cannot load the operator's token")?;
    Ok(Secret::new(cluster::secret_entry(&secret, "token")?))
}

/// Writes the kubeconfig, keeping the default namespace that its user may have set.
pub(crate) fn write_kubeconfig(
    folder: &DataDir,
    server: &str,
    ca: &str,
    token: &Secret,
) -> anyhow::Result<PathBuf> {
    let chosen_namespace = Kubeconfig::read_from(folder.path(KUBECONFIG)).ok().and_then(|old| {
        old.contexts
            .into_iter()
            .find(|named| Some(&named.name) == old.current_context.as_ref())?
            .context?
            .namespace
    });
    let namespace = chosen_namespace.as_deref().unwrap_or("default");
    let cluster =
        json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(ca)});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "muster", "cluster": cluster}],
        "users": [{"name": "muster-admin", "user": {"token": token}}],
        "contexts": [{"name": "muster", "context": {"cluster": "muster", "user": "muster-admin", "namespace": namespace}}],
        "current-context": "muster",
    });
    // Scripts pick the token out of this file by line, so long values must not be folded.
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    folder.write(KUBECONFIG, &serde_saphyr::to_string_with_options(&config, options)?)
}

/// The token in an `Authorization: Bearer` header.
pub(crate) fn bearer_token(headers: &HeaderMap) -> Option<Secret> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| Secret::new(token.trim()))
}

/// Lets through only requests with the token that hashes to `token_hash`.
pub(crate) async fn require_token(
    State(token_hash): State<String>,
    request: Request,
    next: Next,
) -> Response {
    if bearer_token(request.headers()).is_some_and(|token| token.hash() == token_hash) {
        return next.run(request).await;
    }
    let message =
        "the bearer token is missing or wrong; use the kubeconfig in the service's data folder";
    muster_kube_store::status_response(StatusCode::UNAUTHORIZED, "Unauthorized", message)
}

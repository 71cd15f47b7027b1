//! What the operator's commands take from a hosted control plane, and put back: its logs, and snapshots of its etcd.

use std::io::Write;

use anyhow::{Context, bail};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::{Method, StatusCode};
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::api::{ListParams, LogParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use muster_assisted_api::config::Secret;
use muster_assisted_api::resources::HostedCluster;
use muster_assisted_api::rest::ErrorBody;
use muster_lifecycle::clusters::pods::Pods;
use serde_json::json;

use super::rest::control_planes::{cluster_path, plane_path};
use super::status::own_url;
use crate::platform::k8s;
use crate::platform::site::kubeconfig::kubeconfig;
use crate::platform::site::{self, NAME, NAMESPACE, pki};

/// Only the replica that leads answers, and each connection may reach another.
const ATTEMPTS: usize = 30;

/// How to dial a service that is not the API itself. A user's own login may be a certificate, which it could not check.
async fn way_to_service(client: &Client) -> anyhow::Result<Option<Config>> {
    let Some(url) = own_url(client).await? else { return Ok(None) };
    let request = json!({"spec": {"expirationSeconds": 600}});
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), NAMESPACE);
    let granted: TokenRequest =
        accounts.create_subresource("token", NAME, &PostParams::default(), &request).await?;
    let token = Secret::new(json!(granted)["status"]["token"].as_str().unwrap_or_default());
    let authority = site::secrets(client).get(pki::SECRET_NAME).await?;
    let text = kubeconfig(&url, k8s::secret_entry(&authority, "ca.crt")?, &token, NAMESPACE)?;
    let file = Kubeconfig::from_yaml(&text)?;
    let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
    (config.proxy_url, config.default_retry) = (None, false);
    Ok(Some(config))
}

async fn call(
    client: &Client,
    (method, path): (Method, String),
    body: Bytes,
    mut output: impl Write,
) -> anyhow::Result<StatusCode> {
    let (way, mut attempts) = (way_to_service(client).await?, 1..ATTEMPTS);
    let (head, mut body) = loop {
        let client = way.clone().map_or(Ok(client.clone()), Client::try_from)?;
        let request =
            hyper::Request::builder().method(&method).uri(&path).body(body.clone().into())?;
        let answer = client.send(request).await;
        // A replica that does not lead may hang up before it has read the body.
        let is_final =
            answer.as_ref().is_ok_and(|it| it.status() != StatusCode::SERVICE_UNAVAILABLE);
        if is_final || way.is_none() || attempts.next().is_none() {
            break answer?.into_parts();
        }
    };
    if !head.status.is_success() {
        let answer = serde_json::from_slice::<ErrorBody>(&body.collect_bytes().await?);
        bail!(
            answer.map_or(format!("the service answered {}", head.status), |it| it.cause().into())
        );
    }
    while let Some(frame) = body.frame().await.transpose()? {
        output.write_all(&frame.into_data().unwrap_or_default())?;
    }
    Ok(head.status)
}

/// The end of what one program of a hosted control plane has printed.
pub async fn control_plane_log(
    client: &Client,
    cluster: &HostedCluster,
    program: &str,
) -> anyhow::Result<Vec<u8>> {
    let ((namespace, name), mut log) = (k8s::address(cluster), Vec::new());
    if site::is_embedded(client).await? {
        let path = cluster_path(&namespace, &name, &format!("logs/{program}"));
        return call(client, (Method::GET, path), Bytes::new(), &mut log).await.map(|_| log);
    }
    let api = k8s::namespaced_api::<Pod>(client, cluster);
    let pods =
        api.list(&ListParams::default().labels(&Pods::of(cluster)?.selector(program))).await?;
    pods.items
        .first()
        .with_context(|| format!("{program} has no pod; `muster cluster list` says why"))?;
    let end = LogParams {
        container: Some(program.into()),
        tail_lines: Some(1000),
        ..LogParams::default()
    };
    for name in pods.iter().map(ResourceExt::name_any) {
        let text = api.logs(&name, &end).await.unwrap_or_else(|error| k8s::cause(&error));
        writeln!(log, "==> {name} <==\n{text}")?;
    }
    Ok(log)
}

pub(super) async fn take_snapshot(
    client: &Client,
    cluster: &HostedCluster,
    output: impl Write,
) -> anyhow::Result<()> {
    let (namespace, name) = k8s::address(cluster);
    let route = (Method::GET, cluster_path(&namespace, &name, "snapshot"));
    call(client, route, Bytes::new(), output).await.map(drop)
}

/// Whether the control plane will start from it.
pub(super) async fn put_snapshot(
    client: &Client,
    id: &str,
    snapshot: Vec<u8>,
) -> anyhow::Result<bool> {
    let route = (Method::PUT, plane_path(id, "snapshot"));
    Ok(call(client, route, snapshot.into(), std::io::sink()).await? == StatusCode::CREATED)
}

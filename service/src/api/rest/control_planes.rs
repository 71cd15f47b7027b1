//! The routes of a hosted control plane: for operators its logs and snapshots, and for its pods all that they need.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use axum::body::Body;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Extension, Router};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use muster_assisted_api::resources::HostedCluster;
use muster_lifecycle::clusters::control_plane::PROGRAMS;
use serde::Deserialize;
use tokio_util::io::ReaderStream;
use uuid::Uuid;

use super::{ApiError, Bearer, Site, installed};
use crate::controllers::control_planes::{ControlPlanes, Door, check_snapshot};
use crate::platform::access;
use crate::platform::site::NAMESPACE;

/// Four times what etcd holds by default.
const MAX_SNAPSHOT: usize = 8 << 30;
const SILENCE: Duration = Duration::from_secs(30);

type Planes = Extension<Arc<ControlPlanes>>;

pub(crate) fn cluster_path(namespace: &str, name: &str, route: &str) -> String {
    format!("/api/muster/v1/namespaces/{namespace}/hostedclusters/{name}/{route}")
}

pub(crate) fn plane_path(id: &str, route: &str) -> String {
    format!("/api/muster/v1/control-planes/{id}/{route}")
}

pub(super) fn routes(site: Arc<Site>) -> Router {
    let path = |route| cluster_path("{namespace}", "{name}", route);
    Router::new()
        .route(&path("logs/{program}"), get(log))
        .route(&path("snapshot"), get(snapshot))
        .route(&plane_path("{id}", "snapshot"), put(restore))
        .route(&plane_path("{id}", "programs/{program}"), get(program))
        .route(&plane_path("{id}", "data"), get(data))
        .route(&plane_path("{id}", "egress"), post(egress))
        .with_state(site)
}

/// Who may read the Secrets beside it can read its administrator's kubeconfig, and so all of it.
async fn hosted(bearer: &Bearer) -> Result<Arc<HostedCluster>, ApiError> {
    let (namespace, name) = (bearer.path("namespace"), bearer.path("name"));
    bearer.may::<Secret>("get", namespace, "").await?;
    let cluster = bearer.site.hosts.platform.hosted_clusters.get(namespace, name);
    let missing = format!(
        "the service runs no control plane for a cluster {name} in the namespace {namespace}"
    );
    cluster
        .filter(|it| it.control_plane().is_some())
        .ok_or(ApiError::new(StatusCode::NOT_FOUND, missing))
}

fn failed(error: impl Into<anyhow::Error>) -> ApiError {
    ApiError::new(StatusCode::CONFLICT, format!("{:#}", error.into()))
}

async fn log(bearer: Bearer, Extension(planes): Planes) -> Result<Vec<u8>, ApiError> {
    let (cluster, program) = (hosted(&bearer).await?, bearer.path("program"));
    if !PROGRAMS.contains(&program) {
        return Err(ApiError::bad_request(format!("name one of {}", PROGRAMS.join(", "))));
    }
    planes.folder(cluster.id().parse().map_err(failed)?).log(program).map_err(failed)
}

async fn snapshot(bearer: Bearer, Extension(planes): Planes) -> Result<Response, ApiError> {
    let cluster = hosted(&bearer).await?;
    check_lead(&bearer)?;
    let (file, permit) = planes.snapshot(&cluster).await.map_err(failed)?;
    send(file, permit)
}

fn check_lead(bearer: &Bearer) -> Result<(), ApiError> {
    bearer.site.hosts.platform.replicas.is_leader().then_some(()).ok_or_else(ApiError::not_leading)
}

/// `kept` lasts for as long as the file is being sent.
fn send(file: File, kept: impl Send + 'static) -> Result<Response, ApiError> {
    let length = [(header::CONTENT_LENGTH, file.metadata().map_err(failed)?.len())];
    let stream = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 64 << 10);
    let stream = stream.inspect(move |_| _ = &kept);
    Ok((length, Body::from_stream(stream)).into_response())
}

/// Data that a control plane has is newer than any backup, and is kept.
async fn restore(
    bearer: Bearer,
    Extension(planes): Planes,
    body: Body,
) -> Result<StatusCode, ApiError> {
    bearer.may::<Secret>("create", NAMESPACE, "").await?;
    check_lead(&bearer)?;
    let folder = planes.folder(bearer.path("id").parse().map_err(failed)?);
    let receive = async {
        folder.create()?;
        let (mut file, mut pieces, mut length) = (folder.new_file()?, body.into_data_stream(), 0);
        while let Some(piece) = tokio::time::timeout(SILENCE, pieces.next()).await?.transpose()? {
            length += piece.len();
            ensure!(length <= MAX_SNAPSHOT, "the snapshot is over {} GiB", MAX_SNAPSHOT >> 30);
            file.write_all(&piece)?;
        }
        let file =
            tokio::task::spawn_blocking(move || check_snapshot(&mut file).map(|()| file)).await??;
        if folder.has_data() || planes.door(bearer.path("id")).is_some_and(|it| it.is_ready()) {
            return Ok(StatusCode::OK);
        }
        folder.restore_from(file)?;
        Ok(StatusCode::CREATED)
    };
    receive.await.map_err(failed)
}

#[derive(Deserialize)]
struct Named {
    id: Uuid,
    #[serde(default)]
    program: String,
}

/// The door of the control plane whose pod calls.
fn admit(planes: &ControlPlanes, id: Uuid, headers: &HeaderMap) -> Result<Arc<Door>, ApiError> {
    let refused = || {
        ApiError::new(
            StatusCode::UNAUTHORIZED,
            "the token is not that of this control plane's pods",
        )
    };
    let token = access::bearer_token(headers).ok_or_else(refused)?;
    let door = planes.door(&id.to_string()).ok_or_else(ApiError::not_leading)?;
    if door.admits(&token).ok_or_else(ApiError::not_leading)? { Ok(door) } else { Err(refused()) }
}

async fn program(
    Path(named): Path<Named>,
    Extension(planes): Planes,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    admit(&planes, named.id, &headers)?;
    installed::send_program(planes.cache.path(&named.program), &headers)
}

/// What a member of etcd that has no data is to begin with: a snapshot, or nothing.
async fn data(
    Path(named): Path<Named>,
    Extension(planes): Planes,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let door = admit(&planes, named.id, &headers)?;
    match planes.folder(named.id).snapshot_to_restore() {
        Some(file) => {
            door.has_data_again();
            send(file, ())
        }
        None if door.may_begin_empty() => Ok(StatusCode::NO_CONTENT.into_response()),
        None => Err(ApiError::new(
            StatusCode::CONFLICT,
            "the control plane has held data, so it waits for the other members or for `muster restore`",
        )),
    }
}

async fn egress(
    Path(named): Path<Named>,
    Extension(planes): Planes,
    headers: HeaderMap,
    incoming: Body,
) -> Result<Body, ApiError> {
    let (door, (connection, answer)) =
        (admit(&planes, named.id, &headers)?, installed::duplex(incoming));
    Arc::clone(&door.tunnels).proxy(connection);
    Ok(answer)
}

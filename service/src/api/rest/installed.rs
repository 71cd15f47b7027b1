//! What an installed system asks of the service, with the token of its install.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body as Stream;
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::{Extension, RequestPartsExt};
use futures::TryStreamExt;
use muster_assisted_api::resident;
use muster_assisted_api::resources::Agent;
use muster_lifecycle::Event;
use muster_lifecycle::pools::{join, node_name};
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::io::{ReaderStream, StreamReader};

use super::error::{self, ApiError, Body};
use super::log;
use crate::api::media::ranged::Download;
use crate::controllers::control_planes::ControlPlanes;
use crate::controllers::hosts::{Holder, Hosts, Slot, UpdateError};
use crate::controllers::releases;
use crate::platform::access;

/// How often a tunnel's host is checked to be the cluster's still.
const RECHECK: Duration = Duration::from_secs(5);
const TUNNEL_BUFFER: usize = 32 << 10;

pub(super) fn path(namespace: &str, name: &str, route: &str) -> String {
    format!("/api/muster/v1/namespaces/{namespace}/agents/{name}/{route}")
}

#[derive(Deserialize)]
struct Named {
    namespace: String,
    name: String,
    #[serde(default)]
    program: String,
}

/// A system that has shown the token of its host's latest install.
pub(super) struct System {
    pub(super) hosts: Arc<Hosts>,
    pub(super) slot: Arc<Slot>,
    pub(super) token_hash: String,
    /// The program or the file that the path names.
    pub(super) program: String,
}

fn refused() -> ApiError {
    ApiError::new(StatusCode::UNAUTHORIZED, "the token is not that of this host's latest install")
}

impl aide::OperationInput for System {}

impl FromRequestParts<Arc<Hosts>> for System {
    type Rejection = ApiError;

    /// A stranger must cause no call to the store. The install is minutes old, so every replica knows of it.
    async fn from_request_parts(parts: &mut Parts, hosts: &Arc<Hosts>) -> Result<Self, ApiError> {
        let Path(Named { namespace, name, program }) =
            parts.extract().await.map_err(|_| refused())?;
        let found = hosts.get(&(namespace, name)).zip(access::bearer_token(&parts.headers));
        let (slot, token) = found.ok_or_else(refused)?;
        let this = Self { hosts: Arc::clone(hosts), slot, token_hash: token.hash(), program };
        this.agent().map(|_| this)
    }
}

impl System {
    pub(super) fn agent(&self) -> Result<Arc<Agent>, ApiError> {
        let agent = self.hosts.get(&self.slot.address).ok_or_else(refused)?.agent();
        let install = agent.record().and_then(|record| record.install());
        if install.is_some_and(|it| it.callback_hash == self.token_hash && !it.is_overwritten) {
            Ok(agent)
        } else {
            Err(refused())
        }
    }

    /// Its Agent and the id of its cluster, for as long as it is that cluster's node.
    fn node(&self) -> Result<(Arc<Agent>, String), ApiError> {
        let agent = self.agent()?;
        let cluster = agent.record().and_then(|record| record.bound_install()?.cluster_id.clone());
        let unbound = || ApiError::new(StatusCode::FORBIDDEN, "the host is bound to no cluster");
        cluster.map(|cluster| (agent, cluster)).ok_or_else(unbound)
    }

    pub(super) fn check_rate(&self) -> Result<(), ApiError> {
        if self.slot.reports.allows() {
            Ok(())
        } else {
            Err(ApiError::later("this host asks too often"))
        }
    }

    pub(super) async fn report(&self, event: Event) -> Result<StatusCode, ApiError> {
        match self.hosts.apply(&self.slot, Holder::Anyone, event).await {
            Ok(()) => Ok(StatusCode::NO_CONTENT),
            Err(UpdateError::Gone | UpdateError::Rejected(_)) => Err(refused()),
            Err(error) => Err(error.into()),
        }
    }
}

pub(super) async fn call_back(system: System) -> Result<StatusCode, ApiError> {
    system.report(Event::CalledBack { token_hash: system.token_hash.clone() }).await
}

pub(super) async fn join_failure(system: System, body: Body) -> Result<StatusCode, ApiError> {
    let ((agent, _), ()) = (system.node()?, system.check_rate()?);
    let output = join::without_secrets(&String::from_utf8_lossy(&error::bytes(body)?));
    log::keep(&system.hosts.platform.client, &agent, output.as_bytes()).await?;
    system.report(Event::JoinFailed { token_hash: system.token_hash.clone(), output }).await
}

pub(super) async fn program(
    system: System,
    Extension(planes): Extension<Arc<ControlPlanes>>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    if system.program == resident::PROGRAM {
        return send_program(releases::resident(system.agent()?.architecture()), &headers);
    }
    system.node()?;
    send_program(planes.cache.path(&system.program), &headers)
}

pub(super) fn send_program(
    path: Option<PathBuf>,
    headers: &HeaderMap,
) -> Result<Response, ApiError> {
    let missing =
        || ApiError::new(StatusCode::NOT_FOUND, "the service does not have that program now");
    path.and_then(|path| Download::of_program(&path))
        .map(|it| it.respond(headers))
        .ok_or_else(missing)
}

/// A request's body and that of its answer, as the two directions of one connection.
pub(super) fn duplex(incoming: Stream) -> (impl AsyncRead + AsyncWrite + Send + Unpin, Stream) {
    let (outgoing, writer) = tokio::io::duplex(TUNNEL_BUFFER);
    let reader = StreamReader::new(incoming.into_data_stream().map_err(std::io::Error::other));
    (
        tokio::io::join(reader, writer),
        Stream::from_stream(ReaderStream::with_capacity(outgoing, TUNNEL_BUFFER)),
    )
}

/// The two bodies are the two directions of the resident's link.
pub(super) async fn tunnel(
    system: System,
    Extension(planes): Extension<Arc<ControlPlanes>>,
    incoming: Stream,
) -> Result<Stream, ApiError> {
    let (agent, cluster) = system.node()?;
    let door = planes.door(&cluster).ok_or_else(ApiError::not_leading)?;
    system.check_rate()?;
    let ((mut remote, answer), (link, mut far)) =
        (duplex(incoming), tokio::io::duplex(TUNNEL_BUFFER));
    // The copy is this task's own, so that the link ends with it whatever is still being carried.
    tokio::spawn(async move {
        let is_void = async {
            while system.node().is_ok_and(|(_, now)| now == cluster)
                && planes.door(&cluster).is_some_and(|now| Arc::ptr_eq(&now, &door))
            {
                tokio::time::sleep(RECHECK).await;
            }
        };
        tokio::select! {
            _ = tokio::io::copy_bidirectional(&mut remote, &mut far) => {}
            () = door.tunnels.carry(node_name(&agent), link) => {}
            () = is_void => {}
        }
    });
    Ok(answer)
}

//! The operator's side of Assisted REST v2: InfraEnvs, Agents and Events under upstream's names.

pub(super) mod bearer;
pub(super) mod edits;
mod events;
mod hosts;
mod infra_envs;
mod networks;
pub(super) mod views;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::{get, post};
use muster_assisted_api::rest::BASE_PATH;

use super::error::ApiError;
use crate::access::Operators;
use crate::hosts::Hosts;

/// How long an answer waits for the controllers to take up its change.
const SETTLING: Duration = Duration::from_secs(10);

/// What every route works with.
pub(crate) struct Site {
    pub(crate) hosts: Arc<Hosts>,
    pub(crate) operators: Arc<Operators>,
    /// Where new InfraEnvs go, since this API has no namespaces.
    pub(crate) namespace: String,
}

pub(super) fn routes(site: Arc<Site>) -> Router {
    let infra_env = format!("{BASE_PATH}/infra-envs/{{infra_env_id}}");
    let host = format!("{infra_env}/hosts/{{host_id}}");
    Router::new()
        .route(&format!("{BASE_PATH}/infra-envs"), get(infra_envs::list).post(infra_envs::create))
        .route(
            &infra_env,
            get(infra_envs::get).patch(infra_envs::update).delete(infra_envs::delete),
        )
        .route(&format!("{infra_env}/downloads/image-url"), get(infra_envs::image_url))
        .route(&format!("{infra_env}/hosts"), get(hosts::list))
        .route(&host, get(hosts::get).patch(hosts::update).delete(hosts::delete))
        .route(&format!("{host}/actions/install"), post(hosts::install))
        .route(&format!("{BASE_PATH}/events"), get(events::list))
        .with_state(site)
}

/// Waits until `seen` gives a value. Clients of this API expect to read what they have just written.
async fn settled<T>(seen: impl Fn() -> Option<T>) -> Result<T, ApiError> {
    let watch = async {
        loop {
            match seen() {
                Some(value) => return value,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    let slow = "the latest change is stored, and the service has not taken it up yet; look again";
    tokio::time::timeout(SETTLING, watch).await.map_err(|_| ApiError::later(slow))
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if matches!(status.code, 400 | 422) => {
                Self::bad_request(status.message)
            }
            kube::Error::Api(status) if status.code == 404 => {
                Self::new(StatusCode::NOT_FOUND, status.message)
            }
            kube::Error::Api(status) if status.code == 409 => {
                Self::new(StatusCode::CONFLICT, status.message)
            }
            other => Self::later(format!("the service cannot use its store: {other}")),
        }
    }
}

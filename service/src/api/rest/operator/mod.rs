//! The operator's side of Assisted REST v2: InfraEnvs, Agents and Events under upstream's names.

pub(super) mod bearer;
mod events;
mod hosts;
mod infra_envs;
mod networks;

use std::sync::Arc;
use std::time::Duration;

use aide::axum::ApiRouter;
use aide::axum::routing::{get_with, post_with};
use axum::Json;
use axum::http::StatusCode;
use muster_assisted_api::rest::BASE_PATH;

use super::error::ApiError;
use super::openapi::reads;
use crate::controllers::hosts::Hosts;
use crate::platform::access::Operators;
use muster_lifecycle::rest::edits::{HostEdit, InfraEnvEdit};
use muster_lifecycle::rest::views::{EventView, HostView, ImageUrl, InfraEnvView};

/// How long an answer waits for the controllers to take up its change.
const SETTLING: Duration = Duration::from_secs(10);

/// What every route works with.
pub(crate) struct Site {
    pub(crate) hosts: Arc<Hosts>,
    pub(crate) operators: Arc<Operators>,
    /// Where new InfraEnvs go, since this API has no namespaces.
    pub(crate) namespace: String,
}

pub(super) fn routes(site: Arc<Site>) -> ApiRouter {
    let all_infra_envs = get_with(infra_envs::list, |it| {
        it.summary("List InfraEnvs").response::<200, Json<Vec<InfraEnvView>>>()
    })
    .post_with(infra_envs::create, |it| {
        it.summary("Create an InfraEnv")
            .input::<Json<InfraEnvEdit>>()
            .response::<201, Json<InfraEnvView>>()
    });
    let one_infra_env = get_with(infra_envs::get, |it| {
        it.summary("Get an InfraEnv").response::<200, Json<InfraEnvView>>()
    })
    .patch_with(infra_envs::update, |it| {
        it.summary("Change an InfraEnv")
            .input::<Json<InfraEnvEdit>>()
            .response::<201, Json<InfraEnvView>>()
    })
    .delete_with(infra_envs::delete, |it| {
        it.summary("Delete an InfraEnv, and keep its Agents").response::<204, ()>()
    });
    let image_url = get_with(infra_envs::image_url, |it| {
        it.summary("Get the ISO's URL").response::<200, Json<ImageUrl>>()
    });
    let all_hosts = get_with(hosts::list, |it| {
        it.summary("List Agents").response::<200, Json<Vec<HostView>>>()
    });
    let one_host =
        get_with(hosts::get, |it| it.summary("Get an Agent").response::<200, Json<HostView>>())
            .patch_with(hosts::update, |it| {
                it.summary("Change an Agent")
                    .input::<Json<HostEdit>>()
                    .response::<201, Json<HostView>>()
            })
            .delete_with(hosts::delete, |it| it.summary("Delete an Agent").response::<204, ()>());
    let install = post_with(hosts::install, |it| {
        it.summary("Approve an Agent").response::<202, Json<HostView>>()
    });
    let events = get_with(events::list, |it| {
        let filters =
            "infra_env_id host_id host_ids severities categories message order offset limit";
        let filters = reads("query", &Vec::from_iter(filters.split(' ')));
        it.summary("List Events").with(filters).response::<200, Json<Vec<EventView>>>()
    });
    let infra_env = format!("{BASE_PATH}/infra-envs/{{infra_env_id}}");
    ApiRouter::new()
        .api_route(&format!("{BASE_PATH}/infra-envs"), all_infra_envs)
        .api_route(&infra_env, one_infra_env)
        .api_route(&format!("{infra_env}/downloads/image-url"), image_url)
        .api_route(&format!("{infra_env}/hosts"), all_hosts)
        .api_route(&format!("{infra_env}/hosts/{{host_id}}"), one_host)
        .api_route(&format!("{infra_env}/hosts/{{host_id}}/actions/install"), install)
        .api_route(&format!("{BASE_PATH}/events"), events)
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
            other => Self::later(format!(
                "the service cannot use its store: {}",
                crate::platform::k8s::cause(&other)
            )),
        }
    }
}

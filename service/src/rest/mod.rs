//! The API that agents and installed systems call: Assisted REST v2, with Muster's additions.

mod body;
mod caller;
mod enrol;
mod error;
mod install;
mod log;
mod steps;

use std::sync::Arc;

use axum::Router;
use axum::middleware::map_request;
use axum::routing::{get, post, put};
use muster_assisted_api::rest::BASE_PATH;

use crate::hosts::Hosts;

pub(crate) fn routes(hosts: Arc<Hosts>) -> Router {
    let all = format!("{BASE_PATH}/infra-envs/{{infra_env_id}}/hosts");
    let one = format!("{all}/{{host_id}}");
    Router::new()
        .route(&all, post(enrol::enrol))
        .route(&format!("{BASE_PATH}/infra-envs/{{infra_env_id}}/muster/token"), get(enrol::check))
        .route(&format!("{one}/muster/log"), put(log::store))
        .route(&format!("{one}/instructions"), get(steps::poll).post(steps::reply))
        .route(&format!("{one}/progress"), put(install::progress))
        .route(&format!("{one}/muster/steps/{{step_id}}/progress"), put(steps::progress))
        .route(&format!("{one}/muster/installs/{{install_id}}"), get(install::bundle))
        .route(&format!("{one}/muster/installs/{{install_id}}/image"), get(install::image))
        .route(&install::callback_path("{namespace}", "{name}"), post(install::call_back))
        .layer(map_request(body::bound))
        .with_state(hosts)
}

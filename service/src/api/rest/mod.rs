//! The API that agents, installed systems and upstream's clients call: Assisted REST v2, with Muster's additions.

pub(crate) mod body;
mod caller;
pub(crate) mod control_planes;
mod enrol;
pub(crate) mod error;
mod install;
mod installed;
pub(crate) mod log;
mod openapi;
mod operator;
mod poll;
mod resident;
mod sharing;
mod steps;
mod stock;

use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::axum::routing::{get_with, post_with, put_with};
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{from_fn_with_state, map_request};
use axum::routing::{any, post};
use axum::{Extension, Json, Router};
use bytes::Bytes;
use muster_assisted_api::rest::{
    BASE_PATH, Instructions, Progress, Registered, Registration, StepReply, header,
};

pub(crate) use self::error::ApiError;
use self::openapi::{CALL_BACK, TOKEN, reads};
pub(crate) use self::operator::Site;
pub(crate) use self::operator::bearer::Bearer;
use crate::controllers::control_planes::ControlPlanes;
use crate::controllers::hosts::Hosts;

pub(crate) fn routes(site: Arc<Site>, planes: Arc<ControlPlanes>) -> Router {
    // Handlers choose their status as they run, so each route states it.
    aide::generate::infer_responses(false);
    // Their bodies have no bound of time, and their own of size.
    let tunnel = Router::new()
        .route(&installed::path("{namespace}", "{name}", "tunnel"), post(installed::tunnel));
    let streams =
        tunnel.with_state(Arc::clone(&site.hosts)).merge(control_planes::routes(Arc::clone(&site)));
    openapi::serve(agents_routes(Arc::clone(&site.hosts)).merge(operator::routes(site)))
        .method_not_allowed_fallback(lacking)
        .route("/api/assisted-install/{*rest}", any(lacking))
        .layer(map_request(body::bound))
        .merge(streams)
        .layer(Extension(planes))
}

fn agents_routes(hosts: Arc<Hosts>) -> ApiRouter {
    let enrol = post_with(enrol::enrol, |it| {
        let it = it.summary("Enrol").security_requirement(TOKEN).input::<Json<Registration>>();
        it.with(reads("header", &[header::HOST_KEY, header::IDENTITY, header::STEPS]))
            .response::<201, Json<Registered>>()
    });
    let token = get_with(enrol::check, |it| {
        it.summary("Ask whether the token would be taken")
            .security_requirement(TOKEN)
            .response::<200, ()>()
    });
    let instructions = get_with(steps::poll, |it| {
        let it = it
            .summary("Poll; the token serves only the stock agent's hosts")
            .security_requirement(TOKEN);
        it.with(reads("header", &[header::RUNNING, header::STATUS_TAG]))
            .response::<200, Json<Instructions>>()
    })
    .post_with(steps::reply, |it| {
        it.summary("Reply to a step")
            .security_requirement(TOKEN)
            .input::<Json<StepReply>>()
            .response::<204, ()>()
    })
    .route_layer(from_fn_with_state(Arc::clone(&hosts), stock::instructions));
    let progress = put_with(install::progress, |it| {
        let it = it.summary("Report on an install").input::<Json<Progress>>();
        it.with(reads("header", &[header::INSTALL, header::PERCENT])).response::<200, ()>()
    });
    let log = put_with(log::store, |it| {
        it.summary("Store the body as the host's log").response::<204, ()>()
    });
    let erasure = put_with(steps::progress, |it| {
        it.summary("Report on an erasure")
            .with(reads("header", &[header::PERCENT]))
            .response::<200, ()>()
    });
    let bundle = get_with(install::bundle, |it| {
        it.summary("Get an install's first-boot data").response::<200, ()>()
    });
    let image = get_with(install::image, |it| {
        it.summary("Get an install's image").response::<200, Bytes>()
    });
    let peers = post_with(sharing::report, |it| {
        it.summary("Report on a shared image, and learn whom to take it from").response::<200, ()>()
    })
    .layer(Extension(sharing::Chains::default()));
    let call_back = post_with(installed::call_back, |it| {
        it.summary("Say that the installed system runs")
            .security_requirement(CALL_BACK)
            .response::<204, ()>()
    });
    let program = get_with(installed::program, |it| {
        it.summary("Get a program of a node's release, by its SHA-256")
            .security_requirement(CALL_BACK)
            .response::<200, Bytes>()
    });
    let join_failure = put_with(installed::join_failure, |it| {
        it.summary("Say that a node could not join; the body is what the join printed")
            .security_requirement(CALL_BACK)
            .response::<204, ()>()
    });
    let resident = post_with(resident::poll, |it| {
        it.summary("Report as the resident, and wait for an order")
            .security_requirement(CALL_BACK)
            .response::<200, ()>()
    });
    let discovery = get_with(resident::discovery, |it| {
        it.summary("Get a part of the discovery image, as a resident that is told to boot it")
            .security_requirement(CALL_BACK)
            .response::<200, Bytes>()
    });
    let installed = |route| installed::path("{namespace}", "{name}", route);
    let infra_env = format!("{BASE_PATH}/infra-envs/{{infra_env_id}}");
    let host = format!("{infra_env}/hosts/{{host_id}}");
    ApiRouter::new()
        .api_route(&format!("{infra_env}/hosts"), enrol)
        .api_route(&format!("{infra_env}/muster/token"), token)
        .api_route(&format!("{host}/instructions"), instructions)
        .api_route(&format!("{host}/progress"), progress)
        .api_route(&format!("{host}/muster/log"), log)
        .api_route(&format!("{host}/muster/steps/{{step_id}}/progress"), erasure)
        .api_route(&format!("{host}/muster/installs/{{install_id}}"), bundle)
        .api_route(&format!("{host}/muster/installs/{{install_id}}/image"), image)
        .api_route(
            &format!(
                "{host}/muster/installs/{{install_id}}/{}",
                muster_assisted_api::sharing::ROUTE
            ),
            peers,
        )
        .api_route(&installed("booted"), call_back)
        .api_route(&installed("programs/{program}"), program)
        .api_route(&installed("join-failure"), join_failure)
        .api_route(&installed(muster_assisted_api::resident::POLL_ROUTE), resident)
        .api_route(&installed("discovery/{program}"), discovery)
        .with_state(hosts)
}

async fn lacking(method: Method, uri: Uri) -> ApiError {
    let (path, listed) = (uri.path(), openapi::PATH);
    let cause = format!(
        "Muster does not have the route {method} {path}; {BASE_PATH}{listed} lists those that it has"
    );
    ApiError::new(StatusCode::NOT_IMPLEMENTED, cause)
}

//! The API that agents, installed systems and upstream's clients call: Assisted REST v2, with Muster's additions.

pub(crate) mod body;
mod caller;
mod enrol;
pub(crate) mod error;
mod install;
pub(crate) mod log;
mod openapi;
mod operator;
mod steps;
mod stock;

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{from_fn_with_state, map_request};
use axum::routing::{any, get, post, put};
use muster_assisted_api::rest::BASE_PATH;

pub(crate) use self::error::ApiError;
pub(crate) use self::operator::Site;
pub(crate) use self::operator::bearer::Bearer;

pub(crate) fn routes(site: Arc<Site>) -> Router {
    let hosts = Arc::clone(&site.hosts);
    let stock = from_fn_with_state(Arc::clone(&hosts), stock::instructions);
    let all = format!("{BASE_PATH}/infra-envs/{{infra_env_id}}/hosts");
    let one = format!("{all}/{{host_id}}");
    Router::new()
        .route(&all, post(enrol::enrol))
        .route(&format!("{BASE_PATH}/infra-envs/{{infra_env_id}}/muster/token"), get(enrol::check))
        .route(&format!("{one}/muster/log"), put(log::store))
        .route(
            &format!("{one}/instructions"),
            get(steps::poll).post(steps::reply).route_layer(stock),
        )
        .route(&format!("{one}/progress"), put(install::progress))
        .route(&format!("{one}/muster/steps/{{step_id}}/progress"), put(steps::progress))
        .route(&format!("{one}/muster/installs/{{install_id}}"), get(install::bundle))
        .route(&format!("{one}/muster/installs/{{install_id}}/image"), get(install::image))
        .route(&install::callback_path("{namespace}", "{name}"), post(install::call_back))
        .route(&format!("{BASE_PATH}{}", openapi::PATH), get(openapi::document))
        .with_state(hosts)
        .merge(operator::routes(site))
        .method_not_allowed_fallback(lacking)
        .route("/api/assisted-install/{*rest}", any(lacking))
        .layer(map_request(body::bound))
}

async fn lacking(method: Method, uri: Uri) -> ApiError {
    let (path, listed) = (uri.path(), openapi::PATH);
    let cause = format!(
        "Muster does not have the route {method} {path}; {BASE_PATH}{listed} lists those that it has"
    );
    ApiError::new(StatusCode::NOT_IMPLEMENTED, cause)
}

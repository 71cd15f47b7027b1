//! The web console: its files, and the routes that they call with the operator's token.

mod assets;
mod commands;
mod decisions;
mod feed;
mod host;
pub(crate) mod jobs;
mod power;
mod rights;
mod sign_in;

use std::sync::Arc;

use axum::http::{HeaderValue, header};
use axum::middleware::{map_request, map_response};
use axum::response::{Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};

use crate::api::rest::{self, Site};
use crate::platform::access::Provider;

/// The field manager of what an operator changes here.
const MANAGER: &str = "muster-console";

const HOME: &str = "/console/";

/// Nothing from elsewhere, nothing inline, no string as markup, and no frame around it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

pub(crate) fn routes(site: Arc<Site>, jobs: Arc<jobs::Jobs>, provider: Option<Provider>) -> Router {
    let sign_in = sign_in::routes(provider, site.hosts.platform.client.clone());
    let sources = feed::Sources::follow(Arc::clone(&site.hosts));
    let inside = |path: &str| format!("{HOME}api/namespaces/{{namespace}}/{path}");
    let go_home = || get(async || Redirect::temporary(HOME));
    Router::new()
        .route("/", go_home())
        .route("/console", go_home())
        .route(HOME, get(assets::page))
        .route(&format!("{HOME}{{*file}}"), get(assets::file))
        .route(&format!("{HOME}api/feed"), get(feed::open).layer(Extension(sources)))
        .route(&inside("hosts/{name}"), get(host::details))
        .route(&inside("hosts/{name}/events"), get(host::events))
        .route(&inside("hosts/{name}/log"), get(host::log))
        .route(&inside("previews"), post(decisions::preview))
        .route(&inside("decisions"), post(decisions::confirm))
        .route(&inside("machines/{name}/power"), post(power::switch))
        .merge(sign_in.with_state(()))
        .route_layer(map_request(rest::body::bound))
        .route(&format!("{HOME}api/forms/{{form}}"), post(jobs::run).layer(Extension(jobs)))
        .with_state(site)
        .route_layer(map_response(protect))
}

async fn protect(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        // Answers hold logs and ISO URLs, and the files must be those of the service that runs now.
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

//! The routes, and which handler takes a request.

mod body;
mod delete;
mod discovery;
mod form;
mod list;
mod openapi;
mod protobuf;
mod request;
mod table;
mod watch;
mod write;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, any, get};

use crate::Store;
use crate::failure::{Failure, Outcome};
use crate::kinds::Class;
use crate::object::{parse_stored, to_bytes};
use crate::rules::admission::Part;
use crate::rules::scale;
use request::Call;
pub(crate) use request::resolve;

const JSON: &str = "application/json";

pub(crate) fn router(store: Store) -> Router {
    let read_only = |route: MethodRouter<Store>| route.fallback(async || wrong_method());
    Router::new()
        .route("/version", read_only(get(discovery::version)))
        .route("/version/", read_only(get(discovery::version)))
        .route("/api", read_only(get(discovery::core)))
        .route("/api/", read_only(get(discovery::core)))
        .route("/apis", read_only(get(discovery::groups)))
        .route("/apis/", read_only(get(discovery::groups)))
        .route("/api/v1", any(dispatch))
        .route("/api/v1/", any(dispatch))
        .route("/api/v1/{*path}", any(dispatch))
        .route("/apis/{*path}", any(dispatch))
        .route("/openapi/v2", read_only(get(openapi::v2)))
        .route("/openapi/v3", read_only(get(openapi::index)))
        .route("/openapi/v3/{*path}", read_only(get(openapi::document)))
        .with_state(store)
}

fn wrong_method() -> Failure {
    Failure::not_allowed("the server does not allow this method on the requested resource")
}

fn json_response(code: StatusCode, json: impl Into<Body>) -> Response {
    (code, [(header::CONTENT_TYPE, JSON)], json.into()).into_response()
}

async fn dispatch(State(store): State<Store>, request: Request) -> Outcome<Response> {
    let (head, body) = request.into_parts();
    if let Some(document) = discovery::at(&store.catalog, head.uri.path()) {
        return if head.method == Method::GET {
            Ok(axum::Json(document).into_response())
        } else {
            Err(wrong_method())
        };
    }
    let call = Call::new(store, &head)?;
    if call.kind.class == Class::Definition && head.method != Method::GET {
        return Err(Failure::not_allowed(
            "this server's kinds are fixed: CustomResourceDefinitions can only be read",
        ));
    }
    let named = !call.key.name.is_empty();
    let in_one_namespace = !call.kind.namespaced || !call.key.namespace.is_empty();
    match head.method {
        Method::GET if call.flag("watch") && call.part == Part::Whole => watch::watch(call).await,
        Method::GET if named => read(call).await,
        Method::GET => list::list(call).await,
        Method::POST if !named && in_one_namespace => write::create(call, body).await,
        Method::PUT if named => write::update(call, body).await,
        Method::PATCH if named => write::patch(call, body).await,
        Method::DELETE if named && call.part == Part::Whole => delete::one(call, body).await,
        Method::DELETE if !named && in_one_namespace && call.kind.class != Class::Namespace => {
            delete::many(call, body).await
        }
        _ => Err(wrong_method()),
    }
}

async fn read(call: Call) -> Outcome<Response> {
    let key = call.key.clone();
    let found = call.store.database.read(move |snapshot| snapshot.get(&key)).await?;
    let json = found.ok_or_else(|| Failure::not_found(&call.kind, &call.key.name))?;
    Ok(json_response(StatusCode::OK, presented(&call, json)?))
}

/// A stored object as this call asked to see it.
fn presented(call: &Call, json: Vec<u8>) -> Outcome<Vec<u8>> {
    match call.scale() {
        Some(paths) => to_bytes(&scale::view(paths, &parse_stored(&json)?)),
        None => call.form.single(&call.kind, json),
    }
}

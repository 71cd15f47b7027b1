//! The embedded API as the network sees it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Query, Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::Response;
use futures::{StreamExt, TryStreamExt};
use muster_assisted_api::resources::AuditRecord;
use muster_kube_store::{Reviewer, Store, User};

use super::{Actor, Ask, Operators, Refusal};
use crate::platform::media_urls;

/// How often the token of a response that is still being sent is checked again.
const RECHECK: Duration = Duration::from_secs(1);

pub(crate) fn guarded(store: &Store, operators: Arc<Operators>) -> Router {
    store.router().route_layer(middleware::from_fn_with_state((store.clone(), operators), guard))
}

/// The namespace to whose records a list of the audit log is narrowed.
fn audited_namespace(request: &Request) -> Option<String> {
    let Query(query) = Query::<HashMap<String, String>>::try_from_uri(request.uri()).ok()?;
    let (label, namespace) = query.get("labelSelector")?.split_once('=')?;
    (label == AuditRecord::NAMESPACE_LABEL).then(|| namespace.into())
}

async fn guard(
    State((store, operators)): State<(Store, Arc<Operators>)>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let (headers, mut target) = (request.headers().clone(), store.target(request.uri().path()));
    let verb = if request.method() == Method::GET { "get" } else { "update" };
    if let Some(log) = target.as_mut().filter(|it| it.resource == "auditrecords" && verb == "get") {
        log.namespace =
            audited_namespace(&request).filter(|_| log.name.is_empty()).unwrap_or_default();
    }
    let admitted = operators
        .admit(&headers, target.as_ref().map(|target| Ask::Object { verb, target }))
        .await?;
    let sees_secrets = admitted.grant.sees_secrets();
    request.extensions_mut().insert(User(admitted.name.clone()));
    let actor: Arc<dyn Reviewer> = Actor::new(admitted, &headers, request.extensions());
    request.extensions_mut().insert(actor);

    let (head, body) = next.run(request).await.into_parts();
    if sees_secrets && body.size_hint().exact().is_some() {
        return Ok(Response::from_parts(head, body));
    }
    let revoked = async move {
        loop {
            tokio::time::sleep(RECHECK).await;
            if operators
                .admit(&headers, None)
                .await
                .is_err_and(|why| why.status == StatusCode::UNAUTHORIZED)
            {
                return;
            }
        }
    };
    // On the bytes, so that a URL is hidden wherever it stands: in a table's cell, or in a BMC's error message.
    let hide = move |piece| if sees_secrets { piece } else { media_urls::hide_keys(piece) };
    Ok(Response::from_parts(
        head,
        Body::from_stream(body.into_data_stream().map_ok(hide).take_until(revoked)),
    ))
}

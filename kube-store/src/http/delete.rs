//! DELETE, of one object or of all that a selector matches.

use std::ops::ControlFlow;
use std::sync::Arc;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::Response;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::form::Form;
use super::request::{Call, one_of};
use super::{body, json_response};
use crate::failure::{Failure, Outcome, details};
use crate::object::{items, text};
use crate::operations::{Deleted, Operations};
use crate::rules::deletion::{self, Propagation};
use crate::schema::Place;
use crate::storage::Key;

/// How many deletions of a collection share a sync.
const CONCURRENT_DELETIONS: usize = 64;

struct Options {
    preconditions: Value,
    propagation: Option<Propagation>,
    dry_run: bool,
}

async fn options(call: &Call, body: Body) -> Outcome<Arc<Options>> {
    let (bytes, schema) = (body::read(body).await?, &call.store.catalog.delete_options);
    let mut sent = if bytes.is_empty() {
        json!({})
    } else {
        body::parse(&call.content_type, &bytes, Some(schema))?
    };
    let unreadable = |why| Failure::bad_request(format!("the body is not DeleteOptions: {why}"));
    schema.read_typed(&mut sent, Place::Root).map_err(unreadable)?;
    let mut dry_run = false;
    for value in items(&sent["dryRun"]).iter().map(text).chain([call.parameter("dryRun")]) {
        dry_run |= !one_of("DeleteOptions", "dryRun", value, &["All"])?.is_empty();
    }
    let policy = sent["propagationPolicy"].as_str().unwrap_or(call.parameter("propagationPolicy"));
    let propagation = match one_of(
        "DeleteOptions",
        "propagationPolicy",
        policy,
        &["Foreground", "Background", "Orphan"],
    )? {
        "Foreground" => Some(Propagation::Foreground),
        "Background" => Some(Propagation::Background),
        "Orphan" => Some(Propagation::Orphan),
        _ => (sent["orphanDependents"] == true || call.flag("orphanDependents"))
            .then_some(Propagation::Orphan),
    };
    Ok(Arc::new(Options { preconditions: sent["preconditions"].clone(), propagation, dry_run }))
}

async fn delete(call: &Call, key: Key, options: Arc<Options>) -> Outcome<Deleted> {
    let (catalog, kind) = (call.store.catalog.clone(), call.kind.clone());
    let review = call.review.clone();
    let deleted = call.store.database.write(move |tx| {
        let mut operations = Operations {
            tx,
            catalog: &catalog,
            kind: &kind,
            dry_run: options.dry_run,
            review: review.as_ref(),
        };
        let old = operations.existing(&key)?;
        deletion::check_preconditions(&kind, &old, &options.preconditions)?;
        operations.delete(&key, &old, options.propagation)
    });
    deleted.await
}

pub(super) async fn one(call: Call, body: Body) -> Outcome<Response> {
    let json = match delete(&call, call.key.clone(), options(&call, body).await?).await? {
        Deleted::Marked(json) => call.form.single(&call.kind, json)?,
        Deleted::Gone { uid, .. } => {
            let mut details = details(&call.kind.group, &call.kind.plural, &call.key.name);
            details["uid"] = uid.into();
            json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "details": details}).to_string().into()
        }
    };
    Ok(json_response(StatusCode::OK, json))
}

pub(super) async fn many(call: Call, body: Body) -> Outcome<Response> {
    let options = options(&call, body).await?;
    let (scope, selector) = call.selection()?;
    let selected = call.store.database.read(move |snapshot| {
        let mut keys = Vec::new();
        snapshot.scan(&scope, snapshot.revision, &Default::default(), |stored| {
            if selector.matches(&stored, || snapshot.body(stored.revision))? {
                keys.push(Key {
                    resource: scope.resource.clone(),
                    namespace: stored.namespace,
                    name: stored.name,
                });
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok((keys, snapshot.revision))
    });
    let (keys, revision) = selected.await?;
    let mut deletions = stream::iter(keys)
        .map(|key| delete(&call, key, options.clone()))
        .buffered(CONCURRENT_DELETIONS);
    let (mut list, mut separator) = (call.form.list_opening(&call.kind).into_bytes(), "");
    while let Some(outcome) = deletions.next().await {
        match outcome {
            Ok(Deleted::Gone { json, .. } | Deleted::Marked(json)) => {
                list.extend(std::mem::replace(&mut separator, ",").bytes());
                list.extend(call.form.item(&call.kind, json)?);
            }
            Err(failure) if failure.code == StatusCode::NOT_FOUND => {}
            Err(failure) => return Err(failure),
        }
    }
    list.extend(Form::list_closing(&json!({"resourceVersion": revision.to_string()})).bytes());
    Ok(json_response(StatusCode::OK, list))
}

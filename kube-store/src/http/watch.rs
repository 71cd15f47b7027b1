//! Watches. Each reads the stored history at its own pace, so a slow client costs no memory.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::Response;
use futures::stream;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::json_response;
use super::list::{PIECE_BYTES, Position, Selection, newest_revision};
use super::request::Call;
use crate::Store;
use crate::failure::{Failure, Outcome};
use crate::object::{parse_stored, to_bytes};
use crate::storage::{Change, Snapshot};

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);
const LONGEST_WATCH_SECONDS: i64 = 3600;

pub(super) async fn watch(call: Call) -> Outcome<Response> {
    let selection = Arc::new(Selection::new(&call)?);
    let given = call.number("resourceVersion")?;
    let announces_initial_end = call.flag("sendInitialEvents");
    let sends_initial = announces_initial_end
        || (given.is_none() && call.parameter("sendInitialEvents").is_empty());
    let seconds = call.number("timeoutSeconds")?.unwrap_or(i64::MAX).min(LONGEST_WATCH_SECONDS);
    let newest = newest_revision(&call.store.database, None).await?;
    let revision = given.filter(|given| !sends_initial || *given > newest).unwrap_or(newest);
    if revision > newest {
        // The client remembers a store that was since replaced, and would wait in vain; this makes it list again.
        let failure = Failure::expired(format!(
            "resource version {revision} is newer than the store's ({newest})"
        ));
        return Ok(json_response(StatusCode::OK, error_event(&failure)));
    }
    let watch = Watch {
        selection,
        revision,
        initial: sends_initial.then(|| Position::start(revision)),
        announces_initial_end,
        bookmarks: call.flag("allowWatchBookmarks"),
        next_bookmark: Instant::now() + BOOKMARK_INTERVAL,
        deadline: Instant::now() + Duration::from_secs(seconds.unsigned_abs()),
        store: call.store,
    };
    let events = stream::unfold(Some(watch), async |watch| {
        let mut watch = watch?;
        let (piece, watch) = match watch.next().await {
            Ok(Some(piece)) => (piece, Some(watch)),
            Ok(None) if watch.bookmarks && watch.initial.is_none() => (watch.bookmark(false), None),
            Ok(None) => return None,
            Err(failure) => (error_event(&failure), None),
        };
        Some((Ok::<_, Infallible>(piece), watch))
    });
    Ok(json_response(StatusCode::OK, Body::from_stream(events)))
}

struct Watch {
    store: Store,
    selection: Arc<Selection>,
    /// Every change up to this one has been sent.
    revision: i64,
    /// Set while the objects that existed at the start are being sent.
    initial: Option<Position>,
    announces_initial_end: bool,
    bookmarks: bool,
    next_bookmark: Instant,
    deadline: Instant,
}

impl Watch {
    /// One or more events, or None when the watch is over.
    async fn next(&mut self) -> Outcome<Option<Vec<u8>>> {
        let (mut progress, mut ended) =
            (self.store.database.progress(), self.store.watches_ended.subscribe());
        while !*ended.borrow_and_update() && Instant::now() < self.deadline {
            let (newest, changed) = {
                let progress = progress.borrow_and_update();
                (
                    progress.revision,
                    progress.may_have_changed(&self.selection.scope.resource, self.revision),
                )
            };
            let piece = if let Some(position) = self.initial.take() {
                self.initial_events(position).await?
            } else if Instant::now() >= self.next_bookmark {
                self.next_bookmark = Instant::now() + BOOKMARK_INTERVAL;
                if self.bookmarks { self.bookmark(false) } else { Vec::new() }
            } else if changed {
                let (selection, after) = (self.selection.clone(), self.revision);
                let piece;
                (piece, self.revision) = self
                    .store
                    .database
                    .read(move |snapshot| replay(&selection, snapshot, after))
                    .await?;
                piece
            } else {
                // Keeping up with writes to other kinds is what saves a quiet watch from expiring.
                self.revision = self.revision.max(newest);
                tokio::select! {
                    woken = progress.changed() => woken.map_err(Failure::internal)?,
                    _ = ended.changed() => {}
                    () = sleep_until(self.deadline.min(self.next_bookmark)) => {}
                }
                continue;
            };
            if !piece.is_empty() {
                return Ok(Some(piece));
            }
        }
        Ok(None)
    }

    async fn initial_events(&mut self, mut position: Position) -> Outcome<Vec<u8>> {
        let selection = self.selection.clone();
        let read = self.store.database.read(move |snapshot| {
            let mut piece = Vec::new();
            let more = selection.walk(snapshot, &mut position, |json| {
                let has_room = piece.len() < PIECE_BYTES;
                if has_room {
                    piece.extend(event("ADDED", &selection.form.single(&selection.kind, json)?));
                }
                Ok(has_room)
            })?;
            Ok((piece, more.then_some(position)))
        });
        let mut piece;
        (piece, self.initial) = read.await?;
        if self.initial.is_none() && self.announces_initial_end && self.bookmarks {
            piece.extend(self.bookmark(true));
        }
        Ok(piece)
    }

    fn bookmark(&self, ends_initial_events: bool) -> Vec<u8> {
        let mut metadata = json!({"resourceVersion": self.revision.to_string()});
        if ends_initial_events {
            metadata["annotations"] = json!({"k8s.io/initial-events-end": "true"});
        }
        event(
            "BOOKMARK",
            self.selection.form.bookmark(&self.selection.kind, metadata).to_string().as_bytes(),
        )
    }
}

/// Some of the events after a revision, and the revision that they reach.
fn replay(selection: &Selection, snapshot: &Snapshot, after: i64) -> Outcome<(Vec<u8>, i64)> {
    let (mut piece, mut reached) = (Vec::new(), snapshot.revision);
    snapshot.replay(&selection.scope, after, |change| {
        if let Some((verb, json)) = as_selected(selection, snapshot, &change)? {
            piece.extend(event(verb, &selection.form.single(&selection.kind, json)?));
        }
        if piece.len() < PIECE_BYTES {
            return Ok(ControlFlow::Continue(()));
        }
        reached = change.object.revision;
        Ok(ControlFlow::Break(()))
    })?;
    Ok((piece, reached))
}

/// A change as this watch sees it: an object that enters or leaves the selection is added or deleted.
fn as_selected(
    selection: &Selection,
    snapshot: &Snapshot,
    change: &Change,
) -> Outcome<Option<(&'static str, Vec<u8>)>> {
    let revision = change.object.revision;
    let is_selected = !change.removed && selection.matches(snapshot, &change.object)?;
    let selected_before = match change.previous {
        Some(previous) if selection.matches(snapshot, &snapshot.version(previous)?)? => {
            Some(previous)
        }
        _ => None,
    };
    Ok(match (selected_before, is_selected) {
        (None, false) => None,
        (None, true) => Some(("ADDED", snapshot.body(revision)?)),
        (Some(_), true) => Some(("MODIFIED", snapshot.body(revision)?)),
        (Some(_), false) if change.removed => Some(("DELETED", snapshot.body(revision)?)),
        (Some(previous), false) => {
            let mut object = parse_stored(&snapshot.body(previous)?)?;
            object["metadata"]["resourceVersion"] = revision.to_string().into();
            Some(("DELETED", to_bytes(&object)?))
        }
    })
}

fn event(verb: &str, object: &[u8]) -> Vec<u8> {
    [br#"{"type":""#, verb.as_bytes(), br#"","object":"#, object, b"}\n"].concat()
}

fn error_event(failure: &Failure) -> Vec<u8> {
    event("ERROR", failure.status().to_string().as_bytes())
}

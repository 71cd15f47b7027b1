//! Lists, read as of one revision and sent in pieces.

use std::ops::ControlFlow;
use std::sync::Arc;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::Response;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::json;

use super::form::Form;
use super::json_response;
use super::request::Call;
use crate::failure::{Cause, Failure, Outcome};
use crate::kinds::Kind;
use crate::rules::selector::Selector;
use crate::storage::{Database, Scope, Snapshot, Stored};

/// About how much of a response is in memory at once.
pub(super) const PIECE_BYTES: usize = 256 << 10;

const TOKEN_VERSION: u32 = 1;

/// The objects that a list or watch selects, and the form in which it sends them.
pub(super) struct Selection {
    pub kind: Arc<Kind>,
    pub form: Form,
    pub scope: Scope,
    selector: Selector,
}

impl Selection {
    pub fn new(call: &Call) -> Outcome<Self> {
        let (scope, selector) = call.selection()?;
        Ok(Self { kind: call.kind.clone(), form: call.form, scope, selector })
    }

    pub fn matches(&self, snapshot: &Snapshot, stored: &Stored) -> Outcome<bool> {
        self.selector.matches(stored, || snapshot.body(stored.revision))
    }

    /// Offers the selected objects behind `position` to `take`, and moves it past each that is taken.
    /// Says whether one was declined, which ends the walk.
    pub fn walk(
        &self,
        snapshot: &Snapshot,
        position: &mut Position,
        mut take: impl FnMut(Vec<u8>) -> Outcome<bool>,
    ) -> Outcome<bool> {
        let mut declined = false;
        snapshot.scan(&self.scope, position.revision, &position.after.clone(), |stored| {
            if self.matches(snapshot, &stored)? && !take(snapshot.body(stored.revision)?)? {
                declined = true;
                return Ok(ControlFlow::Break(()));
            }
            position.after = (stored.namespace, stored.name);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(declined)
    }
}

/// How far a list has come; also the content of a continue token.
#[derive(Deserialize)]
pub(super) struct Position {
    version: u32,
    pub revision: i64,
    after: (String, String),
}

impl Position {
    pub fn start(revision: i64) -> Self {
        Self { version: TOKEN_VERSION, revision, after: Default::default() }
    }

    fn token(&self) -> String {
        let fields =
            json!({"version": self.version, "revision": self.revision, "after": self.after});
        BASE64_URL_SAFE_NO_PAD.encode(fields.to_string())
    }

    fn from_token(token: &str) -> Outcome<Self> {
        let decoded = BASE64_URL_SAFE_NO_PAD
            .decode(token)
            .ok()
            .and_then(|json| serde_json::from_slice::<Self>(&json).ok());
        decoded
            .filter(|position| position.version == TOKEN_VERSION)
            .ok_or_else(|| Failure::bad_request("continue key is not valid"))
    }
}

/// The newest revision, which must not be older than the one that the client has seen.
pub(super) async fn newest_revision(database: &Arc<Database>, seen: Option<i64>) -> Outcome<i64> {
    let newest = database.read(|snapshot| Ok(snapshot.revision)).await?;
    match seen.filter(|seen| *seen > newest) {
        None => Ok(newest),
        Some(seen) => {
            let message = format!("Timeout: Too large resource version: {seen}, current: {newest}");
            let cause = Cause::new("ResourceVersionTooLarge", "", "Too large resource version");
            let failure = Failure::new(StatusCode::GATEWAY_TIMEOUT, "Timeout", message);
            Err(failure.with_details(json!({"retryAfterSeconds": 1})).with_causes(&[cause]))
        }
    }
}

async fn starting_position(call: &Call) -> Outcome<Position> {
    let (token, given) = (call.parameter("continue"), call.number("resourceVersion")?);
    let exact =
        call.choice("ListOptions", "resourceVersionMatch", &["Exact", "NotOlderThan"])? == "Exact";
    if !call.parameter("resourceVersionMatch").is_empty()
        && call.parameter("resourceVersion").is_empty()
    {
        let why = "resourceVersionMatch is forbidden unless resourceVersion is provided";
        return Err(Failure::invalid(
            "meta.k8s.io",
            "ListOptions",
            "",
            &[Cause::forbidden("resourceVersionMatch", why)],
        ));
    }
    let position = match (token, given) {
        ("", Some(revision)) if exact => Position::start(revision),
        ("", _) => return Ok(Position::start(newest_revision(&call.store.database, given).await?)),
        (_, None) => Position::from_token(token)?,
        (_, Some(_)) => {
            return Err(Failure::bad_request(
                "specifying resource version is not allowed when using continue",
            ));
        }
    };
    newest_revision(&call.store.database, Some(position.revision)).await?;
    Ok(position)
}

struct Listing {
    selection: Selection,
    position: Position,
    limit: i64,
    sent: i64,
}

impl Listing {
    /// The next piece of the response, and the listing again if that was not the last.
    fn piece(mut self, snapshot: &Snapshot) -> Outcome<(Vec<u8>, Option<Self>)> {
        let Selection { kind, form, scope, selector } = &self.selection;
        let mut piece =
            if self.sent == 0 { form.list_opening(kind).into_bytes() } else { Vec::new() };
        let more = self.selection.walk(snapshot, &mut self.position, |json| {
            if self.sent == self.limit || (self.sent > 0 && piece.len() >= PIECE_BYTES) {
                return Ok(false);
            }
            piece.extend((self.sent > 0).then_some(b','));
            piece.extend(form.item(kind, json)?);
            self.sent += 1;
            Ok(true)
        })?;
        if more && self.sent < self.limit {
            return Ok((piece, Some(self)));
        }
        let mut metadata = json!({"resourceVersion": self.position.revision.to_string()});
        if more {
            metadata["continue"] = self.position.token().into();
            if selector.is_empty() {
                metadata["remainingItemCount"] =
                    snapshot.count(scope, self.position.revision, &self.position.after)?.into();
            }
        }
        piece.extend(Form::list_closing(&metadata).bytes());
        Ok((piece, None))
    }
}

pub(super) async fn list(call: Call) -> Outcome<Response> {
    let (selection, limit) = (Selection::new(&call)?, call.number("limit")?.unwrap_or(i64::MAX));
    let listing = Listing { selection, position: starting_position(&call).await?, limit, sent: 0 };
    let database = call.store.database.clone();
    let (first, rest) = database.read(|snapshot| listing.piece(snapshot)).await?;
    if rest.is_none() {
        return Ok(json_response(StatusCode::OK, first));
    }
    // No transaction stays open between pieces, so a slow client holds up nothing.
    let rest = stream::try_unfold((database, rest), async |(database, listing)| {
        let Some(listing) = listing else { return Ok(None) };
        let read = database.read(|snapshot| listing.piece(snapshot)).await;
        read.map(|(piece, rest)| Some((piece, (database, rest)))).map_err(|failure| failure.message)
    });
    Ok(json_response(StatusCode::OK, Body::from_stream(stream::iter([Ok(first)]).chain(rest))))
}

//! Waiting for news of a host.

use std::time::Duration;

use axum::Json;
use muster_assisted_api::rest::POLL_SECONDS;
use tokio::time::{Instant, timeout_at};

use super::error::ApiError;
use crate::controllers::hosts::{Hosts, Slot};

/// `look` gives the answer, and whether that is news. It is asked at each change of the Agent, so an approval arrives at once.
pub(super) async fn until_news<T>(
    hosts: &Hosts,
    slot: &Slot,
    look: impl Fn() -> Result<(T, bool), ApiError>,
) -> Result<Json<T>, ApiError> {
    let deadline = Instant::now() + Duration::from_secs(POLL_SECONDS);
    let mut changes = slot.agent.subscribe();
    loop {
        let (answer, is_news) = look()?;
        if is_news || hosts.is_stopping() || timeout_at(deadline, changes.changed()).await.is_err()
        {
            return Ok(Json(answer));
        }
    }
}

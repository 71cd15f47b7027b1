//! The instruction poll, and the replies to its steps.

use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use muster_assisted_api::rest::{Instructions, header};
use muster_lifecycle::Event;
use muster_lifecycle::rest::steps::{event, steps};

use super::caller::{self, Caller};
use super::error::{self, ApiError, Body};
use super::poll::until_news;
use crate::api::held::hold;

pub(super) async fn poll(caller: Caller, headers: HeaderMap) -> Response {
    let (probes, caller) = (caller.hosts.hold_poll(&caller.slot), caller.without_path());
    let running = caller::text(&headers, header::RUNNING).to_owned();
    let known_tag = caller::text(&headers, header::STATUS_TAG).to_owned();
    hold(async move {
        let look = || {
            let agent = caller.agent()?;
            let mut instructions = steps(&agent, &known_tag);
            instructions.retain(|step| !running.split(',').any(|id| id == step.step_id));
            let is_news = !instructions.is_empty() || agent.presence().probes != probes;
            Ok((Instructions { next_instruction_seconds: 0, instructions }, is_news))
        };
        until_news(&caller.hosts, &caller.slot, look).await
    })
}

pub(super) async fn reply(caller: Caller, body: Body) -> Result<Response, ApiError> {
    let (event, caller) = (event(error::parse(body)?)?, caller.without_path());
    Ok(hold(async move { caller.report(event).await.map(|()| StatusCode::NO_CONTENT) }))
}

pub(super) async fn progress(caller: Caller, headers: HeaderMap) -> Result<(), ApiError> {
    caller
        .report(Event::Erasing {
            step_id: caller.path("step_id").into(),
            percent: caller::percent(&headers),
        })
        .await
}

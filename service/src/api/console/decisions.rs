//! Approving, retrying, reinstalling, retiring and withdrawing: first a preview, and then only what the preview showed.

use std::error::Error;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use axum::http::StatusCode;
use axum::response::Response;
use futures::StreamExt;
use muster_assisted_api::resources::{Agent, BareMetalHost};
use muster_lifecycle::operator::{Intent, Proposal, note_namesakes};
use serde::Deserialize;
use serde_json::{Value, json};

use super::host;
use crate::api::operator;
use crate::api::rest::error::{self, Body};
use crate::api::rest::{ApiError, Bearer};
use crate::platform::k8s;

const MAX_HOSTS: usize = 100;

/// How many of a request's hosts are worked on at once. Installs start one at a time anyway.
const PARALLEL: usize = 5;

#[derive(Deserialize)]
struct Request {
    intent: Intent,
    hosts: Vec<Chosen>,
}

#[derive(Deserialize)]
struct Chosen {
    id: String,
    /// That of the preview, when it is confirmed.
    #[serde(default)]
    seal: String,
}

/// One intent for hosts of one namespace, from an operator who may change them.
struct Decision {
    bearer: Bearer,
    intent: Intent,
    may_switch: bool,
}

impl Decision {
    async fn read(bearer: Bearer, body: Body) -> Result<(Arc<Self>, Vec<Chosen>), ApiError> {
        let namespace = bearer.path("namespace");
        bearer.may::<Agent>("patch", namespace, "").await?;
        let may_switch = bearer.is_allowed::<BareMetalHost>("patch", namespace).await?;
        let Request { intent, hosts } = error::parse(body)?;
        if hosts.len() > MAX_HOSTS {
            return Err(ApiError::bad_request(format!("name at most {MAX_HOSTS} hosts at once")));
        }
        Ok((Arc::new(Self { bearer, intent, may_switch }), hosts))
    }

    async fn propose(&self, id: &str) -> anyhow::Result<Proposal> {
        let agent = host::agent(&self.bearer, id).map_err(|error| anyhow!(error.cause))?;
        let client = &self.bearer.site.hosts.platform.client;
        let proposal = operator::propose(client, &agent, &self.intent).await?;
        // The service would otherwise lend the operator its own right.
        ensure!(
            self.may_switch || proposal.bare_metal_patch.is_none(),
            "that changes its BareMetalHost, which this token may not; use one that may patch baremetalhosts"
        );
        Ok(proposal)
    }

    async fn carry_out(&self, Chosen { id, seal }: Chosen) -> anyhow::Result<()> {
        let proposal = self.propose(&id).await.context(operator::CHANGED)?;
        ensure!(proposal.seal == seal, operator::CHANGED);
        let (client, manager) = (self.bearer.client(), self.bearer.manager(super::MANAGER));
        operator::carry_out_as(client, &proposal, &manager).await.map(drop)
    }
}

fn refusal(error: anyhow::Error) -> Value {
    let is_ours = |cause: &&(dyn Error + 'static)| !cause.is::<kube::Error>();
    let own = error.chain().take_while(is_ours).map(ToString::to_string);
    let causes = own.chain(error.chain().find(|it| !is_ours(it)).map(k8s::cause));
    json!({"refusal": Vec::from_iter(causes).join(": ")})
}

/// For each host in turn, a proposal or a refusal.
pub(super) async fn preview(bearer: Bearer, body: Body) -> Result<Response, ApiError> {
    let (decision, hosts) = Decision::read(bearer, body).await?;
    let decision = &*decision;
    let one = |host: Chosen| async move { decision.propose(&host.id).await };
    let mut proposals: Vec<_> =
        futures::stream::iter(hosts).map(one).buffered(PARALLEL).collect().await;
    let (agents, namespace) =
        (decision.bearer.site.hosts.agents(), decision.bearer.path("namespace"));
    let beside =
        agents.iter().filter(|agent| agent.metadata.namespace.as_deref() == Some(namespace));
    note_namesakes(
        &mut proposals.iter_mut().flatten().collect::<Vec<_>>(),
        beside.map(|agent| &**agent),
    );
    let outcomes: Vec<_> = proposals
        .into_iter()
        .map(|it| it.map_or_else(refusal, |it| json!({"proposal": it})))
        .collect();
    Ok(decision.bearer.answer(StatusCode::OK, &outcomes))
}

/// For each host in turn, an empty object or a refusal.
pub(super) async fn confirm(bearer: Bearer, body: Body) -> Result<Response, ApiError> {
    let (decision, hosts) = Decision::read(bearer, body).await?;
    let one = |host| {
        let decision = Arc::clone(&decision);
        // A decision is several edits, and a tab that is closed must not leave it half stored.
        let stored = tokio::spawn(async move { decision.carry_out(host).await });
        async {
            stored.await.unwrap_or_else(|it| Err(it.into())).map_or_else(refusal, |()| json!({}))
        }
    };
    let outcomes: Vec<_> = futures::stream::iter(hosts).map(one).buffered(PARALLEL).collect().await;
    Ok(decision.bearer.answer(StatusCode::OK, &outcomes))
}

//! Signing in through the site's OpenID Connect provider, for the console and for `muster login`.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::sync::Arc;

use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use axum::{Json, Router};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use kube::Client;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::rest::ApiError;
use crate::api::rest::error::{self, Body};
use crate::platform::access::{Provider, bearer_token, tokens};

/// Anyone can have the service ask the provider, and neither must pay for a flood.
const PER_MINUTE: NonZeroU32 = NonZeroU32::new(120).unwrap();

struct SignIn {
    provider: Option<Provider>,
    client: Client,
    rate: DefaultKeyedRateLimiter<IpAddr>,
}

/// `back` is the console's URL, as the person's browser knows it.
#[derive(Deserialize)]
#[serde(untagged)]
enum Step {
    Begin { back: String, state: String, challenge: String },
    Finish { back: String, code: String, verifier: String },
}

pub(super) fn routes(provider: Option<Provider>, client: Client) -> Router {
    let rate = RateLimiter::keyed(Quota::per_minute(PER_MINUTE));
    let offer = async |State(it): State<Arc<SignIn>>| {
        Json(json!({"provider": it.provider.as_ref().map(Provider::host)}))
    };
    Router::new()
        .route("/api/muster/v1/sign-in", get(offer).post(step).delete(sign_out))
        .with_state(Arc::new(SignIn { provider, client, rate }))
}

/// Any other token stays as it is.
async fn sign_out(
    State(this): State<Arc<SignIn>>,
    headers: HeaderMap,
) -> Result<Json<Value>, ApiError> {
    if let Some(token) = bearer_token(&headers).filter(|_| this.provider.is_some()) {
        tokens::end_session(&this.client, &token).await?;
    }
    Ok(Json(json!({})))
}

async fn step(
    State(this): State<Arc<SignIn>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    body: Body,
) -> Result<Json<Value>, ApiError> {
    let none = "this service runs without --oidc-issuer; ask an admin for a token";
    let provider = this.provider.as_ref().ok_or(ApiError::new(StatusCode::NOT_FOUND, none))?;
    this.rate.retain_recent();
    let too_many = |_| ApiError::too_many("your address signs in too often; wait a minute");
    this.rate.check_key(&peer.ip()).map_err(too_many)?;
    let step = error::parse(body)?;
    let answer = async {
        anyhow::Ok(match step {
            Step::Begin { back, state, challenge } => {
                json!({"url": provider.page(&back, &state, &challenge).await?.as_str()})
            }
            Step::Finish { back, code, verifier } => {
                let (name, grant) = provider.redeem(&back, &code, &verifier).await?;
                let token = tokens::create_session(&this.client, &name, &grant).await?;
                tracing::info!("{name} has signed in as {} from {}", grant.role(), peer.ip());
                json!({
                    "token": token, "name": name, "role": grant.role(), "namespace": grant.namespace,
                    "expires": grant.expires,
                })
            }
        })
    };
    answer.await.map(Json).map_err(|why| ApiError::bad_request(format!("{why:#}")))
}

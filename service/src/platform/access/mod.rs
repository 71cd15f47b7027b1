//! Who may use the service as an operator.

mod actor;
mod embedded;
mod grant;
mod oidc;
mod reviews;
pub(crate) mod tokens;

pub(crate) use actor::Actor;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
pub(crate) use embedded::guarded;
pub use grant::Grant;
pub(crate) use grant::{Ask, OPERATED, SECRET_BEARING};
use kube::Client;
use muster_assisted_api::config::Secret;
use muster_kube_store::Store;
pub(crate) use oidc::Provider;
pub use oidc::{Oidc, sign_in_challenge};

use crate::platform::k8s;
use crate::platform::limits::Rate;

/// Where operators' tokens are judged.
pub(crate) enum Operators {
    /// By the Secrets of the embedded store.
    Tokens(Client, Store),
    /// By a cluster's own authentication and RBAC.
    Reviews(Client, Rate),
}

/// An operator whose request may go on.
#[derive(Clone)]
pub(crate) struct Admitted {
    /// The name of the token, or on a cluster that of the user.
    pub(crate) name: String,
    pub(crate) grant: Grant,
}

/// Why an operator's request is not served.
pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    pub(crate) cause: String,
}

impl Refusal {
    fn unknown() -> Self {
        let cause =
            "the bearer token is missing, wrong or revoked; use the kubeconfig that you were given, or run `muster login`"
                .into();
        Self { status: StatusCode::UNAUTHORIZED, cause }
    }
}

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        tracing::warn!("cannot check an operator's token: {error}");
        Self {
            status: StatusCode::SERVICE_UNAVAILABLE,
            cause: "the token cannot be checked now; try again".into(),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let reason = self.status.canonical_reason().unwrap_or_default().replace(' ', "");
        muster_kube_store::status_response(self.status, &reason, &self.cause)
    }
}

impl Operators {
    pub(crate) fn by_reviews(client: Client) -> Self {
        // Anyone can cause a review, and the API server must not pay for a flood.
        Self::Reviews(client, Rate::per_second(100))
    }

    /// Lets the request's bearer do what it asks, or says why not. With no `ask`, any operator passes.
    pub(crate) async fn admit(
        &self,
        headers: &HeaderMap,
        ask: Option<Ask<'_>>,
    ) -> Result<Admitted, Refusal> {
        let token = bearer_token(headers).ok_or_else(Refusal::unknown)?;
        let forbidden = |cause| Refusal { status: StatusCode::FORBIDDEN, cause };
        match self {
            Self::Tokens(client, _) => {
                let (name, grant) =
                    tokens::look_up(client, &token).await?.ok_or_else(Refusal::unknown)?;
                if let Some(time) = grant.expires.filter(|time| *time <= k8s::now()) {
                    let way_out =
                        if name.contains(':') { "run `muster login`" } else { "ask for a new one" };
                    let cause = format!("the token {name} expired at {time}; {way_out}");
                    return Err(Refusal { status: StatusCode::UNAUTHORIZED, cause });
                }
                ask.map_or(Ok(()), |ask| grant.check(&ask))
                    .map_err(|why| forbidden(format!("the token {name} {why}")))?;
                Ok(Admitted { name, grant })
            }
            Self::Reviews(_, rate) if !rate.allows() => Err(Refusal {
                status: StatusCode::TOO_MANY_REQUESTS,
                cause: "too many tokens are being checked; try again".into(),
            }),
            Self::Reviews(client, _) => {
                let user = reviews::user(client, &token).await?.ok_or_else(Refusal::unknown)?;
                let name = user.username.clone().unwrap_or_default();
                if let Some(ask) = ask
                    && let Some(missing) = reviews::check(client, user, &ask).await?
                {
                    return Err(forbidden(missing));
                }
                Ok(Admitted { name, grant: Grant::default() })
            }
        }
    }
}

/// The token in an `Authorization: Bearer` header.
pub(crate) fn bearer_token(headers: &HeaderMap) -> Option<Secret> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    (scheme.eq_ignore_ascii_case("bearer") && !token.trim().is_empty())
        .then(|| Secret::new(token.trim()))
}

//! Logging in, once, and always logging out.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Method;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use serde_json::json;
use url::Url;

use super::wire::{Proof, Reply, Request, TOKEN, Wire};
use crate::secrets::Secrets;
use crate::{Address, Credentials, Error, Login, Options, Refusal, Result};

enum State {
    LoggedOut,
    Basic,
    Session(Box<Session>),
    /// Final: another try would bring the account closer to a lockout.
    Rejected,
}

/// A [`Wire`] whose requests carry a login.
pub(super) struct Authenticated {
    pub(super) wire: Wire,
    credentials: Credentials,
    basic: Proof,
    login: Login,
    state: State,
}

impl Authenticated {
    pub(super) fn new(
        address: &Address,
        credentials: Credentials,
        options: &Options,
    ) -> Result<Self> {
        let encoded = STANDARD.encode(format!("{}:{}", credentials.username, credentials.password));
        let mut basic = HeaderValue::try_from(format!("Basic {encoded}"))
            .map_err(|_| Error::Invalid("the credentials do not fit in an HTTP header".into()))?;
        basic.set_sensitive(true);
        let wire = Wire::new(
            address.root().clone(),
            Secrets::new(vec![credentials.password.clone(), encoded]),
            options,
        )?;
        Ok(Self {
            wire,
            credentials,
            basic: (AUTHORIZATION, basic),
            login: options.login,
            state: State::LoggedOut,
        })
    }

    pub(super) async fn send(&mut self, request: &Request) -> Result<Reply> {
        let mut may_have_expired = matches!(self.state, State::Session(_));
        loop {
            if matches!(self.state, State::LoggedOut) {
                self.state = self.log_in().await?;
            }
            let proof = match &self.state {
                State::Basic => &self.basic,
                State::Session(session) => &session.proof,
                State::LoggedOut | State::Rejected => return Err(Error::Credentials),
            };
            match self.wire.send(request, Some(proof)).await {
                Err(Error::Refused(refusal)) if refusal.status() == 401 => {
                    self.log_out().await;
                    self.state = if may_have_expired { State::LoggedOut } else { State::Rejected };
                    may_have_expired = false;
                }
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn log_out(&mut self) {
        if let State::Session(session) = &mut self.state {
            session.end().await;
            self.state = State::LoggedOut;
        }
    }

    async fn log_in(&self) -> Result<State> {
        let Some(sessions) = self.sessions().await? else { return Ok(State::Basic) };
        let mut request = Request::new(Method::POST, sessions, self.wire.timing.read);
        request.body = Some(
            json!({"UserName": self.credentials.username, "Password": self.credentials.password}),
        );
        // In a task of its own, so that a caller who gives up half way still has the session ended.
        let opened = tokio::spawn(Session::open(self.wire.clone(), request)).await;
        match opened.map_err(|_| Error::Unreachable("the login was interrupted".into()))? {
            Ok(session) => Ok(session.map(Box::new).map_or(State::Basic, State::Session)),
            Err(Error::Refused(refusal)) if has_no_session_to_give(&refusal) => Ok(State::Basic),
            // Some BMCs, iLO among them, answer a wrong password with 400.
            Err(Error::Refused(refusal)) if matches!(refusal.status(), 400 | 401 | 403) => {
                Ok(State::Rejected)
            }
            Err(error) => Err(error),
        }
    }

    async fn sessions(&self) -> Result<Option<Url>> {
        if self.login == Login::Basic {
            return Ok(None);
        }
        let request = Request::new(Method::GET, self.wire.root.clone(), self.wire.timing.read);
        match self.wire.send(&request, None).await {
            Ok(root) => root.body["Links"]["Sessions"]["@odata.id"]
                .as_str()
                .map(|link| self.wire.resolve(link))
                .transpose(),
            Err(Error::Refused(refusal)) if matches!(refusal.status(), 401 | 403) => Ok(None),
            Err(error) if error.is_not_found() => Err(Error::Protocol(format!(
                "{} is not a Redfish service; check the address, and that Redfish is enabled",
                self.wire.root
            ))),
            Err(error) => Err(error),
        }
    }
}

fn has_no_session_to_give(refusal: &Refusal) -> bool {
    refusal.is_unimplemented()
        || ["SessionLimitExceeded", "CreateLimitReachedForResource", "RAC0218"]
            .iter()
            .any(|id| refusal.has_message(id))
}

/// One of the BMC's few sessions. Dropping it ends it in the background.
struct Session {
    wire: Wire,
    proof: Proof,
    url: Option<Url>,
}

impl Session {
    async fn open(wire: Wire, request: Request) -> Result<Option<Self>> {
        let reply = wire.send(&request, None).await?;
        let Some(mut token) = reply.headers.get(TOKEN).cloned() else { return Ok(None) };
        token.set_sensitive(true);
        let url = reply
            .header("location")
            .or(reply.body["@odata.id"].as_str())
            .and_then(|link| wire.locate(link));
        // Some BMCs use a session's id as its token, or derive one from the other.
        if let Some(id) = reply.body["Id"].as_str().filter(|id| id.len() >= 8) {
            wire.secrets.add(id);
        }
        Ok(Some(Self { wire, proof: (TOKEN, token), url }))
    }

    async fn end(&mut self) {
        if let Some(url) = self.url.clone() {
            delete(self.wire.clone(), url, self.proof.clone()).await;
            self.url = None;
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let (Some(url), Ok(runtime)) = (self.url.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(delete(self.wire.clone(), url, self.proof.clone()));
        }
    }
}

async fn delete(wire: Wire, url: Url, proof: Proof) {
    if let Err(error) =
        wire.send(&Request::new(Method::DELETE, url, wire.timing.read), Some(&proof)).await
    {
        tracing::debug!(%error, "the session is left to expire");
    }
}

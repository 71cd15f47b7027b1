//! The agent's side of the REST API.

mod clock;
mod fault;
mod others;
mod route;
mod standing;
mod stock;
mod tls;
mod tracker;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
pub use clock::Clock;
pub use fault::{Attempt, Fault};
use muster_assisted_api::config::{AgentConfig, Secret};
use muster_assisted_api::identity::Identity;
use muster_assisted_api::orders::InstallBundle;
use muster_assisted_api::resident::{Order, POLL_ROUTE, Poll};
use muster_assisted_api::rest::{
    BASE_PATH, Instructions, POLL_SECONDS, Progress, Registered, Registration, Stage, StatusLine,
    StepReply, header, step,
};
use muster_assisted_api::text::plain;
pub use others::{bounded_body, client_for_others};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, RequestBuilder, Response, redirect};
pub use route::{Route, endpoint, host, source_toward};
use serde::de::DeserializeOwned;
pub use standing::Standing;
pub use stock::StockLink;
pub use tls::{Dates, nearest_valid_time, provider};
use tokio::sync::watch;
pub use tracker::InstallTracker;
use uuid::Uuid;

pub const VERSION: &str = concat!("muster-agent ", env!("CARGO_PKG_VERSION"));

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(POLL_SECONDS + 10);
const STEPS: &[&str] = &[
    step::INVENTORY,
    step::INSTALL,
    step::ERASE,
    step::REACH,
    step::STATUS,
    step::IMAGE_FILES,
    step::KEEP_PARTITIONS,
    step::KEPT_ROUTE,
    step::MIRROR,
    step::SHARING,
];

/// The service, as one boot of one machine knows it.
#[derive(Clone)]
pub struct Service {
    /// The route that is in use, and a client that takes it.
    way: watch::Sender<(Route, Client)>,
    standing: watch::Sender<Standing>,
    hosts_path: String,
    token: HeaderValue,
    key: HeaderValue,
}

/// The service, to a machine that has a record there.
#[derive(Clone)]
pub struct Link {
    service: Service,
    pub id: Uuid,
}

fn sensitive(secret: &Secret) -> anyhow::Result<HeaderValue> {
    let mut value = HeaderValue::from_str(secret.expose().trim())
        .context("the token holds characters that no token has")?;
    value.set_sensitive(true);
    Ok(value)
}

fn client(route: &Route, key: &HeaderValue) -> anyhow::Result<Client> {
    let builder = Client::builder()
        .tls_backend_preconfigured(route.trust.client_config(Dates::Checked)?)
        .default_headers(HeaderMap::from_iter([(header::HOST_KEY.try_into()?, key.clone())]))
        // A redirect would carry the key to whoever it names.
        .redirect(redirect::Policy::none())
        .no_proxy()
        .connect_timeout(CONNECT_TIMEOUT);
    let Some(proxy) = &route.proxy else { return Ok(builder.build()?) };
    let mut through = reqwest::Proxy::all(proxy.origin().ascii_serialization())?;
    if let Some(login) = route.proxy_authorization() {
        through = through.custom_http_auth(sensitive(&login)?);
    }
    Ok(builder.proxy(through).build()?)
}

impl Service {
    pub fn new(config: &AgentConfig, key: &Secret, clock: Arc<Clock>) -> anyhow::Result<Self> {
        let (route, key) = (Route::configured(config, clock)?, sensitive(key)?);
        let client = client(&route, &key)?;
        Ok(Self {
            way: watch::Sender::new((route, client)),
            standing: watch::Sender::default(),
            hosts_path: format!("{BASE_PATH}/infra-envs/{}/hosts", config.infra_env_id),
            token: sensitive(&config.token)?,
            key,
        })
    }

    pub fn route(&self) -> Route {
        self.way.borrow().0.clone()
    }

    /// Makes all later calls by `route`.
    pub fn switch_to(&self, route: Route) -> anyhow::Result<()> {
        let client = client(&route, &self.key)?;
        self.way.send_replace((route, client));
        Ok(())
    }

    pub fn standing(&self) -> watch::Receiver<Standing> {
        self.standing.subscribe()
    }

    fn note(&self, change: impl FnOnce(&mut Standing)) {
        self.standing.send_if_modified(|standing| {
            let before = standing.clone();
            change(standing);
            *standing != before
        });
    }

    fn client(&self) -> Client {
        self.way.borrow().1.clone()
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.way.borrow().0.url.origin().ascii_serialization())
    }

    pub async fn enrol(&self, identity: &Identity) -> Result<Link, Fault> {
        let version = VERSION.into();
        let request = self.client().post(self.url(&self.hosts_path));
        let request = request
            .header(header::TOKEN, &self.token)
            .header(header::IDENTITY, hex::encode(serde_json::to_vec(identity).unwrap_or_default()))
            .header(header::STEPS, STEPS.join(","))
            .json(&Registration { host_id: identity.host_id(), discovery_agent_version: version });
        let outcome = async {
            let response = self.send(request).await?;
            let expiry = response.headers().get(header::TOKEN_EXPIRES);
            if let Some(time) = expiry.and_then(|value| value.to_str().ok()) {
                tracing::info!("this ISO lets new hosts enrol until {}", plain(time));
            }
            self.read(response).await.map(|Registered { id, .. }| id)
        }
        .await;
        self.note(|standing| standing.enrolment(&outcome));
        Ok(Link { service: self.clone(), id: outcome? })
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Fault> {
        let sent = request.timeout(REQUEST_TIMEOUT).send().await;
        self.note(|standing| standing.is_cut_off = sent.is_err());
        let response = sent.map_err(|error| Fault::unreachable(&self.route(), &error))?;
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(Fault::refused(response).await)
        }
    }

    async fn fetch<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Fault> {
        self.read(self.send(request).await?).await
    }

    async fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T, Fault> {
        response.json().await.map_err(|error| Fault::unreachable(&self.route(), &error))
    }
}

impl Link {
    fn host_url(&self) -> String {
        self.service.url(&format!("{}/{}", self.service.hosts_path, self.id))
    }

    /// Records what the service says of this host.
    pub fn note_status(&self, line: &StatusLine) {
        self.service.note(|standing| standing.status = Some(line.clone()));
    }

    pub async fn upload_log(&self, log: Vec<u8>) -> Result<(), Fault> {
        let request = self.client().put(format!("{}/muster/log", self.host_url()));
        self.service.send(request.body(log)).await.map(drop)
    }

    /// Waits for steps other than the `running` ones.
    pub async fn poll(&self, running: &str, status_tag: &str) -> Result<Instructions, Fault> {
        let url = format!(
            "{}/instructions?timestamp={}",
            self.host_url(),
            jiff::Timestamp::now().as_second()
        );
        self.service
            .fetch(
                self.client()
                    .get(url)
                    .header(header::RUNNING, running)
                    .header(header::STATUS_TAG, status_tag),
            )
            .await
    }

    pub async fn reply(&self, reply: &StepReply) -> Result<(), Fault> {
        self.service
            .send(self.client().post(format!("{}/instructions", self.host_url())).json(reply))
            .await
            .map(drop)
    }

    pub async fn install_progress(
        &self,
        install_id: &str,
        stage: Stage,
        info: &str,
        percent: u8,
    ) -> Result<(), Fault> {
        let request = self
            .client()
            .put(format!("{}/progress", self.host_url()))
            .header(header::INSTALL, install_id);
        let progress = Progress { current_stage: stage, progress_info: info.into() };
        self.service
            .send(request.header(header::PERCENT, u16::from(percent)).json(&progress))
            .await
            .map(drop)
    }

    pub async fn step_progress(&self, step_id: &str, percent: u8) -> Result<(), Fault> {
        let request =
            self.client().put(format!("{}/muster/steps/{step_id}/progress", self.host_url()));
        self.service.send(request.header(header::PERCENT, u16::from(percent))).await.map(drop)
    }

    pub async fn bundle(&self, install_id: &str) -> Result<InstallBundle, Fault> {
        self.service.fetch(self.client().get(self.install_url(install_id))).await
    }

    fn install_url(&self, install_id: &str) -> String {
        format!("{}/muster/installs/{install_id}", self.host_url())
    }

    /// The call that an installed system makes.
    pub async fn call_back(&self, bundle: &InstallBundle) -> Result<(), Fault> {
        let url = self.service.url(&bundle.callback_path);
        self.service
            .send(self.client().post(url).bearer_auth(bundle.callback_token.expose()))
            .await
            .map(drop)
    }

    /// What the resident of an imaginary host calls.
    pub async fn poll_as_resident(
        &self,
        bundle: &InstallBundle,
        poll: &Poll,
    ) -> Result<Option<Order>, Fault> {
        let folder = bundle.callback_path.rsplit_once('/').unwrap_or_default().0;
        let request = self.client().post(self.service.url(&format!("{folder}/{POLL_ROUTE}")));
        self.service.fetch(request.bearer_auth(bundle.callback_token.expose()).json(poll)).await
    }

    pub fn image_url(&self, install_id: &str) -> String {
        format!("{}/image", self.install_url(install_id))
    }

    /// A client that sends this host's key, and talks to nothing but the site's service.
    pub fn client(&self) -> Client {
        self.service.client()
    }

    /// The route that works.
    pub fn route(&self) -> Route {
        self.service.route()
    }
}

//! The agent's side of the REST API.

mod fault;
mod tls;

use std::time::Duration;

use anyhow::{Context, ensure};
pub use fault::Fault;
use muster_assisted_api::config::{AgentConfig, Secret};
use muster_assisted_api::identity::Identity;
use muster_assisted_api::orders::InstallBundle;
use muster_assisted_api::rest::{
    BASE_PATH, Instructions, POLL_SECONDS, Progress, Registered, Registration, Stage, StepReply,
    header, step,
};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, RequestBuilder, Response, redirect};
use serde::de::DeserializeOwned;
use url::Url;
use uuid::Uuid;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(POLL_SECONDS + 10);
const STEPS: [&str; 4] = [step::INVENTORY, step::INSTALL, step::ERASE, step::STATUS];

/// The service, as one boot of one machine knows it.
#[derive(Clone)]
pub struct Service {
    client: Client,
    url: Url,
    hosts_url: String,
    token: HeaderValue,
}

/// The service, to a machine that has a record there.
#[derive(Clone)]
pub struct Link {
    service: Service,
    host_url: String,
    pub id: Uuid,
}

fn sensitive(secret: &Secret) -> anyhow::Result<HeaderValue> {
    let mut value = HeaderValue::from_str(secret.expose().trim())
        .context("the token holds characters that no token has")?;
    value.set_sensitive(true);
    Ok(value)
}

impl Service {
    pub fn new(config: &AgentConfig, key: &Secret) -> anyhow::Result<Self> {
        let url = Url::parse(&config.url).context("the service's url is not a URL")?;
        ensure!(url.scheme() == "https", "the service's url must start with https://");
        let client = Client::builder()
            .tls_backend_preconfigured(tls::client_config(&config.ca)?)
            .default_headers(HeaderMap::from_iter([(
                header::HOST_KEY.try_into()?,
                sensitive(key)?,
            )]))
            // A redirect would carry the key to whoever it names.
            .redirect(redirect::Policy::none())
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT)
            .build()?;
        let hosts_url = format!(
            "{}{BASE_PATH}/infra-envs/{}/hosts",
            url.origin().ascii_serialization(),
            config.infra_env_id
        );
        Ok(Self { client, url, hosts_url, token: sensitive(&config.token)? })
    }

    pub async fn enrol(&self, identity: &Identity) -> Result<Link, Fault> {
        let version = concat!("muster-agent ", env!("CARGO_PKG_VERSION")).into();
        let request = self.client.post(&self.hosts_url);
        let request = request
            .header(header::TOKEN, &self.token)
            .header(header::IDENTITY, hex::encode(serde_json::to_vec(identity).unwrap_or_default()))
            .header(header::STEPS, STEPS.join(","))
            .json(&Registration { host_id: identity.host_id(), discovery_agent_version: version });
        let Registered { id, .. } = self.fetch(request).await?;
        Ok(Link { service: self.clone(), host_url: format!("{}/{id}", self.hosts_url), id })
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Fault> {
        let response = request
            .timeout(REQUEST_TIMEOUT)
            .send()
            .await
            .map_err(|error| Fault::unreachable(&self.url, &error))?;
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(Fault::refused(response).await)
        }
    }

    async fn fetch<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Fault> {
        self.send(request)
            .await?
            .json()
            .await
            .map_err(|error| Fault::unreachable(&self.url, &error))
    }
}

impl Link {
    /// Waits for steps other than the `running` ones.
    pub async fn poll(&self, running: &str, status_tag: &str) -> Result<Instructions, Fault> {
        let url = format!(
            "{}/instructions?timestamp={}",
            self.host_url,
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
            .send(self.client().post(format!("{}/instructions", self.host_url)).json(reply))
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
            .put(format!("{}/progress", self.host_url))
            .header(header::INSTALL, install_id);
        let progress = Progress { current_stage: stage, progress_info: info.into() };
        self.service
            .send(request.header(header::PERCENT, u16::from(percent)).json(&progress))
            .await
            .map(drop)
    }

    pub async fn step_progress(&self, step_id: &str, percent: u8) -> Result<(), Fault> {
        let request =
            self.client().put(format!("{}/muster/steps/{step_id}/progress", self.host_url));
        self.service.send(request.header(header::PERCENT, u16::from(percent))).await.map(drop)
    }

    pub async fn bundle(&self, install_id: &str) -> Result<InstallBundle, Fault> {
        self.service
            .fetch(self.client().get(format!("{}/muster/installs/{install_id}", self.host_url)))
            .await
    }

    /// The call that an installed system makes.
    pub async fn call_back(&self, bundle: &InstallBundle) -> Result<(), Fault> {
        let url = format!("{}{}", self.url().origin().ascii_serialization(), bundle.callback_path);
        self.service
            .send(self.client().post(url).bearer_auth(bundle.callback_token.expose()))
            .await
            .map(drop)
    }

    pub fn image_url(&self, install_id: &str) -> String {
        format!("{}/muster/installs/{install_id}/image", self.host_url)
    }

    /// A client that sends this host's key, and talks to nothing but the site's service.
    pub fn client(&self) -> &Client {
        &self.service.client
    }

    /// The address that works.
    pub fn url(&self) -> &Url {
        &self.service.url
    }
}

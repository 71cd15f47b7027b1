//! A way to the service.

use std::fmt;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use muster_assisted_api::config::{AgentConfig, Secret};
use percent_encoding::percent_decode_str;
use url::Url;

use super::Clock;
use super::tls::Trust;

/// This host's address on its way to `address`, if it has a route. Connecting a UDP socket asks the kernel, and sends nothing.
pub fn source_toward(address: SocketAddr) -> Option<IpAddr> {
    let socket = UdpSocket::bind(if address.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).ok()?;
    socket.connect(address).and_then(|()| socket.local_addr()).ok().map(|own| own.ip())
}

/// An address, the proxy that leads there, and who may answer. It is shown without the proxy's login.
#[derive(Clone)]
pub struct Route {
    pub url: Url,
    pub proxy: Option<Url>,
    pub trust: Trust,
    pub is_from_mdns: bool,
}

impl Route {
    pub fn configured(config: &AgentConfig, clock: Arc<Clock>) -> anyhow::Result<Self> {
        let url = Url::parse(&config.url).context("the service's url is not a URL")?;
        ensure!(url.scheme() == "https", "the service's url must start with https://");
        let proxy = config.proxy.as_ref().map_or(Ok(None), |proxy| proxy.toward(&url));
        let proxy = proxy.map_err(|why| anyhow!("the configuration's proxy {why}"))?;
        let trust = Trust::new(config, proxy.as_ref(), clock)?;
        Ok(Self { url, proxy, trust, is_from_mdns: false })
    }

    /// The same service at an address that was announced on this link, and so needs no proxy.
    pub fn announced(&self, address: SocketAddr) -> Option<Self> {
        let url = format!("https://{address}").parse().ok()?;
        Some(Self { url, proxy: None, trust: self.trust.direct(), is_from_mdns: true })
    }

    /// The value of `Proxy-Authorization`.
    pub fn proxy_authorization(&self) -> Option<Secret> {
        let proxy = self.proxy.as_ref()?;
        let login = format!("{}:{}", proxy.username(), proxy.password().unwrap_or_default());
        let encoded = BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>());
        (login != ":").then(|| Secret::new(format!("Basic {encoded}")))
    }
}

impl fmt::Display for Route {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.url.origin().ascii_serialization())?;
        match &self.proxy {
            Some(proxy) => write!(formatter, " through the proxy {}", endpoint(proxy)),
            None if self.is_from_mdns => formatter.write_str(" (found by mDNS)"),
            None => Ok(()),
        }
    }
}

/// The name or address in `url`, without brackets.
pub fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

/// `HOST:PORT`.
pub fn endpoint(url: &Url) -> String {
    let port = url.port_or_known_default().unwrap_or_default();
    format!("{}:{port}", url.host_str().unwrap_or_default())
}

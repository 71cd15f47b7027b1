//! Reaching servers other than the service: an image's, or a cluster's.

use std::time::Duration;

use anyhow::Context;
use muster_assisted_api::config::AgentConfig;
use reqwest::{Certificate, Client, Proxy, Response};

/// A cluster's Ignition config is a few hundred KiB.
const LARGEST_BODY: usize = 16 << 20;

/// A client that sends none of the service's credentials, and takes the ISO's proxy.
///
/// It trusts `only_ca` if that is given, and otherwise the public CAs and the ISO's.
pub fn client_for_others(config: &AgentConfig, only_ca: Option<&[u8]>) -> anyhow::Result<Client> {
    let read = |pem: &[u8]| Certificate::from_pem_bundle(pem).context("a CA is not in PEM form");
    let builder =
        Client::builder().referer(false).no_proxy().connect_timeout(Duration::from_secs(10));
    let mut builder = match only_ca {
        Some(pem) => builder.tls_certs_only(read(pem)?),
        None => builder.tls_certs_merge(read(
            [&*config.ca, &config.additional_trust_bundle].join("\n").as_bytes(),
        )?),
    };
    if let Some(proxy) = config.proxy.clone() {
        builder = builder.proxy(Proxy::custom(move |url| proxy.toward(url).ok().flatten()));
    }
    builder.build().context("cannot set up HTTPS")
}

/// The whole body, or `None` if it is too large for a configuration.
pub async fn bounded_body(mut response: Response) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > LARGEST_BODY {
            return Ok(None);
        }
        body.extend(chunk);
    }
    Ok(Some(body))
}

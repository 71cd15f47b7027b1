//! Fetching an ISO into a file.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::{Certificate, Url};

const PATIENCE: Duration = Duration::from_secs(30);

/// Fetches `url` from `service`, as it may name an address that only BMCs reach. Gives the size.
pub(super) async fn download(
    url: &str,
    service: &str,
    ca: &str,
    file: &Path,
) -> anyhow::Result<u64> {
    let unwritable = || format!("cannot write {}", file.display());
    let mut partial = crate::files::draft_of(file).with_context(unwritable)?;
    let http = reqwest::Client::builder()
        .tls_certs_only([Certificate::from_pem(ca.as_bytes())?])
        .connect_timeout(PATIENCE)
        .read_timeout(PATIENCE)
        .no_proxy()
        .build()?;
    // The URL is a credential.
    let failed = |error: reqwest::Error| {
        anyhow::Error::new(error.without_url())
            .context(format!("cannot fetch the ISO from {service}"))
    };
    let response = http.get(format!("{service}{}", Url::parse(url)?.path())).send().await;
    let mut response = response.and_then(reqwest::Response::error_for_status).map_err(failed)?;

    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}")?;
    let bar = ProgressBar::new(response.content_length().unwrap_or(0)).with_style(style);
    while let Some(bytes) = response.chunk().await.map_err(failed)? {
        partial.write_all(&bytes).with_context(unwritable)?;
        bar.inc(bytes.len() as u64);
    }
    let size = bar.position();
    bar.finish_and_clear();
    partial.persist(file).with_context(unwritable)?;
    Ok(size)
}

//! The location of an ISO, and what BMCs demand of it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use reqwest::header::RANGE;
use url::{Host, Url};

use crate::http::plain_client;
use crate::secrets::hide_path;
use crate::{Error, Result, Trust};

const SCHEMES: [&str; 5] = ["http", "https", "nfs", "cifs", "smb"];
const PORTABLE_LENGTH: usize = 255;
/// Shorter parts of a path are ordinary words, which would be blanked all over a BMC's messages.
const SHORTEST_TOKEN: usize = 12;

/// The URL from which a BMC fetches an image. It may hold a token, so `Display` and `Debug` show only its host.
#[derive(Clone, PartialEq, Eq)]
pub struct ImageUrl(pub(crate) Url);

impl ImageUrl {
    /// The whole URL.
    pub fn expose(&self) -> &str {
        self.0.as_str()
    }

    /// Asks the image's server, from this machine, for what BMCs need: no redirect, HEAD and ranges. Returns what
    /// is amiss. Like most BMCs it does not verify the certificate. Only HTTP and HTTPS are tried.
    pub async fn probe(&self, timeout: Duration) -> Result<Vec<String>> {
        if !self.0.scheme().starts_with("http") {
            return Ok(Vec::new());
        }
        let (client, _) = plain_client(&Trust::Unverified, timeout)?;
        let mut problems = Vec::new();
        for (request, name, expected) in [
            (client.head(self.0.clone()), "HEAD", 200),
            (client.get(self.0.clone()).header(RANGE, "bytes=0-0"), "a Range request", 206),
        ] {
            match request.timeout(timeout).send().await.map(|response| response.status().as_u16()) {
                Ok(status) if status == expected => {}
                Ok(status) => problems
                    .push(format!("{self} answers {name} with {status}, and BMCs need {expected}")),
                Err(_) => return Ok(vec![format!("{self} cannot be fetched from this machine")]),
            }
        }
        Ok(problems)
    }

    /// The parts that a BMC might echo in an error.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        let parts =
            self.0.path().split('/').chain(self.0.query().unwrap_or_default().split(['&', '=']));
        let tokens = parts.filter(|part| part.len() >= SHORTEST_TOKEN);
        tokens.chain([self.expose()]).chain(self.0.password())
    }

    pub(crate) fn file_name(&self) -> &str {
        self.0.path().rsplit('/').next().unwrap_or_default()
    }

    /// The value of `TransferProtocolType`.
    pub(crate) fn protocol(&self) -> String {
        self.0.scheme().replace("smb", "cifs").to_uppercase()
    }

    /// What about this URL trips up BMCs in general.
    pub(crate) fn concerns(&self) -> Vec<String> {
        let is_loopback = match self.0.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            other => other == Some(Host::Domain("localhost")),
        };
        [
            (
                self.expose().len() > PORTABLE_LENGTH,
                "some BMCs refuse an image URL of more than 255 characters",
            ),
            (
                self.expose().contains(['?', '=']),
                "some BMCs refuse ? and = in an image URL, so put tokens in the path",
            ),
            (
                !self.file_name().ends_with(".iso"),
                "some BMCs refuse an image whose name does not end in .iso",
            ),
            (is_loopback, "the image URL is a loopback address, which a real BMC cannot reach"),
        ]
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, concern)| concern.to_owned())
        .collect()
    }
}

impl FromStr for ImageUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match Url::parse(text) {
            Ok(url) if url.has_host() && SCHEMES.contains(&url.scheme()) => Ok(Self(url)),
            _ => Err(Error::Invalid(format!(
                "the BMC fetches the image itself, so it needs a URL with a host and one of the schemes {}",
                SCHEMES.join(", ")
            ))),
        }
    }
}

impl fmt::Display for ImageUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hide_path(self.expose()))
    }
}

impl fmt::Debug for ImageUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

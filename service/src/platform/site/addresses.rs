//! The addresses by which the service is reached.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, ensure};
use url::{Host, Url};

/// Where hosts, BMCs and this machine's own users find the service. No URL ends in a slash.
#[derive(Clone, Debug)]
pub(crate) struct Addresses {
    /// Where HTTPS is served.
    pub(crate) bound: SocketAddr,
    pub(crate) hosts: String,
    pub(crate) media: String,
    pub(crate) local: String,
    /// Every name and address in the three, for the certificate.
    pub(crate) names: Vec<String>,
    pub(crate) hosts_dial_loopback: bool,
}

/// A listener, and what the operator says that others know it by.
pub(crate) struct Endpoint<'a> {
    pub(crate) bound: Option<SocketAddr>,
    pub(crate) advertised: Option<&'a str>,
}

/// An origin leaves room for the rest of an ISO's URL within the 255 characters that BMCs take.
const MAX_ORIGIN: usize = 180;

impl Addresses {
    /// `own` is the address to give out where a listener takes every address.
    pub(crate) fn new(
        bound: SocketAddr,
        advertised: Option<&str>,
        media: Endpoint<'_>,
        own: IpAddr,
    ) -> anyhow::Result<Self> {
        let or = |bound: SocketAddr, fallback| {
            if bound.ip().is_unspecified() {
                SocketAddr::new(fallback, bound.port())
            } else {
                bound
            }
        };
        let local =
            origin(&format!("https://{}", or(bound, Ipv4Addr::LOCALHOST.into())), "--listen")?;
        let hosts =
            origin(advertised.unwrap_or(&format!("https://{}", or(bound, own))), "--advertise")?;
        ensure!(
            hosts.scheme() == "https",
            "--advertise must start with https://, since hosts verify the service"
        );
        let media = match (media.advertised, media.bound) {
            (Some(advertised), _) => origin(advertised, "--media-advertise")?,
            (None, Some(bound)) => {
                let host = hosts.host_str().unwrap_or_default();
                origin(&format!("http://{host}:{}", bound.port()), "--media-listen")?
            }
            (None, None) => hosts.clone(),
        };
        let name =
            |url: &Url| url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let text = |url: &Url| url.origin().ascii_serialization();
        let names = [&hosts, &media, &local].map(name).into();
        Ok(Self {
            bound,
            hosts: text(&hosts),
            media: text(&media),
            local: text(&local),
            names,
            hosts_dial_loopback: is_loopback(&hosts),
        })
    }
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        other => other == Some(Host::Domain("localhost")),
    }
}

pub(crate) fn origin(text: &str, flag: &str) -> anyhow::Result<Url> {
    let form = || {
        format!(
            "{flag} must be a URL with no login, path or query, such as https://192.0.2.10:8443"
        )
    };
    let url = Url::parse(text).with_context(form)?;
    let is_bare = url.as_str() == format!("{}/", url.origin().ascii_serialization());
    ensure!(is_bare && matches!(url.scheme(), "http" | "https"), form());
    ensure!(
        url.as_str().len() <= MAX_ORIGIN,
        "{flag} is longer than {MAX_ORIGIN} characters; use a shorter name"
    );
    let is_unspecified = matches!(url.host_str(), Some("0.0.0.0" | "[::]"));
    ensure!(!is_unspecified, "{flag} must name an address that other machines can dial");
    Ok(url)
}

/// This machine's address on the interface of its default route, else on any, else loopback.
pub(crate) fn own_address() -> IpAddr {
    let routes = std::fs::read_to_string("/proc/net/route").unwrap_or_default();
    let default_interface = routes.lines().find_map(|line| {
        let mut fields = line.split_whitespace();
        fields.next().filter(|_| fields.next() == Some("00000000"))
    });
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let usable = interfaces
        .iter()
        .filter(|interface| !interface.is_loopback() && !interface.is_link_local());
    let best = usable.min_by_key(|interface| {
        (interface.ip().is_ipv6(), Some(interface.name.as_str()) != default_interface)
    });
    best.map_or(Ipv4Addr::LOCALHOST.into(), if_addrs::Interface::ip)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses(
        listen: &str,
        advertised: Option<&str>,
        media: Option<&str>,
    ) -> anyhow::Result<Addresses> {
        let media = Endpoint { bound: media.map(|bound| bound.parse().unwrap()), advertised: None };
        Addresses::new(listen.parse().unwrap(), advertised, media, [192, 0, 2, 7].into())
    }

    #[test]
    fn a_wildcard_listener_is_given_out_by_the_machines_address() {
        let found = addresses("0.0.0.0:8443", None, Some("0.0.0.0:8080")).unwrap();
        assert_eq!(found.hosts, "https://192.0.2.7:8443");
        assert_eq!(found.media, "http://192.0.2.7:8080");
        assert_eq!(found.local, "https://127.0.0.1:8443");
        assert!(!found.hosts_dial_loopback);
    }

    #[test]
    fn ipv6_literals_keep_their_brackets_in_urls_only() {
        let found = addresses("[::1]:8443", None, None).unwrap();
        assert_eq!((found.hosts.as_str(), found.names[0].as_str()), ("https://[::1]:8443", "::1"));
        assert!(found.hosts_dial_loopback);
    }

    #[test]
    fn an_address_that_hosts_cannot_use_is_refused() {
        for bad in [
            "192.0.2.1:8443",
            "http://a:1",
            "https://a/b",
            "https://u:p@a",
            "https://a?x",
            "https://0.0.0.0:1",
        ] {
            let error = addresses("127.0.0.1:1", Some(bad), None).unwrap_err();
            assert!(error.to_string().contains("--advertise"), "{bad}: {error}");
        }
    }
}

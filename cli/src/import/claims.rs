//! What only one host may have, spelt so that two spellings of one thing collide.

use std::collections::BTreeMap;
use std::net::IpAddr;

use url::Url;

/// A path that ends in `/`. It collides with those above and below it: a host's IP address with any BMC there,
/// and a BMC with each of its systems, but not one system with the next.
pub(super) struct Claim(String);

impl Claim {
    fn of(kind: &str, value: &str) -> Option<Self> {
        let value = value.to_lowercase().replace('/', " ");
        (!value.is_empty()).then(|| Self(format!("{kind} {value}/")))
    }

    pub(super) fn hostname(name: &str) -> Option<Self> {
        Self::of("hostname", name)
    }

    pub(super) fn mac(mac: &str) -> Option<Self> {
        Self::of("mac", mac)
    }

    pub(super) fn serial(serial: &str) -> Option<Self> {
        Self::of("serial", serial)
    }

    pub(super) fn ip(address: IpAddr) -> Self {
        Self(format!("at {address}/"))
    }

    /// `address` is Metal3's.
    pub(super) fn bmc(address: &str) -> Option<Self> {
        let url = Url::parse(&format!("https://{}", address.split_once("://")?.1)).ok()?;
        let host = url.host_str()?.trim_matches(['[', ']', '.']);
        let path = url.path().to_lowercase();
        let parts = path.split('/').filter(|part| !["", "redfish", "v1", "systems"].contains(part));
        let below: String = parts.map(|part| format!("{part}/")).collect();
        Some(Self(format!("at {host}/{}/{below}", url.port().unwrap_or(443))))
    }
}

pub(super) struct Claims<T>(BTreeMap<String, Vec<T>>);

impl<T> Default for Claims<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Claims<T> {
    pub(super) fn insert(&mut self, claim: Claim, holder: T) {
        self.0.entry(claim.0).or_default().push(holder);
    }

    /// Those whose claims collide with this one.
    pub(super) fn holders(&self, Claim(path): &Claim) -> impl Iterator<Item = &T> {
        let ends = path.match_indices('/').map(|(at, _)| at + 1).filter(|end| *end < path.len());
        let above = ends.filter_map(|end| self.0.get(&path[..end]));
        let below = self.0.range(path.clone()..).take_while(move |(key, _)| key.starts_with(path));
        above.chain(below.map(|(_, holders)| holders)).flatten()
    }
}

//! Asking the local links where the service is. Anyone can answer, so an answer is only a place to try.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use mdns_sd::{ServiceDaemon, ServiceEvent};
use muster_assisted_api::config::mdns;

const LISTEN: Duration = Duration::from_secs(3);
const MOST_ADDRESSES: usize = 32;

/// The addresses that claim to be of the site with this tag, IPv4 first. This blocks.
pub fn browse(site_tag: &str) -> mdns_sd::Result<BTreeSet<SocketAddr>> {
    let daemon = ServiceDaemon::new()?;
    let found = daemon.browse(mdns::SERVICE_TYPE).map(|events| {
        let (deadline, mut found) = (Instant::now() + LISTEN, BTreeSet::new());
        while let Ok(event) = events.recv_deadline(deadline) {
            if let ServiceEvent::ServiceResolved(service) = event
                && service.get_property_val_str(mdns::SITE_KEY) == Some(site_tag)
            {
                let addresses = service.addresses.iter().map(|address| address.to_ip_addr());
                let usable = addresses.filter(is_usable).take(MOST_ADDRESSES - found.len());
                found.extend(usable.map(|address| SocketAddr::new(address, service.port)));
            }
            if Instant::now() >= deadline {
                break;
            }
        }
        found
    });
    daemon.shutdown()?;
    found
}

/// The installed system is to call the same address, and knows neither this link's name nor this loopback.
fn is_usable(address: &IpAddr) -> bool {
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !is_link_local && !address.is_loopback() && !address.is_unspecified()
}

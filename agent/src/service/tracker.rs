//! The service as the tracker of one install that shares its image.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::Context;
use muster_assisted_api::sharing::{Peer, ROUTE, Report};
use tokio::runtime::Handle;

use super::{Link, source_toward};
use crate::sharing::Tracker;

/// A host that has lost its peer waits this long at most before it turns to the service.
const PATIENCE: Duration = Duration::from_secs(4);

pub struct InstallTracker {
    link: Link,
    install_id: String,
    runtime: Handle,
}

impl InstallTracker {
    pub fn new(link: &Link, install_id: &str) -> Self {
        Self { link: link.clone(), install_id: install_id.into(), runtime: Handle::current() }
    }
}

impl Tracker for InstallTracker {
    fn own_address(&self) -> anyhow::Result<IpAddr> {
        let route = self.link.route();
        let first_hop = route.proxy.as_ref().unwrap_or(&route.url).socket_addrs(|| None)?;
        first_hop.into_iter().find_map(source_toward).context("it has no route to the service")
    }

    fn report(&self, report: &Report) -> anyhow::Result<Option<Peer>> {
        let url = format!("{}/{ROUTE}", self.link.install_url(&self.install_id));
        let request = self.link.client().post(url).json(report).timeout(PATIENCE);
        Ok(self
            .runtime
            .block_on(async { request.send().await?.error_for_status()?.json().await })?)
    }
}

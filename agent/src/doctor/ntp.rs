//! Setting the live system's clock from the InfraEnv's time servers.

use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rsntp::SntpClient;

use super::verdict::skew;
use crate::blocking::blocking;
use crate::console::Complaint;
use crate::service::Clock;

const LONGEST_PAUSE: Duration = Duration::from_secs(64);

/// Asks until one of `servers` answers. Once is enough for a system that is here to be replaced.
pub async fn set_once(servers: Vec<String>, clock: Arc<Clock>) {
    let (mut pause, mut complaint) = (Duration::from_secs(2), Complaint::default());
    loop {
        for server in &servers {
            let (name, clock) = (server.clone(), Arc::clone(&clock));
            let set = move || {
                let behind = seconds_behind(&name)?;
                clock.correct(Timestamp::now().checked_add(behind).ok()?);
                Some(skew(behind.as_secs()).map(|skew| format!("; it was {skew} that")))
            };
            if let Some(skew) = blocking(set).await {
                return tracing::info!(
                    "the clock is set from {server}{}",
                    skew.unwrap_or_default()
                );
            }
        }
        if pause == LONGEST_PAUSE {
            complaint
                .raise(&format!("no time server answers on UDP port 123: {}", servers.join(", ")));
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// How far the clock is behind `server`, if that answers. It blocks.
pub fn seconds_behind(server: &str) -> Option<SignedDuration> {
    (server, 123).to_socket_addrs().ok()?.take(4).find_map(|address| {
        let mut client = SntpClient::new();
        if address.is_ipv6() {
            client.set_bind_address((std::net::Ipv6Addr::UNSPECIFIED, 0).into());
        }
        let offset = client.synchronize(address).ok()?.clock_offset();
        SignedDuration::try_from_secs_f64(offset.as_secs_f64()).ok()
    })
}

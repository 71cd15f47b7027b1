//! Where a machine without a BMC stands. It can only be woken, so its plan has no action.

use kube::ResourceExt;

use super::PowerPlan;
use crate::BootTarget;
use muster_assisted_api::bare_metal::WAKE;
use muster_assisted_api::resources::{Agent, BareMetalHost};

/// Whether to send Wake-on-LAN's packet: on an operator's word, or while the machine is wanted in the discovery image.
pub fn wants_waking(host: &BareMetalHost, agent: Result<Option<&Agent>, &str>) -> bool {
    let is_awaited = |agent: &Agent| {
        !agent.shows_connected()
            && agent.record().is_none_or(|it| it.life.boot_target() == BootTarget::Discovery)
    };
    host.annotations().contains_key(WAKE)
        || (host.spec.online
            && !host.is_retired()
            && agent.is_ok_and(|it| it.is_none_or(is_awaited)))
}

/// Describes `host`, given its Agent or why the Agents with its MAC address cannot be paired.
pub fn expect(
    host: &BareMetalHost,
    agent: Result<Option<&Agent>, &str>,
    has_netboot: bool,
) -> PowerPlan {
    let (state, reason, message) = match agent {
        Err(why) => ("unmanaged", "NotPaired", why.into()),
        Ok(None) => {
            let infra_env = host.infra_env().unwrap_or_default();
            let next = match host.status.as_ref().and_then(|it| it.network_boot.as_ref()) {
                Some(seen) => seen.to_string(),
                None if has_netboot => "It has no BMC, and has not asked to boot yet; if Wake-on-LAN does not start it, switch it on and have it boot by the network".into(),
                None => format!("It has no BMC, so boot it from the ISO of the InfraEnv {infra_env}"),
            };
            ("unmanaged", "Expected", next)
        }
        Ok(Some(agent)) => {
            let info = agent.status.as_ref().map_or("", |status| &status.debug_info.state_info);
            let message = format!("The Agent {}: {info}", agent.name_any());
            if agent.record().is_some_and(|record| {
                record.life.boot_target() == BootTarget::Disk && record.installed().is_some()
            }) {
                ("provisioned", "Provisioned", message)
            } else if agent.shows_connected() {
                ("provisioning", "AgentConnected", message)
            } else {
                ("unmanaged", "AgentDisconnected", message)
            }
        }
    };
    PowerPlan { state, reason, message, is_stuck: agent.is_err(), action: None }
}

//! Which of the machines that BareMetalHosts list have come.

use std::collections::HashSet;

use kube::ResourceExt;
use serde::Serialize;

use muster_assisted_api::resources::{Agent, BareMetalHost, Condition, address};
use muster_assisted_api::text;

use crate::{BootTarget, Record};

/// How many machines have come, and which have not.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct RollCall {
    /// How many BareMetalHosts are in an InfraEnv and not retired.
    pub expected: usize,
    /// How many of them are paired with an Agent that is connected or installed.
    pub here: usize,
    /// The others, in the order given.
    pub missing: Vec<Missing>,
}

/// A machine that has not come, or has gone silent.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Missing {
    /// Its BareMetalHost's namespace.
    pub namespace: String,
    /// Its BareMetalHost's name.
    pub name: String,
    /// Its boot MAC address; empty if none is given.
    pub mac: String,
    /// The serial number that it should have; empty if none is given.
    pub serial: String,
    /// `on`, `off`, or `unknown` where no BMC says.
    pub power: &'static str,
    /// What it waits for, or what went wrong.
    pub reason: String,
    /// Whether it is booting the discovery image, and needs nothing but time.
    #[serde(skip)]
    pub is_starting: bool,
}

impl RollCall {
    /// One line, to stand above the missing machines.
    pub fn headline(&self) -> String {
        let Self { expected, here, .. } = self;
        let verb = if *here == 1 { "is" } else { "are" };
        match self.missing.len() {
            0 if *expected == 0 => "No hosts are expected".into(),
            0 => format!("{here} of {expected} {verb} here"),
            1 => format!("{here} of {expected} {verb} here, and this one is missing"),
            _ => format!("{here} of {expected} {verb} here, and these are missing"),
        }
    }
}

/// Calls the roll. The service's pairing decides which Agent is whose, so a machine that it doubts is missing.
pub fn roll_call<'a>(
    hosts: impl IntoIterator<Item = &'a BareMetalHost>,
    agents: impl IntoIterator<Item = &'a Agent>,
) -> RollCall {
    let is_present = |agent: &&Agent| {
        let is_on_disk = |record: &Record| record.life.boot_target() == BootTarget::Disk;
        agent.shows_connected() || agent.record().is_some_and(is_on_disk)
    };
    let present: HashSet<_> = agents.into_iter().filter(is_present).map(address).collect();
    let mut call = RollCall::default();
    for host in hosts.into_iter().filter(|host| host.infra_env().is_some() && !host.is_retired()) {
        let agent = host.status.as_ref().and_then(|status| status.agent.clone());
        call.expected += 1;
        if agent.is_some_and(|name| present.contains(&(address(host).0, name))) {
            call.here += 1;
        } else {
            call.missing.push(missing(host));
        }
    }
    call
}

fn missing(host: &BareMetalHost) -> Missing {
    let status = host.status.clone().unwrap_or_default();
    let waiting = Condition::find(&status.conditions, "Provisioned");
    let reason = match waiting {
        _ if host.is_paused() => "Its BareMetalHost is paused",
        _ if host.is_detached() => "Its BareMetalHost is detached",
        _ if !status.error_message.is_empty() => &status.error_message,
        Some(condition) => &condition.message,
        None if host.has_bmc() => "Its BMC has not answered yet",
        None if host.boot_mac().is_none() => "It cannot be recognised without spec.bootMACAddress",
        None => "The service has not looked at it yet",
    };
    let has_answered = host.is_managed()
        && waiting.is_some()
        && status.error_type.as_deref() != Some("registration error");
    Missing {
        namespace: host.namespace().unwrap_or_default(),
        name: host.name_any(),
        mac: host.boot_mac().unwrap_or_default(),
        serial: text::plain(host.serial().unwrap_or_default()),
        power: match (has_answered, status.powered_on) {
            (false, _) => "unknown",
            (true, true) => "on",
            (true, false) => "off",
        },
        reason: text::plain(reason),
        is_starting: has_answered
            && status.error_message.is_empty()
            && waiting.is_some_and(|it| ["Booting", "NotEnrolled"].contains(&&*it.reason)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use muster_assisted_api::bare_metal::{RETIRED, SERIAL};
    use muster_assisted_api::resources::labels;

    fn host(name: &str, annotations: Value, status: Value) -> BareMetalHost {
        let labels = json!({labels::INFRA_ENV: "lab"});
        let bmc = json!({"address": "redfish-virtualmedia://bmc", "credentialsName": "bmc"});
        serde_json::from_value(json!({
            "metadata": {"namespace": "lab", "name": name, "labels": labels, "annotations": annotations},
            "spec": {"online": true, "bootMACAddress": "52:54:00:00:00:0A", "bmc": bmc},
            "status": status,
        }))
        .unwrap()
    }

    fn agent(namespace: &str, name: &str, status: Value) -> Agent {
        let metadata = json!({"namespace": namespace, "name": name});
        serde_json::from_value(json!({"metadata": metadata, "spec": {}, "status": status})).unwrap()
    }

    #[test]
    fn connected_and_installed_hosts_are_here_and_retired_ones_are_not_missed() {
        let connected = json!({"conditions": [{"type": "Connected", "status": "True"}]});
        let agents = [
            agent("lab", "a", connected.clone()),
            agent("lab", "b", json!({"install": {"stage": "Done"}})),
            agent("lab", "c", json!({})),
            agent("other", "c", connected),
        ];
        let silent = json!([{"type": "Provisioned", "message": "No Agent is connected"}]);
        let refused = json!({"errorType": "registration error", "errorMessage": "wrong password"});
        let hosts = [
            host("live", json!({}), json!({"agent": "a"})),
            host("installed", json!({}), json!({"agent": "b"})),
            host(
                "silent",
                json!({}),
                json!({"agent": "c", "poweredOn": true, "conditions": silent}),
            ),
            host("locked", json!({SERIAL: "S1"}), refused),
            host("retired", json!({RETIRED: ""}), json!({})),
        ];
        let call = roll_call(&hosts, &agents);
        assert_eq!(call.headline(), "2 of 4 are here, and these are missing");
        let mac = "52:54:00:00:00:0a";
        let missing = json!([
            {"namespace": "lab", "name": "silent", "mac": mac, "serial": "", "power": "on", "reason": "No Agent is connected"},
            {"namespace": "lab", "name": "locked", "mac": mac, "serial": "S1", "power": "unknown", "reason": "wrong password"},
        ]);
        assert_eq!(json!(call), json!({"expected": 4, "here": 2, "missing": missing}));
        assert_eq!(roll_call(&hosts[..1], &agents).headline(), "1 of 1 is here");
        assert_eq!(roll_call(&hosts[4..], &agents).headline(), "No hosts are expected");
    }
}

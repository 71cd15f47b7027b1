//! Which machines are offered the discovery image when they boot by the network.

use kube::ResourceExt;
use muster_assisted_api::Architecture;
use muster_assisted_api::resources::{
    Agent, BareMetalHost, Condition, InfraEnv, NetworkBootPolicy,
};

use super::plan::CONSENT_NEEDED;
use crate::{BootTarget, Rejection};

/// All that has the MAC address of a machine which asks, in every namespace.
pub struct Claims<'a> {
    /// The BareMetalHosts whose boot MAC address it is.
    pub hosts: &'a [&'a BareMetalHost],
    /// The Agents that have it.
    pub agents: &'a [&'a Agent],
}

/// The InfraEnv that a machine is to boot, or why it is not answered. Its firmware then goes on to its disk.
pub fn choose<'a>(
    architecture: Architecture,
    claims: &Claims<'_>,
    infra_envs: &[&'a InfraEnv],
) -> Result<&'a InfraEnv, Rejection> {
    for agent in claims.agents {
        match agent.record().map_or(BootTarget::Discovery, |record| record.life.boot_target()) {
            BootTarget::Discovery => {}
            BootTarget::Disk => return Err("it is installed, and boots its disk".into()),
            BootTarget::Nothing => return Err("it is to stay off".into()),
        }
    }
    let policy = |it: &InfraEnv| it.spec.network_boot.unwrap_or_default();
    let fits = |it: &InfraEnv| it.spec.architecture().ok() == Some(architecture);
    let host = match claims.hosts {
        [host] => host,
        [] => {
            // A machine that has a record must not get a second one elsewhere.
            let is_its_own = |it: &InfraEnv| {
                claims.agents.iter().all(|agent| {
                    agent.namespace() == it.namespace()
                        && agent.infra_env() == it.metadata.name.as_deref()
                })
            };
            let open = infra_envs.iter().filter(|it| {
                policy(it) == NetworkBootPolicy::AnyMachine && fits(it) && is_its_own(it)
            });
            return match Vec::from_iter(open)[..] {
                [only] => Ok(only),
                [] => Err(format!("no BareMetalHost has its MAC address, and no InfraEnv for {architecture} takes it with networkBoot: AnyMachine").into()),
                _ => Err(format!("several InfraEnvs for {architecture} have networkBoot: AnyMachine; leave that on one").into()),
            };
        }
        _ => return Err("several BareMetalHosts have its MAC address; correct all but one".into()),
    };
    let name = host
        .infra_env()
        .ok_or("its BareMetalHost is in no InfraEnv, or is externally provisioned")?;
    let waiting =
        host.status.as_ref().and_then(|it| Condition::find(&it.conditions, "Provisioned"));
    let is_started = waiting.is_some_and(|it| it.reason == "Booting")
        || host.status.as_ref().is_some_and(|it| it.history.iso_boot_time.is_some());
    let own =
        infra_envs.iter().find(|it| it.namespace() == host.namespace() && it.name_any() == name);
    match own {
        _ if host.is_paused() || host.is_detached() => Err("its BareMetalHost is paused or detached".into()),
        _ if host.is_retired() && claims.agents.is_empty() => Err("it is retired".into()),
        // Its own restart must not take a machine out of service.
        _ if claims.agents.is_empty() && waiting.is_some_and(|it| it.reason == CONSENT_NEEDED) => {
            Err("it was running before Muster knew it, and may be in use; `muster host power restart` consents".into())
        }
        _ if claims.agents.is_empty() && host.has_bmc() && !is_started => {
            Err("Muster has not started it through its BMC, so it may be in use; `muster host missing` says why".into())
        }
        None => Err(format!("its InfraEnv {name} does not exist").into()),
        Some(own) if policy(own) == NetworkBootPolicy::Off => Err(format!("its InfraEnv {name} has networkBoot: Off").into()),
        Some(own) if !fits(own) => {
            Err(format!("it is {architecture}, and its InfraEnv {name} is not; label it with one whose cpuArchitecture is {}", architecture.debian()).into())
        }
        Some(own) => Ok(own),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn infra_env(name: &str, spec: Value) -> InfraEnv {
        from_value(json!({"metadata": {"namespace": "lab", "name": name}, "spec": spec})).unwrap()
    }

    fn host(infra_env: &str, change: Value) -> BareMetalHost {
        let labels = json!({"infraenvs.agent-install.openshift.io": infra_env});
        let mut host =
            json!({"metadata": {"namespace": "lab", "labels": labels}, "spec": {"online": true}});
        json_patch::merge(&mut host, &change);
        from_value(host).unwrap()
    }

    fn agent(namespace: &str, stage: Option<&str>) -> Agent {
        let labels = json!({"infraenvs.agent-install.openshift.io": "any"});
        let status = json!({"enrolment": {"infraEnv": "any"}, "install": stage.map(|it| json!({"stage": it}))});
        from_value(json!({"metadata": {"namespace": namespace, "labels": labels}, "spec": {}, "status": status})).unwrap()
    }

    #[test]
    fn only_a_machine_that_is_wanted_in_discovery_is_answered() {
        use Architecture::{Aarch64, X86_64};
        let all = [
            infra_env("known", json!({})),
            infra_env("off", json!({"networkBoot": "Off"})),
            infra_env("any", json!({"networkBoot": "AnyMachine"})),
        ];
        let known = || host("known", json!({}));
        let running =
            json!({"status": {"conditions": [{"type": "Provisioned", "reason": "ConsentNeeded"}]}});
        let detached =
            json!({"metadata": {"annotations": {"baremetalhost.metal3.io/detached": ""}}});
        let driven = |reason: &str| {
            let spec = json!({"bmc": {"address": "ipmi://bmc", "credentialsName": "bmc"}});
            let status = json!({"conditions": [{"type": "Provisioned", "reason": reason}]});
            host("known", json!({"spec": spec, "status": status}))
        };
        for (architecture, hosts, agents, expected) in [
            (X86_64, vec![known()], vec![], Ok("known")),
            (X86_64, vec![], vec![], Ok("any")),
            (X86_64, vec![], vec![agent("lab", None)], Ok("any")),
            (X86_64, vec![], vec![agent("other", None)], Err("no BareMetalHost")),
            (Aarch64, vec![], vec![], Err("no InfraEnv for aarch64")),
            (Aarch64, vec![known()], vec![], Err("cpuArchitecture is arm64")),
            (X86_64, vec![known()], vec![agent("lab", Some("Done"))], Err("boots its disk")),
            (X86_64, vec![], vec![agent("other", Some("Rebooting"))], Err("boots its disk")),
            (X86_64, vec![known(), known()], vec![], Err("several BareMetalHosts")),
            (X86_64, vec![host("off", json!({}))], vec![], Err("networkBoot: Off")),
            (X86_64, vec![host("gone", json!({}))], vec![], Err("does not exist")),
            (
                X86_64,
                vec![host("any", json!({"spec": {"externallyProvisioned": true}}))],
                vec![],
                Err("externally"),
            ),
            (X86_64, vec![host("any", json!({"spec": {"retired": true}}))], vec![], Err("retired")),
            (X86_64, vec![host("any", running)], vec![], Err("may be in use")),
            (X86_64, vec![driven("Booting")], vec![], Ok("known")),
            (X86_64, vec![driven("")], vec![], Err("has not started it")),
            (X86_64, vec![driven("Offline")], vec![], Err("has not started it")),
            (X86_64, vec![host("any", detached)], vec![], Err("detached")),
        ] {
            let claims =
                Claims { hosts: &Vec::from_iter(&hosts), agents: &Vec::from_iter(&agents) };
            match (choose(architecture, &claims, &all.each_ref()), expected) {
                (Ok(chosen), Ok(name)) => assert_eq!(chosen.name_any(), name),
                (Err(why), Err(part)) => assert!(why.0.contains(part), "{why}"),
                (outcome, _) => panic!("{outcome:?} instead of {expected:?}"),
            }
        }
        let twice = choose(X86_64, &Claims { hosts: &[], agents: &[] }, &[&all[2], &all[2]]);
        assert!(twice.unwrap_err().0.contains("several InfraEnvs"));
    }
}

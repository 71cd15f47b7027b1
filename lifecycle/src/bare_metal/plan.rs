//! The next thing to ask of a BMC.

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use crate::{BootTarget, Record};
use muster_assisted_api::bare_metal::REBOOT;
use muster_assisted_api::record::RenewalStep;
use muster_assisted_api::resources::{Agent, BareMetalHost, BmcHistory};
use muster_assisted_api::rest::Stage;

/// The reason of a machine that runs something which Muster did not start.
pub(crate) const CONSENT_NEEDED: &str = "ConsentNeeded";

/// Servers can spend ten minutes in their firmware, and a slow BMC as long again on the ISO.
const ENROLMENT_ALLOWANCE: SignedDuration = SignedDuration::from_mins(20);

/// How long a host that has written its disk waits for its BMC to eject the ISO.
const EJECT_PATIENCE: SignedDuration = SignedDuration::from_secs(120);

/// How a BMC has its machine boot the discovery image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// From the ISO.
    VirtualMedia,
    /// By the network, where the service answers.
    Network,
    /// By the network, where only the site's own servers could answer.
    OthersNetwork,
}

/// All that a decision rests on.
pub struct Situation<'a> {
    /// The BareMetalHost.
    pub host: &'a BareMetalHost,
    /// What has been done so far.
    pub history: &'a BmcHistory,
    /// Whether the machine is on.
    pub is_on: bool,
    /// Its Agent, or why the Agents with its MAC address cannot be paired.
    pub agent: Result<Option<&'a Agent>, &'a str>,
    /// Why an Agent with its MAC address is not taken for it, where that leaves no doubt about the BMC.
    pub passed_over: Option<&'a str>,
    /// How it boots the discovery image.
    pub way: Way,
    /// Whether its InfraEnv has an ISO.
    pub has_iso: bool,
    /// The time.
    pub now: Timestamp,
}

/// One thing to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Boot the ISO on a machine that is off.
    BootIso,
    /// Remove the reboot annotation, and then restart the machine into the ISO.
    RestartIntoIso,
    /// Eject the ISO and prefer the disk, after the install with this id. It restarts nothing.
    Eject(String),
    /// The same for a machine that came back to the ISO anyway, and restart it.
    RestartIntoDisk(String),
    /// Switch it on.
    PowerOn,
    /// Switch it off.
    PowerOff {
        /// Whether to ask its operating system first.
        gently: bool,
    },
    /// Remove the reboot annotation, and then restart the machine without switching it off.
    Reboot {
        /// Whether to ask its operating system.
        gently: bool,
    },
    /// Cut its power, and note that it is off, for the fence that began at this time.
    Fence(Timestamp),
    /// Remove the reboot annotation from a machine that is off by now.
    EndReboot,
}

/// Where a machine stands, and what comes next.
#[derive(Clone, Debug, PartialEq)]
pub struct PowerPlan {
    /// Metal3's name for its state.
    pub state: &'static str,
    /// What it waits for, in one word.
    pub reason: &'static str,
    /// The same for people.
    pub message: String,
    /// Whether that needs an operator.
    pub is_stuck: bool,
    /// What to do now.
    pub action: Option<Action>,
}

/// Decides. A machine that is on loses power only by `online`, by a reboot annotation, when its pool has
/// shrunk, rolls out or repairs, or while it idles in the ISO.
pub fn plan(situation: &Situation<'_>) -> PowerPlan {
    let Situation { host, history, is_on, has_iso, .. } = *situation;
    let agent = situation.agent.ok().flatten();
    let is_live = agent.is_some_and(Agent::shows_connected);
    let record = agent.and_then(Agent::record);
    let target = record.map_or(BootTarget::Discovery, |record| record.life.boot_target());
    let installed = record.filter(|_| target == BootTarget::Disk).and_then(Record::installed);
    let wants_iso = host.infra_env().is_some() && target == BootTarget::Discovery;
    let reboots =
        || host.annotations().iter().filter(|(key, _)| key.split('/').next() == Some(REBOOT));
    let reboots_once = host.annotations().contains_key(REBOOT);
    // An erasure that has failed leaves the machine on, so that the operator can look and ask again.
    let is_retired = host.is_retired() && !record.is_some_and(Record::wants_erasing);
    let is_held_off = !host.spec.online
        || reboots().any(|(key, _)| key != REBOOT)
        || is_retired
        || target == BootTarget::Nothing;
    let may_power_off = host.spec.disable_power_off != Some(true);

    let unejected = installed.filter(|install| {
        host.infra_env().is_some() && history.ejected_for.as_ref() != Some(&install.id)
    });
    let eject = unejected.map(|install| Action::Eject(install.id.clone()));
    // Only by the BMC that saw the install through. One that was added since needs a consent like any other.
    let is_recalled = record.is_some_and(|record| {
        record.released.as_ref().is_some_and(|released| released.is_recalled)
            && record
                .install()
                .is_some_and(|install| history.ejected_for.as_ref() == Some(&install.id))
    });
    let at =
        |step| record.and_then(Record::renewal).filter(|it| it.step == step).map(|it| it.since);
    let is_reimaged = !is_live
        && at(RenewalStep::Recalling).is_some_and(|since| history.iso_boot_time < Some(since));
    // A resident that has the order shuts its system down better.
    let is_recalled =
        (is_recalled || is_reimaged) && record.is_some_and(|it| it.ordered_boot.is_none());
    let fence =
        at(RenewalStep::Fencing).filter(|since| is_on || history.fenced_for != Some(*since));
    let has_failed = host.status.as_ref().is_some_and(|status| status.error_count > 0);
    let gently = is_gentle(host, agent);

    let action = match installed {
        // What the machine should boot is not known until the Agent's latest edit has been taken up.
        _ if host.spec.online && agent.is_some_and(|agent| !agent.is_settled()) => None,
        // A BMC that will not eject must still be able to switch the machine.
        _ if eject.is_some() && !has_failed => eject,
        _ if !is_on && reboots_once => Some(Action::EndReboot),
        // The BMC may be another machine's.
        _ if situation.agent.is_err() => None,
        _ if may_power_off && let Some(since) = fence => Some(Action::Fence(since)),
        _ if is_on
            && (reboots_once || (is_recalled && may_power_off))
            && wants_iso
            && !is_held_off =>
        {
            has_iso.then_some(Action::RestartIntoIso)
        }
        _ if is_on && may_power_off && (is_held_off || reboots_once) => {
            Some(Action::PowerOff { gently })
        }
        _ if is_on && reboots_once && !is_held_off => Some(Action::Reboot { gently }),
        _ if !is_on && is_held_off => None,
        _ if !is_on && wants_iso => has_iso.then_some(Action::BootIso),
        _ if !is_on => Some(Action::PowerOn),
        _ if eject.is_some() => eject,
        Some(install)
            if install.stage == Stage::Rebooting
                && install.returned_to_iso
                && is_live
                && may_power_off =>
        {
            (history.restarted_for.as_ref() != Some(&install.id))
                .then(|| Action::RestartIntoDisk(install.id.clone()))
        }
        _ => None,
    };

    let said = |state, reason, message: &str| PowerPlan {
        state,
        reason,
        message: match situation.passed_over {
            Some(why) => format!("Not paired: {why}. {message}"),
            None => message.into(),
        },
        is_stuck: false,
        action: action.clone(),
    };
    match (situation.agent, host.infra_env()) {
        _ if host.spec.externally_provisioned == Some(true) => {
            said("externally provisioned", "ExternallyProvisioned", "Only its power is managed")
        }
        (_, None) => said(
            "available",
            "NoInfraEnv",
            "To install it, label it infraenvs.agent-install.openshift.io=NAME",
        ),
        (Err(why), _) => PowerPlan { is_stuck: true, ..said("provisioning", "NotPaired", why) },
        (Ok(Some(agent)), _) if installed.is_some() || is_live => {
            let info = agent.status.as_ref().map_or("", |status| &status.debug_info.state_info);
            let (state, reason) = if installed.is_some() {
                ("provisioned", "Provisioned")
            } else {
                ("provisioning", "AgentConnected")
            };
            said(state, reason, &format!("The Agent {}: {info}", agent.name_any()))
        }
        _ if is_held_off => {
            let cause = match reboots().find(|(key, _)| *key != REBOOT) {
                Some((key, _)) => format!("it has the annotation {key}"),
                None if !host.spec.online => "it was switched off".into(),
                None => "it is retired or fenced".into(),
            };
            said("available", "Offline", &format!("It is to stay off, as {cause}"))
        }
        (_, Some(name)) if !has_iso => said(
            "available",
            "NoISO",
            &format!("The InfraEnv {name} does not exist, or has no ISO"),
        ),
        _ if action.is_some() => {
            said("provisioning", "Booting", "The BMC is booting the discovery image")
        }
        _ => match history.iso_boot_time {
            None => said("available", CONSENT_NEEDED, &consent_needed(host)),
            Some(time) => {
                let is_stuck = situation.now.duration_since(time) > ENROLMENT_ALLOWANCE;
                PowerPlan {
                    is_stuck,
                    ..said("provisioning", "NotEnrolled", &not_enrolled(time, situation))
                }
            }
        },
    }
}

/// Whether whatever runs on the machine is asked to shut down before it loses its power.
pub fn is_gentle(host: &BareMetalHost, agent: Option<&Agent>) -> bool {
    let is_hard = host.annotations().iter().any(|(key, value)| {
        key.split('/').next() == Some(REBOOT)
            && serde_json::from_str::<serde_json::Value>(value).is_ok_and(|v| v["mode"] == "hard")
    });
    // The live image has nothing to save, and does not listen to the power button.
    !is_hard && !agent.is_some_and(Agent::shows_connected)
}

/// Whether `agent` must wait with its reboot, because the BMC of `host` has yet to eject the ISO.
pub fn delays_reboot(host: &BareMetalHost, agent: &Agent, now: Timestamp) -> bool {
    agent.record().and_then(Record::install).is_some_and(|install| {
        host.is_ejecting_after(&install.id)
            && now.duration_since(install.stage_start_time) < EJECT_PATIENCE
    })
}

fn consent_needed(host: &BareMetalHost) -> String {
    format!(
        "The machine is running, and may be in use. To restart it into the ISO, once: muster host power restart {name} -n {namespace}, or kubectl annotate -n {namespace} bmh {name} {REBOOT}=",
        namespace = host.namespace().unwrap_or_default(),
        name = host.name_any()
    )
}

fn not_enrolled(time: Timestamp, situation: &Situation<'_>) -> String {
    let seen = situation.host.status.as_ref().and_then(|it| it.network_boot.as_ref());
    let next = match (
        situation.way,
        seen.filter(|it| it.time >= time - SignedDuration::from_mins(1)),
    ) {
        (Way::VirtualMedia, _) if situation.history.iso_fetched => {
            "Its BMC has fetched the ISO, so look at the machine's console"
        }
        (Way::VirtualMedia, _) => {
            "Its BMC has never fetched the ISO; check that it can reach the address of --media-listen or --media-advertise"
        }
        (Way::OthersNetwork, _) => {
            "It boots by the network, and the service does not answer there; start that with --netboot INTERFACE"
        }
        (Way::Network, Some(seen)) => &seen.to_string(),
        (Way::Network, None) => {
            "It has not asked to boot yet; check that the port with its boot MAC address can boot, and is on the network of --netboot"
        }
    };
    format!("The machine was switched on at {time}, and no Agent of it is connected. {next}")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn host(spec: Value, annotations: Value) -> BareMetalHost {
        let labels = json!({"infraenvs.agent-install.openshift.io": "lab"});
        serde_json::from_value(json!({"metadata": {"name": "w0", "labels": labels, "annotations": annotations}, "spec": spec})).unwrap()
    }

    fn agent(stage: &str, is_connected: bool, has_returned: bool) -> Agent {
        let conditions =
            json!([{"type": "Connected", "status": if is_connected { "True" } else { "False" }}]);
        let install =
            json!({"id": "one", "generation": 1, "stage": stage, "returnedToISO": has_returned});
        let status = json!({"recordVersion": 2, "conditions": conditions, "install": install});
        serde_json::from_value(json!({"metadata": {}, "spec": {}, "status": status})).unwrap()
    }

    fn decide(
        host: &BareMetalHost,
        history: Value,
        is_on: bool,
        agent: Option<&Agent>,
    ) -> PowerPlan {
        let history = serde_json::from_value(history).unwrap();
        plan(&Situation {
            host,
            history: &history,
            is_on,
            agent: Ok(agent),
            passed_over: None,
            way: Way::VirtualMedia,
            has_iso: true,
            now: Timestamp::UNIX_EPOCH + SignedDuration::from_hours(1),
        })
    }

    #[test]
    fn a_running_machine_loses_power_only_when_the_operator_says() {
        let online = host(json!({"online": true}), json!({}));
        let stages =
            ["Starting installation", "Writing image to disk", "Rebooting", "Done", "Failed"];
        let agents = stages.iter().flat_map(|stage| {
            [true, false].map(|is_connected| Some(agent(stage, is_connected, false)))
        });
        for agent in agents.chain([None, Some(agent("Done", true, true))]) {
            for history in [
                json!({}),
                json!({"isoBootTime": "1970-01-01T00:00:00Z"}),
                json!({"ejectedFor": "one"}),
            ] {
                let action = decide(&online, history, true, agent.as_ref()).action;
                assert!(
                    matches!(action, None | Some(Action::Eject(_))),
                    "{action:?} for {agent:?}"
                );
            }
        }
        assert!(
            decide(&online, json!({}), true, None).message.ends_with("bmh w0 reboot.metal3.io=")
        );
    }

    #[test]
    fn power_follows_online_and_the_reboot_annotations() {
        let (done, ejected) = (agent("Done", false, false), json!({"ejectedFor": "one"}));
        let stays_on = || json!({"online": true, "disablePowerOff": true});
        let off = |gently| Some(Action::PowerOff { gently });
        for (spec, annotations, is_on, installed, expected) in [
            (json!({"online": true}), json!({}), false, false, Some(Action::BootIso)),
            (json!({"online": true}), json!({}), false, true, Some(Action::PowerOn)),
            (
                json!({"online": true, "externallyProvisioned": true}),
                json!({}),
                false,
                false,
                Some(Action::PowerOn),
            ),
            (json!({"online": false}), json!({}), false, false, None),
            (json!({"online": false}), json!({}), true, true, off(true)),
            (json!({"online": false, "disablePowerOff": true}), json!({}), true, true, None),
            (stays_on(), json!({REBOOT: ""}), true, true, Some(Action::Reboot { gently: true })),
            (
                stays_on(),
                json!({REBOOT: r#"{"mode":"hard"}"#}),
                true,
                true,
                Some(Action::Reboot { gently: false }),
            ),
            (stays_on(), json!({REBOOT: ""}), true, false, Some(Action::RestartIntoIso)),
            (stays_on(), json!({"reboot.metal3.io/fence": ""}), true, true, None),
            (
                json!({"online": true}),
                json!({REBOOT: ""}),
                true,
                false,
                Some(Action::RestartIntoIso),
            ),
            (
                json!({"online": true}),
                json!({REBOOT: r#"{"mode":"hard"}"#}),
                true,
                true,
                off(false),
            ),
            (json!({"online": true}), json!({REBOOT: ""}), false, true, Some(Action::EndReboot)),
            (json!({"online": true}), json!({"reboot.metal3.io/fence": ""}), true, true, off(true)),
            (json!({"online": true}), json!({"reboot.metal3.io/fence": ""}), false, true, None),
        ] {
            let action = decide(
                &host(spec.clone(), annotations.clone()),
                ejected.clone(),
                is_on,
                installed.then_some(&done),
            )
            .action;
            assert_eq!(action, expected, "{spec} {annotations} on: {is_on}");
        }
    }

    #[test]
    fn a_failing_eject_does_not_hold_up_the_power() {
        let mut offline = host(json!({"online": false}), json!({}));
        offline.status = serde_json::from_value(json!({"errorCount": 1})).unwrap();
        let action = decide(&offline, json!({}), true, Some(&agent("Done", false, false))).action;
        assert_eq!(action, Some(Action::PowerOff { gently: true }));
    }

    #[test]
    fn an_ambiguous_match_is_neither_booted_nor_switched_off() {
        for (is_online, annotations, is_on) in
            [(true, json!({REBOOT: ""}), true), (true, json!({}), false), (false, json!({}), true)]
        {
            let situation = Situation {
                host: &host(json!({"online": is_online}), annotations),
                history: &BmcHistory::default(),
                is_on,
                agent: Err("two"),
                passed_over: None,
                way: Way::VirtualMedia,
                has_iso: true,
                now: Timestamp::UNIX_EPOCH,
            };
            assert_eq!(plan(&situation).action, None);
        }
    }

    #[test]
    fn a_host_that_came_back_to_the_iso_is_sent_to_its_disk_once() {
        let (online, returned) =
            (host(json!({"online": true}), json!({})), agent("Rebooting", true, true));
        let action = |history| decide(&online, history, true, Some(&returned)).action;
        assert_eq!(action(json!({})), Some(Action::Eject("one".into())));
        assert_eq!(
            action(json!({"ejectedFor": "one"})),
            Some(Action::RestartIntoDisk("one".into()))
        );
        assert_eq!(action(json!({"ejectedFor": "one", "restartedFor": "one"})), None);
    }

    #[test]
    fn a_host_that_never_enrols_says_whether_its_bmc_fetched_the_iso() {
        for (is_fetched, text) in
            [(true, "has fetched the ISO"), (false, "has never fetched the ISO")]
        {
            let history = json!({"isoBootTime": "1970-01-01T00:00:00Z", "isoFetched": is_fetched});
            let plan = decide(&host(json!({"online": true}), json!({})), history, true, None);
            assert!(plan.is_stuck && plan.message.contains(text), "{plan:?}");
        }
    }
}

//! Switching a machine by hand.

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};

use muster_assisted_api::bare_metal::{REBOOT, SWITCH_DEADLINE, WAKE};
use muster_assisted_api::resources::{BareMetalHost, Condition};
use muster_assisted_api::text;

use crate::bare_metal::health::is_held_off;

/// What an operator asks of a machine's power.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Switch {
    /// On, with the ISO unless it is installed.
    On,
    /// Off.
    Off,
    /// Off and on again.
    Restart,
}

/// The merge patch that has the BMC of `host` do `switch`, or why that would come to nothing.
pub fn power_patch(host: &BareMetalHost, switch: Switch) -> Result<Value, &'static str> {
    let (is_online, reboot) = (switch != Switch::Off, (switch == Switch::Restart).then_some(""));
    let conditions = host.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let is_in_doubt =
        Condition::find(conditions, "Provisioned").is_some_and(|it| it.reason == "NotPaired");
    match switch {
        Switch::On if host.is_expected() && !host.is_paused() && !host.is_retired() => Ok(
            json!({"metadata": {"uid": host.uid(), "annotations": {WAKE: ""}}, "spec": {"online": true}}),
        ),
        _ if !host.has_bmc() => Err("it has no BMC"),
        _ if !host.is_managed() => Err("its BareMetalHost is paused or detached"),
        Switch::On | Switch::Restart if host.is_retired() => {
            Err("it is retired; to use it again, reinstall it or forget it")
        }
        Switch::Off | Switch::Restart if is_in_doubt => {
            Err("its BMC may be another machine's; `muster host missing` says why")
        }
        Switch::Off | Switch::Restart if host.spec.disable_power_off == Some(true) => {
            Err("its BareMetalHost has disablePowerOff")
        }
        _ => Ok(json!({
            "metadata": {"uid": host.uid(), "annotations": {REBOOT: reboot, SWITCH_DEADLINE: null}},
            "spec": {"online": is_online},
        })),
    }
}

/// How long a switch may wait for its BMC when nobody watches it.
const PATIENCE: SignedDuration = SignedDuration::from_mins(2);

/// As [`power_patch`], for a request that must not cut the power long after it was made.
pub fn expiring_power_patch(
    host: &BareMetalHost,
    switch: Switch,
    now: Timestamp,
) -> Result<Value, &'static str> {
    let mut patch = power_patch(host, switch)?;
    // Calling it off switches the machine on, so that must be how it was.
    if switch != Switch::On && host.spec.online {
        patch["metadata"]["annotations"][SWITCH_DEADLINE] = json!(now + PATIENCE);
    }
    Ok(patch)
}

/// When such a request of `host` is called off, if one waits.
pub fn switch_deadline(host: &BareMetalHost) -> Option<Timestamp> {
    host.annotations().get(SWITCH_DEADLINE)?.parse().ok()
}

/// The merge patch that calls it off.
pub fn switch_withdrawal(host: &BareMetalHost) -> Value {
    let annotations = json!({REBOOT: null, SWITCH_DEADLINE: null});
    json!({"metadata": {"resourceVersion": host.resource_version(), "annotations": annotations}, "spec": {"online": true}})
}

/// A warning if `host` is to be off and its BMC has not said that it is. Deleting it would end the attempts.
pub fn unconfirmed_fence(host: &BareMetalHost) -> Option<String> {
    let status = host.status.clone().unwrap_or_default();
    let is_confirmed = status.observed_generation == host.metadata.generation
        && !status.powered_on
        && status.error_message.is_empty()
        && status.operational_status == "OK";
    (host.has_bmc() && is_held_off(host) && !is_confirmed).then(|| {
        let cause = Some(text::plain(&status.error_message)).filter(|why| !why.is_empty());
        format!(
            "the machine may still run: it is to be off, and its BMC has not confirmed that{}. Muster stops trying \
             once it is forgotten, so switch it off yourself before another machine takes its name or addresses",
            cause.map(|why| format!(" ({why})")).unwrap_or_default()
        )
    })
}

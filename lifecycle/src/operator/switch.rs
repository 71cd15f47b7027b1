//! Switching a machine by hand.

use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};

use muster_assisted_api::bare_metal::{REBOOT, WAKE};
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
        _ if !host.is_managed() => Err("it has no BMC, or is paused or detached"),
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
            "metadata": {"uid": host.uid(), "annotations": {REBOOT: reboot}},
            "spec": {"online": is_online},
        })),
    }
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

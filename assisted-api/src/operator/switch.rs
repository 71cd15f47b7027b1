//! Switching a machine by hand.

use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::bare_metal::REBOOT;
use crate::resources::{BareMetalHost, Condition};
use crate::text;

/// What an operator asks of a machine's power.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Switch {
    /// On, with the ISO unless it is installed.
    On,
    /// Off.
    Off,
    /// Off and on again.
    Restart,
}

impl BareMetalHost {
    /// The merge patch that has its BMC do `switch`, or why that would come to nothing.
    pub fn power_patch(&self, switch: Switch) -> Result<Value, &'static str> {
        let (is_online, reboot) =
            (switch != Switch::Off, (switch == Switch::Restart).then_some(""));
        let conditions = self.status.as_ref().map_or(&[][..], |status| &status.conditions);
        let is_in_doubt =
            Condition::find(conditions, "Provisioned").is_some_and(|it| it.reason == "NotPaired");
        match switch {
            _ if !self.is_managed() => Err("it has no BMC, or is paused or detached"),
            Switch::On | Switch::Restart if self.is_retired() => {
                Err("it is retired; to use it again, reinstall it or forget it")
            }
            Switch::Off | Switch::Restart if is_in_doubt => {
                Err("its BMC may be another machine's; `muster host missing` says why")
            }
            Switch::Off | Switch::Restart if self.spec.disable_power_off == Some(true) => {
                Err("its BareMetalHost has disablePowerOff")
            }
            _ => Ok(json!({
                "metadata": {"uid": self.uid(), "annotations": {REBOOT: reboot}},
                "spec": {"online": is_online},
            })),
        }
    }

    /// Whether `name` is its name, serial number or boot MAC address, in any case or spelling.
    pub fn is_named(&self, name: &str) -> bool {
        let names = self.metadata.name.as_deref().into_iter().chain(self.serial());
        names.chain(self.agent_field("hostname")).any(|known| known.eq_ignore_ascii_case(name))
            || self.boot_mac().is_some_and(|mac| text::is_same_mac(&mac, name))
    }
}

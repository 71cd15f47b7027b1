//! Carrying out one action through the BMC.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use muster_assisted_api::bare_metal::{REBOOT, SWITCH_DEADLINE, WAKE};
use muster_lifecycle::Notice;
use muster_lifecycle::bare_metal::{Action, Way, is_gentle};
use muster_lifecycle::operator::{switch_deadline, switch_withdrawal};
use serde_json::{Value, json};

use super::bmc::{Bmc, Boot};
use super::reconciler::BareMetalHostReconciler;
use crate::platform::k8s;

/// The least time between two packets that nobody has asked for.
const WAKE_PAUSE: Duration = Duration::from_secs(50);

impl BareMetalHostReconciler {
    /// Sends Wake-on-LAN's packet to a machine that has no BMC.
    pub(super) async fn wake(&mut self) -> anyhow::Result<()> {
        let is_asked = self.object.annotations().contains_key(WAKE);
        if is_asked {
            self.remove_annotation(WAKE).await?;
        }
        if is_asked && self.links.is_empty() {
            self.notify(Notice::warning(
                "NotWoken",
                "Wake-on-LAN needs a service that runs with --netboot",
            ));
        }
        let is_due = is_asked || self.last_wake.is_none_or(|time| time.elapsed() >= WAKE_PAUSE);
        let Some(mac) = self.object.boot_mac().filter(|_| is_due) else { return Ok(()) };
        self.last_wake = Some(Instant::now());
        self.links.iter().try_for_each(|link| {
            link.wake(&mac).with_context(|| format!("cannot wake it on {link}"))
        })
    }

    pub(super) async fn remove_annotation(&mut self, name: &str) -> kube::Result<()> {
        let patch = json!({"metadata": {"resourceVersion": self.object.resource_version(), "annotations": {name: null}}});
        self.edit(patch).await
    }

    async fn edit(&mut self, patch: Value) -> kube::Result<()> {
        let (name, patch) = (self.object.name_any(), Patch::Merge(patch));
        self.object = Arc::new(self.api.patch(&name, &PatchParams::default(), &patch).await?);
        Ok(())
    }

    /// Calls off a switch whose deadline has passed.
    pub(super) async fn expire_switch(&mut self) -> kube::Result<()> {
        if switch_deadline(&self.object).is_some_and(|deadline| deadline <= k8s::now()) {
            self.edit(switch_withdrawal(&self.object)).await?;
            let message =
                "The BMC did not restart it or switch it off in time, so that is called off";
            self.notify(Notice::warning("SwitchExpired", message));
        }
        Ok(())
    }

    /// Takes the deadline from a switch that the BMC has just carried out, or that needs nothing of it.
    pub(super) async fn settle_switch(&mut self, action: Option<&Action>) -> kube::Result<()> {
        let is_off = matches!(action, Some(Action::PowerOff { .. })) || !self.status.powered_on;
        let is_asked = self.object.annotations().contains_key(REBOOT) || !self.object.spec.online;
        if switch_deadline(&self.object).is_none() || (is_asked && !is_off) {
            return Ok(());
        }
        // Whatever was edited while the machine shut down, or the deadline would switch it on again.
        let patch = Patch::Merge(json!({"metadata": {"annotations": {SWITCH_DEADLINE: null}}}));
        self.api
            .patch(&self.object.name_any(), &PatchParams::default(), &patch)
            .await
            .map(|it| self.adopt(Arc::new(it)))
    }

    pub(super) async fn act(&mut self, action: Action, bmc: &mut dyn Bmc) -> anyhow::Result<()> {
        let agent = self
            .status
            .agent
            .clone()
            .and_then(|name| self.hosts.get(&(k8s::address(&*self.object).0, name)));
        let gently = is_gentle(&self.object, agent.map(|slot| slot.agent()).as_deref());
        if matches!(action, Action::RestartIntoIso | Action::Reboot { .. } | Action::EndReboot) {
            self.remove_annotation(REBOOT).await?;
        }
        let object = Arc::clone(&self.object);
        let mode = object.spec.boot_mode.as_deref();
        let (reason, message) = match action {
            Action::BootIso | Action::RestartIntoIso => {
                bmc.boot_discovery(Boot {
                    urls: &self.iso_urls().context("its InfraEnv has no ISO")?,
                    mode,
                    gently,
                    may_restart: action == Action::RestartIntoIso,
                    may_power_off: object.spec.disable_power_off != Some(true),
                })
                .await?;
                (self.status.history.iso_boot_time, self.status.powered_on) =
                    (Some(k8s::now()), true);
                (self.status.history.ejected_for, self.status.history.restarted_for) = (None, None);
                let message = match self.way() {
                    Way::VirtualMedia => {
                        "The machine is switched on with the ISO as its boot device"
                    }
                    _ => "The machine is switched on with the network as its boot device",
                };
                ("ProvisioningStarted", message)
            }
            Action::Eject(install) => {
                let next_boot = bmc.prefer_disk(mode).await?;
                (self.status.history.iso_boot_time, self.status.history.ejected_for) =
                    (None, Some(install));
                let message = match self.way() {
                    Way::VirtualMedia => format!("The ISO is ejected, and {next_boot}"),
                    _ => format!("The disk is written, and {next_boot}"),
                };
                self.notify(Notice::normal("ProvisioningComplete", message));
                return Ok(());
            }
            Action::RestartIntoDisk(install) => {
                bmc.prefer_disk(mode).await?;
                self.status.history.restarted_for = Some(install);
                self.store().await?;
                bmc.restart().await?;
                ("PowerCycled", "The machine came back to the ISO, and was restarted without it")
            }
            Action::Reboot { gently } => {
                bmc.reboot(gently).await?;
                ("Rebooted", "The machine was restarted with its power on")
            }
            Action::PowerOn => {
                bmc.power_on().await?;
                ("PowerOn", "The machine is switched on")
            }
            Action::PowerOff { gently } => {
                bmc.power_off(gently).await?;
                ("PowerOff", "The machine is switched off")
            }
            Action::Fence(since) => {
                bmc.power_off(false).await?;
                (self.status.history.fenced_for, self.status.powered_on) = (Some(since), false);
                ("PowerOff", "The machine is switched off, as its pool repairs it")
            }
            Action::EndReboot => return Ok(()),
        };
        self.notify(Notice::normal(reason, message));
        Ok(())
    }
}

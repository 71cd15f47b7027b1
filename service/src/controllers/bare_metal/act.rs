//! Carrying out one action through the BMC.

use std::sync::Arc;

use anyhow::Context;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use muster_assisted_api::bare_metal::REBOOT;
use muster_lifecycle::Notice;
use muster_lifecycle::bare_metal::{Action, is_gentle};
use serde_json::json;

use super::bmc::{Bmc, Boot};
use super::reconciler::BareMetalHostReconciler;
use crate::platform::k8s;

impl BareMetalHostReconciler {
    pub(super) async fn remove_reboot_annotation(&mut self) -> kube::Result<()> {
        let patch = json!({"metadata": {"resourceVersion": self.object.resource_version(), "annotations": {REBOOT: null}}});
        let (name, patch) = (self.object.name_any(), Patch::Merge(patch));
        self.object = Arc::new(self.api.patch(&name, &PatchParams::default(), &patch).await?);
        Ok(())
    }

    pub(super) async fn act(&mut self, action: Action, bmc: &mut dyn Bmc) -> anyhow::Result<()> {
        let agent = self
            .status
            .agent
            .clone()
            .and_then(|name| self.hosts.get(&(k8s::address(&*self.object).0, name)));
        let gently = is_gentle(&self.object, agent.map(|slot| slot.agent()).as_deref());
        if matches!(action, Action::RestartIntoIso | Action::Reboot { .. } | Action::EndReboot) {
            self.remove_reboot_annotation().await?;
        }
        let object = Arc::clone(&self.object);
        let mode = object.spec.boot_mode.as_deref();
        let (reason, message) = match action {
            Action::BootIso | Action::RestartIntoIso => {
                bmc.boot_iso(Boot {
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
                (
                    "ProvisioningStarted",
                    "The machine is switched on with the ISO as its boot device",
                )
            }
            Action::Eject(install) => {
                let next_boot = bmc.prefer_disk(mode).await?;
                (self.status.history.iso_boot_time, self.status.history.ejected_for) =
                    (None, Some(install));
                let message = format!("The ISO is ejected, and {next_boot}");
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

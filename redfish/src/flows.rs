//! The two whole jobs: boot an ISO once, and boot from disk from then on.

use crate::boot::{self, CdBoot};
use crate::media::Drives;
use crate::power::{Reset, Switch};
use crate::resource::Resource;
use crate::vendor::dell;
use crate::{
    Bmc, BootDevice, Error, ImageUrl, Media, Persistence, PowerState, Refusal, Result, slot,
};

/// What [`Bmc::boot_iso`] may do to a machine that is not off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IfRunning {
    /// Nothing: fail with [`Error::Running`].
    Refuse,
    /// Cut its power.
    Restart,
}

/// A machine that was switched on with an ISO as its boot device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Booted {
    /// The drive that holds the ISO.
    pub media: Media,
    /// Whether the machine had been running.
    pub restarted: bool,
    /// Whether the BMC turned "once" into "always". The ISO then boots until [`Bmc::boot_from_disk`].
    pub override_persists: bool,
}

/// What a boot needs, all found before anything is changed.
struct Plan {
    system: Resource,
    reset: Reset,
    boot: CdBoot,
    if_running: IfRunning,
}

impl Bmc {
    /// Inserts an ISO, makes it the next boot device and switches the machine on.
    ///
    /// A running machine keeps its power until the BMC has taken the image and the override. The exceptions are a
    /// drive that holds an image which the machine may be running from, a BMC that is busy with the power-on
    /// self-test, and Dell's configuration import. If the override or the power-off fails, the ISO is ejected again.
    pub async fn boot_iso(&mut self, image: &ImageUrl, if_running: IfRunning) -> Result<Booted> {
        let system = self.confirmed_system().await?;
        let running = PowerState::of(&system) != PowerState::Off;
        if running && if_running == IfRunning::Refuse {
            return Err(Error::Running);
        }
        let reset = self.reset_action(&system).await?;
        reset.type_for(Switch::On)?;
        reset.type_for(Switch::Off)?;
        let drives = self.drives(&system).await?;
        drives.require()?;
        let boot = self.cd_boot(&system, Persistence::Once).await?;
        let plan = Plan { system, reset, boot, if_running };

        let media = self.load(&plan, drives, image).await?;
        if let Err(error) = self.arm_and_stop(&plan).await {
            if !matches!(error, Error::Unreachable(_))
                && let Err(cleanup) = self.disarm(&plan).await
            {
                tracing::warn!(bmc = %self.address, error = %cleanup, "the ISO may still be inserted, or be the boot device");
            }
            return Err(error);
        }
        let override_persists =
            matches!(plan.boot, CdBoot::Standard(..)) && boot::is_continuous(&self.system().await?);
        self.switch(&plan.reset, Switch::On).await?;
        Ok(Booted { media, restarted: running, override_persists })
    }

    /// Ejects the ISO and makes the disk the boot device, also on a BMC that ignored "once". It restarts nothing.
    ///
    /// Where a lasting override cannot be had, it sets one for the next boot, or failing that clears the override.
    /// Each half is tried even if the other fails.
    pub async fn boot_from_disk(&mut self) -> Result<()> {
        let system = self.confirmed_system().await?;
        let ejected = self.eject_from(&system).await;
        ejected.and(self.prefer_disk(&system).await)
    }

    async fn prefer_disk(&mut self, system: &Resource) -> Result<()> {
        let control = self.boot_control(system).await?;
        for persistence in [Persistence::Continuous, Persistence::Once] {
            let Ok(settings) = control.plan(BootDevice::Disk, persistence) else { continue };
            match self.set_boot(&control, &settings).await {
                Err(Error::Refused(refusal)) if !refusal.is_busy() => {}
                Err(Error::NoEffect(_)) => {}
                outcome => return outcome,
            }
        }
        self.disable_override(&control).await
    }

    async fn load(&mut self, plan: &Plan, drives: Drives, image: &ImageUrl) -> Result<Media> {
        if drives.slots.iter().any(slot::is_inserted) {
            self.stop(plan).await?;
        }
        self.replace_media(&plan.system, drives, image).await
    }

    /// Leaves the machine off, with the virtual CD as its next boot device.
    async fn arm_and_stop(&mut self, plan: &Plan) -> Result<()> {
        if matches!(plan.boot, CdBoot::Standard(..)) && self.power_state().await? != PowerState::Off
        {
            // A trial while it runs. It is repeated below, as a self-test under way would spend it.
            match self.arm(&plan.boot).await {
                Err(error) if !error.refusal().is_some_and(Refusal::is_busy) => return Err(error),
                _ => {}
            }
        }
        self.stop(plan).await?;
        match (self.arm(&plan.boot).await, &plan.boot) {
            (Err(Error::Refused(refusal)), CdBoot::Dell(import))
                if refusal.has_message(dell::CONFIGURATION_PENDING) =>
            {
                tracing::info!(bmc = %self.address, "starting the machine to let it apply its pending configuration");
                self.switch(&plan.reset, Switch::On).await?;
                import
                    .run(&mut self.connection, &[dell::JOB_RUNNING, dell::CONFIGURATION_PENDING])
                    .await?;
                self.switch(&plan.reset, Switch::Off).await?;
                self.arm(&plan.boot).await
            }
            (outcome, _) => outcome,
        }
    }

    /// Keeps a boot that failed half way from surprising the machine at its next restart.
    async fn disarm(&mut self, plan: &Plan) -> Result<()> {
        self.eject_from(&plan.system).await?;
        match &plan.boot {
            CdBoot::Standard(control, settings) if self.shows_boot(control, settings).await? => {
                self.disable_override(control).await
            }
            _ => Ok(()),
        }
    }

    /// Someone may have switched the machine on since the first look, so consent is checked again.
    async fn stop(&mut self, plan: &Plan) -> Result<()> {
        match plan.if_running {
            IfRunning::Restart => self.switch(&plan.reset, Switch::Off).await,
            IfRunning::Refuse if self.power_state().await? == PowerState::Off => Ok(()),
            IfRunning::Refuse => Err(Error::Running),
        }
    }
}

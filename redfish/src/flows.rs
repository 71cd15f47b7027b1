//! Booting an ISO once, and undoing a boot that fails half way.

use crate::boot::{self, CdBoot};
use crate::media::Drives;
use crate::power::{LEFT_OFF, Reset, Switch};
use crate::resource::Resource;
use crate::vendor::dell;
use crate::{
    Bmc, BootMode, Error, ImageUrl, Media, Persistence, PowerState, Reboot, Refusal, Result, slot,
};

/// What [`Bmc::boot_iso`] may do to a machine that is not off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IfRunning {
    /// Nothing: fail with [`Error::Running`].
    Refuse,
    /// Cut its power.
    Restart,
    /// Reset it as [`Reboot::Forced`] does, and never switch it off.
    Reboot,
    /// Ask its operating system to shut down, and cut its power if that does not.
    ShutDown,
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
    /// The URL that the BMC took.
    pub image: ImageUrl,
    /// The mode in which the ISO boots, if the BMC says.
    pub mode: Option<BootMode>,
}

/// What a boot needs, all found before anything is changed.
struct Plan {
    system: Resource,
    reset: Reset,
    boot: CdBoot,
    if_running: IfRunning,
    was_running: bool,
}

/// What a failure has to undo.
#[derive(Default)]
struct Changes {
    /// Whether the ISO may have gone in.
    inserted: bool,
    /// The image that a running machine had, and may be running from.
    former_image: Option<ImageUrl>,
    /// Whether the override may have been set.
    boot: bool,
    /// Whether the power may have been cut.
    power: bool,
    /// Whether a machine that was off may be on, to apply its pending configuration.
    started: bool,
}

impl Bmc {
    /// Inserts an ISO, makes it the next boot device and switches the machine on.
    ///
    /// A running machine keeps its power until the BMC has taken the image and the override. The exceptions are a
    /// BMC that is busy with the power-on self-test, and Dell's configuration import. After a failure the ISO is
    /// ejected and the override put back, and a machine that was running gets its former image and its power again.
    /// The error says what could not be put back.
    pub async fn boot_iso(&mut self, image: &ImageUrl, if_running: IfRunning) -> Result<Booted> {
        self.boot_iso_from_any(std::slice::from_ref(image), if_running).await
    }

    /// The same for an ISO that has several URLs, such as one for HTTP and one for HTTPS. They are tried in order
    /// until the BMC takes one, with those last whose scheme this BMC is known to refuse.
    pub async fn boot_iso_from_any(
        &mut self,
        images: &[ImageUrl],
        if_running: IfRunning,
    ) -> Result<Booted> {
        if images.is_empty() {
            return Err(no_image());
        }
        let system = self.confirmed_system().await?;
        let was_running = PowerState::of(&system) != PowerState::Off;
        if was_running && if_running == IfRunning::Refuse {
            return Err(Error::Running);
        }
        let reset = self.reset_action(&system).await?;
        if was_running && if_running == IfRunning::Reboot {
            reset.type_for_reboot(Reboot::Forced)?;
        } else {
            reset.type_for(Switch::On)?;
            reset.type_for(Switch::Off)?;
        }
        let drives = self.drives(&system).await?;
        drives.require()?;
        let boot = self.cd_boot(&system, Persistence::Once).await?;
        let drives = self.enabled(&system, drives).await?;
        let plan = Plan { system, reset, boot, if_running, was_running };

        let mut changes = Changes::default();
        match self.carry_out(&plan, &drives, images, &mut changes).await {
            Ok(booted) => Ok(booted),
            Err(error) => Err(self.undo(&plan, &drives, changes, error).await),
        }
    }

    async fn carry_out(
        &mut self,
        plan: &Plan,
        drives: &Drives,
        images: &[ImageUrl],
        changes: &mut Changes,
    ) -> Result<Booted> {
        let is_full = drives.slots.iter().any(slot::is_inserted);
        // What needs no empty drive is found out before the machine loses the image that it has.
        if is_full {
            self.try_override(plan, changes).await?;
        }
        if plan.if_running == IfRunning::Refuse {
            self.stop(plan, changes).await?;
        }
        changes.former_image = drives.image().filter(|_| plan.was_running);
        self.empty(drives).await?;
        changes.inserted = true;
        let (media, image) = self.load_any(&plan.system, drives, images).await?;
        if !is_full {
            self.try_override(plan, changes).await?;
        }
        self.stop_and_arm(plan, changes).await?;

        let (override_persists, mode) = match &plan.boot {
            CdBoot::Standard(control, settings) => {
                // A look that fails is no reason to leave the machine off.
                let shows = self.system().await.is_ok_and(|system| boot::is_continuous(&system));
                (shows || boot::lasts(settings), control.mode())
            }
            CdBoot::Dell(_) => (false, BootMode::of(&plan.system)),
        };
        self.start(plan, changes).await?;
        Ok(Booted { media, restarted: plan.was_running, override_persists, image, mode })
    }

    /// A trial while the machine runs. It is repeated once that is off, as a self-test under way would spend it.
    async fn try_override(&mut self, plan: &Plan, changes: &mut Changes) -> Result<()> {
        if plan.if_running == IfRunning::Refuse
            || !plan.was_running
            || matches!(plan.boot, CdBoot::Dell(_))
        {
            return Ok(());
        }
        changes.boot = true;
        match self.arm(&plan.boot).await {
            Err(error) if error.refusal().is_some_and(Refusal::is_busy) => Ok(()),
            outcome => outcome,
        }
    }

    async fn start(&mut self, plan: &Plan, changes: &mut Changes) -> Result<()> {
        if plan.if_running == IfRunning::Reboot {
            return self.reboot_by(&plan.reset, Reboot::Forced).await;
        }
        let Err(error) = self.switch(&plan.reset, Switch::On).await else { return Ok(()) };
        changes.power = false;
        if matches!(error, Error::NoEffect(_)) {
            // It may yet start, and should then find the ISO.
            *changes = Changes::default();
            return Err(error.with_advice(&["the ISO stays its next boot device".into()]));
        }
        Err(error.with_advice(&[LEFT_OFF.into()]))
    }

    async fn load_any(
        &mut self,
        system: &Resource,
        drives: &Drives,
        images: &[ImageUrl],
    ) -> Result<(Media, ImageUrl)> {
        let mut images: Vec<_> = images.iter().collect();
        images.sort_by_key(|image| drives.scheme_concern(image).is_some());
        let mut likeliest_failure = None;
        for image in images {
            if likeliest_failure.is_some() {
                // A failed insert may leave a remnant.
                self.eject_from(system).await?;
            }
            match self.load(system, drives, image).await {
                Ok(media) => return Ok((media, image.clone())),
                Err(error) if error.is_declined() => {
                    likeliest_failure = likeliest_failure.or(Some(error))
                }
                Err(error) => return Err(error),
            }
        }
        Err(likeliest_failure.unwrap_or_else(no_image))
    }

    /// Leaves the machine ready to start, with the virtual CD as its next boot device.
    async fn stop_and_arm(&mut self, plan: &Plan, changes: &mut Changes) -> Result<()> {
        self.stop(plan, changes).await?;
        changes.boot = true;
        match (self.arm(&plan.boot).await, &plan.boot) {
            (Err(Error::Refused(refusal)), CdBoot::Dell(import))
                if refusal.has_message(dell::CONFIGURATION_PENDING) =>
            {
                tracing::info!(bmc = %self.address, "starting the machine to let it apply its pending configuration");
                changes.started = !plan.was_running;
                self.reboot_by(&plan.reset, Reboot::Forced).await?;
                import
                    .run(&mut self.connection, &[dell::JOB_RUNNING, dell::CONFIGURATION_PENDING])
                    .await?;
                if plan.if_running != IfRunning::Reboot {
                    self.switch(&plan.reset, Switch::Off).await?;
                    changes.started = false;
                }
                self.arm(&plan.boot).await
            }
            (outcome, _) => outcome,
        }
    }

    /// Someone may have switched the machine on since the first look, so consent is checked again.
    async fn stop(&mut self, plan: &Plan, changes: &mut Changes) -> Result<()> {
        match plan.if_running {
            IfRunning::Restart | IfRunning::ShutDown => {
                changes.power = plan.was_running;
                if plan.if_running == IfRunning::ShutDown
                    && let Err(error) = self.switch(&plan.reset, Switch::ShutDown).await
                {
                    tracing::info!(bmc = %self.address, "cutting the power, as the machine has not shut down: {error}");
                }
                self.switch(&plan.reset, Switch::Off).await
            }
            IfRunning::Refuse if self.power_state().await? != PowerState::Off => {
                Err(Error::Running)
            }
            IfRunning::Refuse | IfRunning::Reboot => Ok(()),
        }
    }

    /// Puts the machine back as it was, so that a boot that failed neither surprises it at its next restart nor
    /// leaves it off. Returns the error, with what became of the machine.
    async fn undo(
        &mut self,
        plan: &Plan,
        drives: &Drives,
        changes: Changes,
        error: Error,
    ) -> Error {
        let mut notes = Vec::new();
        // Each step would only wait out its own deadline.
        let is_silent = matches!(error, Error::Unreachable(_)) || error.retry_after().is_some();
        if (changes.inserted || changes.former_image.is_some())
            && (is_silent || self.put_media_back(plan, drives, &changes).await.is_err())
        {
            notes.push("the virtual CD drives may not hold what they held before".to_owned());
        }
        if changes.boot && (is_silent || self.disarm(&plan.boot).await.is_err()) {
            notes.push("the virtual CD may still be the boot device".to_owned());
        }
        if changes.power && !self.power_state().await.is_ok_and(|power| power == PowerState::On) {
            notes.push(match self.switch(&plan.reset, Switch::On).await {
                Ok(()) => "the machine was switched on again".to_owned(),
                Err(_) => LEFT_OFF.to_owned(),
            });
        }
        // Cutting the power could interrupt the firmware in the middle of a job.
        if changes.started
            && (is_silent || !self.power_state().await.is_ok_and(|power| power == PowerState::Off))
        {
            notes.push("the machine was left on to apply its pending configuration".to_owned());
        }
        for note in &notes {
            tracing::warn!(bmc = %self.address, "{note}");
        }
        error.with_advice(&notes)
    }

    async fn put_media_back(
        &mut self,
        plan: &Plan,
        drives: &Drives,
        changes: &Changes,
    ) -> Result<()> {
        let Some(former) = &changes.former_image else {
            return self.eject_from(&plan.system).await;
        };
        if self.media().await?.iter().any(|media| media.holds(former)) {
            return Ok(());
        }
        if changes.inserted {
            self.eject_from(&plan.system).await?;
        }
        self.load(&plan.system, drives, former).await.map(drop)
    }

    async fn disarm(&mut self, boot: &CdBoot) -> Result<()> {
        match boot {
            CdBoot::Standard(control, settings) if self.shows_boot(control, settings).await? => {
                match control.former() {
                    Some(former) if self.set_boot(control, &former).await.is_ok() => Ok(()),
                    _ => self.disable_override(control).await,
                }
            }
            _ => Ok(()),
        }
    }
}

fn no_image() -> Error {
    Error::Invalid("no URL was given for the ISO".into())
}

//! Boot override and boot mode.

use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::resource::{Allowed, Resource};
use crate::vendor::{ami, dell, supermicro};
use crate::{Bmc, Error, Result};

const TARGET: &str = "BootSourceOverrideTarget";
const ENABLED: &str = "BootSourceOverrideEnabled";
const MODE: &str = "BootSourceOverrideMode";

/// What to boot from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BootDevice {
    /// The virtual CD or DVD drive.
    VirtualCd,
    /// A local disk.
    Disk,
    /// The network, by PXE.
    Network,
    /// The network, by UEFI HTTP boot from the URL that DHCP gives.
    UefiHttp,
}

/// How long an override holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Persistence {
    /// For the next boot. Some BMCs keep it all the same.
    Once,
    /// Until it is changed.
    Continuous,
}

/// The firmware interface to boot with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub enum BootMode {
    /// UEFI.
    Uefi,
    /// BIOS.
    Legacy,
}

impl BootMode {
    fn name(self) -> &'static str {
        match self {
            Self::Uefi => "UEFI",
            Self::Legacy => "Legacy",
        }
    }

    pub(crate) fn of(system: &Resource) -> Option<Self> {
        [Self::Uefi, Self::Legacy].into_iter().find(|mode| system.at("/Boot")[MODE] == mode.name())
    }
}

/// One property of `Boot`, and the value that it should have.
type Setting = (&'static str, &'static str);

/// The standard way to set `Boot` on one system.
pub(crate) struct BootControl {
    /// The system and its settings object, the likelier to take a write first.
    places: Vec<Resource>,
    cd: &'static str,
    wants_every_property: bool,
    /// The mode to send with each override, where the one that the BMC shows would be the wrong one.
    corrected_mode: Option<BootMode>,
}

impl BootControl {
    fn allowed(&self, property: &str) -> Allowed {
        let mut stated = self.places.iter().map(|place| Allowed::of(place.at("/Boot"), property));
        stated.find(|allowed| !allowed.is_unstated()).unwrap_or_default()
    }

    fn setting(&self, property: &'static str, value: &'static str) -> Result<Setting> {
        if !self.places.iter().any(|place| place.at("/Boot").is_object()) {
            return Err(Error::Unsupported("the BMC has no boot override".into()));
        }
        let allowed = self.allowed(property);
        if !allowed.permits(value) {
            return Err(Error::Unsupported(format!(
                "the BMC cannot set {property} to {value}, only to {allowed}"
            )));
        }
        Ok((property, value))
    }

    pub(crate) fn plan(
        &self,
        device: BootDevice,
        persistence: Persistence,
    ) -> Result<Vec<Setting>> {
        let target = match device {
            BootDevice::VirtualCd => self.cd,
            BootDevice::Disk => "Hdd",
            BootDevice::Network => "Pxe",
            BootDevice::UefiHttp => "UefiHttp",
        };
        // Where "once" cannot be had, a lasting override is what a BMC that ignores it would give.
        let once = persistence == Persistence::Once && self.allowed(ENABLED).permits("Once");
        let mut settings = vec![
            self.setting(TARGET, target)?,
            self.setting(ENABLED, if once { "Once" } else { "Continuous" })?,
        ];
        settings.extend(self.corrected_mode.map(|mode| (MODE, mode.name())));
        Ok(settings)
    }

    /// The override that was in force at the start, if it is one that this client can set.
    pub(crate) fn former(&self) -> Option<[Setting; 2]> {
        self.places.iter().find_map(|place| {
            let one_of = |property: &'static str, values: &[&'static str]| {
                let value = values.iter().find(|value| place.at("/Boot")[property] == **value)?;
                Some((property, *value))
            };
            Some([
                one_of(TARGET, &["Hdd", "Pxe", self.cd])?,
                one_of(ENABLED, &["Once", "Continuous"])?,
            ])
        })
    }

    /// The mode in which an override would boot, if the BMC says.
    pub(crate) fn mode(&self) -> Option<BootMode> {
        self.corrected_mode.or_else(|| self.places.iter().find_map(BootMode::of))
    }

    pub(crate) fn describe(&self, settings: &[Setting]) -> String {
        format!("{} at {}", describe(settings), self.places.first().map_or("", Resource::path))
    }

    /// The bodies to try, in order. BMCs disagree on whether unchanged properties must or must not be sent.
    fn bodies(&self, current: &Value, wanted: &[Setting]) -> Vec<Map<String, Value>> {
        let plain: Map<_, _> =
            wanted.iter().map(|(property, value)| ((*property).to_owned(), json!(value))).collect();
        let mut full = plain.clone();
        for property in [TARGET, ENABLED, MODE] {
            if current[property].is_string() {
                full.entry(property).or_insert(current[property].clone());
            }
        }
        if self.allowed(MODE).lists("UEFI") {
            full.entry(MODE).or_insert(json!("UEFI"));
        }
        let mut changed = plain.clone();
        changed.retain(|property, value| current[property] != *value);

        let mut bodies = Vec::new();
        for body in
            if self.wants_every_property { [full, plain, changed] } else { [plain, changed, full] }
        {
            if !body.is_empty() && !bodies.contains(&body) {
                bodies.push(body);
            }
        }
        bodies
    }
}

fn describe(settings: &[Setting]) -> String {
    settings.iter().map(|(_, value)| *value).collect::<Vec<_>>().join(", ")
}

fn shows(place: &Resource, wanted: &[Setting]) -> bool {
    wanted.iter().all(|&(property, value)| match place.at("/Boot")[property].as_str() {
        Some(seen) => seen == value || (value, seen) == ("Once", "Continuous"),
        None => property == ENABLED && wanted.len() > 1,
    })
}

pub(crate) fn lasts(settings: &[Setting]) -> bool {
    settings.contains(&(ENABLED, "Continuous"))
}

pub(crate) fn is_continuous(system: &Resource) -> bool {
    system.at("/Boot")[ENABLED] == "Continuous"
}

/// How one system is pointed at its virtual CD.
pub(crate) enum CdBoot {
    Standard(BootControl, Vec<Setting>),
    Dell(Box<dell::Import>),
}

impl Bmc {
    /// Overrides the boot order, and reads the override back. It restarts nothing.
    pub async fn set_boot_device(
        &mut self,
        device: BootDevice,
        persistence: Persistence,
    ) -> Result<()> {
        let system = self.confirmed_system().await?;
        if device == BootDevice::VirtualCd {
            let boot = self.cd_boot(&system, persistence).await?;
            return self.arm(&boot).await;
        }
        let control = self.boot_control(&system).await?;
        self.set_boot(&control, &control.plan(device, persistence)?).await
    }

    /// Returns the machine to its own boot order.
    pub async fn clear_boot_override(&mut self) -> Result<()> {
        let system = self.confirmed_system().await?;
        let control = self.boot_control(&system).await?;
        self.disable_override(&control).await
    }

    /// Sets the boot mode, unless it is set already. Do so before [`set_boot_device`](Self::set_boot_device), as
    /// some BMCs reset the override when the mode changes.
    ///
    /// A BMC that has no boot mode belongs to a machine that has only UEFI, or that chooses in its own setup. UEFI
    /// then succeeds with a warning in the log, and Legacy is [`Error::Unsupported`].
    pub async fn set_boot_mode(&mut self, mode: BootMode) -> Result<()> {
        let system = self.confirmed_system().await?;
        let control = self.boot_control(&system).await?;
        let is_stated = control.places.iter().any(|place| place.at("/Boot").get(MODE).is_some());
        let shown = control.places.iter().find_map(BootMode::of);
        let has_choice = is_stated && (shown.is_some() || control.allowed(MODE).permits("Legacy"));
        match mode {
            _ if shown == Some(mode) => {}
            BootMode::Uefi if !has_choice => {
                tracing::warn!(bmc = %self.address, "the BMC has no boot mode to set, so the firmware's own is used");
            }
            _ if !is_stated => {
                return Err(Error::Unsupported(
                    "the BMC has no boot mode; leave the mode out, and set it in the firmware's setup".into(),
                ));
            }
            _ => self.set_boot(&control, &[control.setting(MODE, mode.name())?]).await?,
        }
        self.chosen_mode = Some(mode);
        Ok(())
    }

    pub(crate) async fn disable_override(&mut self, control: &BootControl) -> Result<()> {
        self.set_boot(control, &[control.setting(ENABLED, "Disabled")?]).await
    }

    pub(crate) async fn cd_boot(
        &mut self,
        system: &Resource,
        persistence: Persistence,
    ) -> Result<CdBoot> {
        let managers = self.managers(system).await?;
        if let Some(import) =
            managers.iter().find_map(|manager| dell::Import::needed_by(manager, persistence))
        {
            return Ok(CdBoot::Dell(Box::new(import)));
        }
        let control = self.boot_control(system).await?;
        let settings = control.plan(BootDevice::VirtualCd, persistence)?;
        Ok(CdBoot::Standard(control, settings))
    }

    pub(crate) async fn arm(&mut self, boot: &CdBoot) -> Result<()> {
        match boot {
            CdBoot::Standard(control, settings) => self.set_boot(control, settings).await,
            CdBoot::Dell(import) => import.run(&mut self.connection, &[dell::JOB_RUNNING]).await,
        }
    }

    pub(crate) async fn boot_control(&mut self, system: &Resource) -> Result<BootControl> {
        let root = self.root().await?;
        let link = system.link("/@Redfish.Settings/SettingsObject").map(str::to_owned);
        let link = link.or_else(|| dell::unlisted_settings(system));
        let mut places = vec![system.clone()];
        match self.connection.find(link.as_deref()).await {
            Ok(Some(settings)) if settings.at("/Boot").get(TARGET).is_some() => {
                places.insert(0, settings)
            }
            Ok(settings) => places.extend(settings),
            Err(Error::Refused(refusal)) if !refusal.is_busy() => {}
            Err(error) => return Err(error),
        }
        let is_ami = ami::made(&root, system);
        let mut control =
            BootControl { places, cd: "Cd", wants_every_property: is_ami, corrected_mode: None };
        control.cd = supermicro::cd_target(system, &control.allowed(TARGET));
        // AMI's mode belongs to the override alone, and says Legacy while that is unused, whatever the firmware runs.
        let is_unused =
            system.at("/Boot")[ENABLED] == "Disabled" || system.at("/Boot")[TARGET] == "None";
        if is_ami
            && is_unused
            && control.mode() == Some(BootMode::Legacy)
            && control.allowed(MODE).permits("UEFI")
        {
            let runs_uefi = match self.chosen_mode {
                Some(mode) => mode == BootMode::Uefi,
                None => ami::has_only_uefi_options(&mut self.connection, system).await?,
            };
            control.corrected_mode = runs_uefi.then_some(BootMode::Uefi);
        }
        Ok(control)
    }

    pub(crate) async fn shows_boot(
        &mut self,
        control: &BootControl,
        wanted: &[Setting],
    ) -> Result<bool> {
        for place in &control.places {
            if shows(&self.connection.refresh(place).await?, wanted) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Tries each place and each shape of request until the settings show.
    pub(crate) async fn set_boot(
        &mut self,
        control: &BootControl,
        wanted: &[Setting],
    ) -> Result<()> {
        tracing::info!(bmc = %self.address, "setting the boot override to {}", describe(wanted));
        let mut first_failure = None;
        for place in &control.places {
            let current = self.connection.refresh(place).await?;
            for body in control.bodies(current.at("/Boot"), wanted) {
                match self.patch_boot(place, body, wanted).await {
                    Err(Error::Refused(refusal)) if refusal.is_busy() => {
                        return Err(Error::Refused(refusal));
                    }
                    Err(error @ (Error::Refused(_) | Error::NoEffect(_))) => {
                        first_failure = first_failure.or(Some(error))
                    }
                    outcome => return outcome,
                }
            }
        }
        Err(first_failure
            .unwrap_or_else(|| Error::Unsupported("the BMC has no boot override".into())))
    }

    async fn patch_boot(
        &mut self,
        place: &Resource,
        body: Map<String, Value>,
        wanted: &[Setting],
    ) -> Result<()> {
        let place = self.connection.refresh(place).await?;
        let sent = self.connection.patch(&place, &json!({"Boot": body})).await;
        // Some BMCs apply a settings object at once, and leave it empty.
        let witness = if sent.is_ok()
            && self.connection.refresh(&place).await?.at("/Boot")[TARGET].is_null()
        {
            self.system().await?
        } else {
            place
        };
        let expectation: (Duration, &str) =
            (self.connection.timing.settle, &format!("the boot override {}", describe(wanted)));
        self.connection.confirm(sent, &witness, expectation, |now| shows(now, wanted)).await
    }
}

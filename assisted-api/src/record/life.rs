//! A phase together with the work that it has left behind, and the form in which both are stored.

use serde::{Deserialize, Serialize};

use super::{Authorisation, Basis, BootTarget, Erasure, Failure, Install, Phase, Purpose};

/// Version 1 has no phase, boot target or authorisation. Version 2 keeps all of its fields.
const VERSION: u32 = 2;

/// A host's phase, and its latest install and erasure. Each of those is held once: by the phase, or as a past one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema), schemars(with = "Stored"))]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Life {
    phase: Phase,
    past_install: Option<Box<Install>>,
    past_erasure: Option<Box<Erasure>>,
    boot_target: BootTarget,
    /// False for a record of version 1 that the lifecycle has not settled yet. Such a one is stored as it was.
    is_settled: bool,
}

/// Where a host is while none of its disks is being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    /// [`Phase::Discovering`].
    Discovering,
    /// [`Phase::Available`].
    Available,
    /// Wherever its latest install has left it.
    AfterInstall,
    /// [`Phase::Recalling`].
    Recalling(Purpose),
    /// [`Phase::Retired`].
    Retired,
    /// Its latest erasure has failed.
    ErasureFailed,
}

impl Life {
    /// The phase.
    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    /// What the host should boot next.
    pub fn boot_target(&self) -> BootTarget {
        self.boot_target
    }

    /// Whether the phase and the boot target take the spec into account. A record of version 1 says too little.
    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    /// The latest install.
    pub fn install(&self) -> Option<&Install> {
        match &self.phase {
            Phase::Installing(install)
            | Phase::Booting(install)
            | Phase::Joining(install)
            | Phase::Running(install)
            | Phase::Failed(Failure::Install(install)) => Some(install),
            _ => self.past_install.as_deref(),
        }
    }

    /// The latest erasure, with the receipts of earlier ones.
    pub fn erasure(&self) -> Option<&Erasure> {
        match &self.phase {
            Phase::Erasing(erasure) | Phase::Failed(Failure::Erasure(erasure)) => Some(erasure),
            _ => self.past_erasure.as_deref(),
        }
    }

    /// Edits the latest install and erasure. The phase follows if work on a disk begins, advances or ends.
    pub fn edit<T>(
        &mut self,
        change: impl FnOnce(&mut Option<Box<Install>>, &mut Option<Box<Erasure>>) -> T,
    ) -> T {
        let rest = self.shelve();
        let outcome = change(&mut self.past_install, &mut self.past_erasure);
        self.enter(rest);
        outcome
    }

    /// Puts the host at `rest`, unless a disk is being written, and sets what it should boot.
    pub fn come_to_rest(&mut self, rest: Rest, boot_target: impl FnOnce(&Phase) -> BootTarget) {
        self.shelve();
        self.enter(rest);
        (self.boot_target, self.is_settled) = (boot_target(&self.phase), true);
    }

    /// Takes the phase apart, and says where the host rests once its work has ended.
    fn shelve(&mut self) -> Rest {
        match std::mem::take(&mut self.phase) {
            Phase::Discovering => Rest::Discovering,
            Phase::Available => Rest::Available,
            Phase::Recalling(purpose) => Rest::Recalling(purpose),
            Phase::Retired => Rest::Retired,
            Phase::Installing(install)
            | Phase::Booting(install)
            | Phase::Joining(install)
            | Phase::Running(install)
            | Phase::Failed(Failure::Install(install)) => {
                self.past_install = Some(install);
                Rest::AfterInstall
            }
            Phase::Erasing(erasure) | Phase::Failed(Failure::Erasure(erasure)) => {
                self.past_erasure = Some(erasure);
                Rest::ErasureFailed
            }
        }
    }

    /// The only place where a phase is built. Work under way outranks `rest`, and a phase needs its data.
    fn enter(&mut self, rest: Rest) {
        let (install, erasure) = (&mut self.past_install, &mut self.past_erasure);
        let at_work = erasure
            .take_if(|erasure| erasure.pending().is_some())
            .map(Phase::Erasing)
            .or_else(|| install.take_if(|install| install.stage.may_write()).map(Phase::from));
        let at_rest = || match rest {
            Rest::Discovering => Some(Phase::Discovering),
            Rest::Available => None,
            Rest::AfterInstall => install.take_if(|it| !it.is_overwritten).map(Phase::from),
            Rest::Recalling(purpose) => Some(Phase::Recalling(purpose)),
            Rest::Retired => Some(Phase::Retired),
            Rest::ErasureFailed => erasure
                .take_if(|erasure| erasure.failure().is_some())
                .map(|erasure| Phase::Failed(Failure::Erasure(erasure))),
        };
        self.phase = at_work.or_else(at_rest).unwrap_or(Phase::Available);
    }
}

/// A host's phase, and its latest work.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
struct Stored {
    /// The version of this record's format, which is 1 where it is absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    record_version: Option<u32>,
    /// Discovering, Available, Installing, Booting, Joining, Running, Recalling, Erasing, Retired or Failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    phase: Option<String>,
    /// What a host is recalled for: Reinstall, Retirement, Release or Rollout. Or what has failed: Install or Erasure.
    #[serde(skip_serializing_if = "Option::is_none")]
    phase_reason: Option<String>,
    /// What the host should boot next.
    #[serde(skip_serializing_if = "Option::is_none")]
    boot_target: Option<BootTarget>,
    /// The latest install.
    #[serde(skip_serializing_if = "Option::is_none")]
    install: Option<Box<Install>>,
    /// The latest request to erase disks, with its receipts.
    #[serde(skip_serializing_if = "Option::is_none")]
    erasure: Option<Box<Erasure>>,
}

impl From<Life> for Stored {
    fn from(mut life: Life) -> Self {
        let reason = match &life.phase {
            Phase::Recalling(Purpose::Reinstall) => Some("Reinstall"),
            Phase::Recalling(Purpose::Retirement) => Some("Retirement"),
            Phase::Recalling(Purpose::Release) => Some("Release"),
            Phase::Recalling(Purpose::Rollout) => Some("Rollout"),
            Phase::Failed(Failure::Install(_)) => Some("Install"),
            Phase::Failed(Failure::Erasure(_)) => Some("Erasure"),
            _ => None,
        };
        let settled = life.is_settled.then(|| Self {
            record_version: Some(VERSION),
            phase: Some(life.phase.name().into()),
            phase_reason: reason.map(str::to_owned),
            boot_target: Some(life.boot_target),
            ..Self::default()
        });
        life.shelve();
        // A status is written as a difference, which must include all that the migration has added.
        if let Some(install) = life.past_install.as_mut().filter(|_| settled.is_none()) {
            install.authorisation = Authorisation::default();
            (install.erasures_before, install.is_overwritten) = (None, false);
        }
        Self {
            install: life.past_install,
            erasure: life.past_erasure,
            ..settled.unwrap_or_default()
        }
    }
}

/// A record that a later Muster has written.
#[derive(Debug, thiserror::Error)]
#[error(
    "the host's record has version {0}, and this Muster reads up to version {VERSION}; upgrade"
)]
struct NewerRecord(u32);

impl TryFrom<Stored> for Life {
    type Error = NewerRecord;

    fn try_from(stored: Stored) -> Result<Self, NewerRecord> {
        let Stored { record_version, phase, phase_reason, boot_target, mut install, erasure } =
            stored;
        let version = record_version.unwrap_or(1);
        if version > VERSION {
            return Err(NewerRecord(version));
        }
        // While replicas are upgraded, an older one may still start an install in a newer record.
        if let Some(install) = install.as_mut().filter(|it| it.authorisation.is_empty()) {
            migrate(install, erasure.as_deref());
        }
        let rest = match (phase.as_deref(), phase_reason.as_deref()) {
            (Some("Discovering"), _) => Rest::Discovering,
            (Some("Available"), _) => Rest::Available,
            (Some("Retired"), _) => Rest::Retired,
            (Some("Recalling"), Some("Retirement")) => Rest::Recalling(Purpose::Retirement),
            (Some("Recalling"), Some("Release")) => Rest::Recalling(Purpose::Release),
            (Some("Recalling"), Some("Rollout")) => Rest::Recalling(Purpose::Rollout),
            (Some("Recalling"), _) => Rest::Recalling(Purpose::Reinstall),
            (Some("Failed"), Some("Erasure")) => Rest::ErasureFailed,
            (None, _) if install.is_none() => Rest::Discovering,
            _ => Rest::AfterInstall,
        };
        let is_installed = install.as_ref().is_some_and(|it| it.is_written() && !it.is_overwritten);
        let mut life = Self {
            phase: Phase::default(),
            past_install: install,
            past_erasure: erasure,
            boot_target: boot_target
                .or(is_installed.then_some(BootTarget::Disk))
                .unwrap_or_default(),
            is_settled: version == VERSION,
        };
        life.enter(rest);
        Ok(life)
    }
}

/// Works out what version 1 did not store of an install.
fn migrate(install: &mut Install, erasure: Option<&Erasure>) {
    install.authorisation = Authorisation {
        disks: vec![install.disk.clone()],
        basis: Basis::Unrecorded,
        ..Authorisation::default()
    };
    let Some(erasure) = erasure else { return };
    let mut later = erasure.disks.iter().filter(|disk| {
        disk.end_time.map_or(disk.is_pending(), |end| end >= install.stage_start_time)
    });
    install.erasures_before = later.clone().next().is_none().then_some(erasure.sequence);
    install.is_overwritten = !install.stage.may_write()
        && later.any(|disk| disk.percent.is_some() && disk.disk.identity == install.disk.identity);
}

//! What has been decided and done for a host. It is stored in the Agent's status, and `muster-lifecycle` changes it.

mod approval;
mod binding;
mod checks;
mod erasure;
mod health;
mod hints;
mod install;
mod life;
mod phase;
mod profile;
mod system;

pub use approval::{Approval, Authorisation, Basis, Choice, DiskAction, Requester};
pub use binding::{Binding, Leaving, Released, Renewal, RenewalCause, RenewalStep};
pub use checks::{Outcome, Reach, RefusedReadoption, Resemblance, Validation};
pub use erasure::{DiskErasure, EraseRequest, Erasure, Retirement};
pub use health::{Finding, Health, HealthSource, NodeReport, NodeState, Resident};
pub use hints::RootDeviceHints;
pub use install::Install;
use jiff::Timestamp;
pub use life::{Life, Rest};
pub use phase::{BootTarget, Contact, ContactState, Failure, Phase, Purpose};
pub use profile::{ImageFacts, Minimum, Role, UnknownRole};
use serde::{Deserialize, Serialize};
pub use system::{BootLoader, FirstBootTool, ImageCheck, MirrorSupport, SystemFacts};

use crate::enrolment::Enrolment;
use crate::pin::PinnedDisk;

/// The lifecycle's memory of one host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
// The large parts are boxed: the service holds thousands of records, and each has only some of them.
pub struct Record {
    /// Its phase, and its latest install and erasure.
    #[serde(flatten)]
    pub life: Life,
    /// Who was last heard from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contact: Option<Contact>,
    /// The machine that holds this record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enrolment: Option<Enrolment>,
    /// Whether the inventory is from the machine's present boot.
    pub inventory_is_current: bool,
    /// When the machine sent the inventory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inventory_time: Option<Timestamp>,
    /// The record of another machine that proposed the same id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collides_with: Option<String>,
    /// Whether another machine has all the same identity facts.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_twin: bool,
    /// Whether it has ever been approved.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_approved: bool,
    /// The older record that had the most of this machine's facts when it first enrolled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resembles: Option<Resemblance>,
    /// The present `spec.readopt`, if it was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused_readoption: Option<RefusedReadoption>,
    /// The words with which the spec chose a disk when it was last read, which an operator who approves has seen.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub named_disk: String,
    /// The standing approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Box<Approval>>,
    /// The disk of the last withdrawn approval, by which a name that has since moved to another disk is noticed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub former_choice: Option<Box<Choice>>,
    /// What a pool has made of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binding: Option<Box<Binding>>,
    /// Set from the end of a binding until the host is used again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released: Option<Released>,
    /// The id of the cluster that its disk may have formed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub founded: Option<String>,
    /// Its checks of control planes, the newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reach: Vec<Reach>,
    /// Set while the spec asks for the host's retirement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retirement: Option<Retirement>,
    /// While its system is to run: what its Node, its BMC and its resident say.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub health: Vec<Finding>,
    /// Its Node, once that has been Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeReport>,
    /// Its resident.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resident: Option<Box<Resident>>,
    /// Whether a BMC can switch it and boot it into discovery now.
    #[serde(rename = "hasBMC", skip_serializing_if = "std::ops::Not::not")]
    pub has_bmc: bool,
    /// The boot of its installed system that its resident is told to end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ordered_boot: Option<String>,
    /// Whether this record comes from a backup, and nothing has shown since that the host still runs this install.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_restored: bool,
    /// The reason and the start of its maintenance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maintenance: Option<Maintenance>,
}

/// A time in which pools and repair leave a host alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Maintenance {
    /// As the operator gave it.
    pub reason: String,
    /// When it began.
    pub since: Timestamp,
}

impl Record {
    /// Where the host is in its life.
    pub fn phase(&self) -> &Phase {
        self.life.phase()
    }

    /// The latest install.
    pub fn install(&self) -> Option<&Install> {
        self.life.install()
    }

    /// The latest request to erase disks, with its receipts.
    pub fn erasure(&self) -> Option<&Erasure> {
        self.life.erasure()
    }

    /// The install that may still write its disk.
    pub fn running_install(&self) -> Option<&Install> {
        if let Phase::Installing(install) = self.phase() { Some(install) } else { None }
    }

    /// Whether a disk is still to be erased.
    pub fn is_erasing(&self) -> bool {
        matches!(self.phase(), Phase::Erasing(_))
    }

    /// Whether its retirement is asked for and not done.
    pub fn is_retiring(&self) -> bool {
        self.retirement.as_ref().is_some_and(|retirement| !retirement.is_done)
    }

    /// Whether an erasure or a retirement is asked for and not done.
    pub fn wants_erasing(&self) -> bool {
        self.is_retiring()
            || matches!(self.phase(), Phase::Erasing(_) | Phase::Failed(Failure::Erasure(_)))
    }

    /// Whether `generation` is above the last one that an install spent.
    pub fn can_spend(&self, generation: i64) -> bool {
        generation > self.spent_generation()
    }

    /// The last install generation that was spent.
    pub fn spent_generation(&self) -> i64 {
        self.install().map_or(0, |install| install.generation)
    }

    /// The disk that the approval covers.
    pub fn approved_disk(&self) -> Option<&PinnedDisk> {
        Some(&self.approval.as_ref()?.choice.as_ref()?.disk)
    }

    /// That disk, and then its mirror.
    pub fn approved_disks(&self) -> impl Iterator<Item = &PinnedDisk> + Clone {
        self.approval.iter().flat_map(|it| &it.choice).flat_map(Choice::disks)
    }

    /// The latest install, if it was written and no erasure has begun on its disk.
    pub fn installed(&self) -> Option<&Install> {
        self.install().filter(|install| install.is_written() && !install.is_overwritten)
    }

    /// Whether the live image has left for the installed system, although its last poll may still be open.
    pub fn has_left(&self) -> bool {
        self.installed().is_some_and(|install| !install.returned_to_iso)
    }
}

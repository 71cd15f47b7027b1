//! The machine that the agent speaks for.

mod confirm;
mod erase;
mod first_boot;
mod install;
mod keep;
mod latency;
mod mirror;
mod next_boot;
mod this;

use std::time::Duration;

use muster_assisted_api::orders::{InstallBundle, Receipt, Warrant};
use muster_assisted_api::plan::InstallPlan;

pub use self::this::ThisMachine;
use crate::install::{Download, Overseer, Watched};
use crate::inventory::Survey;
use crate::service::{Attempt, Link};

/// What the checks before the first write have found.
pub enum Checked<Ready> {
    /// The disk holds this very install, and is the next to boot. The note is as [`Machine::seal`] gives it.
    Installed { note: String },
    /// Nothing more can be refused without writing.
    Ready(Ready),
}

/// A real machine or an imaginary one. [`crate::install::execute`] puts the steps of an install in order.
pub trait Machine: Send + Sync + 'static {
    /// Follows one attempt at an install.
    type Job: Watched + Default;
    /// An opened disk and an opened image that suit each other.
    type Ready: Send;
    /// A disk that holds all of an install, and does not boot. Dropping it leaves it so.
    type Unsealed: Send;

    /// Looks the hardware over.
    fn survey(&self) -> impl Future<Output = Survey> + Send;

    /// The identity and the network. It troubles no disk, so it may be asked at any time.
    fn survey_without_disks(&self) -> impl Future<Output = Survey> + Send;

    /// Completes when the hardware may differ from the last survey.
    fn changed(&self) -> impl Future<Output = ()> + Send;

    /// How long the disk at `path` takes to answer, at the 99th percentile. It writes nothing.
    fn latency(&self, path: String) -> impl Future<Output = std::io::Result<Duration>> + Send;

    /// Gives Muster's service its log, if it keeps one. This takes a few seconds at most.
    fn upload_log(&self, link: &Link) -> impl Future<Output = ()> + Send;

    /// Opens the disk that `target` covers, any mirror of it, and the plan's payload, and refuses all that can be refused.
    fn check(
        &self,
        plan: InstallPlan,
        target: Warrant,
        survey: Survey,
        download: Download,
        job: &Self::Job,
    ) -> impl Future<Output = Attempt<Checked<Self::Ready>>> + Send;

    /// Writes and verifies the payload and the first boot.
    fn write(
        &self,
        ready: Self::Ready,
        job: &Self::Job,
    ) -> impl Future<Output = Attempt<Self::Unsealed>> + Send;

    /// Makes the disk bootable and the next to boot, and gives what the operator should know about that.
    fn seal(&self, disk: Self::Unsealed) -> impl Future<Output = Attempt<String>> + Send;

    /// Reboots into the installed disk, after `last_words`. It returns if it cannot.
    fn boot_disk(
        &self,
        last_words: impl Future<Output = ()> + Send,
    ) -> impl Future<Output = ()> + Send;

    /// Does what the installed system would do for Muster's service. True if that ends the session.
    fn play_installed_system(
        &self,
        _: &Link,
        _: &InstallBundle,
    ) -> impl Future<Output = bool> + Send {
        async { false }
    }

    /// Erases one disk.
    fn erase(
        &self,
        warrant: Warrant,
        overseer: &impl Overseer,
    ) -> impl Future<Output = Attempt<Receipt>> + Send;
}

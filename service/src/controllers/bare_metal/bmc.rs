//! What the controller asks of a BMC, whatever protocol that speaks.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use muster_lifecycle::bare_metal::BmcFacts;

#[derive(Debug, thiserror::Error)]
pub(super) enum BmcError {
    /// The same credentials must not be offered again soon, as BMCs lock accounts.
    #[error(
        "the BMC rejected the user name or password; correct them, and check that the account is not locked"
    )]
    Credentials,
    /// The BMC is to be left alone for `pause`.
    #[error("{cause}")]
    NotNow { cause: anyhow::Error, pause: Duration },
    #[error(transparent)]
    Other(anyhow::Error),
}

pub(super) type Result<T> = std::result::Result<T, BmcError>;

/// An ISO to boot.
pub(super) struct Boot<'a> {
    /// Where it is. The BMC gets the first of them that it can fetch.
    pub(super) urls: &'a [String],
    /// Metal3's `bootMode`.
    pub(super) mode: Option<&'a str>,
    /// Whether a machine that runs may be restarted.
    pub(super) may_restart: bool,
    /// Whether that restart may switch it off.
    pub(super) may_power_off: bool,
    /// Whether it asks the operating system first.
    pub(super) gently: bool,
}

/// What a BMC says at each look.
pub(super) struct Look {
    /// Which machine it has.
    pub(super) facts: BmcFacts,
    pub(super) is_on: bool,
    /// `OK`, `Warning` or `Critical`.
    pub(super) health: Option<String>,
}

/// Each change returns once it has taken effect.
#[async_trait]
pub(super) trait Bmc: Send + Sync {
    async fn look(&mut self) -> Result<Look>;
    /// The drives that have failed, or predict that they will.
    async fn failed_drives(&mut self) -> Result<Vec<String>>;
    /// Each entry's time, with its text if it is a warning.
    async fn event_log(&mut self) -> Result<Vec<(Timestamp, Option<String>)>>;
    async fn boot_iso(&mut self, boot: Boot<'_>) -> Result<()>;
    /// Ejects the ISO and prefers the disk. It restarts nothing. Returns what the machine will boot, as a clause.
    async fn prefer_disk(&mut self, mode: Option<&str>) -> Result<&'static str>;
    /// Restarts with the power on. If `gently`, it asks the operating system.
    async fn reboot(&mut self, gently: bool) -> Result<()>;
    async fn restart(&mut self) -> Result<()>;
    async fn power_on(&mut self) -> Result<()>;
    /// If `gently`, it asks the operating system first.
    async fn power_off(&mut self, gently: bool) -> Result<()>;
    async fn log_out(self: Box<Self>);
}

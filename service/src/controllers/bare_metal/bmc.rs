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

/// What [`Bmc::prefer_disk`] can come to.
pub(super) const DISK_ALWAYS: &str = "the disk is the boot device";
pub(super) const BOOT_ORDER: &str =
    "the machine's own boot order decides, as the BMC took no override for the disk";

pub(super) type Result<T> = std::result::Result<T, BmcError>;

/// A boot of the discovery image.
pub(super) struct Boot<'a> {
    /// Where the ISO is. The BMC gets the first of them that it can fetch.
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
    /// Boots the discovery image, from the ISO or by the network.
    async fn boot_discovery(&mut self, boot: Boot<'_>) -> Result<()>;
    /// Makes the network the next boot device.
    async fn prefer_network(&mut self, mode: Option<&str>) -> Result<()>;
    /// Ejects any ISO and prefers the disk. It restarts nothing. Returns what the machine will boot, as a clause.
    async fn prefer_disk(&mut self, mode: Option<&str>) -> Result<&'static str>;
    /// Restarts with the power on. If `gently`, it asks the operating system.
    async fn reboot(&mut self, gently: bool) -> Result<()>;
    async fn restart(&mut self) -> Result<()>;
    async fn power_on(&mut self) -> Result<()>;
    /// If `gently`, it asks the operating system first.
    async fn power_off(&mut self, gently: bool) -> Result<()>;
    async fn log_out(self: Box<Self>);
}

pub(super) async fn boot_by_network(bmc: &mut impl Bmc, boot: Boot<'_>) -> Result<()> {
    let is_on = bmc.look().await?.is_on;
    if is_on && !boot.may_restart {
        return Err(BmcError::Other(anyhow::anyhow!("the machine has been switched on meanwhile")));
    }
    // First, so that a BMC that cannot do it costs no machine its power.
    bmc.prefer_network(boot.mode).await?;
    match (is_on, boot.may_power_off) {
        (false, _) => bmc.power_on().await,
        (true, false) => bmc.reboot(false).await,
        (true, true) => {
            bmc.power_off(boot.gently).await?;
            // A self-test that was under way may have spent the override. The machine must come on either way.
            let chosen = bmc.prefer_network(boot.mode).await;
            bmc.power_on().await.and(chosen)
        }
    }
}

//! Sending a machine back to its disk.

use crate::resource::Resource;
use crate::{Bmc, BootDevice, Persistence, Result, boot};

/// How far a BMC went in making the disk the boot device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DiskBoot {
    /// The disk is the boot device from now on.
    Always,
    /// The disk is the next boot device. After that the machine's own boot order decides.
    Once,
    /// The BMC took no override for the disk. None is in force, so the machine's own boot order decides.
    BootOrder,
}

impl Bmc {
    /// The same as [`eject_and_prefer_disk`](Self::eject_and_prefer_disk), without saying how far the BMC went.
    pub async fn boot_from_disk(&mut self) -> Result<()> {
        self.eject_and_prefer_disk().await.map(drop)
    }

    /// Ejects the ISO and makes the disk the boot device, also on a BMC that ignored "once". It restarts nothing.
    ///
    /// Where a lasting override cannot be had, it sets one for the next boot, or failing that clears the override.
    /// Each half is tried even if the other fails.
    pub async fn eject_and_prefer_disk(&mut self) -> Result<DiskBoot> {
        let system = self.confirmed_system().await?;
        let ejected = self.eject_from(&system).await;
        ejected.and(self.prefer_disk_of(&system).await)
    }

    /// The same for a machine that was booted by the network. Virtual media, which may need a licence, is left alone.
    pub async fn prefer_disk(&mut self) -> Result<DiskBoot> {
        let system = self.confirmed_system().await?;
        self.prefer_disk_of(&system).await
    }

    async fn prefer_disk_of(&mut self, system: &Resource) -> Result<DiskBoot> {
        let control = self.boot_control(system).await?;
        for persistence in [Persistence::Continuous, Persistence::Once] {
            let Ok(settings) = control.plan(BootDevice::Disk, persistence) else { continue };
            match self.set_boot(&control, &settings).await {
                Ok(()) if boot::lasts(&settings) => return Ok(DiskBoot::Always),
                Ok(()) => return Ok(DiskBoot::Once),
                Err(error) if error.is_declined() => {}
                Err(error) => return Err(error),
            }
        }
        self.disable_override(&control).await.map(|()| DiskBoot::BootOrder)
    }
}

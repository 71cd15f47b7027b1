//! `muster bmc`: one machine's BMC, with no service.

mod access;
mod ipmi;
mod report;

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use muster_redfish::{
    Bmc, BootDevice, BootMode, Error, IfRunning, ImageUrl, Persistence, PowerState, Reboot,
};
use tokio::signal::unix::{SignalKind, signal};

use self::access::Access;
pub(crate) use self::access::read_password;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Boot the machine from an ISO or by the network, once. A running machine has its power cut.
    Boot {
        #[command(flatten)]
        access: Access,
        /// Where the BMC can fetch the ISO.
        #[arg(long, value_name = "URL", required_unless_present = "network")]
        iso: Option<String>,
        /// Boot by the network instead.
        #[arg(long, conflicts_with = "iso")]
        network: bool,
        /// Fail, changing nothing, if the machine is running.
        #[arg(long)]
        no_restart: bool,
        /// Set the boot mode first.
        #[arg(long, value_name = "MODE", ignore_case = true)]
        boot_mode: Option<Mode>,
    },
    /// Empty the virtual CD drives.
    Eject {
        #[command(flatten)]
        access: Access,
        /// Also make the disk the boot device from now on.
        #[arg(long)]
        boot_from_disk: bool,
        /// Set the boot mode for the disk.
        #[arg(long, value_name = "MODE", ignore_case = true, requires = "boot_from_disk")]
        boot_mode: Option<Mode>,
    },
    /// Show or switch the power.
    Power {
        #[command(flatten)]
        access: Access,
        #[arg(default_value = "status")]
        action: Power,
    },
    /// Show the machine's identity, hardware and virtual media.
    Info {
        #[command(flatten)]
        access: Access,
        /// Print JSON.
        #[arg(long)]
        json: bool,
    },
    /// Say whether this BMC can boot an ISO, and what stands in the way. Changes nothing.
    Check {
        #[command(flatten)]
        access: Access,
        /// Also judge this ISO's URL, and its server as seen from here.
        #[arg(long, value_name = "URL")]
        iso: Option<String>,
        /// Print JSON.
        #[arg(long)]
        json: bool,
    },
    /// Open the serial console of a machine with IPMI. Type ~. at the start of a line to leave.
    Console {
        #[command(flatten)]
        access: Access,
        /// Take it from whoever has it.
        #[arg(long)]
        force: bool,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mode {
    Uefi,
    Legacy,
}

impl From<Mode> for BootMode {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Uefi => Self::Uefi,
            Mode::Legacy => Self::Legacy,
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Power {
    /// Only show it.
    Status,
    /// Switch on.
    On,
    /// Cut the power.
    Off,
    /// Ask the operating system to shut down, and wait.
    Shutdown,
    /// Cut the power and switch on again.
    Restart,
    /// Ask the operating system to restart, or reset it where the BMC cannot ask. The power stays on.
    Reboot,
    /// Restart as the reset button does. The power stays on.
    Reset,
}

pub async fn run(Arguments { command }: Arguments) -> Result<()> {
    let (Command::Boot { access, .. }
    | Command::Eject { access, .. }
    | Command::Power { access, .. }
    | Command::Info { access, .. }
    | Command::Check { access, .. }
    | Command::Console { access, .. }) = &command;
    if let Some(bmc) = access.ipmi()? {
        return ipmi::perform(&bmc, &command).await;
    }
    let (mut bmc, recording) = access.open()?;
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);

    // The session is ended and the recording saved however the command ends.
    let outcome = tokio::select! {
        outcome = perform(&mut bmc, &command) => outcome.map_err(name_the_flags),
        _ = interrupt.recv() => interrupted(),
        _ = terminate.recv() => interrupted(),
    };
    bmc.close().await;
    let saved = recording.map_or(Ok(()), access::Recording::save);
    outcome.and(saved)
}

fn interrupted() -> Result<()> {
    bail!("interrupted; `muster bmc info` shows the state that the machine was left in")
}

fn name_the_flags(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(Error::Tls { presented: Some(_), .. }) => {
            anyhow::anyhow!("{error} (--ca-file, --fingerprint; --insecure turns verification off)")
        }
        _ => error,
    }
}

async fn perform(bmc: &mut Bmc, command: &Command) -> Result<()> {
    let text = match command {
        Command::Boot { iso, no_restart, boot_mode, .. } => {
            boot(bmc, iso.as_deref().map(str::parse).transpose()?, *no_restart, *boot_mode).await?
        }
        Command::Console { .. } => {
            bail!("Redfish has no serial console; give the BMC's address as ipmi://HOST")
        }
        Command::Eject { boot_from_disk: true, boot_mode, .. } => {
            if let Some(mode) = *boot_mode {
                bmc.set_boot_mode(mode.into()).await?;
            }
            report::disk_boot(bmc.eject_and_prefer_disk().await?)
        }
        Command::Eject { .. } => {
            bmc.eject().await?;
            "The virtual CD drives are empty.".to_owned()
        }
        Command::Power { action, .. } => power(bmc, *action).await?.to_string(),
        Command::Info { json, .. } => {
            let (identity, hardware, media) =
                (bmc.identity().await?, bmc.hardware().await?, bmc.media().await?);
            let render = if *json { report::info_as_json } else { report::info };
            render(&identity, &hardware, &media)
        }
        Command::Check { access, iso, json } => {
            return check(
                bmc,
                iso.as_deref().map(str::parse).transpose()?,
                access.timeout(),
                *json,
            )
            .await;
        }
    };
    print(&text)
}

fn print(text: &str) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

async fn boot(
    bmc: &mut Bmc,
    iso: Option<ImageUrl>,
    no_restart: bool,
    mode: Option<Mode>,
) -> Result<String> {
    if let Some(mode) = mode {
        ensure!(!no_restart || bmc.power_state().await? == PowerState::Off, Error::Running);
        bmc.set_boot_mode(mode.into()).await?;
    }
    let Some(iso) = iso else {
        let is_on = bmc.power_state().await? != PowerState::Off;
        ensure!(!(no_restart && is_on), Error::Running);
        bmc.set_boot_device(BootDevice::Network, Persistence::Once).await?;
        if is_on { bmc.restart().await } else { bmc.power_on().await }?;
        return Ok(report::BOOTS_BY_NETWORK.into());
    };
    let booted =
        bmc.boot_iso(&iso, if no_restart { IfRunning::Refuse } else { IfRunning::Restart }).await?;
    Ok(report::booted(&booted, mode.is_some()))
}

async fn power(bmc: &mut Bmc, action: Power) -> Result<PowerState, Error> {
    match action {
        Power::Status => {}
        Power::On => bmc.power_on().await?,
        Power::Off => bmc.power_off().await?,
        Power::Shutdown => bmc.shut_down().await?,
        Power::Restart => bmc.restart().await?,
        Power::Reboot => bmc.reboot(Reboot::Graceful).await?,
        Power::Reset => bmc.reboot(Reboot::Forced).await?,
    }
    bmc.power_state().await
}

async fn check(bmc: &mut Bmc, iso: Option<ImageUrl>, timeout: Duration, json: bool) -> Result<()> {
    let mut readiness = bmc.check(iso.as_ref()).await?;
    if let Some(iso) = iso {
        readiness.warnings.extend(iso.probe(timeout).await?);
    }
    print(&if json {
        serde_json::to_string_pretty(&readiness)?
    } else {
        report::readiness(&readiness)
    })?;
    ensure!(
        readiness.obstacles.is_empty(),
        "this BMC cannot boot an ISO: {}",
        readiness.obstacles.join("; ")
    );
    Ok(())
}

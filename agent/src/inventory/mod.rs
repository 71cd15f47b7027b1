//! What hardware this machine has.
//!
//! [`capture`] gathers raw facts into a [`facts::Capture`], and [`interpret`] turns those into an inventory without
//! touching the machine. A saved capture is therefore both a bug report and a test fixture.

mod capture;
mod facts;
mod interpret;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use muster_assisted_api::identity::Identity;
use muster_assisted_api::inventory::{Disk, Inventory};

pub use capture::{change_token, wire_contents};
use facts::Capture;

/// A machine with a thousand disks comes to about 5 MiB.
const LARGEST_CAPTURE: u64 = 64 << 20;

/// Prints this machine's inventory as Assisted JSON.
#[derive(clap::Args)]
pub struct Arguments {
    /// Print the raw facts instead, for a bug report. They hold serial numbers and addresses.
    #[arg(long, conflicts_with_all = ["from", "identity"])]
    capture: bool,
    /// Interpret facts saved with --capture instead of this machine's.
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Print only the facts that tell this machine from others.
    #[arg(long)]
    identity: bool,
}

/// What a survey found.
#[derive(Clone, Debug, PartialEq)]
pub struct Survey {
    /// The hardware.
    pub inventory: Inventory,
    /// What tells it from other machines.
    pub identity: Identity,
}

/// The `inventory` subcommand.
pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    if arguments.capture {
        return print(&capture::machine());
    }
    let machine = match &arguments.from {
        Some(path) => interpret::machine(
            &load(path).with_context(|| format!("cannot use the capture {}", path.display()))?,
        ),
        None => survey(),
    };
    if arguments.identity { print(&machine.identity) } else { print(&machine.inventory) }
}

/// Looks the machine over. What cannot be read is said in the inventory.
///
/// Each disk is claimed for an instant to learn whether it is in use, so a disk that the caller holds open
/// exclusively is reported as in use.
pub fn survey() -> Survey {
    interpret::machine(&capture::machine())
}

/// The identity and the network alone. It opens no disk, so it is safe while one is being written.
pub fn survey_without_disks() -> Survey {
    interpret::machine(&capture::without_disks())
}

/// Describes the whole disk with this device number afresh, without opening it. A partition gives `None`.
///
/// Any path of a multipath disk gives that disk. Loop devices, which a survey leaves out, are described too.
pub fn describe_disk(device: u64) -> Option<Disk> {
    interpret::disk_numbered(&capture::unopened_disks(), &capture::device_number(device))
}

fn print(value: &impl serde::Serialize) -> anyhow::Result<()> {
    let json = serde_json::to_string_pretty(value)?;
    writeln!(std::io::stdout(), "{json}").context("cannot write to standard output")
}

fn load(path: &Path) -> anyhow::Result<Capture> {
    #[derive(serde::Deserialize)]
    struct Header {
        capture_version: u32,
    }

    let json = crate::file::read_bounded(path, LARGEST_CAPTURE)?;
    let Header { capture_version } = serde_json::from_slice(&json)
        .context("it is not the output of `muster-agent inventory --capture`")?;
    ensure!(
        capture_version == facts::VERSION,
        "it has version {capture_version} and this agent reads version {}; use the agent that made it",
        facts::VERSION
    );
    serde_json::from_slice(&json).context("it is damaged; capture the machine again")
}

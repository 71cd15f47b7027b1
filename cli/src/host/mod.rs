//! `muster host`.

mod decide;
mod describe;
mod edit;
mod expect;
pub(crate) mod export;
mod follow;
mod forget;
mod list;
mod maintenance;
mod power;
mod preview;
mod retire;
mod select;
mod words;

use anyhow::Context;
use clap::Subcommand;
use muster_lifecycle::operator::Intent;

use self::decide::{Consent, WishFlags};
use self::select::Selection;
use crate::connection::Connection;
use crate::output::{Output, print};

#[derive(clap::Args)]
#[command(
    after_help = "A HOST is a hostname, a serial number, a MAC address, or the start of an id."
)]
pub(crate) struct Arguments {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List hosts, with what each waits for.
    #[command(after_help = "Examples:
  muster host list
  muster host list --state unapproved -l rack=40 -o json
  muster host list -o ansible > hosts.yaml")]
    List {
        #[command(flatten)]
        selection: Selection,
        /// How to print it
        #[arg(long, short, value_name = "FORMAT", value_enum, default_value = "text")]
        output: list::Form,
    },
    /// Say which of the hosts that are expected have not appeared, and why. It fails if any is missing.
    Missing(Output),
    /// Show a host's hardware, disks, checks and events.
    Describe {
        /// The host
        host: String,
        #[command(flatten)]
        output: Output,
    },
    /// Print a line whenever a host appears, changes or goes.
    Watch {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        output: Output,
    },
    /// Wait until hosts are installed or erased, with progress bars. It fails if one of them does.
    #[command(after_help = "Example:\n  muster host wait -l rack=40 --timeout 30m")]
    Wait {
        #[command(flatten)]
        selection: Selection,
        /// Give up after this long, such as 30m [default: never]
        #[arg(long, value_name = "SPAN")]
        timeout: Option<jiff::SignedDuration>,
    },
    /// Print the latest log that a host has sent.
    Log {
        /// The host
        host: String,
    },
    /// Let hosts be installed. It shows which disks are erased and what they hold, and asks.
    #[command(after_help = "Examples:
  muster host approve S71A0042 --disk S64F --hostname worker-0 --wait
  muster host approve -l rack=40 --profile debian --disk-hint model=BOSS --dry-run")]
    Approve {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        wishes: WishFlags,
        #[command(flatten)]
        consent: Consent,
    },
    /// Take an approval back, and call off a reinstall or a retirement. An install that is under way stops, and its disk does not boot.
    Withdraw(Selection),
    /// Try failed installs again, on the same disks.
    #[command(after_help = "Example:\n  muster host retry --all")]
    Retry {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        consent: Consent,
    },
    /// Overwrite installed systems, and no other disk. A host with a BMC or a resident is shut down, and restarted into the ISO.
    #[command(after_help = "Examples:
  muster host reinstall worker-0 --profile ubuntu --wait
  muster host reinstall -l rack=40 --max-unavailable 2")]
    Reinstall {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        wishes: WishFlags,
        #[command(flatten)]
        consent: Consent,
        /// Take this many hosts at a time, wait until they are installed, and stop at the first failure [default: all at once]
        #[arg(long, value_name = "N")]
        max_unavailable: Option<std::num::NonZeroUsize>,
    },
    /// Take nodes out of their pools, one after another: each is drained, and its pool takes another host. Nothing is erased.
    Replace {
        #[command(flatten)]
        selection: Selection,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Boot hosts into the ISO, erase the disks that you name, and switch them off, one after another.
    #[command(after_help = "Examples:
  muster host retire worker-0 --disk S64F --disk S71A
  muster host retire worker-0 --all-disks --wait")]
    Retire(retire::Arguments),
    /// Delete the records of hosts, with their receipts and what was imported for them. The machines are left as they are.
    Forget(forget::Arguments),
    /// Set or remove labels.
    #[command(
        after_help = "Example:\n  muster host label worker-0 worker-1 --set rack=40 --remove spare"
    )]
    Label(edit::LabelArguments),
    /// Drain hosts and have pools, rollouts and repair leave them alone, or end that.
    #[command(subcommand)]
    Maintenance(maintenance::Command),
    /// Expect the hardware of one good host of all hosts of its model. One that differs is not installed.
    #[command(after_help = "Example:\n  muster host expect worker-0 --class r650")]
    Expect(expect::Arguments),
    /// Switch hosts through their BMCs, and wait until that is done.
    #[command(after_help = "Example:\n  muster host power off worker-0")]
    Power(power::Arguments),
}

pub(crate) async fn run(Arguments { connection, command }: Arguments) -> anyhow::Result<()> {
    let site = &connection.open().await?;
    match command {
        Command::List { selection, output } => list::list(site, &selection, output).await,
        Command::Missing(output) => list::missing(site, output).await,
        Command::Describe { host, output } => describe::run(site, &host, output).await,
        Command::Watch { selection, output } => follow::watch(site, &selection, output).await,
        Command::Wait { selection, timeout } => {
            follow::wait(site, &selection.required(site).await?, timeout).await
        }
        Command::Log { host } => {
            let agent = select::one(site, &host).await?;
            let log = muster_service::host_log(&site.client, &agent).await?;
            print(&log.context(
                "it has sent no log; a host does when something fails, and before it reboots",
            )?)
        }
        Command::Approve { selection, wishes, consent } => {
            decide::run(site, &selection, Intent::Approve(wishes.try_into()?), consent, None).await
        }
        Command::Withdraw(selection) => edit::withdraw(site, &selection).await,
        Command::Retry { selection, consent } => {
            decide::run(site, &selection, Intent::Retry, consent, None).await
        }
        Command::Reinstall { selection, wishes, consent, max_unavailable } => {
            decide::run(
                site,
                &selection,
                Intent::Reinstall(wishes.try_into()?),
                consent,
                max_unavailable,
            )
            .await
        }
        Command::Replace { selection, yes } => edit::replace(site, &selection, yes).await,
        Command::Maintenance(command) => maintenance::run(site, command).await,
        Command::Expect(arguments) => expect::run(site, arguments).await,
        Command::Retire(arguments) => retire::run(site, arguments).await,
        Command::Forget(arguments) => forget::run(site, arguments).await,
        Command::Label(arguments) => edit::label(site, arguments).await,
        Command::Power(arguments) => power::run(site, arguments).await,
    }
}

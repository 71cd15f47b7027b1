//! `muster-agent`: reports a machine's hardware to Muster and installs its disk.

mod blocking;
mod config;
mod console;
mod doctor;
mod file;
mod install;
mod inventory;
mod live;
mod locked;
mod machine;
mod retry;
mod run_command;
mod service;
mod session;
mod sharing;
mod simulate;
mod static_network;
mod stock;
mod write_command;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use tracing_subscriber::EnvFilter;

/// Reports a machine's hardware to Muster and installs its disk.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Enrol this machine, report its hardware, and write the disk that an operator approves.
    Run {
        /// What `muster infraenv config` prints
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
    },
    /// Set up this host's static network, if the ISO has one. The live image runs this as it boots.
    Prepare {
        /// What `muster infraenv config` prints
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
    },
    Doctor(doctor::Arguments),
    /// Enrol imaginary hosts, each with one blank disk. It touches no device.
    Simulate(simulate::Arguments),
    Inventory(inventory::Arguments),
    Write(write_command::Arguments),
    /// Print the completions for a shell.
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a folder.
    #[command(hide = true)]
    ManPages {
        folder: PathBuf,
    },
}

fn main() -> ExitCode {
    let command = Command::parse();
    let filter = EnvFilter::try_from_env("MUSTER_LOG").unwrap_or_else(|_| "muster=info".into());
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    // The clock may be wrong, and a console has 80 columns and no colours.
    log.without_time().with_target(false).with_ansi(false).init();

    let outcome = match command {
        Command::Run { config } => run_command::run(&config),
        Command::Prepare { config } => static_network::prepare(&config),
        Command::Doctor(arguments) => doctor::run(arguments),
        Command::Simulate(arguments) => simulate::run(arguments),
        Command::Inventory(arguments) => inventory::run(arguments),
        Command::Write(arguments) => write_command::run(arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "muster-agent", &mut script);
            std::io::stdout().write_all(&script).map_err(Into::into)
        }
        Command::ManPages { folder } => {
            clap_mangen::generate_to(Command::command(), folder).map_err(Into::into)
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

//! `muster`: the service, and the operator's commands.

mod bmc;
mod connection;
mod image;
mod infra_env;
mod places;
mod serve;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

/// Turns bare machines into installed hosts.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the service.
    Serve(serve::Arguments),
    /// Work with InfraEnvs, which are discovery ISOs.
    #[command(name = "infraenv")]
    InfraEnv(infra_env::Arguments),
    /// Work with the base image that every ISO is made from.
    Image(image::Arguments),
    /// Work with one machine's BMC: boot an ISO, switch the power, look at it.
    Bmc(bmc::Arguments),
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let filter =
        EnvFilter::try_from_env("MUSTER_LOG").unwrap_or_else(|_| "warn,muster=info".into());
    let is_terminal = std::io::stderr().is_terminal();
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_ansi(is_terminal)
        .with_writer(std::io::stderr)
        .init();
    match run(arguments.command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = match command {
        Command::Serve(arguments) => runtime.block_on(serve::run(arguments)),
        Command::InfraEnv(arguments) => runtime.block_on(infra_env::run(arguments)),
        Command::Bmc(arguments) => runtime.block_on(bmc::run(arguments)),
        Command::Image(arguments) => image::run(arguments),
    };
    // An image that is being fetched must not hold up the exit; it is fetched again at the next start.
    runtime.shutdown_background();
    outcome
}

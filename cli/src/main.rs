//! `muster`: the service, and the operator's commands.

mod backup;
mod bmc;
mod cluster;
mod connection;
mod image;
mod infra_env;
mod iso;
mod manifest;
mod places;
mod serve;
mod status;
mod table;
mod token;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

/// With the C library's allocator, a quarter of the service's time goes to building and freeing JSON.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    /// Print all that a Kubernetes cluster needs to run the service, for `kubectl apply -f -`.
    Manifest(manifest::Arguments),
    /// Say whether the service works, or which step fails.
    Status(connection::Connection),
    /// Save a running site to a file.
    Backup(backup::BackupArguments),
    /// Bring a backup into a running site, on the embedded store or on a cluster.
    Restore(backup::RestoreArguments),
    /// Work with operators' tokens on the embedded store.
    Token(token::Arguments),
    /// Work with the Kubernetes clusters that hosts join.
    Cluster(cluster::Arguments),
    /// Print the administrator's kubeconfig of a HostedCluster.
    Kubeconfig(cluster::KubeconfigArguments),
    /// Work with InfraEnvs, which are discovery ISOs.
    #[command(name = "infraenv")]
    InfraEnv(infra_env::Arguments),
    /// Work with the base image that every ISO is made from.
    Image(image::Arguments),
    /// Make a discovery ISO for a stock assisted-service, to add workers to a cluster. It needs no network.
    Iso(iso::Arguments),
    /// Work with one machine's BMC: boot an ISO, switch the power, look at it.
    Bmc(bmc::Arguments),
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let filter =
        EnvFilter::try_from_env("MUSTER_LOG").unwrap_or_else(|_| "warn,muster=info".into());
    let is_terminal = std::io::stderr().is_terminal();
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_writer(std::io::stderr);
    let is_json = matches!(&arguments.command, Command::Serve(serve) if serve.log_format == serve::LogFormat::Json);
    if is_json {
        log.json().flatten_event(true).init();
    } else {
        log.with_ansi(is_terminal).init();
    }
    match run(arguments.command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            if is_json {
                tracing::error!("{error:#}");
            } else {
                eprintln!("error: {error:#}");
            }
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = match command {
        Command::Serve(arguments) => runtime.block_on(serve::run(arguments)),
        Command::Manifest(arguments) => runtime.block_on(manifest::run(arguments)),
        Command::Status(connection) => runtime.block_on(status::run(connection)),
        Command::Backup(arguments) => runtime.block_on(backup::save(arguments)),
        Command::Restore(arguments) => runtime.block_on(backup::restore(arguments)),
        Command::Token(arguments) => runtime.block_on(token::run(arguments)),
        Command::Cluster(arguments) => runtime.block_on(cluster::run(arguments)),
        Command::Kubeconfig(arguments) => runtime.block_on(cluster::kubeconfig(arguments)),
        Command::InfraEnv(arguments) => runtime.block_on(infra_env::run(arguments)),
        Command::Bmc(arguments) => runtime.block_on(bmc::run(arguments)),
        Command::Iso(arguments) => iso::run(arguments),
        Command::Image(arguments) => image::run(arguments),
    };
    // An image that is being fetched must not hold up the exit; it is fetched again at the next start.
    runtime.shutdown_background();
    outcome
}

//! `muster`: the service, and the operator's commands.

mod ask;
mod audit;
mod backup;
mod bmc;
mod cluster;
mod connection;
mod console;
mod demo;
mod files;
mod host;
mod image;
mod import;
mod infra_env;
mod iso;
mod job;
mod login;
mod manifest;
mod objects;
mod oidc;
mod output;
mod places;
mod pool;
mod profile;
mod release;
mod roll_call;
mod serve;
mod status;
mod systems;
mod table;
mod times;
mod token;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use muster_assisted_api::text::without_link;
use muster_lifecycle::clusters::pods::IN_POD;
use tracing_subscriber::EnvFilter;

/// With the C library's allocator, a quarter of the service's time goes to building and freeing JSON.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Turns bare machines into installed hosts.
#[derive(Parser)]
#[command(
    version,
    after_help = "From nothing to an installed host:
  muster serve &
  muster profile create debian --image URL --checksum URL
  muster infraenv create lab --profile debian --ssh-key ~/.ssh/id_ed25519.pub
  muster infraenv download lab      # and boot the machine from lab.iso
  muster host list
  muster host approve HOST --disk SERIAL --wait"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the service.
    Serve(serve::Arguments),
    /// Try Muster out: run a throwaway service with imaginary hosts and BMCs, and print its console's address.
    Demo(demo::Arguments),
    /// Sign in through the site's OpenID Connect provider, and write a kubeconfig for muster and kubectl.
    Login(login::Arguments),
    /// End that sign-in.
    Logout,
    /// Work with profiles, which say what to install.
    #[command(alias = "profiles")]
    Profile(profile::Arguments),
    /// Work with InfraEnvs, which are discovery ISOs.
    #[command(name = "infraenv", alias = "infraenvs")]
    InfraEnv(infra_env::Arguments),
    /// Make hosts from a rack list in CSV or xlsx, and say which of them are missing.
    Import(import::Arguments),
    /// Work with hosts: look at them, approve, reinstall, retire.
    #[command(alias = "hosts")]
    Host(host::Arguments),
    /// Work with node pools, which turn hosts into the nodes of a cluster.
    #[command(alias = "pools")]
    Pool(pool::Arguments),
    /// Print the address of the web console.
    Console(console::Arguments),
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
    /// Show who changed what, and which disks were written or erased.
    Audit(audit::Arguments),
    /// Work with releases, which hold the programs of a version of Kubernetes, k3s or RKE2.
    #[command(alias = "releases")]
    Release(release::Arguments),
    /// Work with the Kubernetes clusters that hosts join.
    #[command(alias = "clusters")]
    Cluster(cluster::Arguments),
    /// Print the administrator's kubeconfig of a HostedCluster.
    Kubeconfig(cluster::KubeconfigArguments),
    /// Work with the base image that every ISO is made from.
    Image(image::Arguments),
    /// Make a discovery ISO for a stock assisted-service, to add workers to a cluster. It needs no network.
    Iso(iso::Arguments),
    /// Work with one machine's BMC: boot an ISO, switch the power, look at it.
    Bmc(bmc::Arguments),
    /// Print the completions for a shell.
    #[command(after_help = "Example:\n  source <(muster completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a folder.
    #[command(hide = true)]
    ManPages { folder: PathBuf },
}

fn main() -> ExitCode {
    // Before anything that costs a worker its budget, and out of sight of the help and the completions.
    let first = std::env::args_os().nth(1).unwrap_or_default();
    if first == muster_service::QUERY_WORKER {
        return muster_service::query_worker().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let becoming = (first == muster_service::CONFINED).then(muster_service::confined);
    if let Some(Err(error)) = becoming.or_else(|| (first == IN_POD).then(muster_service::in_pod)) {
        eprintln!("{error:#}");
        return ExitCode::FAILURE;
    }
    if first == muster_service::CONSOLE_JOB {
        return job::run(run_for_console).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let arguments = Arguments::parse();
    // The demo's link must not scroll away.
    let level =
        if matches!(arguments.command, Command::Demo(_)) { "muster=error" } else { "muster=info" };
    let filter = EnvFilter::try_from_env("MUSTER_LOG").unwrap_or_else(|_| level.into());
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
        // Whoever reads our output, such as `head`, has had enough.
        Err(error)
            if error.downcast_ref().is_some_and(|error: &std::io::Error| {
                error.kind() == std::io::ErrorKind::BrokenPipe
            }) =>
        {
            ExitCode::FAILURE
        }
        Err(error) => {
            if is_json {
                tracing::error!("{error:#}");
            } else {
                eprintln!("error: {}", explain(&error));
            }
            ExitCode::FAILURE
        }
    }
}

fn run_for_console(arguments: Vec<String>) -> Result<(), String> {
    let parsed = Arguments::try_parse_from(["muster".into()].into_iter().chain(arguments));
    // What follows the first paragraph is advice for a terminal.
    let complaint = |error: clap::Error| {
        let text = error.to_string();
        text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().to_owned()
    };
    run(parsed.map_err(complaint)?.command).map_err(|error| explain(&error))
}

/// The causes of `error`, each once, and without the dump that the API's client adds to its own.
fn explain(error: &anyhow::Error) -> String {
    let mut causes = Vec::new();
    for cause in error.chain() {
        match cause.downcast_ref() {
            Some(kube::Error::Api(status)) => causes.push(status.message.clone()),
            Some(kube::Error::Service(_)) => causes.push(format!(
                "the service does not answer ({}); is it running, and is this its kubeconfig?",
                without_link(&error.root_cause().to_string())
            )),
            _ => {
                causes.push(without_link(&cause.to_string()).into());
                continue;
            }
        }
        break;
    }
    causes.join(": ")
}

fn run(command: Command) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = match command {
        Command::Serve(arguments) => runtime.block_on(serve::run(arguments)),
        Command::Demo(arguments) => runtime.block_on(demo::run(arguments)),
        Command::Login(arguments) => runtime.block_on(login::run(arguments)),
        Command::Logout => runtime.block_on(login::log_out()),
        Command::Manifest(arguments) => runtime.block_on(manifest::run(arguments)),
        Command::Status(connection) => runtime.block_on(status::run(connection)),
        Command::Backup(arguments) => runtime.block_on(backup::save(arguments)),
        Command::Restore(arguments) => runtime.block_on(backup::restore(arguments)),
        Command::Token(arguments) => runtime.block_on(token::run(arguments)),
        Command::Audit(arguments) => runtime.block_on(audit::run(arguments)),
        Command::Release(arguments) => runtime.block_on(release::run(arguments)),
        Command::Cluster(arguments) => runtime.block_on(cluster::run(arguments)),
        Command::Kubeconfig(arguments) => runtime.block_on(cluster::kubeconfig(arguments)),
        Command::InfraEnv(arguments) => runtime.block_on(infra_env::run(arguments)),
        Command::Import(arguments) => runtime.block_on(import::run(arguments)),
        Command::Bmc(arguments) => runtime.block_on(bmc::run(arguments)),
        Command::Profile(arguments) => runtime.block_on(profile::run(arguments)),
        Command::Host(arguments) => runtime.block_on(host::run(arguments)),
        Command::Pool(arguments) => runtime.block_on(pool::run(arguments)),
        Command::Console(arguments) => runtime.block_on(console::run(arguments)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "muster", &mut script);
            output::print(&String::from_utf8_lossy(&script))
        }
        Command::ManPages { folder } => Ok(clap_mangen::generate_to(Arguments::command(), folder)?),
        Command::Iso(arguments) => iso::run(arguments),
        Command::Image(arguments) => image::run(arguments),
    };
    // An image that is being fetched must not hold up the exit; it is fetched again at the next start.
    runtime.shutdown_background();
    outcome
}

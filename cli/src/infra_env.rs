//! `muster infraenv`.

use std::io::Write;

use clap::Subcommand;

use crate::connection::Connection;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print what an InfraEnv's ISO carries, as JSON for `muster-agent --config`. It holds the enrolment token.
    Config {
        /// The InfraEnv
        name: String,
    },
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let (client, namespace) = arguments.connection.open().await?;
    let Command::Config { name } = arguments.command;
    let config = muster_service::agent_config(client, &namespace, &name).await?;
    Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(&config)?)?)
}

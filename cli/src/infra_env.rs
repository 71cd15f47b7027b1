//! `muster infraenv`.

use std::io::Write;

use anyhow::Context;
use clap::Subcommand;
use jiff::{SpanRelativeTo, Timestamp};
use muster_assisted_api::resources::{EnrolmentTokenStatus, InfraEnv};
use muster_service::settled_infra_env;

use crate::connection::{Connection, Site};
use crate::table;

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
        /// The token [default: the first that has not expired]
        #[arg(long, value_name = "NAME")]
        token: Option<String>,
    },
    /// Work with an InfraEnv's enrolment tokens. Each has an ISO of its own.
    #[command(subcommand)]
    Token(TokenCommand),
}

#[derive(Subcommand)]
enum TokenCommand {
    /// Make a token, and print its ISO's URL.
    Create {
        /// The InfraEnv
        infra_env: String,
        /// The token's name
        name: String,
        /// When it stops letting new hosts enrol: a span such as 48h or 7d, or a time such as 2030-01-31T18:00Z
        #[arg(long, value_name = "WHEN", value_parser = expiry)]
        expires: Option<Timestamp>,
    },
    /// List the tokens, with their ISOs' URLs.
    List {
        /// The InfraEnv
        infra_env: String,
    },
    /// Revoke a token and its ISO's URL at once. Hosts that have enrolled are not disturbed.
    Revoke {
        /// The InfraEnv
        infra_env: String,
        /// The token's name
        name: String,
    },
}

fn expiry(text: &str) -> Result<Timestamp, &'static str> {
    let now = Timestamp::now();
    let after =
        |span: jiff::Span| now.checked_add(span.to_duration(SpanRelativeTo::days_are_24_hours())?);
    let time = text
        .parse()
        .or_else(|_| text.parse().and_then(after))
        .and_then(|time| time.round(jiff::Unit::Second));
    let time = time.map_err(
        |_| "give a span such as 48h or 7d, or a time with its zone, such as 2030-01-31T18:00Z",
    )?;
    if time > now { Ok(time) } else { Err("that has passed") }
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let Site { client, namespace, .. } = arguments.connection.open().await?;
    let settled = async |name: &str| settled_infra_env(&client, &namespace, name).await;
    let tokens = |object: InfraEnv| object.status.unwrap_or_default().enrolment_tokens.into_iter();
    let output = match arguments.command {
        Command::Config { name, token } => {
            let config =
                muster_service::agent_config(&client, &settled(&name).await?, token.as_deref())
                    .await?;
            serde_json::to_string_pretty(&config)? + "\n"
        }
        Command::Token(TokenCommand::Create { infra_env, name, expires }) => {
            let object = muster_service::add_enrolment_token(
                &client,
                &settled(&infra_env).await?,
                &name,
                expires,
            )
            .await?;
            let url = tokens(object)
                .find(|token| token.name == name)
                .and_then(|token| token.iso_download_url);
            url.context(
                "the token is made, but has no ISO; the InfraEnv's condition ImageCreated says why",
            )? + "\n"
        }
        Command::Token(TokenCommand::List { infra_env }) => table::render(
            ["NAME", "EXPIRES", "ISO URL"],
            tokens(settled(&infra_env).await?).map(row),
        ),
        Command::Token(TokenCommand::Revoke { infra_env, name }) => {
            muster_service::revoke_enrolment_token(&client, &settled(&infra_env).await?, &name)
                .await?;
            format!("The token {name} is revoked.\n")
        }
    };
    Ok(std::io::stdout().write_all(output.as_bytes())?)
}

fn row(token: EnrolmentTokenStatus) -> [String; 3] {
    let url =
        if token.expired { "(expired)".into() } else { token.iso_download_url.unwrap_or_default() };
    [token.name, token.expires.map_or("never".into(), |time| time.to_string()), url]
}

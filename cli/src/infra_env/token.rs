//! `muster infraenv token`.

use anyhow::Context;
use clap::Subcommand;
use jiff::Timestamp;
use muster_assisted_api::resources::{EnrolmentTokenStatus, InfraEnv};
use muster_service::{add_enrolment_token, revoke_enrolment_token};

use super::wait_until_reconciled;
use crate::connection::Site;
use crate::output::{Output, print};
use crate::{table, times};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Make a token, and print its ISO's URL.
    Create {
        /// The InfraEnv
        infra_env: String,
        /// The token's name
        name: String,
        /// When it stops letting new hosts enrol: a span such as 48h or 7d, or a time such as 2030-01-31T18:00Z
        #[arg(long, value_name = "WHEN", value_parser = times::future)]
        expires: Option<Timestamp>,
    },
    /// List the tokens, with their ISOs' URLs.
    List {
        /// The InfraEnv
        infra_env: String,
        #[command(flatten)]
        output: Output,
    },
    /// Revoke a token and its ISO's URL at once. Hosts that have enrolled are not disturbed.
    Revoke {
        /// The InfraEnv
        infra_env: String,
        /// The token's name
        name: String,
    },
}

pub(super) async fn run(site: &Site, command: Command) -> anyhow::Result<()> {
    let tokens = |object: InfraEnv| object.status.unwrap_or_default().enrolment_tokens;
    match command {
        Command::Create { infra_env, name, expires } => {
            let object = wait_until_reconciled(site, &infra_env).await?;
            let object = add_enrolment_token(&site.client, &object, &name, expires).await?;
            let token = tokens(object).into_iter().find(|token| token.name == name);
            let url = token
                .and_then(|token| token.iso_download_url)
                .context("the token is made, but has no ISO; `muster infraenv list` says why")?;
            print(&format!("{url}\n"))
        }
        Command::List { infra_env, output } => output
            .print(&tokens(wait_until_reconciled(site, &infra_env).await?), |tokens| {
                table::render(["NAME", "EXPIRES", "ISO URL"], tokens.iter().cloned().map(row))
            }),
        Command::Revoke { infra_env, name } => {
            revoke_enrolment_token(
                &site.client,
                &wait_until_reconciled(site, &infra_env).await?,
                &name,
            )
            .await?;
            print(&format!("The token {name} is revoked.\n"))
        }
    }
}

fn row(token: EnrolmentTokenStatus) -> [String; 3] {
    let url =
        if token.expired { "(expired)".into() } else { token.iso_download_url.unwrap_or_default() };
    [token.name, token.expires.map_or("never".into(), |time| time.to_string()), url]
}

//! `muster token`.

use clap::Subcommand;
use muster_service::Grant;

use crate::connection::Connection;
use crate::output::{print, print_secret};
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
    /// Make a token, and print a kubeconfig that holds it. It is shown only this once.
    Create {
        /// Whose it is
        name: String,
        /// It changes nothing, and sees neither Secrets nor ISO URLs
        #[arg(long)]
        read_only: bool,
        /// It works in this namespace only. So does -n
        #[arg(long, value_name = "NAME")]
        only_namespace: Option<String>,
        /// The service's URL in the kubeconfig [default: that of the present one]
        #[arg(long, value_name = "URL")]
        server: Option<String>,
    },
    /// List the tokens.
    List,
    /// Revoke a token at once.
    Revoke {
        /// The token
        name: String,
    },
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    // Whoever names a namespace here must not be handed a token for all of them.
    let named = arguments.connection.namespace.clone();
    let site = arguments.connection.open().await?;
    match arguments.command {
        Command::Create { name, read_only, only_namespace, server } => {
            let mut grant = Grant::default();
            (grant.is_read_only, grant.namespace) = (read_only, only_namespace.or(named));
            let token = muster_service::create_token(&site.client, &name, &grant).await?;
            let certificates = site.config.root_cert.iter().flatten();
            let ca: String = certificates.map(|der| muster_service::pem(der)).collect();
            let namespace = grant.namespace.as_deref().unwrap_or(&site.namespace);
            let server = server.unwrap_or_else(|| site.server());
            print_secret(&muster_service::kubeconfig(&server, &ca, &token, namespace)?)
        }
        Command::List => {
            let rows = muster_service::list_tokens(&site.client).await?.into_iter().map(
                |(name, grant)| {
                    let access = if grant.is_read_only { "read-only" } else { "read-write" };
                    [name, access.into(), grant.namespace.unwrap_or_else(|| "(all)".into())]
                },
            );
            print(&table::render(["NAME", "ACCESS", "NAMESPACE"], rows))
        }
        Command::Revoke { name } => {
            muster_service::revoke_token(&site.client, &name).await?;
            print(&format!("The token {name} is revoked.\n"))
        }
    }
}

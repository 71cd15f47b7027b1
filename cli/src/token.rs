//! `muster token`.

use clap::Subcommand;
use jiff::Timestamp;
use muster_service::Grant;

use crate::connection::Connection;
use crate::output::{print, print_secret};
use crate::{table, times};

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
        /// What it may do
        #[arg(long, value_enum, default_value = "admin")]
        role: Role,
        /// The same as --role viewer
        #[arg(long, conflicts_with = "role")]
        read_only: bool,
        /// When it stops working: a span such as 8h or 90d, or a time such as 2030-01-31T18:00Z [default: never]
        #[arg(long, value_name = "WHEN", value_parser = times::future)]
        expires: Option<Timestamp>,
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
        /// The token, or oidc:NAME for every sign-in of a person
        name: String,
    },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Role {
    /// It changes nothing, and sees neither Secrets nor ISO URLs
    Viewer,
    /// It also runs hosts and pools
    Operator,
    /// It may do everything
    Admin,
}

impl Role {
    pub(crate) fn within(self, namespace: Option<String>) -> Grant {
        let (is_read_only, is_operator) = (self == Self::Viewer, self == Self::Operator);
        Grant { is_read_only, is_operator, namespace, expires: None }
    }
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    // Whoever names a namespace here must not be handed a token for all of them.
    let named = arguments.connection.namespace.clone();
    let site = arguments.connection.open().await?;
    match arguments.command {
        Command::Create { name, role, read_only, expires, only_namespace, server } => {
            let role = if read_only { Role::Viewer } else { role };
            let grant = Grant { expires, ..role.within(only_namespace.or(named)) };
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
                    let (role, expires) = (grant.role().into(), grant.expires);
                    let namespace = grant.namespace.unwrap_or_else(|| "(all)".into());
                    let expires = expires.map_or("never".into(), |time| time.to_string());
                    [name, access.into(), namespace, role, expires]
                },
            );
            print(&table::render(["NAME", "ACCESS", "NAMESPACE", "ROLE", "EXPIRES"], rows))
        }
        Command::Revoke { name } => {
            muster_service::revoke_token(&site.client, &name).await?;
            print(&format!("The token {name} is revoked.\n"))
        }
    }
}

//! `muster console`.

use secrecy::ExposeSecret;

use crate::connection::Connection;
use crate::output::print;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    connection: Connection,
    /// Put your token in the address, so that it signs you in. Whoever sees that address can act as you
    #[arg(long)]
    sign_in: bool,
}

pub(crate) async fn run(Arguments { connection, sign_in }: Arguments) -> anyhow::Result<()> {
    let site = connection.open().await?;
    let url = format!("{}/console/", site.service_url().await?);
    match site.config.auth_info.token.as_ref() {
        _ if !sign_in => print(&format!("{url}\n")),
        Some(token) => print(&format!("{url}#token={}\n", token.expose_secret())),
        None => anyhow::bail!(
            "your kubeconfig holds no bearer token; open {url} and paste one, such as `kubectl create token` prints"
        ),
    }
}

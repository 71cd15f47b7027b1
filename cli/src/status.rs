//! `muster status`.

use std::io::{Write, stdout};

use anyhow::Context;

use crate::connection::Connection;

pub(crate) async fn run(connection: Connection) -> anyhow::Result<()> {
    let site = connection.open().await.context("kubeconfig")?;
    let tell =
        |step: &str, finding: &str| drop(writeln!(stdout(), "{:<12}{finding}", format!("{step}:")));
    tell("kubeconfig", &site.server());
    muster_service::status::check(&site.client, tell).await?;
    Ok(writeln!(stdout(), "connected")?)
}

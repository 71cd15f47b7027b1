//! The flags of `muster serve` for signing in through an OpenID Connect provider.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use jiff::SignedDuration;
use muster_assisted_api::config::Secret;
use muster_service::{Grant, Oidc};
use url::Url;

use crate::token::Role;

#[derive(clap::Args)]
#[command(next_help_heading = "Signing in, on the embedded store")]
pub(crate) struct Flags {
    /// Let people sign in through this OpenID Connect provider
    #[arg(long, value_name = "URL", requires_all = ["oidc_client_id", "oidc_group"])]
    oidc_issuer: Option<Url>,
    /// What the provider calls Muster
    #[arg(long, value_name = "ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,
    /// A file that holds that client's secret, unless it is a public client
    #[arg(long, value_name = "FILE", requires = "oidc_issuer")]
    oidc_client_secret_file: Option<PathBuf>,
    /// Give a group the role viewer, operator or admin, everywhere or in one namespace. It can be repeated, and the first that fits a person counts
    #[arg(long, value_name = "GROUP=ROLE[:NAMESPACE]", value_parser = group, requires = "oidc_issuer")]
    oidc_group: Vec<(String, Grant)>,
    /// The claim that lists a person's groups
    #[arg(long, value_name = "NAME", default_value = "groups", requires = "oidc_issuer")]
    oidc_groups_claim: String,
    /// A scope to ask for besides openid, email and profile, such as groups. It can be repeated
    #[arg(long, value_name = "SCOPE", requires = "oidc_issuer")]
    oidc_scope: Vec<String>,
    /// More CA certificates, as PEM, to trust for the provider
    #[arg(long, value_name = "FILE", requires = "oidc_issuer")]
    oidc_ca: Option<PathBuf>,
    /// How long a sign-in lasts
    #[arg(long, value_name = "SPAN", default_value = "8h", requires = "oidc_issuer")]
    oidc_session: SignedDuration,
}

/// A group's own name may hold `=`, as LDAP's do.
fn group(text: &str) -> anyhow::Result<(String, Grant)> {
    let way = "give GROUP=ROLE or GROUP=ROLE:NAMESPACE, where ROLE is viewer, operator or admin";
    let (group, rights) = text.rsplit_once('=').filter(|(it, _)| !it.is_empty()).context(way)?;
    let (role, namespace) =
        rights.split_once(':').map_or((rights, None), |(a, b)| (a, Some(b.into())));
    Ok((group.into(), Role::from_str(role, true).ok().context(way)?.within(namespace)))
}

impl Flags {
    pub(crate) fn settings(self) -> anyhow::Result<Option<Oidc>> {
        let Some((issuer, id)) = self.oidc_issuer.zip(self.oidc_client_id) else { return Ok(None) };
        ensure!(self.oidc_session.is_positive(), "--oidc-session must be a span such as 8h");
        let mut oidc = Oidc::new(issuer, id);
        if let Some(path) = &self.oidc_client_secret_file {
            let secret = crate::bmc::read_password(path, "--oidc-client-secret-file")?;
            oidc.client_secret = Some(Secret::new(secret));
        }
        oidc.scopes.extend(self.oidc_scope);
        (oidc.groups, oidc.groups_claim) = (self.oidc_group, self.oidc_groups_claim);
        (oidc.ca, oidc.session) = (self.oidc_ca, self.oidc_session);
        Ok(Some(oidc))
    }
}

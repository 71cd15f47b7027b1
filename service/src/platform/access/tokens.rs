//! Operators' tokens on the embedded store. Each is `NAME.RANDOM`, and has a Secret that holds its hash.

use std::cmp::Reverse;

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::core::v1::Secret as SecretObject;
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::{Client, ResourceExt};
use muster_assisted_api::config::Secret;
use muster_assisted_api::text::is_name;
use uuid::Uuid;

use super::Grant;
use crate::platform::k8s::{self, secret_entry};
use crate::platform::site;

pub(crate) const PURPOSE: &str = "operator";

/// The purpose of a token that a sign-in has made. Unlike the others, it is in no backup.
pub(crate) const SESSION: &str = "session";

/// A person's next sign-in ends their oldest.
const MAX_SESSIONS: usize = 20;

/// The token in the data folder's kubeconfig. Its Secret holds the token itself, so that the file can be written again.
const ADMIN: &str = "admin";

fn secret_name(name: &str) -> String {
    format!("muster-{name}-token")
}

/// The token whose Secret has this name, unless it is the data folder's own.
pub(crate) fn name_of(secret_name: &str) -> Option<&str> {
    secret_name.strip_prefix("muster-")?.strip_suffix("-token").filter(|name| *name != ADMIN)
}

/// `id` begins the token, and finds its Secret.
fn mint(purpose: &str, id: &str, name: &str, grant: &Grant) -> (Secret, SecretObject) {
    let token = Secret::new(format!("{id}.{}", Secret::generate().expose()));
    let access = match grant.role() {
        "viewer" => "read",
        "admin" => "write",
        _ => "operate",
    };
    let (hash, expires) = (token.hash(), grant.expires.map(|time| time.to_string()));
    let namespace = grant.namespace.as_deref().unwrap_or_default();
    let mut entries =
        vec![("name", name), ("hash", &hash), ("access", access), ("namespace", namespace)];
    entries.extend(expires.as_deref().map(|time| ("expires", time)));
    entries.extend((name == ADMIN).then_some(("token", token.expose())));
    let secret = k8s::new_secret(secret_name(id), purpose, &entries);
    (token, secret)
}

fn read(secret: &SecretObject) -> anyhow::Result<(String, Grant)> {
    let access = secret_entry(secret, "access")?;
    let grant = Grant {
        is_read_only: !matches!(access, "write" | "operate"),
        is_operator: access == "operate",
        expires: secret_entry(secret, "expires").ok().map(str::parse).transpose()?,
        namespace: Some(secret_entry(secret, "namespace")?.to_owned())
            .filter(|name| !name.is_empty()),
    };
    Ok((secret_entry(secret, "name")?.into(), grant))
}

/// The administrator's token, made if there is none.
pub(crate) async fn admin_token(client: &Client) -> anyhow::Result<Secret> {
    let make = || Ok(mint(PURPOSE, ADMIN, ADMIN, &Grant::default()).1);
    let secret = k8s::ensure_secret(&site::secrets(client), &secret_name(ADMIN), make).await;
    Ok(Secret::new(secret_entry(&secret.context("cannot load the operator's token")?, "token")?))
}

/// The name and the limits of `token`, unless it is wrong or revoked. Nothing is cached, so a revocation acts at once.
pub(super) async fn look_up(
    client: &Client,
    token: &Secret,
) -> kube::Result<Option<(String, Grant)>> {
    let Some((name, _)) = token.expose().split_once('.').filter(|(name, _)| is_name(name)) else {
        return Ok(None);
    };
    let secret = site::secrets(client).get_opt(&secret_name(name)).await?;
    let secret =
        secret.filter(|secret| secret_entry(secret, "hash").is_ok_and(|hash| hash == token.hash()));
    Ok(secret.and_then(|secret| read(&secret).ok()))
}

async fn ensure_embedded(client: &Client) -> anyhow::Result<()> {
    ensure!(
        site::is_embedded(client).await?,
        "this is a Kubernetes cluster, whose own users and RBAC decide who may do what; these tokens are for the embedded store"
    );
    Ok(())
}

fn check_name(text: &str) -> anyhow::Result<()> {
    ensure!(
        is_name(text),
        "{text:?} is not a name; use up to 63 lower-case letters, digits and inner '-'"
    );
    Ok(())
}

pub(super) fn check_confinement(grant: &Grant) -> anyhow::Result<()> {
    let Some(namespace) = &grant.namespace else { return Ok(()) };
    ensure!(
        namespace != site::NAMESPACE,
        "{namespace} holds the site's CA and every token, so that would confine nothing; choose another namespace"
    );
    check_name(namespace)
}

/// Makes an operator's token. It cannot be read again.
pub async fn create_token(client: &Client, name: &str, grant: &Grant) -> anyhow::Result<Secret> {
    ensure_embedded(client).await?;
    check_name(name)?;
    check_confinement(grant)?;
    let (token, secret) = mint(PURPOSE, name, name, grant);
    match site::secrets(client).create(&PostParams::default(), &secret).await {
        Err(error) if k8s::has_code(&error, 409) => {
            bail!("there is a token named {name}; revoke it, or choose another name")
        }
        created => Ok(created.map(|_| token)?),
    }
}

/// Makes the token of a person who has signed in, and deletes those of sign-ins that are over.
pub(crate) async fn create_session(
    client: &Client,
    name: &str,
    grant: &Grant,
) -> anyhow::Result<Secret> {
    let (api, mut own) = (site::secrets(client), 0);
    let mut sessions = stored(client, SESSION).await?;
    sessions.sort_by_key(|(_, (_, grant))| Reverse(grant.expires));
    for (secret, (holder, grant)) in sessions {
        own += usize::from(holder == name);
        if grant.expires <= Some(k8s::now()) || (holder == name && own >= MAX_SESSIONS) {
            // Another sign-in may have deleted it.
            let _ = api.delete(&secret, &DeleteParams::default()).await;
        }
    }
    let (token, secret) = mint(SESSION, &format!("oidc-{}", Uuid::new_v4().simple()), name, grant);
    api.create(&PostParams::default(), &secret).await?;
    Ok(token)
}

/// Deletes `token` if a sign-in has made it.
pub(crate) async fn end_session(client: &Client, token: &Secret) -> kube::Result<()> {
    let id = token.expose().split('.').next().unwrap_or_default();
    if look_up(client, token).await?.is_some_and(|(name, _)| name != id) {
        site::secrets(client).delete(&secret_name(id), &DeleteParams::default()).await?;
    }
    Ok(())
}

/// The tokens with one of `purposes`, each with the name of its Secret.
async fn stored(client: &Client, purposes: &str) -> anyhow::Result<Vec<(String, (String, Grant))>> {
    let selection = ListParams::default().labels(&format!("{} in ({purposes})", k8s::SECRET_LABEL));
    let secrets = site::secrets(client).list(&selection).await?;
    secrets.iter().map(|secret| Ok((secret.name_any(), read(secret)?))).collect()
}

async fn all(client: &Client) -> anyhow::Result<Vec<(String, (String, Grant))>> {
    ensure_embedded(client).await?;
    stored(client, &format!("{PURPOSE},{SESSION}")).await
}

/// Every operator's token, by name.
pub async fn list_tokens(client: &Client) -> anyhow::Result<Vec<(String, Grant)>> {
    Ok(all(client).await?.into_iter().map(|(_, token)| token).collect())
}

/// Revokes an operator's token, or all of a person who has signed in. Its open watches end within a second.
pub async fn revoke_token(client: &Client, name: &str) -> anyhow::Result<()> {
    ensure!(
        name != ADMIN,
        "that is the token of the data folder's kubeconfig; to replace it, delete the Secret {}/{} and restart the service",
        site::NAMESPACE,
        secret_name(ADMIN)
    );
    let mut tokens = all(client).await?;
    tokens.retain(|(_, (known, _))| known == name);
    ensure!(!tokens.is_empty(), "there is no token named {name}; `muster token list` shows them");
    for (secret, _) in tokens {
        site::secrets(client).delete(&secret, &DeleteParams::default()).await?;
    }
    Ok(())
}

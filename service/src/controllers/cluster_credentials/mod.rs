//! The Secrets of a HostedCluster: how the service gets in, and how hosts do.

mod authorities;
mod kubeconfig;
pub(crate) mod ticket;

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret as SecretObject;
use kube::api::PostParams;
use kube::config::Kubeconfig;
use kube::{Client, Resource, ResourceExt};
use muster_assisted_api::config::Secret;
use muster_assisted_api::resources::{Distribution, HostedCluster, LocalReference};
use muster_lifecycle::pools::Endpoint;
use serde_json::json;

use self::kubeconfig::{current_cluster, parse};
use crate::platform::k8s;
use crate::platform::site::pki;

pub(crate) const PURPOSE: &str = "cluster";

/// The keys under which other tools keep a kubeconfig, best first.
const KUBECONFIG_KEYS: [&str; 3] = ["kubeconfig", "value", "config"];

#[derive(Clone, PartialEq)]
pub(crate) struct Credentials {
    pub(crate) distribution: Distribution,
    pub(crate) endpoint: Endpoint,
    kubeconfig: Secret,
    /// Those of `NAME-muster-join`, and over them those of `spec.joinTokenRef`.
    entries: BTreeMap<String, Secret>,
}

fn entries(secret: &SecretObject) -> BTreeMap<String, Secret> {
    let all = secret.data.iter().flatten();
    all.map(|(key, bytes)| (key.clone(), Secret::new(String::from_utf8_lossy(&bytes.0)))).collect()
}

pub(crate) fn owned_secret(
    object: &HostedCluster,
    name: String,
    entries: &[(&str, &str)],
) -> SecretObject {
    let mut secret = k8s::new_secret(name, PURPOSE, entries);
    secret.owner_references_mut().extend(object.controller_owner_ref(&()));
    secret
}

async fn named_secret(
    client: &Client,
    object: &HostedCluster,
    field: &str,
    name: &str,
) -> anyhow::Result<BTreeMap<String, Secret>> {
    let secret = k8s::namespaced_api(client, object).get_opt(name).await?;
    Ok(entries(
        &secret.with_context(|| {
            format!("the Secret {name} of spec.{field} does not exist; create it")
        })?,
    ))
}

impl Credentials {
    /// Loads them, making the cluster's own Secret first if need be.
    pub(crate) async fn ensure(client: &Client, object: &HostedCluster) -> anyhow::Result<Self> {
        let distribution = object.spec.distribution;
        ensure!(
            !object.is_own() || distribution != Distribution::Kubeadm,
            "Muster forms only RKE2 and k3s clusters; set spec.hosted, or name an existing control plane in spec.kubeconfigRef"
        );
        let mut entries = entries(&join_secret(client, object).await?);
        let Some(name) = given_kubeconfig(object) else {
            let endpoint = Endpoint::of(object, None)?;
            let kubeconfig = admin_kubeconfig(&object.name_any(), &endpoint, &entries)?;
            return Ok(Self { distribution, endpoint, kubeconfig, entries });
        };
        let mut given = if object.is_hosted() {
            let own = k8s::own_secret(client, object, &name, PURPOSE).await?;
            self::entries(&own.context("its control plane has no kubeconfig yet")?)
        } else {
            named_secret(client, object, "kubeconfigRef", &name).await?
        };
        let kubeconfig = k8s::pick_entry(&mut given, &KUBECONFIG_KEYS);
        let kubeconfig = kubeconfig.with_context(|| format!("the Secret {name} must hold the kubeconfig under the key kubeconfig, or have one key only"))?;
        let server = current_cluster(&parse(&kubeconfig)?)?.server;
        match LocalReference::name_in(&object.spec.join_token_ref) {
            Some(name) => {
                entries = named_secret(client, object, "joinTokenRef", name).await?;
                ensure!(
                    entries.contains_key("token"),
                    "the Secret {name} must hold the cluster's token under the key token"
                );
            }
            None => ensure!(
                distribution == Distribution::Kubeadm || entries.contains_key("token"),
                "hosts need the existing cluster's token; name a Secret in spec.joinTokenRef"
            ),
        }
        let endpoint = Endpoint::of(object, server.as_deref())?;
        Ok(Self { distribution, endpoint, kubeconfig, entries })
    }

    pub(crate) fn parsed(&self) -> anyhow::Result<Kubeconfig> {
        parse(&self.kubeconfig)
    }

    pub(crate) fn entry(&self, key: &str) -> Option<&Secret> {
        self.entries.get(key)
    }

    /// The cluster's CA, as PEM in Base64.
    pub(crate) fn ca(&self) -> anyhow::Result<String> {
        current_cluster(&self.parsed()?)?
            .certificate_authority_data
            .context("the cluster's kubeconfig has no certificate-authority-data")
    }

    /// When the first of the kubeconfig's certificates expires.
    pub(crate) fn expiry(&self) -> Option<jiff::Timestamp> {
        let users = self.parsed().ok()?.auth_infos.into_iter();
        let all =
            users.filter_map(|user| user.auth_info?.client_certificate_data).chain(self.ca().ok());
        all.filter_map(|text| pki::expiry(&BASE64_STANDARD.decode(text).ok()?)).min()
    }

    /// For kubeadm: the id and the secret of one host's token. They are derived, so any replica knows them at any time.
    pub(crate) fn bootstrap_token(&self, agent: &str, machine: &str) -> Option<(String, Secret)> {
        let seed = self.entry("seed").filter(|_| self.distribution == Distribution::Kubeadm)?;
        let digest = Secret::new(format!("{agent} {machine} {}", seed.expose())).hash();
        Some((digest[..6].into(), Secret::new(&digest[6..22])))
    }
}

/// The Secret of the kubeconfig, where a user or a hosted control plane supplies that.
fn given_kubeconfig(object: &HostedCluster) -> Option<String> {
    let hosted = object.is_hosted().then(|| object.kubeconfig_secret());
    hosted.or(LocalReference::name_in(&object.spec.kubeconfig_ref).map(str::to_owned))
}

async fn join_secret(client: &Client, object: &HostedCluster) -> anyhow::Result<SecretObject> {
    let name = format!("{}-muster-join", object.name_any());
    let secrets = k8s::namespaced_api(client, object);
    let attempt = object.status.as_ref().and_then(|it| it.formation_attempt).unwrap_or(0);
    if let Some(secret) = k8s::own_secret(client, object, &name, PURPOSE).await? {
        let its = k8s::secret_entry(&secret, "attempt").ok().and_then(|it| it.parse().ok());
        if its.unwrap_or(0) >= attempt {
            return Ok(secret);
        }
        // The server that was given up may yet start, and must not pass for this cluster.
        secrets.delete(&name, &k8s::only_uid(secret.uid())).await?;
    }
    let is_in_use = object.is_own()
        && object.status.as_ref().is_some_and(|status| status.initialiser.is_some());
    ensure!(
        !is_in_use,
        "the Secret {name} with the cluster's keys was deleted; restore it, or give spec.kubeconfigRef and spec.joinTokenRef"
    );
    let mut entries =
        vec![("seed", Secret::generate().expose().to_owned()), ("attempt", attempt.to_string())];
    if object.is_own() {
        entries.extend(authorities::generate()?);
        // In the form that makes a joining host verify the cluster's CA before it sends the password.
        let ca_hash = entries
            .iter()
            .find(|(name, _)| *name == "server-ca.crt")
            .map(|(_, pem)| Secret::new(pem).hash())
            .unwrap_or_default();
        entries.extend([("token", "server"), ("agent-token", "node")].map(|(key, user)| {
            (key, format!("K10{ca_hash}::{user}:{}", Secret::generate().expose()))
        }));
    }
    let entries: Vec<_> = entries.iter().map(|(key, value)| (*key, value.as_str())).collect();
    Ok(secrets.create(&PostParams::default(), &owned_secret(object, name, &entries)).await?)
}

fn admin_kubeconfig(
    name: &str,
    endpoint: &Endpoint,
    entries: &BTreeMap<String, Secret>,
) -> anyhow::Result<Secret> {
    let encoded = |key: &str| {
        let missing = "the cluster's Secret has no CA, as it was made for an existing control plane; make a new HostedCluster";
        entries.get(key).map(|pem| BASE64_STANDARD.encode(pem.expose())).context(missing)
    };
    let cluster =
        json!({"server": endpoint.url(), "certificate-authority-data": encoded("server-ca.crt")?});
    let user = json!({"client-certificate-data": encoded("admin.crt")?, "client-key-data": encoded("admin.key")?});
    crate::platform::site::kubeconfig::render(
        name,
        cluster,
        (&format!("{name}-admin"), user),
        "default",
    )
    .map(Secret::new)
}

/// The name of the Secret that holds the administrator's kubeconfig, which is written if the cluster is Muster's own.
pub(crate) async fn publish(
    client: &Client,
    object: &HostedCluster,
    credentials: &Credentials,
) -> anyhow::Result<String> {
    if let Some(given) = given_kubeconfig(object) {
        return Ok(given);
    }
    let (name, text) = (object.kubeconfig_secret(), credentials.kubeconfig.expose());
    keep_edition(client, object, &name, &credentials.kubeconfig.hash(), || {
        Ok(vec![(KUBECONFIG_KEYS[0].into(), text.into())])
    })
    .await
    .map(|()| name)
}

/// Stores what `entries` gives in the cluster's Secret `name`, unless that holds this `edition` already.
pub(crate) async fn keep_edition(
    client: &Client,
    object: &HostedCluster,
    name: &str,
    edition: &str,
    entries: impl FnOnce() -> anyhow::Result<Vec<(String, String)>>,
) -> anyhow::Result<()> {
    let stored = k8s::own_secret(client, object, name, PURPOSE).await?;
    if stored.iter().any(|it| k8s::secret_entry(it, "edition").is_ok_and(|it| it == edition)) {
        return Ok(());
    }
    let entries = entries()?;
    let entries = entries.iter().map(|(key, value)| (&**key, &**value));
    let secret =
        owned_secret(object, name.into(), &Vec::from_iter(entries.chain([("edition", edition)])));
    let (secrets, options) = (k8s::namespaced_api(client, object), PostParams::default());
    match stored {
        Some(old) => {
            secrets.replace(name, &options, &SecretObject { data: secret.data, ..old }).await?
        }
        None => secrets.create(&options, &secret).await?,
    };
    Ok(())
}

/// The administrator's kubeconfig of the HostedCluster `name`.
pub async fn cluster_kubeconfig(
    client: &Client,
    namespace: &str,
    name: &str,
) -> anyhow::Result<Secret> {
    let object =
        kube::Api::<HostedCluster>::namespaced(client.clone(), namespace).get_opt(name).await?;
    let object = object.with_context(|| format!("there is no HostedCluster {name} in the namespace {namespace}; name its namespace with -n"))?;
    let status = object.status.clone().unwrap_or_default();
    let why = status
        .conditions
        .first()
        .map_or("the service has not taken it up", |condition| &condition.message);
    let secret = LocalReference::name_in(&object.spec.kubeconfig_ref)
        .or(LocalReference::name_in(&status.kubeconfig));
    let mut entries = named_secret(
        client,
        &object,
        "kubeconfigRef",
        secret.with_context(|| format!("the cluster has not formed yet: {why}"))?,
    )
    .await?;
    k8s::pick_entry(&mut entries, &KUBECONFIG_KEYS).context("its Secret holds no kubeconfig")
}

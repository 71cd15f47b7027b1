//! A control plane's CAs and keys, which live in a Secret, and the certificates that are made from them.

use std::time::Duration;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Client, ResourceExt};
use muster_assisted_api::config;
use muster_assisted_api::resources::HostedCluster;
use muster_lifecycle::clusters::control_plane::{self, Leaf};
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, Issuer, KeyPair, KeyUsagePurpose};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::controllers::cluster_credentials::{PURPOSE, keep_edition, owned_secret};
use crate::platform::k8s;
use crate::platform::site::kubeconfig;
use crate::platform::site::pki::{cluster_authority, name_and_date, new_key};

const LEAF_DAYS: u32 = 365;

/// A leaf is replaced at this age at the latest.
const RENEWAL: Duration = Duration::from_secs(30 * 24 * 60 * 60);

const AUTHORITIES: [&str; 3] = ["ca", "etcd-ca", "front-proxy-ca"];

pub(crate) fn secret_name(cluster: &str) -> String {
    format!("{cluster}-control-plane")
}

/// A number that changes whenever the leaves are due to be replaced.
pub(super) fn renewals() -> i64 {
    k8s::now().as_second() / RENEWAL.as_secs().cast_signed()
}

#[derive(Clone)]
pub(super) struct Keys(Secret);

impl Keys {
    /// They are made only for a control plane that holds no data, as new ones could not read its Secrets.
    pub(super) async fn ensure(
        client: &Client,
        cluster: &HostedCluster,
        is_new: bool,
    ) -> anyhow::Result<Self> {
        let name = secret_name(&cluster.name_any());
        if let Some(secret) = k8s::own_secret(client, cluster, &name, PURPOSE).await? {
            return Ok(Self(secret));
        }
        ensure!(is_new, "the Secret {name} with its keys was deleted; restore it from a backup");
        let secret = config::Secret::generate();
        let mut entries = vec![
            ("encryption-key".to_owned(), BASE64_STANDARD.encode(Sha256::digest(secret.expose()))),
            ("sa.key".into(), new_key()?.serialize_pem()),
        ];
        for authority in AUTHORITIES {
            let made = cluster_authority(authority)?;
            entries.push((format!("{authority}.crt"), made.pem()));
            entries.push((format!("{authority}.key"), made.key().serialize_pem()));
        }
        let entries: Vec<_> = entries.iter().map(|(key, value)| (&**key, &**value)).collect();
        let secrets = k8s::namespaced_api(client, cluster);
        Ok(Self(
            secrets.create(&PostParams::default(), &owned_secret(cluster, name, &entries)).await?,
        ))
    }

    /// Stores them again if their Secret was deleted. This may be the only copy.
    pub(super) async fn keep(
        &self,
        client: &Client,
        cluster: &HostedCluster,
    ) -> anyhow::Result<()> {
        let name = self.0.name_any();
        if k8s::own_secret(client, cluster, &name, PURPOSE).await?.is_none() {
            let secret = Secret { data: self.0.data.clone(), ..owned_secret(cluster, name, &[]) };
            k8s::namespaced_api(client, cluster).create(&PostParams::default(), &secret).await?;
        }
        Ok(())
    }

    pub(super) fn entry(&self, name: &str) -> anyhow::Result<&str> {
        k8s::secret_entry(&self.0, name)
    }

    /// What the control plane's pods show to the service.
    pub(super) fn pod_token(&self) -> anyhow::Result<config::Secret> {
        let seed = config::Secret::new(format!("pods {}", self.entry("encryption-key")?));
        Ok(config::Secret::new(seed.hash()))
    }

    /// What the programs need of them, by file name. The controller manager signs kubelets' certificates itself.
    pub(super) fn files(&self) -> anyhow::Result<Vec<(String, String)>> {
        let mut files = vec![
            ("sa.pub".into(), KeyPair::from_pem(self.entry("sa.key")?)?.public_key_pem()),
            ("encryption.yaml".into(), control_plane::encryption(self.entry("encryption-key")?)),
        ];
        for name in ["ca.crt", "ca.key", "etcd-ca.crt", "front-proxy-ca.crt", "sa.key"] {
            files.push((name.into(), self.entry(name)?.into()));
        }
        Ok(files)
    }

    /// A certificate for `key`, as PEM.
    pub(super) fn issue(&self, leaf: &Leaf, key: &KeyPair) -> anyhow::Result<String> {
        let authority = |ending| self.entry(&format!("{}.{ending}", leaf.authority));
        let issuer =
            Issuer::from_ca_cert_pem(authority("crt")?, KeyPair::from_pem(authority("key")?)?);
        let mut parameters = CertificateParams::new(leaf.serves.clone())?;
        name_and_date(&mut parameters, leaf.user, LEAF_DAYS);
        if leaf.is_administrator {
            parameters.distinguished_name.push(DnType::OrganizationName, "system:masters");
        }
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.use_authority_key_identifier_extension = true;
        // etcd dials itself with its serving certificate.
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        parameters
            .extended_key_usages
            .extend(leaf.serves.first().map(|_| ExtendedKeyUsagePurpose::ServerAuth));
        Ok(parameters.signed_by(key, &issuer.context("its CA is damaged")?)?.pem())
    }

    /// An administrator's kubeconfig for the API at `server`.
    pub(super) fn kubeconfig(&self, name: &str, server: &str) -> anyhow::Result<String> {
        let (key, encoded) = (new_key()?, |pem: &str| BASE64_STANDARD.encode(pem));
        let cluster =
            json!({"server": server, "certificate-authority-data": encoded(self.entry("ca.crt")?)});
        let user = json!({
            "client-certificate-data": encoded(&self.issue(&Leaf::admin(), &key)?),
            "client-key-data": encoded(&key.serialize_pem()),
        });
        kubeconfig::render(name, cluster, (&format!("{name}-admin"), user), "default")
    }

    /// Stores one in the Secret that users and pools take it from, unless that has a fresh one.
    pub(super) async fn publish(
        &self,
        client: &Client,
        cluster: &HostedCluster,
        server: &str,
    ) -> anyhow::Result<()> {
        let (name, edition) = (cluster.kubeconfig_secret(), format!("{server} {}", renewals()));
        keep_edition(client, cluster, &name, &edition, || {
            Ok(vec![("kubeconfig".into(), self.kubeconfig(&cluster.name_any(), server)?)])
        })
        .await
    }
}

//! The site's CA, and the server certificates that it signs.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use kube::api::ApiResource;
use kube::runtime::watcher::{self, Event};
use muster_assisted_api::config::SITE_NAME;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::sync::watch;

use crate::platform::handlers::Handlers;
use crate::platform::k8s;

pub(crate) const SECRET_NAME: &str = "muster-ca";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// How often a running service replaces its certificate.
pub(crate) const RENEWAL: Duration = DAY;

/// The CA is in every ISO ever downloaded, so it must outlast them.
const CA_DAYS: u32 = 50 * 365;
const SERVER_DAYS: u32 = 90;
pub(crate) const CLUSTER_DAYS: u32 = 3650;

/// The site's certificate authority.
pub(crate) struct Authority {
    pub(crate) certificate_pem: String,
    issuer: Issuer<'static, KeyPair>,
}

/// When the first certificate in `pem` expires.
pub(crate) fn expiry(pem: &[u8]) -> Option<jiff::Timestamp> {
    let (_, block) = x509_parser::pem::parse_x509_pem(pem).ok()?;
    jiff::Timestamp::from_second(block.parse_x509().ok()?.validity().not_after.timestamp()).ok()
}

/// The CA as its Secret has it now. A restore replaces it under a running service.
pub(crate) struct Trust {
    authority: watch::Sender<Arc<Authority>>,
    pub(crate) changes: Handlers<()>,
}

impl Trust {
    /// Loads the CA, making it at the first start.
    pub(crate) async fn follow(client: &Client) -> anyhow::Result<Arc<Self>> {
        let secret = k8s::ensure_secret(&super::secrets(client), SECRET_NAME, new_secret).await;
        let this =
            Arc::new(Self::new(Authority::read(&secret.context("cannot load the site's CA")?)?));
        let config = watcher::Config::default().fields(&format!("metadata.name={SECRET_NAME}"));
        let mut events =
            k8s::watch(client, &ApiResource::erase::<Secret>(&()), super::NAMESPACE, config);
        let follower = Arc::clone(&this);
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                if let Event::Apply(raw) | Event::InitApply(raw) = event {
                    raw.read().iter().for_each(|secret| follower.take(secret));
                }
            }
        });
        Ok(this)
    }

    fn new(authority: Authority) -> Self {
        Self { authority: watch::Sender::new(Arc::new(authority)), changes: Handlers::default() }
    }

    fn take(&self, secret: &Secret) {
        match Authority::read(secret) {
            Ok(new) if new.certificate_pem == self.authority().certificate_pem => {}
            Ok(new) => {
                tracing::info!("the site has another CA");
                self.authority.send_replace(Arc::new(new));
                self.changes.call(&());
            }
            Err(error) => tracing::warn!("the CA stays as it was: {error:#}"),
        }
    }

    pub(crate) fn authority(&self) -> Arc<Authority> {
        Arc::clone(&self.authority.borrow())
    }

    /// Gives `tls` a new certificate after each `period`, and whenever the CA is replaced. It never completes.
    pub(crate) async fn keep_current(
        &self,
        tls: &watch::Sender<Arc<ServerConfig>>,
        names: &[String],
        period: Duration,
        mut on_new_authority: impl FnMut(&Authority),
    ) {
        let mut changes = self.authority.subscribe();
        loop {
            let is_new = tokio::time::timeout(period, changes.changed()).await.is_ok();
            let authority = self.authority();
            match authority.server_config(names) {
                Ok(config) => drop(tls.send_replace(config)),
                Err(error) => tracing::warn!("cannot renew the server's certificate: {error:#}"),
            }
            if is_new {
                on_new_authority(&authority);
            }
        }
    }
}

/// A certificate as text.
pub fn pem(der: &[u8]) -> String {
    let lines: String = der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}

/// P-256, which every client takes. Each host verifies two signatures to connect, and P-384 takes ten times as long.
pub(crate) fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn new_secret() -> anyhow::Result<Secret> {
    let key = new_key()?;
    let certificate = authority_parameters().self_signed(&key)?.pem();
    let entries = [("ca.crt", certificate.as_str()), ("ca.key", &key.serialize_pem())];
    Ok(k8s::new_secret(SECRET_NAME.into(), "ca", &entries))
}

impl Authority {
    pub(crate) fn read(secret: &Secret) -> anyhow::Result<Self> {
        let key = KeyPair::from_pem(k8s::secret_entry(secret, "ca.key")?)
            .context("the CA's key is damaged")?;
        let certificate_pem = k8s::secret_entry(secret, "ca.crt")?.to_owned();
        Ok(Self { certificate_pem, issuer: Issuer::new(authority_parameters(), key) })
    }

    /// TLS settings with a new certificate for the site's fixed name, loopback and `names`.
    pub(crate) fn server_config(&self, names: &[String]) -> anyhow::Result<Arc<ServerConfig>> {
        let mut all: Vec<String> =
            [SITE_NAME, "localhost", "127.0.0.1", "::1"].map(String::from).into();
        all.extend_from_slice(names);
        all.sort();
        all.dedup();
        let mut parameters = CertificateParams::new(all)?;
        name_and_date(&mut parameters, SITE_NAME, SERVER_DAYS);
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        parameters.use_authority_key_identifier_extension = true;

        let key = new_key()?;
        let chain = vec![parameters.signed_by(&key, &self.issuer)?.into()];
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let builder = ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        let mut config = builder
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        // Agents never resume a session.
        config.send_tls13_tickets = 0;
        // Some BMCs offer HTTP/2 and then mishandle it.
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Arc::new(config))
    }
}

/// Signing rebuilds the issuer from these, so the name and the key identifier's method must never change.
fn authority_parameters() -> CertificateParams {
    let mut parameters = CertificateParams::default();
    name_and_date(&mut parameters, "Muster site CA", CA_DAYS);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    parameters.key_identifier_method = rcgen::KeyIdMethod::Sha256;
    parameters
}

/// A new CA for a cluster. It lasts as long as those that RKE2 and k3s make for themselves.
pub(crate) fn cluster_authority(
    name: &str,
) -> Result<CertifiedIssuer<'static, KeyPair>, rcgen::Error> {
    let mut parameters = CertificateParams::default();
    name_and_date(&mut parameters, name, CLUSTER_DAYS);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    CertifiedIssuer::self_signed(parameters, new_key()?)
}

pub(crate) fn name_and_date(parameters: &mut CertificateParams, name: &str, days: u32) {
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, name);
    // A hardware clock that keeps local time can be a day behind.
    parameters.not_before = (SystemTime::now() - DAY * 2).into();
    parameters.not_after = (SystemTime::now() + DAY * days).into();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_servers_certificate_is_replaced_again_and_again() {
        let trust = Trust::new(Authority::read(&new_secret().unwrap()).unwrap());
        let tls = watch::Sender::new(trust.authority().server_config(&[]).unwrap());
        let three_renewals = async {
            for _ in 0..3 {
                let before = Arc::clone(&tls.borrow());
                while Arc::ptr_eq(&before, &tls.borrow()) {
                    tokio::task::yield_now().await;
                }
            }
        };
        tokio::select! {
            () = trust.keep_current(&tls, &[], Duration::from_millis(1), |_| panic!("the CA is the same")) => panic!("it has ended"),
            renewed = tokio::time::timeout(Duration::from_secs(600), three_renewals) => renewed.unwrap(),
        }
    }
}

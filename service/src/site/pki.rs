//! The site's CA, and the server certificates that it signs.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use muster_assisted_api::config::SITE_NAME;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

use crate::cluster;

const SECRET_NAME: &str = "muster-ca";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// How often a running service replaces its certificate.
pub(crate) const RENEWAL: Duration = DAY;

/// The CA is in every ISO ever downloaded, so it must outlast them.
const CA_DAYS: u32 = 50 * 365;
const SERVER_DAYS: u32 = 90;

/// The site's certificate authority.
pub(crate) struct Authority {
    pub(crate) certificate_pem: String,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    /// Loads the CA, making it at the first start.
    pub(crate) async fn load(secrets: &Api<Secret>) -> anyhow::Result<Self> {
        let make = || {
            let key = KeyPair::generate()?;
            let certificate = authority_parameters().self_signed(&key)?.pem();
            let entries = [("ca.crt", certificate.as_str()), ("ca.key", &key.serialize_pem())];
            Ok(cluster::new_secret(SECRET_NAME.into(), "ca", &entries))
        };
        let secret = cluster::ensure_secret(secrets, SECRET_NAME, make)
            .await
            .context("cannot load the site's CA")?;
        let key = KeyPair::from_pem(cluster::secret_entry(&secret, "ca.key")?)
            .context("the CA's key is damaged")?;
        let certificate_pem = cluster::secret_entry(&secret, "ca.crt")?.to_owned();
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

        let key = KeyPair::generate()?;
        let chain = vec![parameters.signed_by(&key, &self.issuer)?.into()];
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let builder = ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        let mut config = builder
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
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

fn name_and_date(parameters: &mut CertificateParams, name: &str, days: u32) {
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, name);
    // A hardware clock that keeps local time can be a day behind.
    parameters.not_before = (SystemTime::now() - DAY * 2).into();
    parameters.not_after = (SystemTime::now() + DAY * days).into();
}

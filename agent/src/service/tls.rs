//! Trust in the service: the site's fixed name under the ISO's CA, whatever address is dialled.
//!
//! The trust bundle and the public CAs vouch for an HTTPS proxy, and never for the service. A stock
//! assisted-service has no fixed name, and is verified as any web server is.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use muster_assisted_api::config::{AgentConfig, SITE_NAME};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use url::Url;

use super::{Clock, host};

/// Whether a certificate must be valid now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dates {
    Checked,
    /// Only for asking the time, on a connection that carries no credential.
    Ignored,
}

/// Who may be the service, and who its proxy.
#[derive(Clone, Debug)]
pub struct Trust {
    site: Arc<WebPkiServerVerifier>,
    proxy: Option<(ServerName<'static>, Arc<WebPkiServerVerifier>)>,
    pub clock: Arc<Clock>,
    pub is_stock: bool,
}

impl Trust {
    /// `proxy` must have another name than the service, as `ProxyConfig::toward` makes sure.
    pub(super) fn new(
        config: &AgentConfig,
        proxy: Option<&Url>,
        clock: Arc<Clock>,
    ) -> anyhow::Result<Self> {
        let is_stock = config.stock.is_some();
        let roots =
            if is_stock && config.ca.is_empty() { public_roots() } else { RootCertStore::empty() };
        let site = verifier(&config.ca, roots)
            .context("the configuration's ca is not a PEM certificate")?;
        let proxy = proxy.filter(|proxy| proxy.scheme() == "https").map(|proxy| {
            let chain = verifier(&config.additional_trust_bundle, public_roots())
                .context("additional_trust_bundle has no usable certificate for the proxy")?;
            anyhow::Ok((ServerName::try_from(host(proxy).to_owned())?, chain))
        });
        Ok(Self { site, proxy: proxy.transpose()?, clock, is_stock })
    }

    /// For a route with no proxy, on which nothing but the service may answer.
    pub(super) fn direct(&self) -> Self {
        Self { proxy: None, ..self.clone() }
    }

    pub fn client_config(&self, dates: Dates) -> Result<ClientConfig, Error> {
        let verifier = Arc::new(SiteVerifier { trust: self.clone(), dates });
        let builder = ClientConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?;
        let mut config =
            builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
        // A resumed session skips the certificate.
        config.resumption = Resumption::disabled();
        Ok(config)
    }
}

fn public_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

fn verifier(pem: &str, mut roots: RootCertStore) -> anyhow::Result<Arc<WebPkiServerVerifier>> {
    for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
        roots.add(certificate?)?;
    }
    Ok(WebPkiServerVerifier::builder_with_provider(roots.into(), provider().into()).build()?)
}

/// If `error` is about a certificate's dates, the nearest moment at which they hold.
pub fn nearest_valid_time(error: &Error) -> Option<UnixTime> {
    match error {
        Error::InvalidCertificate(
            CertificateError::ExpiredContext { not_after: limit, .. }
            | CertificateError::NotValidYetContext { not_before: limit, .. },
        ) => Some(*limit),
        _ => None,
    }
}

/// Without the processor's help, as under emulation, AES would make the download the slowest part of an install.
pub fn provider() -> rustls::crypto::CryptoProvider {
    let mut provider = rustls::crypto::aws_lc_rs::default_provider();
    #[cfg(target_arch = "x86_64")]
    if !std::arch::is_x86_feature_detected!("aes") {
        provider.cipher_suites.sort_by_key(|suite| {
            suite.suite() != rustls::CipherSuite::TLS13_CHACHA20_POLY1305_SHA256
        });
    }
    provider
}

#[derive(Debug)]
struct SiteVerifier {
    trust: Trust,
    dates: Dates,
}

impl ServerCertVerifier for SiteVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        dialled: &ServerName<'_>,
        ocsp: &[u8],
        _uncorrected: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let site_name =
            ServerName::try_from(SITE_NAME).map_err(|why| Error::General(why.to_string()))?;
        let (name, chain) = match &self.trust.proxy {
            Some((name, chain)) if name == dialled => (name, chain),
            _ if self.trust.is_stock => (dialled, &self.trust.site),
            _ => (&site_name, &self.trust.site),
        };
        let verify = |time| chain.verify_server_cert(certificate, intermediates, name, ocsp, time);
        let now = Duration::from_secs(self.trust.clock.now().try_into().unwrap_or(0));
        let mut verdict = verify(UnixTime::since_unix_epoch(now));
        if self.dates == Dates::Ignored {
            // Each certificate of the chain may move the moment once.
            for _ in 0..=intermediates.len().min(4) {
                if let Some(moment) = verdict.as_ref().err().and_then(nearest_valid_time) {
                    verdict = verify(moment);
                }
            }
        }
        verdict
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.trust.site.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.trust.site.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.trust.site.supported_verify_schemes()
    }
}

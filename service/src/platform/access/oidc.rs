//! Muster as a client of an OpenID Connect provider: the authorization code flow, with PKCE.
//!
//! Nothing of the provider's is kept between sign-ins, so it may change its keys at any time.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::SignedDuration;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use muster_assisted_api::config::Secret;
use muster_assisted_api::text;
use reqwest::{Certificate, Client, RequestBuilder, header, redirect};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::{Url, form_urlencoded};

use super::Grant;
use crate::platform::k8s;
use crate::platform::site::addresses::is_loopback;

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_ANSWER: usize = 1 << 20;

/// Sign-in through an OpenID Connect provider, on the embedded store.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Oidc {
    /// The provider's issuer URL.
    pub issuer: Url,
    /// What the provider calls Muster.
    pub client_id: String,
    /// Its secret, unless it is a public client.
    pub client_secret: Option<Secret>,
    /// A PEM file of more CAs to trust for the provider.
    pub ca: Option<PathBuf>,
    /// The scopes to ask for besides `openid`.
    pub scopes: Vec<String>,
    /// The claim that lists a person's groups.
    pub groups_claim: String,
    /// Groups and their rights. A person gets those of the first of these that they are in.
    pub groups: Vec<(String, Grant)>,
    /// How long a sign-in lasts.
    pub session: SignedDuration,
}

impl Oidc {
    /// The defaults, with which nobody has any rights.
    pub fn new(issuer: Url, client_id: String) -> Self {
        Self {
            issuer,
            client_id,
            client_secret: None,
            ca: None,
            scopes: vec!["email".into(), "profile".into()],
            groups_claim: "groups".into(),
            groups: Vec::new(),
            session: SignedDuration::from_hours(8),
        }
    }

    /// The name and the rights of the person with these claims.
    fn person(&self, claims: &Value) -> anyhow::Result<(String, Grant)> {
        let email = claims["email"].as_str().filter(|_| claims["email_verified"] != false);
        let name = email.or(claims["sub"].as_str()).context("the provider names no user")?;
        let name = text::plain(&name[..name.floor_char_boundary(100)]);
        let claim = &claims[&self.groups_claim];
        let theirs = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
        let found = self.groups.iter().find(|(group, _)| theirs.iter().any(|it| it == group));
        let Some((_, grant)) = found else {
            let claim_name = &self.groups_claim;
            ensure!(
                !claim.is_null(),
                "the provider does not say which groups {name} is in; have it send the claim {claim_name}, which may need an --oidc-scope"
            );
            bail!(
                "{name} is in no group that has a role here; ask an admin. The provider's claim {claim_name} is {claim}"
            );
        };
        let expires = Some(k8s::now().saturating_add(self.session)?);
        Ok((format!("oidc:{name}"), Grant { expires, ..grant.clone() }))
    }
}

#[derive(Deserialize)]
struct Endpoints {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
}

pub(crate) struct Provider {
    settings: Oidc,
    client: Client,
}

/// A code or a token must not cross a network in the clear.
fn private(url: &str) -> anyhow::Result<Url> {
    let url = Url::parse(url).with_context(|| format!("{url:?} is not a URL"))?;
    ensure!(
        url.scheme() == "https" || (is_loopback(&url) && url.scheme() == "http"),
        "{url} must be an https:// URL"
    );
    Ok(url)
}

/// PKCE's challenge for `verifier`. It is the nonce too, so an ID token is good only for whoever began its sign-in.
pub fn sign_in_challenge(verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier))
}

async fn read(request: RequestBuilder) -> anyhow::Result<Value> {
    let unreachable = |error: reqwest::Error| {
        anyhow::anyhow!("the service cannot reach the provider: {}", k8s::cause(&error))
    };
    let (mut response, mut body) = (request.send().await.map_err(unreachable)?, Vec::new());
    while let Some(piece) = response.chunk().await.map_err(unreachable)? {
        body.extend(piece);
        ensure!(body.len() <= MAX_ANSWER, "the provider's answer is larger than 1 MiB");
    }
    let (status, url) = (response.status(), response.url());
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    match answer["error"].as_str() {
        Some("invalid_grant") => bail!("the code is wrong, used or too old; sign in again"),
        Some(error) => {
            bail!("the provider answers {error}; check --oidc-client-id and the client's secret")
        }
        None if status.is_success() && answer.is_object() => Ok(answer),
        None => bail!("{url} answers {status} and no JSON; check --oidc-issuer"),
    }
}

impl Provider {
    /// It dials nothing: the service must start while its provider is down.
    pub(crate) fn new(settings: Oidc) -> anyhow::Result<Self> {
        private(settings.issuer.as_str()).context("cannot use the --oidc-issuer")?;
        settings
            .groups
            .iter()
            .try_for_each(|(_, grant)| super::tokens::check_confinement(grant))?;
        let mut client = Client::builder().timeout(PATIENCE).redirect(redirect::Policy::none());
        if let Some(path) = &settings.ca {
            let unusable = || format!("{} holds no CA certificate as PEM", path.display());
            let pem = text::decode(&std::fs::read(path).with_context(unusable)?);
            let roots = pem.and_then(|pem| Certificate::from_pem_bundle(pem.as_bytes()).ok());
            client =
                client.tls_certs_merge(roots.filter(|it| !it.is_empty()).with_context(unusable)?);
        }
        Ok(Self { settings, client: client.build()? })
    }

    pub(crate) fn host(&self) -> &str {
        self.settings.issuer.host_str().unwrap_or_default()
    }

    async fn endpoints(&self) -> anyhow::Result<Endpoints> {
        let issuer = self.settings.issuer.as_str().trim_end_matches('/');
        let found = read(self.client.get(format!("{issuer}/.well-known/openid-configuration")));
        let found = Endpoints::deserialize(found.await?)
            .context("the provider's configuration is incomplete")?;
        ensure!(
            found.issuer.trim_end_matches('/') == issuer,
            "the provider calls itself {}; give that as --oidc-issuer",
            found.issuer
        );
        Ok(found)
    }

    /// Where a browser signs in. The provider then sends it to `back`, if that is registered there.
    pub(crate) async fn page(
        &self,
        back: &str,
        state: &str,
        challenge: &str,
    ) -> anyhow::Result<Url> {
        let mut url = private(&self.endpoints().await?.authorization_endpoint)?;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.settings.client_id),
            ("scope", format!("openid {}", self.settings.scopes.join(" ")).trim_end()),
            ("redirect_uri", back),
            ("state", state),
            ("nonce", challenge),
            ("code_challenge", challenge),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url)
    }

    /// The name and the rights of whoever got `code`.
    pub(crate) async fn redeem(
        &self,
        back: &str,
        code: &str,
        verifier: &str,
    ) -> anyhow::Result<(String, Grant)> {
        let (endpoints, Oidc { client_id, client_secret, groups_claim, .. }) =
            (self.endpoints().await?, &self.settings);
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([
                ("grant_type", "authorization_code"),
                ("client_id", client_id),
                ("redirect_uri", back),
                ("code", code),
                ("code_verifier", verifier),
            ])
            .finish();
        let mut request = self.client.post(private(&endpoints.token_endpoint)?).body(form);
        if let Some(secret) = client_secret {
            // RFC 6749, section 2.3.1.
            let escaped =
                |it: &str| String::from_iter(form_urlencoded::byte_serialize(it.as_bytes()));
            request = request.basic_auth(escaped(client_id), Some(escaped(secret.expose())));
        }
        let tokens =
            read(request.header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")).await?;
        let keys = read(self.client.get(private(&endpoints.jwks_uri)?)).await?;
        let expected = [&*endpoints.issuer, client_id, &sign_in_challenge(verifier)];
        let mut claims = verified(tokens["id_token"].as_str().unwrap_or_default(), &keys, expected)
            .context("the provider's ID token is not valid")?;

        // Some providers keep all but the subject out of the ID token.
        if let Some(url) = endpoints.userinfo_endpoint.filter(|_| claims[groups_claim].is_null()) {
            let token = tokens["access_token"].as_str().unwrap_or_default();
            let more = read(self.client.get(private(&url)?).bearer_auth(token)).await?;
            ensure!(more["sub"] == claims["sub"], "the provider's user info is another user's");
            for claim in [groups_claim, "email", "email_verified"] {
                claims[claim] = json!(more.get(claim).or(claims.get(claim)));
            }
        }
        self.settings.person(&claims)
    }
}

/// The claims of an ID token that one of `keys` has signed.
fn verified(
    token: &str,
    keys: &Value,
    [issuer, audience, nonce]: [&str; 3],
) -> anyhow::Result<Value> {
    let head = jsonwebtoken::decode_header(token)?;
    let mut rules = Validation::new(head.alg);
    rules.set_issuer(&[issuer]);
    rules.set_audience(&[audience]);
    rules.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
    let keys = keys["keys"].as_array().into_iter().flatten();
    let mut keys = keys.filter(|key| head.kid.as_ref().is_none_or(|id| key["kid"] == *id));
    let key = keys.find_map(|key| DecodingKey::from_jwk(&Jwk::deserialize(key).ok()?).ok());
    // A key that is published is no secret to sign with.
    let key = key
        .filter(|key| key.family() != AlgorithmFamily::Hmac)
        .context("its key is not published")?;
    let claims = jsonwebtoken::decode::<Value>(token, &key, &rules)?.claims;
    ensure!(claims["nonce"] == nonce, "it is from another sign-in");
    Ok(claims)
}

#[cfg(test)]
mod tests {
    use jsonwebtoken::{Algorithm, EncodingKey, Header};

    use super::*;

    #[test]
    fn an_id_token_counts_only_from_this_provider_for_this_client_and_this_sign_in() {
        let pair = || rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let [own, other] = [pair(), pair()].map(|it| EncodingKey::from_ec_der(it.serialized_der()));
        let keys = json!({"keys": [Jwk::from_encoding_key(&own, Algorithm::ES256).unwrap()]});
        let good = json!({"iss": "i", "aud": "a", "nonce": "n", "sub": "s", "exp": k8s::now().as_second() + 600});
        let is_taken = |claims: &Value, key| {
            let token = jsonwebtoken::encode(&Header::new(Algorithm::ES256), claims, key).unwrap();
            verified(&token, &keys, ["i", "a", "n"]).is_ok()
        };
        assert!(is_taken(&good, &own) && !is_taken(&good, &other));
        for (claim, value) in
            [("iss", json!("x")), ("aud", json!("x")), ("nonce", json!("x")), ("exp", json!(1))]
        {
            let mut bad = good.clone();
            bad[claim] = value;
            assert!(!is_taken(&bad, &own), "{claim}");
            bad.as_object_mut().unwrap().remove(claim);
            assert!(!is_taken(&bad, &own), "no {claim}");
        }
    }

    #[test]
    fn the_first_group_decides_and_an_unverified_address_names_nobody() {
        let mut settings = Oidc::new("https://id.example.com".parse().unwrap(), "muster".into());
        let viewer = Grant { is_read_only: true, ..Grant::default() };
        settings.groups = vec![("ops".into(), Grant::default()), ("staff".into(), viewer)];
        let person =
            |claims| settings.person(&claims).map(|(name, it)| format!("{name} {}", it.role()));
        assert_eq!(
            person(json!({"sub": "1", "email": "a@b", "groups": ["staff", "ops"]})).unwrap(),
            "oidc:a@b admin"
        );
        assert_eq!(
            person(json!({"sub": "1", "email": "a@b", "email_verified": false, "groups": "staff"}))
                .unwrap(),
            "oidc:1 viewer"
        );
        assert!(person(json!({"sub": "1", "groups": ["Ops", "ops2"]})).is_err());
        assert!(private("http://id.example.com").is_err());
    }
}

//! The digests that publishers give for their images.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256, Sha512};

use crate::error::{Cause, Error, Result};

/// A SHA-256 or SHA-512 digest, written `sha256:HEX` or `sha512:HEX`. Bare hex is read too.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Checksum(Box<[u8]>);

const SHA256_BYTES: usize = 32;
const SHA512_BYTES: usize = 64;

impl Checksum {
    /// `sha256` or `sha512`.
    pub fn algorithm(&self) -> &'static str {
        if self.0.len() == SHA256_BYTES { "sha256" } else { "sha512" }
    }

    /// The digest in lower-case hex.
    pub fn hex(&self) -> String {
        hex::encode(&self.0)
    }

    pub(crate) fn from_hex(digits: &str) -> Option<Self> {
        let digest = hex::decode(digits).ok()?;
        [SHA256_BYTES, SHA512_BYTES].contains(&digest.len()).then(|| Self(digest.into()))
    }

    pub(crate) fn sha256_of(data: &[u8]) -> Self {
        Self(Sha256::digest(data)[..].into())
    }

    pub(crate) fn verifier(&self) -> Verifier {
        let state = match self.0.len() {
            SHA256_BYTES => State::Sha256(Sha256::new()),
            _ => State::Sha512(Sha512::new()),
        };
        Verifier { expected: self.clone(), state }
    }
}

impl FromStr for Checksum {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let (algorithm, digits) =
            text.split_once(':').map_or((None, text), |(name, digits)| (Some(name), digits));
        Self::from_hex(digits.trim_start())
            .filter(|checksum| {
                algorithm.is_none_or(|name| name.eq_ignore_ascii_case(checksum.algorithm()))
            })
            .ok_or_else(|| {
                let rule = "a checksum is sha256: and 64 hex digits, or sha512: and 128";
                Cause::InvalidRequest(rule.into()).into()
            })
    }
}

impl TryFrom<String> for Checksum {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Checksum> for String {
    fn from(checksum: Checksum) -> Self {
        checksum.to_string()
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.algorithm(), self.hex())
    }
}

impl fmt::Debug for Checksum {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

pub(crate) struct Verifier {
    expected: Checksum,
    state: State,
}

enum State {
    Sha256(Sha256),
    Sha512(Sha512),
}

impl Verifier {
    pub(crate) fn update(&mut self, data: &[u8]) {
        match &mut self.state {
            State::Sha256(state) => state.update(data),
            State::Sha512(state) => state.update(data),
        }
    }

    pub(crate) fn finish(self) -> Result<()> {
        let actual = Checksum(match self.state {
            State::Sha256(state) => state.finalize()[..].into(),
            State::Sha512(state) => state.finalize()[..].into(),
        });
        if actual == self.expected {
            Ok(())
        } else {
            Err(Cause::ChecksumMismatch { expected: self.expected, actual })
        }
    }
}

//! A transcript for bug reports.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::{Value, json};

use crate::secrets::{HIDDEN, Secrets, hide_path};

const FORMAT_VERSION: u32 = 1;
const MAX_BYTES: usize = 64 << 20;
const SECRET_KEYS: [&str; 7] =
    ["password", "passphrase", "token", "secret", "community", "key", "username"];
const IMAGE_KEYS: [&str; 4] = ["Image", "ImageName", "Path", "HttpBootUri"];

/// Collects a client's requests and answers, without passwords, tokens and the paths of images. Serial numbers and
/// addresses stay. Clones share one transcript, which stops growing at 64 MiB.
#[derive(Clone, Default)]
pub struct Recorder(Arc<Mutex<Transcript>>);

#[derive(Default)]
struct Transcript {
    exchanges: Vec<Value>,
    bytes: usize,
}

impl Recorder {
    /// The transcript so far: `{"version": 1, "truncated": false, "exchanges": [...]}`.
    pub fn to_json(&self) -> Value {
        let transcript = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        json!({"version": FORMAT_VERSION, "truncated": transcript.bytes > MAX_BYTES, "exchanges": transcript.exchanges})
    }

    pub(crate) fn note(&self, mut exchange: Value, secrets: &Secrets) {
        redact("", &mut exchange, secrets);
        let mut transcript = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        transcript.bytes = transcript.bytes.saturating_add(exchange.to_string().len());
        if transcript.bytes <= MAX_BYTES {
            transcript.exchanges.push(exchange);
        }
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Recorder").finish_non_exhaustive()
    }
}

// The JSON parser has already bounded the depth.
fn redact(key: &str, value: &mut Value, secrets: &Secrets) {
    match value {
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(key, value)| redact(key, value, secrets))
        }
        Value::Array(items) => items.iter_mut().for_each(|item| redact(key, item, secrets)),
        Value::String(text) if !text.is_empty() => {
            *text = if SECRET_KEYS.iter().any(|word| key.to_lowercase().contains(word)) {
                HIDDEN.to_owned()
            } else if IMAGE_KEYS.contains(&key) {
                hide_path(text)
            } else {
                secrets.scrub(text)
            };
        }
        _ => {}
    }
}

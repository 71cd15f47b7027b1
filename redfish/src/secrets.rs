//! Keeps secrets and control characters out of text that came from a BMC.

use std::sync::{Arc, Mutex, PoisonError};

pub(crate) const HIDDEN: &str = "***";
const MAX_TEXT: usize = 600;
/// A long-lived client meets new tokens for ever; the oldest have long expired.
const MAX_PASSING_SECRETS: usize = 64;

/// The strings that one client must never repeat.
#[derive(Clone)]
pub(crate) struct Secrets {
    lasting: Arc<[String]>,
    passing: Arc<Mutex<Vec<String>>>,
}

impl Secrets {
    pub(crate) fn new(lasting: Vec<String>) -> Self {
        Self { lasting: lasting.into(), passing: Arc::default() }
    }

    pub(crate) fn add(&self, secret: &str) {
        let mut passing = self.passing.lock().unwrap_or_else(PoisonError::into_inner);
        passing.retain(|known| known != secret);
        passing.insert(0, secret.to_owned());
        passing.truncate(MAX_PASSING_SECRETS);
    }

    /// Hides the known secrets, and all but the host of any URL.
    pub(crate) fn scrub(&self, text: &str) -> String {
        let passing = self.passing.lock().unwrap_or_else(PoisonError::into_inner);
        let mut secrets: Vec<&String> =
            self.lasting.iter().chain(passing.iter()).filter(|s| !s.is_empty()).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let text =
            secrets.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN));
        let words = text
            .split(' ')
            .map(|word| if word.contains("://") { hide_path(word) } else { word.to_owned() });
        words.collect::<Vec<_>>().join(" ")
    }
}

/// Reduces an image's location to its scheme and host, since tokens travel in every other part.
pub(crate) fn hide_path(location: &str) -> String {
    let Some((scheme, rest)) = location.split_once("://") else { return HIDDEN.to_owned() };
    let after_login = rest.rsplit('@').next().unwrap_or_default();
    let host = after_login.split(['/', '?', '#']).next().unwrap_or_default();
    format!("{scheme}://{host}/{HIDDEN}")
}

/// One line of bounded length that cannot steer a terminal.
pub(crate) fn printable(text: &str) -> String {
    text.trim().chars().take(MAX_TEXT).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_secrets_and_the_paths_of_urls_are_hidden() {
        let secrets = Secrets::new(vec!["hunter2".into(), String::new()]);
        secrets.add("hunter2-token");
        assert_eq!(
            secrets.scrub("hunter2 hunter2-token at https://u:p/w@files:8/key/a.iso?k=v failed"),
            "*** *** at https://files:8/*** failed"
        );
    }

    #[test]
    fn text_loses_its_escapes_and_its_excess() {
        assert_eq!(printable("a\x1b[2J\nb"), "a [2J b");
        assert_eq!(printable(&"é".repeat(5000)).chars().count(), MAX_TEXT);
    }
}

//! What can go wrong, sorted by what the caller should do about it.

use std::fmt;
use std::time::Duration;

use serde_json::Value;

use crate::resource::list;
use crate::secrets::{Secrets, printable};
use crate::{Fingerprint, MacAddress, tls};

/// The result of talking to a BMC.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. No message holds a password, a session token or an image's path.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument is wrong: the address, the image's URL, a CA bundle.
    #[error("{0}")]
    Invalid(String),
    /// The BMC rejected the login. This client will not offer it again; nor should the caller, as BMCs lock accounts.
    #[error(
        "the BMC rejected the user name or password; correct them, and check that the account is not locked"
    )]
    Credentials,
    /// No connection, or no answer in time.
    #[error("cannot reach the BMC: {0}")]
    Unreachable(String),
    /// The TLS handshake failed.
    #[error("no trusted TLS connection to the BMC: {cause}; {}", tls::advice(.cause, .presented.as_ref()))]
    #[non_exhaustive]
    Tls {
        /// What rustls objected to.
        cause: String,
        /// The certificate that was turned down, if the handshake came that far.
        presented: Option<Fingerprint>,
    },
    /// The BMC lacks something that the operation needs.
    #[error("{0}")]
    Unsupported(String),
    /// The BMC answered with an error, or its task failed.
    #[error("{0}")]
    Refused(Box<Refusal>),
    /// The BMC accepted a change, which did not show before the deadline.
    #[error("{0}")]
    NoEffect(String),
    /// The answer is not Redfish, is too large, or points to another host.
    #[error("{0}")]
    Protocol(String),
    /// The system's network ports do not include [`Options::boot_mac`](crate::Options::boot_mac). Nothing was changed.
    #[error("{}", wrong_machine(*.expected, .reported, *.unread))]
    #[non_exhaustive]
    WrongMachine {
        /// The address that was asked for.
        expected: MacAddress,
        /// The addresses that the BMC lists.
        reported: Vec<MacAddress>,
        /// How many more ports it lists without an address. If there are any, this may be the right machine.
        unread: usize,
    },
    /// The machine is running and [`IfRunning::Refuse`](crate::IfRunning::Refuse) was given. Nothing was changed.
    #[error("the machine is running; power it off first, or allow a restart")]
    Running,
    /// The BMC rejected a login that has worked before. Keep the client, which counts the tries: it offers the
    /// password again after the pause, and in the end fails with [`Error::Credentials`].
    #[error(
        "the BMC rejected a user name and password that have worked before; they will be tried again, so correct them only if they were changed"
    )]
    #[non_exhaustive]
    LoginPaused {
        /// How long calls fail in this way without asking the BMC.
        retry_after: Duration,
    },
}

fn wrong_machine(expected: MacAddress, reported: &[MacAddress], unread: usize) -> String {
    let reported = reported.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    match unread {
        0 => format!(
            "this BMC's machine has no port {expected}, only {reported}; correct the MAC address or the BMC address"
        ),
        _ => format!(
            "the BMC's list of ports is incomplete: it gives no address for {unread} of them, and {expected} is not \
             among the others ({reported}); if this is the right machine, give one of those as its MAC address"
        ),
    }
}

impl Error {
    /// Whether the same call may succeed later with nothing corrected.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable(_) | Self::NoEffect(_) | Self::LoginPaused { .. } => true,
            Self::Refused(refusal) => refusal.is_busy() || refusal.is_server_fault(),
            _ => false,
        }
    }

    /// How long to leave the BMC alone before the next call, where its `Retry-After` or a paused login says so. It
    /// is at most an hour for `Retry-After`.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused(refusal) => refusal.retry_after,
            Self::LoginPaused { retry_after } => Some(*retry_after),
            _ => None,
        }
    }

    /// Whether the BMC answered, and will not or did not do this, so that another way is worth a try.
    pub(crate) fn is_declined(&self) -> bool {
        matches!(self, Self::NoEffect(_)) || self.refusal().is_some_and(|it| !it.is_busy())
    }

    pub(crate) fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    /// Whether the change may have been made all the same, so that the state is worth a look.
    pub(crate) fn leaves_doubt(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::Unreachable(_) | Self::NoEffect(_))
            && self.retry_after().is_none()
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.refusal().is_some_and(|refusal| refusal.status == 404)
    }

    pub(crate) fn with_advice(mut self, advice: &[String]) -> Self {
        let text = match &mut self {
            Self::Refused(refusal) => &mut refusal.summary,
            Self::NoEffect(text)
            | Self::Protocol(text)
            | Self::Unreachable(text)
            | Self::Unsupported(text) => text,
            _ => return self,
        };
        text.extend(advice.iter().map(|line| format!("; {line}")));
        self
    }
}

/// The last part of the message ids that mean "not now".
const BUSY: [&str; 6] = [
    "InvalidOperationForSystemState",
    "ResourceInStandby",
    "ServiceTemporarilyUnavailable",
    "ServiceInUnknownState",
    "SYS518",
    "UnableToModifyDuringSystemPOST",
];

/// A BMC's error answer, with its extended messages.
pub struct Refusal {
    status: u16,
    ids: Vec<String>,
    summary: String,
    /// The whole answer in lower case. It is searched and never shown, as it may echo a secret.
    raw: String,
    pub(crate) retry_after: Option<Duration>,
    /// Whether it challenges the client to use Basic authentication.
    pub(crate) offers_basic: bool,
}

impl Refusal {
    /// Reads an error body, or a failed task.
    pub(crate) fn parse(request: &str, status: u16, body: &Value, secrets: &Secrets) -> Self {
        let error = body.get("error").unwrap_or(body);
        let messages: Vec<&Value> = [&error["@Message.ExtendedInfo"], &error["Messages"]]
            .into_iter()
            .flat_map(
                |found| if found.is_object() { std::slice::from_ref(found) } else { list(found) },
            )
            .collect();
        let ids = messages
            .iter()
            .map(|message| message.get("MessageId").unwrap_or(&message["MessageID"]));
        let ids = ids.chain([&error["code"]]).filter_map(Value::as_str);
        let mut ids: Vec<String> = ids.map(printable).collect();
        ids.dedup();

        let mut said: Vec<&str> =
            messages.iter().filter_map(|message| message["Message"].as_str()).collect();
        if said.is_empty() {
            said.extend(error["message"].as_str());
        }
        let mut detail = said.join(" ");
        if let Some(id) = ids.first() {
            detail = format!("{detail} [{id}]");
        }
        let outcome =
            if status < 300 { "its task failed".to_owned() } else { format!("HTTP {status}") };
        let mut summary = format!("the BMC refused {request} ({outcome})");
        if !detail.is_empty() {
            summary = format!("{summary}: {}", printable(&secrets.scrub(&detail)));
        }
        let raw = body.to_string().to_lowercase();
        if raw.contains("passwordchangerequired") {
            summary.push_str("; log in to the BMC and change the account's first password");
        } else if status == 403 {
            summary.push_str("; check the account's privileges and the BMC's licence");
        }
        Self { status, ids, summary, raw, retry_after: None, offers_basic: false }
    }

    /// The HTTP status; below 300 if the request was accepted and its task failed.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// Whether a message has this id, given without registry and version: `ActionParameterMissing`.
    pub fn has_message(&self, name: &str) -> bool {
        self.ids.iter().any(|id| id.rsplit('.').next() == Some(name))
    }

    pub(crate) fn mentions(&self, word: &str) -> bool {
        self.raw.contains(&word.to_lowercase())
    }

    pub(crate) fn is_busy(&self) -> bool {
        // A login is never repeated on the BMC's word, as each try counts toward a lockout.
        let asks_to_wait = self.retry_after.is_some() && self.status > 403;
        matches!(self.status, 429 | 503)
            || asks_to_wait
            || (self.status != 401 && BUSY.iter().any(|name| self.has_message(name)))
    }

    /// Whether the request clashed with the BMC's present state, which may pass or may be the state that was wanted.
    pub(crate) fn is_conflict(&self) -> bool {
        self.status == 409 || self.has_message("ActionParameterValueConflict")
    }

    pub(crate) fn is_server_fault(&self) -> bool {
        self.status >= 500 && self.status != 501
    }

    pub(crate) fn is_unimplemented(&self) -> bool {
        matches!(self.status, 404 | 405 | 501)
    }

    pub(crate) fn wants_etag(&self) -> bool {
        self.status == 428
            || self.has_message("PreconditionHeaderMissing")
            || self.has_message("PreconditionRequired")
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.summary)
    }
}

impl fmt::Debug for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Refusal").field(&self.summary).finish()
    }
}

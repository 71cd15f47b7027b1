//! What a host that shares an image tells the service each second, and whom it is told to take the chunks from.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::config::Secret;

/// The route, below that of the host's install.
pub const ROUTE: &str = "peers";

/// The port that a host listens on while it shares, unless that is taken.
pub const PORT: u16 = 8471;

/// How a host is reached by the one that comes after it. All of it is made for one attempt at an install.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Peer {
    /// Names that attempt.
    pub id: Uuid,
    /// Where it listens.
    pub address: SocketAddr,
    /// Its self-signed certificate, as PEM.
    pub certificate: String,
    /// What it wants to be shown.
    pub key: Secret,
}

/// The body of the call. The answer is the [`Peer`] to take from, or null for the service itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// The host.
    pub peer: Peer,
    /// How many bytes of verified chunks it has got.
    pub received: u64,
    /// Whether it has lately waited more for its disk than for chunks.
    #[serde(default)]
    pub is_busy: bool,
    /// The peer that has just ended its stream, fallen silent or sent something else than a chunk.
    #[serde(default)]
    pub lost: Option<Uuid>,
    /// Whether it has nothing more to pass on.
    #[serde(default)]
    pub is_leaving: bool,
}

//! What the service's routes need of a control plane, without waiting for its controller.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use muster_assisted_api::config::Secret;

use super::egress::Tunnels;
use crate::platform::k8s::lock;

/// A member that lacks its data asks again sooner.
const MEMORY: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(crate) struct Door {
    pub(crate) tunnels: Arc<Tunnels>,
    pub(super) known: Mutex<Known>,
}

#[derive(Default)]
pub(super) struct Known {
    /// Of its pods' token, once that has been read.
    pub(super) token_hash: Option<String>,
    pub(super) has_run: bool,
    pub(super) is_ready: bool,
    /// When a member of its etcd was last told not to begin empty.
    refused: Option<Instant>,
}

impl Door {
    /// Whether `token` is that of its pods, if that is known yet.
    pub(crate) fn admits(&self, token: &Secret) -> Option<bool> {
        Some(*lock(&self.known).token_hash.as_ref()? == token.hash())
    }

    /// Whether a member of its etcd that has no data may begin with none.
    pub(crate) fn may_begin_empty(&self) -> bool {
        let mut known = lock(&self.known);
        known.refused = known.has_run.then(Instant::now);
        !known.has_run
    }

    pub(crate) fn is_ready(&self) -> bool {
        lock(&self.known).is_ready
    }

    /// Tells that a member has been given a snapshot.
    pub(crate) fn has_data_again(&self) {
        lock(&self.known).refused = None;
    }

    pub(super) fn lacks_data(&self) -> bool {
        lock(&self.known).refused.is_some_and(|time| time.elapsed() < MEMORY)
    }
}

//! How this host stands with the service.

use muster_assisted_api::rest::StatusLine;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Fault;

/// What the last calls have shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// The id that the service gave it, while it is enrolled.
    pub id: Option<Uuid>,
    pub status: Option<StatusLine>,
    /// Why the service did not enrol it.
    pub refusal: Option<String>,
    /// The last call got no answer.
    pub is_cut_off: bool,
}

impl Standing {
    pub(super) fn enrolment(&mut self, outcome: &Result<Uuid, Fault>) {
        self.id = outcome.as_ref().ok().copied();
        self.status = None;
        self.refusal = outcome.as_ref().err().filter(|_| !self.is_cut_off).map(Fault::to_string);
    }

    pub fn is_troubled(&self) -> bool {
        self.is_cut_off || self.refusal.is_some()
    }
}
